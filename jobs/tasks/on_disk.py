"""The local engine's exchange: workers write parcels to files, DuckDB splits those by part, and workers read them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from calve.jobs.tasks.exchange import PARCELS, Ends, SendTask
from calve.jobs.tasks.remote_call import Outcome
from calve.sql.duck import parquet_scan, quote_text

_ROWS = 2048
"""The fewest that DuckDB takes at a time."""


def send_to_file(ends: Ends, task: tuple[SendTask, Path]) -> None:
    parcels = pa.Table.from_batches(ends.send(task[0]), PARCELS)
    pq.write_table(parcels, task[1], _ROWS, compression="none", use_dictionary=False, write_statistics=False)


def split_files(task: tuple[Sequence[Path], Path]) -> None:
    files, folder = task
    with duckdb.connect(config={"threads": 1, "temp_directory": f"{folder}-spill"}) as database, _as_os_error():
        database.execute(f"""
            COPY (FROM {parquet_scan(list(map(str, files)))}) TO {quote_text(str(folder))}
            (FORMAT parquet, PARTITION_BY part, COMPRESSION uncompressed,
                ROW_GROUP_SIZE {_ROWS}, DICTIONARY_SIZE_LIMIT 0)
        """)
    for file in files:
        file.unlink()


@contextmanager
def _as_os_error() -> Iterator[None]:
    """So that a full disk is reported as one."""
    try:
        yield
    except duckdb.IOException as error:
        raise OSError(str(error)) from error


def receive_from_folders(ends: Ends, folders: Sequence[Path]) -> Outcome:
    files = (pq.ParquetFile(path) for folder in folders for path in folder.glob("*.parquet"))
    return ends.receive(batch for file in files for batch in file.iter_batches(_ROWS // 8, use_threads=False))

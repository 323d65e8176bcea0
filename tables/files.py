"""Parquet data files, named by the SHA-256 of their bytes.

The name doubles as the digest of a shard's rows: a stage that changes nothing in a shard gives back the same file,
and every later stage then finds its work on that shard done.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from calve.catalog.errors import CalveError, StorageError
from calve.catalog.s3 import SCHEME, S3Path, is_store_failure, store_failure
from calve.catalog.storage import StoredPath, draft_in, file_sha256, finish, for_each, size_of, to_path
from calve.tables.batching import split_by_bytes

ROW_GROUP_BYTES = 8 << 20
ZSTD_LEVEL = 1
_DISTINCT_VALUES = {"id", "source_id", "origin", "url", "metadata", "raw_content_id", "content_id", "text"}
# Statistics copy values into footers, so free text gets none.
_WITH_STATISTICS = {"shard", "is_valid", "source"}


@dataclass(frozen=True)
class ShardFile:
    path: str
    shard: int
    rows: int
    size: int

    @property
    def digest(self) -> str:
        return self.path.rpartition("/")[2].removesuffix(".parquet")

    def is_present(self) -> bool:
        return size_of(to_path(self.path)) == self.size


def check_present(files: Sequence[ShardFile]) -> None:
    """Before a commit. Until then no snapshot names a file, and another engine may take it for an orphan."""
    for file, size in zip(files, for_each(size_of, [file.path for file in files]), strict=True):
        if size != file.size:
            raise StorageError(
                f"{file.path} was removed before it could be committed, perhaps by another engine's removal of orphan "
                "files. Run the command again to write it anew."
            )


def _repeats(field: pa.Field) -> bool:
    """Whether a dictionary is likely to pay. Measures, counts and hashes are smaller with zstd alone."""
    is_number = pa.types.is_floating(field.type) or field.type in (pa.int64(), pa.uint64())
    return field.name not in _DISTINCT_VALUES and not is_number


def parquet_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        compression_level=ZSTD_LEVEL,
        data_page_version="1.0",  # Iceberg's reader in Spark cannot read the booleans of version 2.
        use_dictionary=[field.name for field in schema if _repeats(field)],
        write_statistics=[name for name in schema.names if name in _WITH_STATISTICS],
        write_page_checksum=True,
        store_schema=False,
        store_decimal_as_integer=True,
    )


def conformed(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    # Given a schema, Arrow casts only the columns that need it. `Table.cast` makes a call for each.
    return pa.Table.from_arrays(rows.select(schema.names).columns, schema=schema)


def widened(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """With NULLs in the columns that it lacks. An empty one may have another type, from another job."""
    filled = {name: own for name, own in zip(rows.column_names, rows.columns, strict=True) if own.null_count < len(own)}
    columns = [filled[f.name] if f.name in filled else pa.nulls(rows.num_rows, f.type) for f in schema]
    return pa.Table.from_arrays(columns, schema=schema)


class ShardWriter:
    """Streams rows into one data file. After a clean exit `file` is that file, or None if there were no rows."""

    def __init__(self, folder: StoredPath, shard: int, schema: pa.Schema) -> None:
        self.file: ShardFile | None = None
        self._shard, self._schema = shard, schema
        self._held: list[pa.Table] = []
        self._held_bytes = self._rows = 0
        self._stack = ExitStack()
        self._folder = folder / f"shard={shard}"
        self._draft = self._stack.enter_context(draft_in(self._folder))
        self._writer = self._stack.enter_context(parquet_writer(self._draft, schema))

    def __enter__(self) -> Self:
        return self

    def write(self, rows: pa.Table) -> None:
        self._held.append(conformed(rows, self._schema))
        self._held_bytes += rows.nbytes
        self._rows += rows.num_rows
        if self._held_bytes >= ROW_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._held:
            for group in split_by_bytes(pa.concat_tables(self._held), 2 * ROW_GROUP_BYTES):
                # Page boundaries follow chunk boundaries, and the same rows should give the same bytes.
                self._write_group(group.combine_chunks())
        self._held, self._held_bytes = [], 0

    def _write_group(self, rows: pa.Table) -> None:
        self._writer.write_table(rows)

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        with self._stack:
            if error is None and self._rows:
                self._flush()
                self._writer.close()
                path, size = self._folder / f"{file_sha256(self._draft)}.parquet", self._draft.stat().st_size
                finish(self._draft, path)
                self.file = ShardFile(str(path), self._shard, self._rows, size)


def write_shard_file(folder: StoredPath, shard: int, schema: pa.Schema, rows: pa.Table) -> ShardFile:
    with ShardWriter(folder, shard, schema) as writer:
        writer.write(rows)
    assert writer.file is not None, "a shard has rows"
    return writer.file


@contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        if is_store_failure(error):
            raise store_failure(error) from error
        raise CalveError(f"The stored file {path} is missing or damaged ({error}). Restore it from a copy.") from error


class _RemoteParquet(pq.ParquetFile):  # type: ignore[misc]
    """A slow stage may take longer between two row groups than the keys last that opened the file."""

    def __init__(self, path: S3Path) -> None:
        self._path = path
        self._open(None)

    def _open(self, footer: pq.FileMetaData | None) -> None:
        self._client = self._path.file_system
        super().__init__(
            self._path.key, metadata=footer, filesystem=self._client, pre_buffer=True, page_checksum_verification=True
        )

    def read_row_group(self, *arguments: Any, **options: Any) -> pa.Table:
        if self._path.file_system is not self._client:
            self._open(self.metadata)
        return super().read_row_group(*arguments, **options)


def open_parquet(path: str) -> pq.ParquetFile:
    if path.startswith(SCHEME):
        return _RemoteParquet(S3Path(path))
    return pq.ParquetFile(path, page_checksum_verification=True)


def read_file(path: str, columns: Sequence[str] | None = None) -> pa.Table:
    with reading(path), open_parquet(path) as file:
        return file.read(columns, use_threads=False)


def read_row_groups(path: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    with reading(path), open_parquet(path) as file:
        for group in range(file.num_row_groups):
            yield file.read_row_group(group, columns, use_threads=False)


def by_shard(files: Iterable[ShardFile]) -> dict[int, tuple[ShardFile, ...]]:
    grouped = defaultdict(list)
    for file in files:
        grouped[file.shard].append(file)
    return {shard: tuple(members) for shard, members in grouped.items()}

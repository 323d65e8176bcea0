"""Parquet and Arrow."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from calve.transforms.readers.chunks import CHUNK_BYTES
from calve.transforms.readers.problems import BadFile, BadRecord
from calve.transforms.readers.raw import RawRecord, broken

_BATCH_BYTES = 8 << 20
# A dictionary hides how large the rows really are, so batches stay small whatever the footer says.
_MOST_ROWS = 128


def parquet_records(file: IO[bytes]) -> Iterator[RawRecord]:
    def batches() -> Iterator[pa.RecordBatch]:
        options = {"buffer_size": CHUNK_BYTES, "pre_buffer": False, "page_checksum_verification": True}
        parquet = pq.ParquetFile(file, binary_type=pa.large_binary(), **options)
        for group in range(parquet.num_row_groups):
            shape = parquet.metadata.row_group(group)
            rows = min(_MOST_ROWS, max(1, _BATCH_BYTES * shape.num_rows // max(shape.total_byte_size, 1)))
            yield from parquet.iter_batches(rows, [group], use_threads=False)

    with _as_bad_file():
        yield from batch_records(batches())


def arrow_records(file: IO[bytes]) -> Iterator[RawRecord]:
    is_stream = file.read(6) != b"ARROW1"
    file.seek(0)
    with _as_bad_file():
        reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
        batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        yield from batch_records(map(_validated, batches))


def _validated(batch: pa.RecordBatch) -> pa.RecordBatch:
    batch.validate(full=True)  # Arrow's files are its memory, and nothing checks their offsets on the way in.
    return batch


@contextmanager
def _as_bad_file() -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, UnicodeError) as error:
        if isinstance(error, MemoryError):
            raise
        raise BadFile(f"it is damaged or cut short ({str(error).strip()})") from error


def batch_records(batches: Iterable[pa.RecordBatch]) -> Iterator[RawRecord]:
    number = 0
    for whole in batches:
        schema = pa.schema([field.with_type(_python_safe(field.type)) for field in whole.schema])
        for start in range(0, whole.num_rows, _MOST_ROWS):
            batch = whole.slice(start, _MOST_ROWS).cast(schema, safe=False)
            for row in _rows(batch):
                number += 1
                yield (
                    broken(str(number), row) if isinstance(row, BadRecord) else RawRecord(str(number), _size(row), row)
                )


def _size(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str | bytes) else 8


def _rows(batch: pa.RecordBatch) -> list[dict[str, Any] | BadRecord]:
    try:
        return list(batch.to_pylist(maps_as_pydicts="lossy"))
    except (ValueError, OverflowError) as error:
        if batch.num_rows > 1:
            return [row for at in range(batch.num_rows) for row in _rows(batch.slice(at, 1))]
        return [BadRecord("invalid_utf8" if isinstance(error, UnicodeError) else "invalid_value", str(error))]


def _python_safe(kind: pa.DataType) -> pa.DataType:
    """Python's times stop at microseconds, and so do Iceberg's."""
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        return pa.timestamp("us", kind.tz)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_python_safe(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        make = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return make(kind.value_field.with_type(_python_safe(kind.value_type)))
    return {pa.duration("ns"): pa.duration("us"), pa.time64("ns"): pa.time64("us")}.get(kind, kind)

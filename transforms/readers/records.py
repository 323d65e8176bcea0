"""Streams a source file's records. Format and compression are told by content, then by name."""

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import pyarrow as pa
import pyarrow.parquet as pq

from calve.catalog.errors import CalveError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_COMPRESSED_SUFFIXES = (".gz", ".zst", ".zstd")
_JSONL_SUFFIXES = (".jsonl", ".ndjson", ".jsonlines")
_BUFFER_BYTES = 1 << 20
_PARQUET_BATCH_BYTES = 8 << 20
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True, slots=True)
class RawRecord:
    number: int
    """The line or row, from 1."""
    size: int
    fields: dict[str, Any]
    problem: str | None = None
    """Why the record cannot be read. Its `fields` then hold the `line` itself and the `error`."""


def is_data_file(path: Path) -> bool:
    """Whether a file that was found in a folder is one to read."""
    name = path.name.lower()
    for suffix in _COMPRESSED_SUFFIXES:
        name = name.removesuffix(suffix)
    if name.endswith((*_JSONL_SUFFIXES, ".json", ".parquet", ".parq")):
        return True
    with ExitStack() as stack:
        try:
            return _is_parquet(path) or _open(path, stack).peek(64).lstrip().startswith(b'{"')
        except (EOFError, zlib.error, zstd.ZstdError, gzip.BadGzipFile, UnicodeError):
            return True  # Reading it reports the damage.


def estimated_text_bytes(path: Path, size: int) -> int:
    return size if path.name.lower().endswith((*_JSONL_SUFFIXES, ".json")) else 3 * size


def read_records(path: Path) -> Generator[RawRecord, None, None]:
    number = 0
    try:
        for record in _parquet_records(path) if _is_parquet(path) else _jsonl_records(path):
            number = record.number
            yield record
    except (OSError, EOFError, zlib.error, zstd.ZstdError, pa.ArrowException, ValueError, OverflowError) as error:
        where = f" after record {number}" if number else ""
        raise CalveError(f"Cannot read {path}{where}: {error}. Replace the file or leave it out.") from error


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4)
    return start == b"PAR1" or (bool(start) and path.suffix.lower() == ".parquet")


def _open(path: Path, stack: ExitStack) -> "io.BufferedReader[Any]":
    """The file's bytes, decompressed, as UTF-8 without a byte-order mark."""
    stream: Any = stack.enter_context(path.open("rb", _BUFFER_BYTES))
    magic = stream.peek(4)[:4]
    if magic.startswith(b"\x1f\x8b"):
        stream = io.BufferedReader(cast(Any, gzip.GzipFile(fileobj=stream)), _BUFFER_BYTES)
    elif magic == b"\x28\xb5\x2f\xfd" or magic[1:] == b"\x2a\x4d\x18":  # A frame, or a skippable frame before one.
        long_window = {zstd.DecompressionParameter.window_log_max: 31}
        stream = io.BufferedReader(cast(Any, zstd.ZstdFile(stream, options=cast(Any, long_window))), _BUFFER_BYTES)
    start = stream.peek(3)[:3]
    if start == codecs.BOM_UTF8:
        stream.read(3)
    elif start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        stream = io.BufferedReader(_AsUtf8(stream, "utf-16"), _BUFFER_BYTES)
    return cast("io.BufferedReader[Any]", stream)


class _AsUtf8(io.RawIOBase):
    def __init__(self, stream: IO[bytes], encoding: str) -> None:
        self._text = io.TextIOWrapper(stream, encoding, errors="replace", newline="")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._text.read(len(buffer) // 4).encode()
        buffer[: len(data)] = data
        return len(data)


def _jsonl_records(path: Path) -> Iterator[RawRecord]:
    with ExitStack() as stack:
        stream = _open(path, stack)
        start = stream.peek(64)[:4096].lstrip()
        is_named_jsonl = any(suffix.lower() in _JSONL_SUFFIXES for suffix in path.suffixes)
        if start and not is_named_jsonl and not re.match(rb'\{[ \t]*["}]', start):
            raise ValueError("it is neither Parquet nor JSON Lines (one JSON object on each line)")
        for number, line in enumerate(stream, 1):
            if not line.isspace():
                yield _parse_line(number, line)


def _parse_line(number: int, line: bytes) -> RawRecord:
    try:
        # Joining files with `cat` leaves their byte-order marks at the starts of lines.
        fields = _DECODER.decode(line.decode().removeprefix("\ufeff"))
        if _SURROGATE_ESCAPE.search(line):
            fields = _without_surrogates(fields)
    except UnicodeDecodeError as error:
        return _broken(number, line, "invalid_utf8", f"{error.reason} at byte {error.start + 1}")
    except json.JSONDecodeError as error:
        return _broken(number, line, "invalid_json", f"{error.msg}: character {error.pos + 1}")
    except (RecursionError, ValueError):
        return _broken(number, line, "invalid_json", "nested too deeply, or a number is too long")
    if not isinstance(fields, dict):
        return _broken(number, line, "invalid_json", "not a JSON object")
    return RawRecord(number, len(line), fields)


def _broken(number: int, line: bytes, problem: str, error: str) -> RawRecord:
    fields = {"line": line.rstrip(b"\r\n").decode(errors="backslashreplace"), "error": error}
    return RawRecord(number, len(line), fields, problem)


def _without_surrogates(value: Any) -> Any:
    """JSON can spell half of a UTF-16 pair, which UTF-8 cannot hold."""
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, list):
        return list(map(_without_surrogates, value))
    if isinstance(value, dict):
        return {_without_surrogates(key): _without_surrogates(item) for key, item in value.items()}
    return value


def _parquet_records(path: Path) -> Iterator[RawRecord]:
    number = 0
    with pq.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
        schema = pa.schema([field.with_type(_python_safe(field.type)) for field in file.schema_arrow])
        for group in range(file.num_row_groups):
            shape = file.metadata.row_group(group)
            rows = min(1024, max(1, _PARQUET_BATCH_BYTES * shape.num_rows // max(shape.total_byte_size, 1)))
            for batch in file.iter_batches(rows, [group], use_threads=False):
                size = batch.nbytes // max(batch.num_rows, 1)
                for fields in batch.cast(schema, safe=False).to_pylist(maps_as_pydicts="lossy"):
                    number += 1
                    yield RawRecord(number, size, fields)


def _python_safe(kind: pa.DataType) -> pa.DataType:
    """Python's times stop at microseconds, and so do Iceberg's."""
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        return pa.timestamp("us", kind.tz)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_python_safe(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_python_safe(kind.value_type)))
    return {pa.duration("ns"): pa.duration("us"), pa.time64("ns"): pa.time64("us")}.get(kind, kind)

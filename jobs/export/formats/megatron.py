"""Megatron's indexed datasets: token ids end to end in a .bin, and where each sample is in an .idx.

A pair of files holds one column, so a loss mask, or each part of a preference pair, gets a pair of its own.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from calve.jobs.export.formats import BINARY, Format
from calve.jobs.export.samples import as_lists, dtype_of, flat
from calve.tables.batching import Numbers
from calve.tables.columns import Column
from calve.tables.files import ROW_GROUP_BYTES

_HEAD = struct.Struct("<9sQBQQ")
_TYPE_CODES = {"uint8": 1, "int32": 4, "uint16": 8}


def names(number: int, columns: Sequence[Column]) -> list[str]:
    prefixes = [f"shard-{number:05}" + ("" if each.name == "input_ids" else f".{each.name}") for each in columns]
    return [prefix + suffix for prefix in prefixes for suffix in (".bin", ".idx")]


def write(paths: Sequence[Path], columns: Sequence[Column], _: range, batches: Iterable[pa.Table]) -> None:
    lengths: list[list[Numbers]] = [[] for _ in columns]
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("wb")) for path in paths[::2]]
        for samples in batches:
            for column, file, own in zip(columns, files, lengths, strict=True):
                values, offsets = flat(samples[column.name])
                file.write(values.data)
                own.append(np.diff(offsets))
    for column, path, own in zip(columns, paths[1::2], lengths, strict=True):
        path.write_bytes(_index(column, np.concatenate(own)))


def read(paths: Sequence[Path], columns: Sequence[Column]) -> Iterator[pa.Table]:
    lengths = []
    for column, path in zip(columns, paths[1::2], strict=True):
        index = path.read_bytes()
        lengths.append(np.frombuffer(index, "<i4", _HEAD.unpack_from(index)[3], _HEAD.size).astype(np.int64))
        if index != _index(column, lengths[-1]):
            raise ValueError(f"the offsets in {path.name} do not follow from its lengths")
    cuts = np.flatnonzero(np.diff(np.cumsum(lengths[0]) // ROW_GROUP_BYTES)) + 1
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("rb")) for path in paths[::2]]
        for batch in np.split(np.stack(lengths), cuts, axis=1):
            yield pa.table(
                {
                    column.name: as_lists(np.fromfile(file, dtype_of(column), own.sum()), own)
                    for column, file, own in zip(columns, files, batch, strict=True)
                }
            )


def _index(column: Column, lengths: Numbers) -> bytes:
    dtype, count = np.dtype(dtype_of(column)), len(lengths)
    head = _HEAD.pack(b"MMIDIDX\0\0", 1, _TYPE_CODES[dtype.name], count, count + 1)
    offsets = (np.cumsum(lengths) - lengths) * dtype.itemsize
    arrays = [lengths.astype("<i4"), offsets.astype("<i8"), np.arange(count + 1, dtype="<i8")]
    return head + b"".join(array.tobytes() for array in arrays)


FORMAT = Format(names, write, read, BINARY, 0)

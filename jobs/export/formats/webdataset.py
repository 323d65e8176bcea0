"""WebDataset's tar files. A sample is KEY.txt or a KEY.NAME.npy for each array, and KEY.json for its other columns."""

import io
import itertools
import json
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from calve.jobs.export.formats import Format, one_file
from calve.jobs.export.formats.jsonl import objects
from calve.jobs.export.samples import dtype_of, from_values, row_views
from calve.tables.columns import Column
from calve.tables.files import ROW_GROUP_BYTES

_BLOCK = tarfile.BLOCKSIZE
# tarfile takes longer over a header than the tokenizer over a short document, so one is filled in by hand.
_BLANK_HEADER = tarfile.TarInfo().tobuf(tarfile.USTAR_FORMAT)
_BLANK_SUM = int(_BLANK_HEADER[148:154], 8) - sum(_BLANK_HEADER[124:135])


def write(paths: Sequence[Path], columns: Sequence[Column], positions: range, batches: Iterable[pa.Table]) -> None:
    others = [column for column in columns if column.name != "text" and dtype_of(column) is None]
    keys = iter(positions)
    with paths[0].open("wb", buffering=1 << 20) as file:
        for samples in batches:
            members: dict[str, Iterable[Any]] = {"json": map(str.encode, objects(samples, others))} if others else {}
            for column in columns:
                if (dtype := dtype_of(column)) is not None:
                    members[f"{column.name}.npy"] = map(_npy, row_views(samples[column.name]), itertools.repeat(dtype))
                elif column.name == "text":
                    members["txt"] = row_views(samples["text"])
            for values, key in zip(zip(*members.values(), strict=True), keys, strict=False):
                for suffix, data in zip(members, values, strict=True):
                    file.writelines([_header(f"{key:012}.{suffix}", len(data)), data, bytes(-len(data) % _BLOCK)])
        file.write(bytes(2 * _BLOCK))


def read(paths: Sequence[Path], columns: Sequence[Column]) -> Iterator[pa.Table]:
    rows, held = [], 0
    with tarfile.open(paths[0], "r:") as archive, paths[0].open("rb") as file:
        for _, members in itertools.groupby(iter(archive.next, None), lambda member: member.name.partition(".")[0]):
            row: dict[str, Any] = {}
            for member in members:
                file.seek(member.offset_data)
                data, suffix = file.read(member.size), member.name.partition(".")[2]
                if suffix.endswith(".npy"):
                    row[suffix.removesuffix(".npy")] = np.load(io.BytesIO(data))
                else:
                    row |= {"text": data.decode()} if suffix == "txt" else json.loads(data)
                held += member.size + _BLOCK
            rows.append(row)
            if held > ROW_GROUP_BYTES:
                yield from_values(rows, columns)
                rows, held = [], 0
                archive.members.clear()  # type: ignore[attr-defined]
    yield from_values(rows, columns)


def _header(name: str, size: int) -> bytes:
    spelled, octal = name.encode(), b"%011o" % size
    checksum = b"%06o" % (_BLANK_SUM + sum(spelled) + sum(octal))
    blank = _BLANK_HEADER
    return b"".join([spelled, blank[len(spelled) : 124], octal, blank[135:148], checksum, blank[154:]])


def _npy(values: memoryview, dtype: "np.dtype[Any]") -> bytes:
    """Version 1.0 of numpy's file format, with a header of 128 bytes."""
    about = f"{{'descr': '{dtype.str}', 'fortran_order': False, 'shape': ({len(values) // dtype.itemsize},), }}"
    return b"".join([b"\x93NUMPY\x01\x00\x76\x00", about.ljust(0x75).encode(), b"\n", values])


FORMAT = Format(one_file("shard-{:05}.tar"), write, read, "application/x-tar", sample_bytes=1600)

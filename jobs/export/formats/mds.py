"""Mosaic's MDS, as mosaicml-streaming reads it.

A shard is the count of samples, their offsets, the settings as JSON, and the samples. A sample is the lengths of its
values and then the values, with the columns sorted by name.
"""

import itertools
import json
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa

from calve.catalog.errors import CalveError
from calve.jobs.export.formats import BINARY, Format, one_file
from calve.jobs.export.samples import canonical, dtype_of, flat, from_values, row_views
from calve.tables.columns import Column
from calve.tables.files import ROW_GROUP_BYTES

INDEX = "index.json"
# An array starts with its number of dimensions times 4, plus a code for the type of their lengths: 2 is uint32.
_ARRAY_HEAD = struct.Struct("<BI")
_ONE_DIMENSION = 1 * 4 + 2


def without_nulls(samples: pa.Table, columns: Sequence[Column]) -> pa.Table:
    """MDS has no NULL, and torch's DataLoader refuses None, so a missing string is an empty one."""
    values = [samples[each.name].fill_null("") if each.type == "string" else samples[each.name] for each in columns]
    return pa.table(values, schema=samples.schema)


def write(paths: Sequence[Path], columns: Sequence[Column], positions: range, batches: Iterable[pa.Table]) -> None:
    settings = json.dumps(_settings(columns), sort_keys=True).encode()
    columns = sorted(columns, key=lambda column: column.name)
    ends = [np.array([4 * (len(positions) + 2) + len(settings)])]
    with paths[0].open("wb", buffering=1 << 20) as file:
        file.seek(4 * (len(positions) + 2))
        file.write(settings)
        for samples in batches:
            samples = canonical(samples, columns)
            lengths: list[Any] = []
            parts: list[Iterable[Any]] = []
            for column in columns:
                counts, dtype = np.diff(flat(samples[column.name])[1]), dtype_of(column)
                lengths.append(counts if dtype is None else _ARRAY_HEAD.size + counts * dtype.itemsize)
                if dtype is not None:
                    parts.append([_ARRAY_HEAD.pack(_ONE_DIMENSION, count) for count in counts.tolist()])
                parts.append(row_views(samples[column.name]))
            heads = np.stack(lengths, axis=1)
            ends.append(ends[-1][-1] + np.cumsum(heads.sum(axis=1) + 4 * len(columns)))
            if ends[-1][-1] >= 2**32:
                raise CalveError(f"{paths[0].name} would pass the 4 GiB that MDS allows. Give a smaller --shard-size.")
            file.writelines(itertools.chain.from_iterable(zip(heads.astype("<u4"), *parts, strict=True)))
        file.seek(0)
        file.write(np.concatenate([[len(positions)], *ends]).astype("<u4").tobytes())


def read(paths: Sequence[Path], columns: Sequence[Column]) -> Iterator[pa.Table]:
    by_name = sorted(columns, key=lambda column: column.name)
    head = struct.Struct(f"<{len(columns)}I")

    def value(column: Column, data: bytes) -> Any:
        if (dtype := dtype_of(column)) is not None:
            values = np.frombuffer(data, dtype, offset=_ARRAY_HEAD.size)
            if _ARRAY_HEAD.unpack_from(data) != (_ONE_DIMENSION, len(values)):
                raise ValueError("an array has the wrong length")
            return values
        return data.decode() if column.type == "string" else json.loads(data)

    def sample(data: bytes) -> dict[str, Any]:
        bounds = list(itertools.accumulate(head.unpack_from(data), initial=head.size))
        return {each.name: value(each, data[a:b]) for each, a, b in zip(by_name, bounds, bounds[1:], strict=False)}

    with paths[0].open("rb") as file:
        offsets = np.fromfile(file, "<u4", int.from_bytes(file.read(4), "little") + 1).astype(np.int64)
        file.seek(offsets[0])
        for sizes in np.split(np.diff(offsets), np.flatnonzero(np.diff(offsets[:-1] // ROW_GROUP_BYTES)) + 1):
            yield from_values([sample(file.read(size)) for size in sizes.tolist()], columns)


def indexes(folders: Sequence[Mapping[str, Any]], files: Mapping[str, Mapping[str, Any]]) -> dict[str, bytes]:
    """Each index.json, from the manifest. If the shards have one folder, the artifact's own gets an index too."""
    found = {}
    for folder in folders:
        settings = _settings([Column(**column) for column in folder["columns"]])
        for home in (folder["path"], *(["."] if len(folders) == 1 else [])):
            shards = []
            for shard in folder["shards"]:
                file = files[shard["files"][0]]
                name = str(PurePosixPath(file["path"]).relative_to(home))
                raw = {"basename": name, "bytes": file["bytes"], "hashes": {"sha256": file["sha256"]}}
                shards.append({**settings, "samples": shard["samples"], "raw_data": raw, "zip_data": None})
            text = json.dumps({"version": 2, "shards": shards}, sort_keys=True)
            found[str(PurePosixPath(home, INDEX))] = text.encode()
    return found


def _settings(columns: Sequence[Column]) -> dict[str, Any]:
    def encoding(column: Column) -> str:
        dtype = dtype_of(column)
        return f"ndarray:{dtype.name}" if dtype is not None else "str" if column.type == "string" else "json"

    columns = sorted(columns, key=lambda column: column.name)
    return {
        "version": 2,
        "format": "mds",
        "compression": None,
        "hashes": ["sha256"],
        "size_limit": None,
        "column_names": [column.name for column in columns],
        "column_encodings": list(map(encoding, columns)),
        "column_sizes": [None] * len(columns),
    }


FORMAT = Format(one_file("shard.{:05}.mds"), write, read, BINARY, prepare=without_nulls)

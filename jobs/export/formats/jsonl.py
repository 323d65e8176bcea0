"""JSON Lines: an object for each sample."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from calve.jobs.export.formats import Format, one_file
from calve.jobs.export.samples import canonical, dtype_of, from_values
from calve.tables.batching import split_by_bytes
from calve.tables.columns import Column
from calve.tables.files import ROW_GROUP_BYTES
from calve.tables.json_text import to_json_line


def write(paths: Sequence[Path], columns: Sequence[Column], _: range, batches: Iterable[pa.Table]) -> None:
    with paths[0].open("wb") as file:
        for samples in batches:
            for group in split_by_bytes(samples, ROW_GROUP_BYTES):
                file.writelines(f"{each}\n".encode() for each in objects(group, columns))


def read(paths: Sequence[Path], columns: Sequence[Column]) -> Iterator[pa.Table]:
    with paths[0].open("rb") as file:
        while lines := file.readlines(ROW_GROUP_BYTES):
            yield from_values(list(map(json.loads, lines)), columns)


def objects(samples: pa.Table, columns: Sequence[Column]) -> Iterator[str]:
    """Each sample's `columns` as a JSON object."""
    samples = canonical(samples, columns)

    def members(column: Column) -> Iterator[str]:
        values = samples[column.name]
        if dtype_of(column) is not None:
            numbers = pc.binary_join(values.cast(pa.list_(pa.string())), ",")
            return (f'"{column.name}":[{each}]' for each in numbers.to_pylist())
        found = values.to_pylist() if column.type == "string" else map(json.loads, values.to_pylist())
        return (f'"{column.name}":{to_json_line(each)[:-1]}' for each in found)

    return (f"{{{','.join(each)}}}" for each in zip(*map(members, columns), strict=True))


FORMAT = Format(one_file("part-{:05}.jsonl"), write, read, "application/jsonlines", 1.05, 2.3, 40)

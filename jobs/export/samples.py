"""The columns of samples, and the digest that every format's files must give back.

A sample's columns have the tables' types, and a few more: arrays of token ids or masks, and the messages of chats.
In *canonical* form, an array and a string are as they are, and any other value is its JSON text.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.storage import fingerprint
from calve.tables.batching import Numbers
from calve.tables.columns import Column, arrow_type
from calve.tables.json_text import to_json

Array = npt.NDArray[Any]

MASK = "list<uint8>"
_ARRAYS = {MASK: "u1", "list<uint16>": "<u2", "list<int32>": "<i4"}
MESSAGES, RICH_MESSAGES, OBJECT = "messages", "list<json>", "json"
"""Messages with only a role and a text, those with more, and one object. Until they are written, all are JSON text."""


def dtype_of(column: Column) -> "np.dtype[Any] | None":
    """The type of an array's values. None for a column that is not an array."""
    return np.dtype(_ARRAYS[column.type]) if column.type in _ARRAYS else None


def is_chat(column: Column) -> bool:
    return column.type in (MESSAGES, RICH_MESSAGES, OBJECT)


def held_type(name: str) -> pa.DataType:
    if name in _ARRAYS:
        return pa.list_(pa.field("element", pa.from_numpy_dtype(np.dtype(_ARRAYS[name]))))
    if name in (MESSAGES, RICH_MESSAGES, OBJECT):
        return pa.string()
    return pa.list_(pa.field("element", held_type(name[5:-1]))) if name.startswith("list<") else arrow_type(name)


def as_lists(values: Array | pa.Array, lengths: Numbers | Sequence[int]) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)


def whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def flat(column: pa.ChunkedArray) -> tuple[Array, Numbers]:
    """A column of strings or arrays as all its bytes or values, and where each row's start, then where they end."""
    array = whole(column)
    if not len(array):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    if pa.types.is_string(array.type):
        offsets = np.frombuffer(array.buffers()[1], np.int32)[array.offset : array.offset + len(array) + 1]
        values = np.frombuffer(array.buffers()[2] or b"", np.uint8)
    else:
        offsets, values = array.offsets.to_numpy(), array.values.to_numpy()
    return values[offsets[0] : offsets[-1]], (offsets - offsets[0]).astype(np.int64)


def row_views(column: pa.ChunkedArray) -> Iterator[memoryview]:
    """Each row's bytes, uncopied."""
    values, offsets = flat(column)
    data, bounds = memoryview(values.view(np.uint8).data), (offsets * values.itemsize).tolist()
    return map(data.__getitem__, map(slice, bounds, bounds[1:]))


def canonical(samples: pa.Table, columns: Sequence[Column]) -> pa.Table:
    def values(column: Column) -> pa.ChunkedArray | pa.Array:
        held = samples[column.name]
        if column.type == "string" or column.type in _ARRAYS:
            return held
        if column.type in ("long", "boolean"):  # As JSON spells them, and much faster.
            return held.cast(pa.string()).fill_null("null")
        return held.fill_null("null") if is_chat(column) else pa.array(map(to_json, held.to_pylist()), pa.string())

    return pa.table({column.name: values(column) for column in columns})


def from_values(rows: Sequence[Mapping[str, Any]], columns: Sequence[Column]) -> pa.Table:
    """The canonical form of samples that were read as JSON values and numpy arrays."""

    def values(column: Column) -> pa.Array:
        found = [row[column.name] for row in rows]
        if column.type == "string" or column.type in _ARRAYS:
            return pa.array(found, held_type(column.type))
        return pa.array(map(to_json, found), pa.string())

    if any(len(row) != len(columns) for row in rows):
        raise ValueError("a sample has other columns")
    return pa.table({column.name: values(column) for column in columns})


class Digest:
    """Hashes canonical rows column by column, so that it does not matter how they are batched."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.rows = 0
        self._hashes = {column.name: (hashlib.sha256(), hashlib.sha256()) for column in columns}

    def update(self, rows: pa.Table) -> None:
        self.rows += rows.num_rows
        for name, (of_lengths, of_values) in self._hashes.items():
            values, offsets = flat(rows[name])
            is_null = pc.is_null(rows[name]).to_numpy(zero_copy_only=False)
            of_lengths.update(np.where(is_null, -1, np.diff(offsets)).astype("<i8").data)
            of_values.update(values.data)

    def parts(self) -> dict[str, list[str]]:
        return {name: [each.hexdigest() for each in pair] for name, pair in self._hashes.items()}


def shard_digest(samples: Digest, index: Digest) -> str:
    return fingerprint(samples.parts(), index.parts())

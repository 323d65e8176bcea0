"""Parquet files, plain or as the data files of an Iceberg table."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from calve.jobs.export.formats import Format, one_file
from calve.jobs.export.samples import MESSAGES, OBJECT, as_lists, canonical, held_type, is_chat
from calve.tables.batching import split_by_bytes
from calve.tables.columns import Column
from calve.tables.files import ROW_GROUP_BYTES, parquet_writer, read_row_groups
from calve.tables.json_text import to_json

_MESSAGE = pa.struct([("role", pa.string()), ("content", pa.string())])


def write(paths: Sequence[Path], columns: Sequence[Column], _: range, batches: Iterable[pa.Table]) -> None:
    _write(paths[0], columns, _schema(columns), batches)


def _write_for_iceberg(paths: Sequence[Path], columns: Sequence[Column], _: range, batches: Iterable[pa.Table]) -> None:
    _write(paths[0], columns, iceberg_schema(columns), batches)


def read(paths: Sequence[Path], columns: Sequence[Column]) -> Iterator[pa.Table]:
    def held(column: Column, stored: pa.ChunkedArray) -> pa.Array:
        if not is_chat(column) or column.type == OBJECT:
            return stored.cast(held_type(column.type))
        chats = stored.to_pylist()
        if column.type != MESSAGES:
            chats = [chat and list(map(json.loads, chat)) for chat in chats]
        return pa.array(map(to_json, chats), pa.string())

    for rows in read_row_groups(str(paths[0])):
        if rows.column_names != [column.name for column in columns]:
            raise ValueError("it has other columns")
        yield canonical(pa.table({column.name: held(column, rows[column.name]) for column in columns}), columns)


def iceberg_schema(columns: Sequence[Column]) -> pa.Schema:
    """With field ids, and without the types that Iceberg lacks."""
    ids = itertools.count(1)

    def numbered(name: str, kind: pa.DataType, description: str = "") -> pa.Field:
        metadata = {"PARQUET:field_id": str(next(ids)), **({"doc": description} if description else {})}
        if pa.types.is_list(kind):
            kind = pa.list_(numbered("element", kind.value_type))
        elif pa.types.is_struct(kind):
            kind = pa.struct([numbered(field.name, field.type) for field in kind])
        elif pa.types.is_unsigned_integer(kind):
            kind = pa.int32()
        return pa.field(name, pa.string() if kind == pa.json_() else kind, metadata=metadata)

    return pa.schema(numbered(each.name, _stored_type(each), each.description) for each in columns)


def _schema(columns: Sequence[Column]) -> pa.Schema:
    return pa.schema((column.name, _stored_type(column)) for column in columns)


def _stored_type(column: Column) -> pa.DataType:
    if column.type == OBJECT:
        return pa.json_()
    if is_chat(column):
        return pa.list_(pa.field("element", _MESSAGE if column.type == MESSAGES else pa.json_()))
    return held_type(column.type)


def _write(path: Path, columns: Sequence[Column], schema: pa.Schema, batches: Iterable[pa.Table]) -> None:
    with parquet_writer(path, schema) as writer:
        for samples in batches:
            for group in split_by_bytes(samples, 2 * ROW_GROUP_BYTES):
                values = [_messages(group[each.name], each) if is_chat(each) else group[each.name] for each in columns]
                writer.write_table(pa.table(values, schema.names).cast(schema).combine_chunks())


def _messages(texts: pa.ChunkedArray, column: Column) -> pa.Array:
    if column.type == OBJECT:
        return texts.combine_chunks()
    chats = [json.loads(text or "[]") for text in texts.to_pylist()]
    messages = [message for chat in chats for message in chat]
    values = pa.array(messages, _MESSAGE) if column.type == MESSAGES else pa.array(map(to_json, messages), pa.string())
    offsets = as_lists(values, list(map(len, chats))).offsets
    return pa.ListArray.from_arrays(offsets, values, mask=texts.is_null().combine_chunks())


FORMAT = Format(one_file("part-{:05}.parquet"), write, read, "application/x-parquet", 0.45, 0.9)
FOR_ICEBERG = replace(FORMAT, write=_write_for_iceberg)

"""Iceberg schemas in which each (name, type) keeps one field id for the life of the table.

Data files name columns by id. Were ids given out afresh, a file reused from an earlier run would read as NULL.
"""

import itertools
from collections.abc import Iterator, Sequence

import pyarrow as pa
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.table.update import AddSchemaUpdate, TableUpdate
from pyiceberg.types import IcebergType, ListType, NestedField, PrimitiveType

from calve.catalog.commits import commit
from calve.tables.columns import Column, arrow_type

_FIELD_ID = "PARQUET:field_id"


def first_schema(columns: Sequence[Column]) -> Schema:
    ids = itertools.count(1)
    return Schema(*(_new_field(column, ids) for column in columns))


def register_schemas(table: Table, wanted: Sequence[Sequence[Column]]) -> list[Schema]:
    """Adds the schemas that the table lacks, and leaves its current schema alone: that one belongs to `main`."""

    def decide() -> list[TableUpdate]:
        stored = table.metadata.schemas
        known = {columns_of(schema) for schema in stored}
        fields = {(field.name, _type_name(field.field_type)): field for schema in stored for field in schema.fields}
        field_ids = itertools.count(table.metadata.last_column_id + 1)
        schema_ids = itertools.count(max(schema.schema_id for schema in stored) + 1)

        def field_for(column: Column) -> NestedField:
            if (column.name, column.type) not in fields:
                fields[column.name, column.type] = _new_field(column, field_ids)
            return fields[column.name, column.type].model_copy(update={"doc": column.description})

        return [
            AddSchemaUpdate(schema_=Schema(*map(field_for, columns), schema_id=next(schema_ids)))
            for columns in dict.fromkeys(map(tuple, wanted))
            if columns not in known
        ]

    commit(table, decide)
    by_columns = {columns_of(schema): schema for schema in table.metadata.schemas}
    return [by_columns[tuple(columns)] for columns in wanted]


def columns_of(schema: Schema) -> tuple[Column, ...]:
    return tuple(Column(field.name, _type_name(field.field_type), field.doc or "") for field in schema.fields)


def columns_at(table: Table, snapshot: Snapshot | None) -> tuple[Column, ...]:
    """A snapshot's own columns, which need not be the table's current ones."""
    if snapshot is None or snapshot.schema_id is None:
        return columns_of(table.schema())
    return columns_of(table.schemas()[snapshot.schema_id])


def file_schema(schema: Schema) -> pa.Schema:
    """The Arrow schema, field ids included, that data files are written with."""

    def arrow_field(field: NestedField) -> pa.Field:
        kind = field.field_type
        arrow = pa.list_(arrow_field(kind.element_field)) if isinstance(kind, ListType) else arrow_type(str(kind))
        return pa.field(field.name, arrow, metadata={_FIELD_ID: str(field.field_id)})

    return pa.schema(map(arrow_field, schema.fields))


def _new_field(column: Column, ids: Iterator[int]) -> NestedField:
    field_id = next(ids)
    kind: IcebergType
    if column.type.startswith("list<"):
        kind = ListType(next(ids), _primitive(column.type[5:-1]), element_required=False)
    else:
        kind = _primitive(column.type)
    return NestedField(field_id, column.name, kind, required=False, doc=column.description)


def _primitive(name: str) -> IcebergType:
    kind = IcebergType.model_validate(name)
    assert isinstance(kind, PrimitiveType)
    return kind


def _type_name(kind: IcebergType) -> str:
    return f"list<{kind.element_type}>" if isinstance(kind, ListType) else str(kind)

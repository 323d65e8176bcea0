"""Maps raw records to a document's fields, typed columns and metadata."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from calve.catalog.errors import CalveError
from calve.sql.raw_values import FieldPath, RawExpression, evaluate, key_in, value_at
from calve.tables.columns import Column, arrow_schema, arrow_type
from calve.tables.json_text import as_text, to_json
from calve.transforms.readers.records import RawRecord

FIELDS = ("text", "url", "source_id", "license")
TEXT_FIELDS = ("text", "content", "contents", "body")
_USUAL_NAMES = {"url": "url", "source_id": "id"}
_BATCH_BYTES, _BATCH_RECORDS = 4 << 20, 8192
_STRINGS = pa.schema([(name, pa.string()) for name in (*FIELDS, "origin", "metadata", "filter_reason")])


@dataclass(frozen=True)
class FieldMapping:
    fields: Mapping[str, RawExpression] = field(default_factory=dict)
    columns: Mapping[Column, RawExpression] = field(default_factory=dict)
    where: RawExpression | None = None
    license: str | None = None


@dataclass(frozen=True)
class Mapped:
    rows: pa.Table
    """`FIELDS`, `origin`, `metadata`, `filter_reason` and the typed columns."""
    records: int
    failed_casts: Counter[str]


def in_batches(records: Iterable[RawRecord]) -> Iterator[list[RawRecord]]:
    batch: list[RawRecord] = []
    size = 0
    for record in records:
        batch.append(record)
        size += record.size
        if size >= _BATCH_BYTES or len(batch) == _BATCH_RECORDS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def map_file(records: Iterable[RawRecord], file: str, mapping: FieldMapping) -> Iterator[Mapped]:
    fields = {name: _named(raw) for name, raw in _USUAL_NAMES.items()} | dict(mapping.fields)
    for batch in in_batches(records):
        if "text" not in fields and (found := find_text_field(batch)):
            fields["text"] = _named(found)
        try:
            yield _map_batch(batch, file, replace(mapping, fields=fields))
        except CalveError as error:
            raise CalveError(f"In {file}, records {batch[0].number} to {batch[-1].number}: {error}") from None


def find_text_field(records: Sequence[RawRecord]) -> str | None:
    good = [record.fields for record in records if not record.problem]
    return next((n for n in TEXT_FIELDS if any(isinstance(value_at(r, (n,)), str | bytes) for r in good)), None)


def inputs_of(expression: RawExpression, records: Sequence[RawRecord], file: str) -> list[list[Any]]:
    def read(record: RawRecord, path: FieldPath) -> Any:
        if path == ("_file",):
            return file
        return str(record.number) if path == ("_key",) else value_at(record.fields, path)

    return [[read(record, path) for path in expression.paths] for record in records]


def _named(name: str) -> RawExpression:
    return RawExpression("field_0", ((name,),), is_plain=True, takes_field=True, place=name)


def _map_batch(batch: list[RawRecord], file: str, mapping: FieldMapping) -> Mapped:
    def values(expression: RawExpression) -> list[Any]:
        inputs = inputs_of(expression, good, file)
        if expression.is_plain:
            return [value for (value,) in inputs]
        return _gather(evaluate(expression, inputs), len(good))

    good = [record for record in batch if not record.problem]
    if mapping.where is not None:
        verdicts = values(mapping.where)
        if not all(verdict is None or isinstance(verdict, bool) for verdict in verdicts):
            raise CalveError(f"{mapping.where.place}: `where` should be true or false for each record.")
        good = [record for record, verdict in zip(good, verdicts, strict=True) if verdict]

    found = {name: values(expression) for name, expression in mapping.fields.items()}
    failed_casts: Counter[str] = Counter()
    for column, expression in mapping.columns.items():
        inputs = inputs_of(expression, good, file)
        converted = ((at, _cast(array, column)) for at, array in evaluate(expression, inputs))
        found[column.name] = _gather(converted, len(good))
        pairs = zip(found[column.name], inputs, strict=True)
        failed_casts[column.name] += sum(value is None and None not in row and bool(row) for value, row in pairs)

    # A field leaves `metadata` once a column holds it. Text always does, or a copy would outlive every rewrite.
    expressions = {**mapping.fields, **{column.name: expression for column, expression in mapping.columns.items()}}
    taken = {name: each.paths for name, each in expressions.items() if each.takes_field or name == "text"}
    rows = {}
    for position, record in enumerate(good):
        row = {name: column[position] for name, column in found.items()}
        rows[record.number] = _document(row, record, taken, mapping.license)
    for record in batch:
        if record.problem:
            metadata = to_json({"error": record.fields["error"]})
            rows[record.number] = {"text": record.fields["line"], "metadata": metadata, "filter_reason": record.problem}
    ordered = [row | {"origin": f"{file}:{number}"} for number, row in sorted(rows.items())]
    schema = pa.schema([*_STRINGS, *arrow_schema(mapping.columns)])
    return Mapped(pa.Table.from_pylist(ordered, schema), len(batch), +failed_casts)


def _document(
    row: dict[str, Any], record: RawRecord, taken: Mapping[str, Sequence[FieldPath]], license: str | None
) -> dict[str, Any]:
    text = row.get("text")
    if isinstance(text, bytes):
        try:
            text = row["text"] = text.decode()
        except UnicodeDecodeError:
            row["filter_reason"] = "invalid_utf8"
    if not isinstance(text, str):
        row.setdefault("filter_reason", "missing_text" if text is None else "text_not_a_string")
        row["text"] = None
    for name in FIELDS[1:]:
        value = row.get(name)
        if value is not None and not isinstance(value, str):
            row[name] = to_json(value) if isinstance(value, dict | list | bool) else as_text(value)
    rest = record.fields
    for name, paths in taken.items():
        if row[name] is not None:
            for path in paths:
                rest = _without(rest, path)
    return row | {"text": row["text"] or "", "license": row.get("license") or license, "metadata": to_json(rest)}


def _without(record: dict[str, Any], path: FieldPath) -> dict[str, Any]:
    key = key_in(record, path[0])
    if key is None:
        return record
    rest = dict(record)
    if len(path) == 1:
        del rest[key]
    elif isinstance(rest[key], dict):
        rest[key] = _without(rest[key], path[1:])
    return rest


def _gather(groups: Iterable[tuple[list[int], pa.Array]], count: int) -> list[Any]:
    values: list[Any] = [None] * count
    for positions, array in groups:
        for position, value in zip(positions, array.to_pylist(), strict=True):
            values[position] = value
    return values


def _cast(values: pa.Array, column: Column) -> pa.Array:
    """The values as the column's type, and NULL for those that do not convert exactly."""
    kind = arrow_type(column.type)
    try:
        return values.cast(kind)
    except pa.ArrowNotImplementedError:
        return pa.nulls(len(values), kind)
    except pa.ArrowInvalid:
        if len(values) == 1:
            return pa.nulls(1, kind)
        half = len(values) // 2
        return pa.concat_arrays([_cast(values[:half], column), _cast(values[half:], column)])

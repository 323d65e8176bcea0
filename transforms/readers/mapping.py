"""Maps raw records to a document's fields, typed columns and metadata."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from calve.catalog.errors import CalveError, UsageError
from calve.sql.raw_values import FieldPath, RawExpression, evaluate, key_in, value_at
from calve.tables import chats
from calve.tables.columns import Column, arrow_schema, arrow_type
from calve.tables.json_text import as_text, to_json
from calve.transforms.readers.chats.shapes import SETTINGS, as_chat
from calve.transforms.readers.problems import BadRecord
from calve.transforms.readers.raw import RawRecord
from calve.transforms.readers.text_fields import text_field

LABELS = ("license", "category", "content_type", "text_format")
"""The fields that a source may give one value for all its records."""
CHAT_EXTRAS = ("system", "tools", "label", "context", "options", "solution")
CHAT_PARTS = ("messages", "prompt", "response", "chosen", "rejected", *CHAT_EXTRAS)
CONTENT_FIELDS = ("text", *CHAT_PARTS)
_PLAIN_FIELDS = ("url", "source_id", *LABELS)
FIELDS = (*CONTENT_FIELDS, *_PLAIN_FIELDS)
EXCLUDED = "excluded_by_where"
USUAL_NAMES = {"url": "url", "source_id": "id"}
_STRINGS = ("text", "structure", *_PLAIN_FIELDS, "origin", "metadata", "filter_reason")
_PAGES = ("pages_without_text", pa.int64())

Row = dict[str, Any]


@dataclass(frozen=True)
class FieldMapping:
    fields: Mapping[str, RawExpression] = field(default_factory=dict)
    columns: Mapping[Column, RawExpression] = field(default_factory=dict)
    where: RawExpression | None = None
    labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([*((name, pa.string()) for name in _STRINGS), _PAGES, *arrow_schema(self.columns)])


def inputs_of(expression: RawExpression, records: Sequence[RawRecord]) -> list[list[Any]]:
    columns = [_column(path, records) for path in expression.paths]
    return [[column[at] for column in columns] for at in range(len(records))]


def _column(path: FieldPath, records: Sequence[RawRecord]) -> list[Any]:
    if path == ("_file",):
        return [record.path for record in records]
    return [record.key if path == ("_key",) else value_at(record.fields, path) for record in records]


def map_records(records: Sequence[RawRecord], mapping: FieldMapping, notes: Counter[str]) -> list[Row | str]:
    """For each record its row, or the reason why it has none. No record's result depends on another."""
    good = [record for record in records if not record.problem]
    try:
        wanted = _verdicts(mapping.where, good)
        rows = iter(_rows([record for record, verdict in zip(good, wanted, strict=True) if verdict], mapping, notes))
    except UsageError:
        raise
    except CalveError as error:
        raise CalveError(culprit(good, lambda some: _rows_wanted(some, mapping), error)) from None
    verdicts = iter(wanted)
    results: list[Row | str] = []
    for record in records:
        if record.problem:
            results.append(record.problem if record.skipped else _broken_row(record))
        else:
            results.append(next(rows) if next(verdicts) else EXCLUDED)
    return results


def _rows_wanted(records: Sequence[RawRecord], mapping: FieldMapping) -> list[Row]:
    return _rows(list(itertools.compress(records, _verdicts(mapping.where, records))), mapping, Counter())


def culprit(records: Sequence[RawRecord], attempt: Callable[[Sequence[RawRecord]], object], error: Exception) -> str:
    """The error of the first record that fails, with its place."""
    while len(records) > 1:
        first, rest = records[: len(records) // 2], records[len(records) // 2 :]
        try:
            attempt(first)
            records = rest
        except CalveError:
            records = first
    try:
        attempt(records)
    except CalveError as own:
        error = own
    return f"{error}\nThe record is {_origin(records[0])}."


def _origin(record: RawRecord) -> str:
    return f"{record.path}:{record.key}"


def _broken_row(record: RawRecord) -> Row:
    rest = dict(record.fields)
    row = {"text": rest.pop("text"), "url": rest.pop("url", None), "source_id": record.name}
    return row | {"origin": _origin(record), "metadata": to_json(rest), "filter_reason": record.problem}


def _values(expression: RawExpression, records: Sequence[RawRecord]) -> list[Any]:
    if expression.is_plain:
        return _column(expression.paths[0], records)
    return _gather(evaluate(expression, inputs_of(expression, records)), len(records))


def _verdicts(where: RawExpression | None, records: Sequence[RawRecord]) -> list[bool | None]:
    if where is None:
        return [True] * len(records)
    verdicts = _values(where, records)
    if where.is_plain:  # A CSV's booleans are text.
        verdicts = [{"true": True, "false": False}.get(v.lower(), v) if isinstance(v, str) else v for v in verdicts]
    if not all(verdict is None or isinstance(verdict, bool) for verdict in verdicts):
        raise CalveError(f"{where.place}: `where` should be true or false for each record.")
    return verdicts


def _rows(records: Sequence[RawRecord], mapping: FieldMapping, notes: Counter[str]) -> list[Row]:
    fields = {name: _named(raw) for name, raw in USUAL_NAMES.items()} | dict(mapping.fields)
    found = {name: _values(expression, records) for name, expression in fields.items()}
    typed = {}
    for column, expression in mapping.columns.items():
        inputs = inputs_of(expression, records)
        typed[column.name] = _gather(((at, _cast(a, column)) for at, a in evaluate(expression, inputs)), len(inputs))
        pairs = zip(typed[column.name], inputs, strict=True)
        failed = sum(value is None and None not in row and bool(row) for value, row in pairs)
        notes[f"failed casts to {column.name}"] += failed

    rows, takers = [], [(name, path) for name in _PLAIN_FIELDS if name in fields for path in _paths_taken(fields[name])]
    for position, record in enumerate(records):
        row = {name: values[position] for name, values in found.items()}
        # A field leaves `metadata` once a column holds it. Text always does, or a copy would outlive every rewrite.
        taken = [path for name, path in takers if row[name] is not None]
        try:
            taken += _set_content(row, record, mapping, notes)
        except BadRecord as error:
            row |= {"text": "", "filter_reason": error.reason}
        _set_plain_fields(row, record, mapping)
        for column, expression in mapping.columns.items():
            row[column.name] = typed[column.name][position]
            taken += _paths_taken(expression) if row[column.name] is not None else ()
        rest = record.fields
        for path in taken:
            rest = _without(rest, path)
        if "structure" in row:
            notes.update({_left_in_metadata(key) for key, value in rest.items() if value not in (None, "", [], {})})
        row["origin"], row["metadata"] = _origin(record), to_json(rest) if rest else "{}"
        row["pages_without_text"] = record.pages_without_text
        rows.append(row)
    return rows


def _left_in_metadata(key: str) -> str:
    """No trainer sees such a field, though it may be a part of the chat under a name that calve does not know."""
    # A key that is not a plain name may be somebody's data.
    named = f"the field '{key}'" if re.fullmatch(r"[A-Za-z_]{1,30}(?:\d|\d\d)?", key) else "other fields"
    return f"chats with {named} left in metadata"


def _named(name: str) -> RawExpression:
    return RawExpression("field_0", ((name,),), is_plain=True, takes_field=True, place=name)


def _paths_taken(expression: RawExpression) -> Sequence[FieldPath]:
    return expression.paths if expression.takes_field else ()


def _set_content(row: Row, record: RawRecord, mapping: FieldMapping, notes: Counter[str]) -> list[FieldPath]:
    """Gives the row its text, or its structure and the text of that. Returns the fields that they came from."""
    if "text" in mapping.fields:
        row["text"] = _as_text(row["text"])
        return list(mapping.fields["text"].paths)
    if not mapping.fields.keys().isdisjoint(CHAT_PARTS):
        mapped = {name: row.pop(name) for name in CHAT_PARTS if name in row}
        own = {key: value for key, value in record.fields.items() if key.lower() in set(SETTINGS) - set(mapped)}
        # Under these names, a number is a verdict, and an answer is an option or the result of a working.
        renamed = {"label": "kto_tag", **({"response": "answer"} if {"options", "solution"} & set(mapped) else {})}
        given = own | {renamed.get(name, name): value for name, value in mapped.items()}
        chat = as_chat(given, has_text=False, is_printed=record.is_printed)
        if chat and "label" not in chat[0] and mapped.get("label") not in (None, ""):
            raise BadRecord("invalid_chat", "its label is neither true nor false")
        paths = [path for name in mapped for path in mapping.fields[name].paths]
        paths += [(key,) for key in own if chat and key in chat[1]]
    else:
        try:
            key = text_field(record.fields)
        except UsageError as error:
            raise UsageError(f"{_origin(record)}: {error}") from None
        chat = as_chat(
            record.fields, has_text=isinstance(record.fields.get(key or ""), str), is_printed=record.is_printed
        )
        paths = [(name,) for name in (*(chat[1] if chat else ()), key) if name]
        if chat is None and key is not None:
            row["text"] = _as_text(record.fields[key])
            if record.text_format is None:
                notes[f"texts from the field '{key}'"] += 1
            return paths
    if chat is None:
        raise BadRecord("missing_text", "")
    row["text"], row["structure"] = chats.stored_form(chat[0])
    is_pair = "chosen" in chat[0]
    notes[f"{'preference pairs' if is_pair else 'chats'} from the fields {', '.join(sorted(set(chat[1]))[:5])}"] += 1
    category = "dpo" if is_pair else "kto" if "label" in chat[0] else "sft"
    row["category"] = row.get("category") or mapping.labels.get("category") or category
    row["text_format"] = "chat"
    return paths


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise BadRecord("invalid_utf8", "") from None
    if not isinstance(value, str):
        raise BadRecord("missing_text" if value is None else "text_not_a_string", "")
    return value


def _set_plain_fields(row: Row, record: RawRecord, mapping: FieldMapping) -> None:
    defaults = {
        "source_id": record.name,
        "category": "pretrain",
        "content_type": "code" if record.text_format == "code" else None,
        "text_format": record.text_format or "text",
    }
    for name in _PLAIN_FIELDS:
        value = row.get(name)
        if value is None:
            row[name] = mapping.labels.get(name) or defaults.get(name)
        elif not isinstance(value, str):
            row[name] = to_json(value) if isinstance(value, dict | list | bool) else as_text(value)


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

"""Evaluates SQL over records whose fields have no declared types.

Each record is evaluated with the types of its own values, so its result never depends on its neighbours.
"""

import ast
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from calve.catalog.errors import CalveError
from calve.sql.duck import Database, connect, explain_error, session
from calve.sql.spellings import Ambiguous, number_spelling, respelled

FieldPath = tuple[str, ...]
Record = Mapping[str, Any]
_NUMBER = re.compile(r" *[-+]?([0-9]{1,18}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})? *")
_SQL_TYPES = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN"}
_MOST_TRIED = 8
RESPELLED = "respelled"
_AMBIGUOUS = re.compile(r"UDF: Ambiguous: (\(.*\))")


@dataclass(frozen=True)
class RawExpression:
    sql: str
    """Reads the columns field_0, field_1, ..., which hold `paths`."""
    paths: tuple[FieldPath, ...]
    is_plain: bool
    """Just a field's name."""
    takes_field: bool
    """A field's name or a cast of one, so that the field need not also stay in `metadata`."""
    place: str


def key_in(record: Record, name: str) -> str | None:
    """The record's key for a name. SQL names ignore case, but an exact match comes first."""
    if name in record:
        return name
    lower = name.lower()
    for key in record:
        if key.lower() == lower:
            return key
    return None


def value_at(record: Any, path: FieldPath) -> Any:
    for name in path:
        if not isinstance(record, dict) or (key := key_in(record, name)) is None:
            return None
        record = record[key]
    return record


def evaluate(expression: RawExpression, inputs: Sequence[Sequence[Any]]) -> Iterator[tuple[list[int], pa.Array]]:
    """For each set of rows of `inputs` that have the same types: their positions, and the expression's values."""
    try:
        yield from _evaluate(expression, inputs)
    except Ambiguous as error:
        fields = ", ".join(map(".".join, expression.paths))
        raise CalveError(f"{expression.place}: In {fields}: {error.explanation()}") from None


def _evaluate(expression: RawExpression, inputs: Sequence[Sequence[Any]]) -> Iterator[tuple[list[int], pa.Array]]:
    groups = defaultdict(list)
    for position, row in enumerate(inputs):
        kinds = tuple(map(_kind, row))
        if numeric := _fields_used_as_numbers(expression.sql, kinds):
            row = [_as_number(value) if index in numeric else value for index, value in enumerate(row)]
            kinds = tuple(map(_kind, row))
        groups[kinds].append((position, row))
    for kinds, members in groups.items():
        try:
            values = _select(expression.sql, kinds, [row for _, row in members])
        except duckdb.Error as error:
            if ambiguous := _AMBIGUOUS.search(str(error)):
                raise Ambiguous(*ast.literal_eval(ambiguous[1])) from None
            message = explain_error(error)
            for index, path in reversed(list(enumerate(expression.paths))):
                message = message.replace(f"field_{index}", ".".join(path))
            hint = "If a field's type varies between records, wrap it in TRY_CAST."
            raise CalveError(f"{expression.place}: {message}\n{hint}") from None
        yield [position for position, _ in members], values


@cache
def _database() -> Database:
    database = connect()
    database.create_function("respelled_text", respelled)
    database.execute(f"CREATE MACRO {RESPELLED}(x VARCHAR, a, b) AS respelled_text(x, a, b), (x, a, b) AS x")
    return database


def _select(sql: str, kinds: Sequence[Any], rows: Sequence[Sequence[Any]]) -> pa.Array:
    columns = {f"field_{index}": _to_arrow([row[index] for row in rows], kind) for index, kind in enumerate(kinds)}
    records = pa.table({"position": np.arange(len(rows)), **columns})
    # An untyped NULL fits any function, which a column of NULLs does not.
    fields = [f"NULL AS {name}" if kind is type(None) else name for name, kind in zip(columns, kinds, strict=True)]
    with session({"records": records}, _database()) as database:
        query = f"SELECT {sql} FROM (SELECT {', '.join(['position', *fields])} FROM records)"
        return database.sql(query).to_arrow_table()[0].combine_chunks()


@lru_cache(maxsize=1024)
def _fields_used_as_numbers(sql: str, kinds: tuple[Any, ...]) -> tuple[int, ...]:
    """The fewest text fields that must be numbers for the SQL to make sense. In a CSV, every field is text."""
    texts = [index for index, kind in enumerate(kinds) if kind is str][:_MOST_TRIED]
    for numeric in (subset for size in range(len(texts) + 1) for subset in itertools.combinations(texts, size)):
        types = ["BIGINT" if index in numeric else _SQL_TYPES.get(kind) for index, kind in enumerate(kinds)]
        fields = [
            f"CAST(NULL AS {kind}) AS field_{at}" if kind else f"NULL AS field_{at}" for at, kind in enumerate(types)
        ]
        with session({}, _database()) as database, suppress(duckdb.BinderException):
            with suppress(duckdb.CatalogException, duckdb.DataError, duckdb.ParserException):
                database.sql(f"SELECT {sql} FROM (SELECT {', '.join(['0', *fields])})")
            return numeric
    return ()


def _as_number(written: str) -> Any:
    if not _NUMBER.fullmatch(text := number_spelling(written)):
        return written
    return int(text) if text.strip().lstrip("+-").isdigit() else float(text)


def _kind(value: Any) -> Any:
    """The value's type, or "json" for what Arrow has no single type for."""
    if isinstance(value, list):
        kinds = {_kind(item) for item in value if item is not None}
        if kinds == {int, float}:
            return (float,)
        return tuple(kinds) if len(kinds) <= 1 and kinds <= {str, int, float, bool} else "json"
    if isinstance(value, dict) or (type(value) is int and not -(2**63) <= value < 2**63):
        return "json"
    return type(value)


def _to_arrow(values: list[Any], kind: Any) -> pa.Array:
    if kind == "json":
        return pa.array([json.dumps(value, ensure_ascii=False, default=str) for value in values])
    return pa.array(values, pa.large_string() if kind is str else pa.list_(pa.string()) if kind == () else None)

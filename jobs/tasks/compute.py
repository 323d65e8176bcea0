"""Runs a stage's rule or function on some rows, and holds what it returns to the stage contract."""

import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.errors import CalveError, suggestion
from calve.catalog.quoting import quoted
from calve.jobs.tasks.step import Call, Query, Step
from calve.jobs.tasks.user_code import UserCode, describe, failure_place, load, stdout_to_stderr
from calve.sql.duck import explain_error, session
from calve.tables.columns import CONTENT_NAMES, arrow_schema, cast_column, type_name
from calve.transforms.api.function import Transform
from calve.transforms.builtin import builtin
from calve.transforms.readers.lookups import for_python

# A document's place in its source, for an error message.
Locate = Callable[[str], str]


class _DocumentFailed(Exception):
    """Carries the id of the document on which its cause was raised."""


class _WrongType(TypeError):
    """No CalveError, so that the document is looked for."""


def changes_schema(step: Step) -> pa.Schema:
    return pa.schema([("id", pa.string()), *arrow_schema(step.writes)])


def compute(step: Step, rows: pa.Table, locate: Locate) -> pa.Table:
    """`id` and the columns that the stage writes, for those of `rows` that it returned."""
    try:
        changes = _attempt(step, rows)
    except _DocumentFailed as failed:
        assert failed.__cause__ is not None
        raise _failure(step, failed.__cause__, f" on {locate(failed.args[0])}") from failed.__cause__
    except (Exception, SystemExit) as error:
        can_split = not step.is_global and not isinstance(error, CalveError)
        document, cause = _culprit(step, rows, error) if can_split else (None, error)
        raise _failure(step, cause, f" on {locate(document)}" if document else "") from cause
    _check_ids(step, pc.unique(changes["id"]) if step.adds_rows else changes["id"], rows["id"])
    return changes


def as_changes(step: Step, result: pa.Table | pa.RecordBatch) -> pa.Table:
    """A query's result, under the names and types that the stage was planned to write."""
    result = result.rename_columns([name.lower() for name in result.column_names])
    return _conform(step, result, result)


def _check_ids(step: Step, returned: pa.ChunkedArray, given: pa.ChunkedArray) -> None:
    positions = pc.index_in(returned, given)
    if positions.null_count:
        raise unknown_id(step, returned.filter(positions.is_null())[0].as_py())
    counts = np.bincount(positions.to_numpy(), minlength=1)
    if counts.max() > 1:
        raise repeated_id(step, given[int(counts.argmax())].as_py())


def unknown_id(step: Step, returned: str | None) -> CalveError:
    return step.error(f"returned the id {quoted(repr(returned))}, which is not one of the documents that it was given.")


def repeated_id(step: Step, returned: str) -> CalveError:
    return step.error(f"returned document {returned} more than once. Does a join match it several times?")


def _culprit(step: Step, rows: pa.Table, error: BaseException) -> tuple[str | None, BaseException]:
    """Halves a failing batch down to one document. None if it fails only as a whole."""
    while rows.num_rows > 1:
        for half in (rows.slice(0, rows.num_rows // 2), rows.slice(rows.num_rows // 2)):
            try:
                _attempt(step, half)
            except (Exception, SystemExit) as smaller:
                rows, error = half, smaller
                break
        else:
            return None, error
    return rows["id"][0].as_py(), error


def _failure(step: Step, error: BaseException, on: str) -> CalveError:
    code = step.operation.code if isinstance(step.operation, Call) else None
    place = failure_place(error, code) if isinstance(code, UserCode) else None
    if place is not None:
        what = f"{type(error).__name__}: {quoted(error)}"
    else:
        what = explain_error(error) if isinstance(error, duckdb.Error) else describe(error, quoted)
    return step.error(f"failed{on}: {what}" + (f" (at {place})" if place else ""))


def _attempt(step: Step, rows: pa.Table) -> pa.Table:
    operation = step.operation
    if isinstance(operation, Query):
        with session({**step.lookups, "documents": rows}) as database:
            result = database.sql(operation.sql).to_arrow_table()
        return as_changes(step, result)
    assert isinstance(operation, Call)
    with stdout_to_stderr() if isinstance(operation.code, UserCode) else redirect_stdout(sys.stderr):
        transform = builtin(operation.code).function if isinstance(operation.code, str) else load(operation.code)
        assert isinstance(transform, Transform)
        options = {**operation.options, **{name: for_python(step.lookups[name]) for name in transform.lookups}}
        if transform.per == "document":
            return _each_document(step, transform, rows, options)
        return _conform(step, transform(rows, **options), rows)


def _each_document(step: Step, transform: Transform, rows: pa.Table, options: Mapping[str, Any]) -> pa.Table:
    schema = changes_schema(step)
    returned = []
    for document in rows.to_pylist():
        document_id = document["id"]
        try:
            result = transform(document, **options)
            if result is not None:
                _check_names(result, schema)
                returned.append({"id": document_id, **result})
        except (Exception, SystemExit) as error:
            raise _DocumentFailed(document_id) from error
    return _conform(step, {name: [row.get(name) for row in returned] for name in schema.names}, rows)


def _check_names(result: Any, schema: pa.Schema) -> None:
    if not isinstance(result, Mapping):
        raise CalveError(f"it returned a {type(result).__name__}, not a mapping from column names to values.")
    for name in result:
        if name not in schema.names:
            hint = suggestion(str(name), schema.names)
            raise CalveError(f"it returned '{quoted(name)}', which is not among its `writes`. {hint}")


def _conform(step: Step, result: Any, rows: pa.Table) -> pa.Table:
    schema = changes_schema(step)
    if result is None:
        return schema.empty_table()
    if isinstance(result, pa.Table | pa.RecordBatch):
        result = dict(zip(result.column_names, result.columns, strict=True))
    _check_names(result, schema)
    result = {"id": rows["id"], **result}
    if missing := [name for name in schema.names if name not in result]:
        raise CalveError(f"it did not return '{missing[0]}', which is among its `writes`.")
    columns = [_as_column(result[field.name], field) for field in schema]
    for field, column in zip(schema, columns, strict=True):
        if len(column) != len(columns[0]):
            raise CalveError(
                f"it returned {len(column)} values of '{field.name}' for {len(columns[0])} documents. "
                "To answer for only some, return their `id` too."
            )
    return pa.table(columns, schema=schema)


def _as_column(values: Any, field: pa.Field) -> pa.Array | pa.ChunkedArray:
    try:
        if isinstance(values, str | bytes):
            raise TypeError("one value stands where a column should")
        array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values)
        is_text = type_name(array.type) == "string" or array.null_count == len(array)
        if field.name in ("filter_reason", *CONTENT_NAMES) and not is_text:
            raise TypeError(f"got {array.type}")
        return cast_column(array, field.type)
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError) as error:
        raise _WrongType(f"'{field.name}' should be {type_name(field.type)}: {quoted(error)}") from None

"""Asks a stage for its answer on some rows, finds the document that it fails on, and checks what it returns."""

from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa

from calve.catalog.counting import amount
from calve.catalog.errors import CalveError, suggestion
from calve.catalog.quoting import quoted
from calve.tables.columns import CONTENT_NAMES, cast_column, type_name
from calve.transforms.api.operation import Operation
from calve.transforms.operations.changes import check_ids

Locate = Callable[[str], str]
"""A document's place in its source, for an error message."""


class DocumentFailed(Exception):
    """Carries the id of the document on which its cause was raised."""


class _WrongType(TypeError):
    """No CalveError, so that the document is looked for."""


def compute(operation: Operation, rows: pa.Table, locate: Locate) -> pa.Table:
    """`id` and the columns that the stage writes, for those of `rows` that it returned."""
    try:
        answers = _attempt(operation, rows)
    except DocumentFailed as failed:
        assert failed.__cause__ is not None
        raise _failure(operation, failed.__cause__, locate(failed.args[0])) from failed.__cause__
    except (Exception, SystemExit) as error:
        can_split = not operation.is_global and not isinstance(error, CalveError)
        document, cause = _culprit(operation, rows, error) if can_split else (None, error)
        raise _failure(operation, cause, document and locate(document)) from cause
    check_ids(operation, answers["id"], rows["id"])
    return answers


def as_answers(operation: Operation, result: pa.Table | pa.RecordBatch) -> pa.Table:
    """A query's result, under the names and types that the stage was planned to write."""
    result = result.rename_columns([name.lower() for name in result.column_names])
    return _conform(operation, result, result)


def _culprit(operation: Operation, rows: pa.Table, error: BaseException) -> tuple[str | None, BaseException]:
    """Halves a failing batch down to one document. None if it fails only as a whole."""
    while rows.num_rows > 1:
        for half in (rows.slice(0, rows.num_rows // 2), rows.slice(rows.num_rows // 2)):
            try:
                _attempt(operation, half)
            except (Exception, SystemExit) as smaller:
                rows, error = half, smaller
                break
        else:
            return None, error
    return rows["id"][0].as_py(), error


def _failure(operation: Operation, error: BaseException, document: str | None) -> CalveError:
    return operation.error(f"failed{f' on {document}' if document else ''}: {operation.explain(error)}")


def _attempt(operation: Operation, rows: pa.Table) -> pa.Table:
    return _conform(operation, operation.answer(rows), rows)


def check_names(result: Any, schema: pa.Schema) -> None:
    if not isinstance(result, Mapping):
        raise CalveError(f"it returned a {type(result).__name__}, not a mapping from column names to values.")
    for name in result:
        if name not in schema.names:
            hint = suggestion(str(name), schema.names)
            raise CalveError(f"it returned '{quoted(name)}', which is not among its `writes`. {hint}")


def _conform(operation: Operation, result: Any, rows: pa.Table) -> pa.Table:
    schema = operation.answer_schema
    if result is None:
        return schema.empty_table()
    if isinstance(result, pa.Table | pa.RecordBatch):
        result = dict(zip(result.column_names, result.columns, strict=True))
    check_names(result, schema)
    result = {"id": rows["id"], **result}
    if missing := [name for name in schema.names if name not in result]:
        raise CalveError(f"it did not return '{missing[0]}', which is among its `writes`.")
    columns = [_as_column(result[field.name], field) for field in schema]
    for field, column in zip(schema, columns, strict=True):
        if len(column) != len(columns[0]):
            raise CalveError(
                f"it returned {amount(len(column), 'values')} of '{field.name}' "
                f"for {amount(len(columns[0]), 'documents')}. "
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

"""The column dictionary: the columns that every corpus has, and the types that a signal may have.

Arrow is imported late, since a question about versions needs only the names.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from calve.catalog.errors import UsageError, suggestion

if TYPE_CHECKING:
    import pyarrow as pa

_SIZED = ("decimal(P, S)", "list<TYPE>")

INGEST = "ingest"
"""The name of every job's first stage, in `filter_stage` and elsewhere."""
NO_ROW = "records counted, with no row: "
"""With a reason after it, a key of ingest's notes."""
ERRORS = "documents with an error, which the next run tries again"
"""A key of a model stage's notes."""
LASTING_ERRORS = "documents with an error that is remembered, until `retry_errors`"
"""Another."""
AS_WRITTEN = "__as_written"
"""Ends the name of the twin that holds a lookup's column as text."""
DOUBT = b"doubt"
"""In the metadata of a lookup's column, why its values could be read in two ways."""


@dataclass(frozen=True)
class Column:
    """A column of `documents`. `type` is an Iceberg type's name, such as `long`, `double` or `list<string>`."""

    name: str
    type: str
    description: str = ""


DOCUMENT_COLUMNS = (
    Column("id", "string", "UUID of the document, from its source, file and ingested text."),
    Column("shard", "long", "The unit of work that holds the row. Placement only: no result depends on it."),
    Column("source", "string", "Name of the source in the job."),
    Column("source_id", "string", "The record's own id in its source."),
    Column("origin", "string", "File within the source, a colon, and the line or row number."),
    Column("url", "string", "Where the document was published."),
    Column("license", "string", "Licence of the document."),
    Column("metadata", "string", "The record's unmapped fields, as a JSON object."),
    Column("raw_content_id", "string", "SHA-256 of the text as ingested."),
    Column("content_id", "string", "SHA-256 of the current text. With shard, the key into the content table."),
    Column("parent_id", "string", "The document that this one was derived from."),
    Column("is_valid", "boolean", "False once a stage has dropped the document."),
    Column("filter_stage", "string", "The stage that dropped the document."),
    Column("filter_reason", "string", "Why that stage dropped it."),
    Column("duplicate_of", "string", "The document that was kept in its place."),
    Column("category", "string", "What the document trains: pretrain, sft, dpo or kto."),
    Column("content_type", "string", "What the text is, such as prose, code or math."),
    Column("text_format", "string", "Its form: text, html, markdown, latex, code, pdf, chat or templated."),
    Column("pages_without_text", "long", "How many of a PDF's pages gave no text. NULL for any other format."),
)
TEXT = Column("text", "string", "The document's text.")
STRUCTURE = Column("structure", "string", "A chat's messages as JSON, from which its text is rendered. Otherwise NULL.")
PASSAGES_KEPT_IN = Column("passages_kept_in", "list<string>", "The documents that keep what was cut from this one.")
CONTENT_NAMES = (TEXT.name, STRUCTURE.name)
"""The columns that `documents` seems to have, but that `content` stores."""
CONTENT_COLUMNS = (
    Column("shard", "long", "Shard of the documents that use this text."),
    Column("content_id", "string", "SHA-256 of the text as UTF-8, or of the byte 0xFF and the structure."),
    TEXT,
    STRUCTURE,
)
OUTPUT_COLUMNS = (
    Column("model_id", "string", "Hash of the model's revision, and of all else that decides its outputs."),
    Column("input_id", "string", "The text's content_id, or a hash of all the columns that the model read."),
    Column("content_id", "string", "The text of the document that it was computed for."),
    Column("output", "string", "What the model gave, as JSON."),
    Column("vector", "list<float>", "What it gave, if that is an embedding."),
    Column("computed_at", "timestamptz", "When. Should there be two outputs for an input, the first counts."),
)
RESERVED = frozenset(column.name for column in DOCUMENT_COLUMNS + CONTENT_COLUMNS)
WRITABLE = frozenset(
    {"filter_reason", "text", "structure", "duplicate_of", "license", "category", "content_type", "text_format"}
)
"""The reserved columns that a stage may return."""
VERDICT_NAMES = frozenset({"is_valid", "filter_stage", "filter_reason", "duplicate_of"})
"""The columns that say whether and why a document was dropped."""
OPAQUE = VERDICT_NAMES | {"id", "shard", "source", "raw_content_id", "content_id", "parent_id"}
"""calve's own bookkeeping. Every other column may hold what a record said."""
PLACEHOLDER = re.compile(r"<[A-Z][A-Z\d_]+(?:_[a-z2-7]{12})?>")
"""What `pii` puts in the place of a value."""


@cache
def _primitives() -> dict[str, pa.DataType]:
    import pyarrow as pa

    return {
        "boolean": pa.bool_(),
        "long": pa.int64(),
        "float": pa.float32(),
        "double": pa.float64(),
        "string": pa.string(),
        "binary": pa.binary(),
        "date": pa.date32(),
        "timestamp": pa.timestamp("us"),
        "timestamptz": pa.timestamp("us", "UTC"),
    }


def arrow_type(name: str) -> pa.DataType:
    import pyarrow as pa

    if name in _primitives():
        return _primitives()[name]
    if match := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", name):
        return pa.decimal128(int(match[1]), int(match[2]))
    if (match := re.fullmatch(r"list<(\w+)>", name)) and match[1] in _primitives():
        return pa.list_(pa.field("element", _primitives()[match[1]]))
    raise UsageError(f"'{name}' is not a column type. {suggestion(name, [*_primitives(), *_SIZED])}")


def type_name(arrow: pa.DataType, *, keep_decimals: bool = False) -> str | None:
    """The column type that stores an Arrow type, if any does.

    SQL makes `0.5` a decimal and `sum(n)` a 38-digit one, which nobody means as a signal's type.
    """
    import pyarrow as pa

    if pa.types.is_integer(arrow) or arrow == pa.decimal128(38, 0):
        return "long"
    if pa.types.is_decimal(arrow):
        return f"decimal({arrow.precision}, {arrow.scale})" if keep_decimals else "double"
    if pa.types.is_timestamp(arrow):
        return "timestamptz" if arrow.tz else "timestamp"
    if pa.types.is_null(arrow) or pa.types.is_large_string(arrow) or pa.types.is_dictionary(arrow):
        return "string"
    if pa.types.is_large_binary(arrow):
        return "binary"
    if pa.types.is_list(arrow) or pa.types.is_large_list(arrow) or pa.types.is_fixed_size_list(arrow):
        element = type_name(arrow.value_type)
        return f"list<{element}>" if element in _primitives() else None
    return next((name for name, primitive in _primitives().items() if primitive == arrow), None)


def arrow_schema(columns: Iterable[Column]) -> pa.Schema:
    import pyarrow as pa

    return pa.schema([(column.name, arrow_type(column.type)) for column in columns])


def is_column_name(name: str) -> bool:
    """Whether DuckDB, Spark and Trino all read the name alike."""
    return re.fullmatch(r"[a-z_][a-z0-9_]*", name) is not None


def cast_column(values: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    import pyarrow as pa

    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    if pa.types.is_decimal(values.type) and pa.types.is_floating(kind):
        values = values.cast(pa.string())  # Arrow's direct cast is not correctly rounded: 0.3 would not equal 0.3.
    return values.cast(kind)

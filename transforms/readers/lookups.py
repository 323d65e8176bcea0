"""Small tables and lists that a job names, read as sources are."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from calve.catalog.errors import Place, UsageError
from calve.sql.spellings import Ambiguous, date_spelling, number_spelling
from calve.tables.columns import AS_WRITTEN, DOUBT
from calve.tables.json_text import as_text, to_json
from calve.transforms.readers.language_table import as_texts, is_language_table, language_table
from calve.transforms.readers.names import format_by_name
from calve.transforms.readers.problems import Limits
from calve.transforms.readers.raw import RawRecord, Reading, ReadOptions
from calve.transforms.readers.records import file_records

_TABLES = ("csv", "tsv", "xlsx", "jsonl", "json", "parquet", "arrow")
_MOST_COLUMNS = 16_384  # As a spreadsheet has. Each takes time, however few its rows are.
_SPACE = " \t\r\n\xa0\u200b\ufeff"
_MEASURE = re.compile(r"[-+]?(0|[1-9][0-9]{0,17}|(?=\.))(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_ID = re.compile(r"(.*[ _])?id", re.IGNORECASE)
_ROUNDED = r"^[0-9]([.,][0-9]+)?E\+[0-9]{2}$"
_DECIMAL_COMMA = r"^-?0,|[0-9]{4},|,([0-9]{1,2}|[0-9]{4,})$"
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{2}0")
_LIST_HEADER = re.compile(r"(domain|host|url|word|fragment|term|name|value)s?|entry", re.IGNORECASE)


def read_lookup(path: Path, place: Place, warnings: list[str] | None = None) -> pa.Table:
    """With the twins that `sql.lookups` describes."""
    format = format_by_name(path.name)
    reading = _reading(format if format in _TABLES else "csv")
    try:
        columns = _columns(path, reading)
        languages = language_table(columns, path) if is_language_table(columns) else None
    except UsageError as error:
        raise place.error(str(error)) from None
    if warnings is not None:
        advice = "If that is wrong, its accents match nothing: save it as UTF-8."
        warnings += (
            f"{path.name} is not UTF-8, and was read as {each}. {advice}" for each in reading.guessed_encodings
        )
    if languages is not None:
        return languages
    holds_only_text = format not in ("jsonl", "json", "parquet", "arrow")
    fields, arrays = [], []
    for name, values in columns.items():
        if (
            _ID.fullmatch(name)
            and values.type == pa.string()
            and pc.any(pc.match_substring_regex(values, _ROUNDED)).as_py()
        ):
            raise place.error(f"A spreadsheet has rounded ids in {path}, to the form 1.2E+18. Save '{name}' as text.")
        typed, doubt = _typed(values, holds_only_text) if format != "parquet" else (values, None)
        fields.append(pa.field(name, typed.type, metadata=doubt and {DOUBT: doubt}))
        arrays.append(typed)
        if typed is not values or pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            fields.append(pa.field(name + AS_WRITTEN, pa.string()))
            arrays.append(_as_written(name, values.cast(pa.string())))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _as_written(name: str, texts: pa.Array) -> pa.Array:
    """pandas writes whole numbers as 417.0 in a column that has a gap."""
    is_whole = _ID.fullmatch(name) and pc.all(pc.ends_with(texts, ".0")).as_py()
    return pc.utf8_slice_codeunits(texts, 0, -2) if is_whole else texts


def for_python(lookup: pa.Table) -> pa.Table:
    """Numbers are numbers, unless they are ids with a point or could be read in two ways. Dates are text."""

    def chosen(field: pa.Field) -> pa.ChunkedArray:
        is_id = pa.types.is_floating(field.type) and _ID.fullmatch(field.name)
        is_text = is_id or field.metadata or pa.types.is_temporal(field.type)
        return lookup[field.name + AS_WRITTEN * bool(is_text and field.name + AS_WRITTEN in lookup.column_names)]

    return pa.table({field.name: chosen(field) for field in lookup.schema if not field.name.endswith(AS_WRITTEN)})


def read_list(path: Path) -> pa.Array:
    """The lines of a text, or the cells of a table's only column, or of its column with a name such as `domain`."""
    format = format_by_name(path.name)
    if format not in _TABLES:
        texts = [record.fields["text"] for record in _records(path, _reading("text"))]
        lines = pc.split_pattern_regex(pa.array(texts, pa.large_string()), r"[\r\n]+").flatten()
    else:
        columns = _columns(path, _reading(format))
        names = list(columns) if len(columns) == 1 else list(filter(_LIST_HEADER.fullmatch, columns))
        if len(names) != 1:
            raise UsageError(f"The list {path} should have one column, and has: {', '.join(list(columns)[:20])}.")
        has_header = format not in ("csv", "tsv", "xlsx") or _LIST_HEADER.fullmatch(names[0])
        cells = as_texts(columns[names[0]], names[0], path).cast(pa.large_string())
        lines = cells if has_header else pa.concat_arrays([pa.array(names, cells.type), cells])
    entries = pc.utf8_trim(lines.drop_null(), _SPACE)
    return entries.filter(pc.not_equal(entries, ""))


def _reading(format: str | None) -> Reading:
    return Reading(ReadOptions(format, limits=Limits(record_bytes=1 << 30), is_lookup=True))


def _records(path: Path, reading: Reading) -> list[RawRecord]:
    try:
        with path.open("rb") as file:
            records = list(file_records(file, path.name, reading))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    for record in records:
        if record.problem:
            why = record.fields.get("error", record.problem)
            raise UsageError(f"Cannot read {path} at line {record.key}: {why}. Mend it, or an entry would be missed.")
    return records


def _columns(path: Path, reading: Reading) -> dict[str, pa.Array]:
    if reading.options.format == "parquet":
        with suppress(pa.ArrowException, OSError):  # The reader of sources says what is wrong.
            table = pq.ParquetFile(path).read()
            table.validate(full=True)
            return {name: table[name].combine_chunks() for name in table.column_names}
    rows = [record.fields for record in _records(path, reading)]
    if not (names := dict.fromkeys(name for row in rows for name in row)):
        raise UsageError(f"{path} is empty. It needs at least the names of its columns.")
    if len(names) > _MOST_COLUMNS:
        raise UsageError(f"{path} has {len(names):,} columns, and a lookup or a list may have {_MOST_COLUMNS:,}.")
    rows = [row for row in rows if any(value is not None for value in row.values())]
    return {name: _array([row.get(name) for row in rows]) for name in names}


def _array(values: Sequence[Any]) -> pa.Array:
    values = [value.strip(_SPACE) or None if isinstance(value, str) else value for value in values]
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(values)
        return array.cast(pa.string()) if pa.types.is_null(array.type) else array
    texts = (to_json(each) if isinstance(each, dict | list | bool) else each for each in values)
    return pa.array([each if each is None or isinstance(each, str) else as_text(each) for each in texts], pa.string())


def _typed(values: pa.Array, may_be_numbers: bool) -> tuple[pa.Array, str | None]:
    """Texts as the numbers or dates that all of them spell, and why they could be read in two ways."""
    if values.type != pa.string():
        return values, None
    texts = values.to_pylist()
    # One such as 0,25 says what the comma is in 3,579.
    is_shown = may_be_numbers and pc.any(pc.match_substring_regex(values, _DECIMAL_COMMA)).as_py()
    if is_shown and pc.all(pc.match_substring_regex(values, r"^-?(0|[1-9][0-9]{0,17})(,[0-9]+)?$")).as_py():
        return pc.replace_substring(values, ",", ".").cast(pa.float64()), None
    for spelling, stand_in, kind in _READINGS if may_be_numbers else _READINGS[2:]:
        with suppress(pa.ArrowInvalid):
            _spelled(texts[:20], spelling, stand_in)[0].cast(kind)  # So a column of words costs little.
            spelled, doubt = _spelled(texts, spelling, stand_in)
            return spelled.cast(kind), doubt
    return values, None


def _spelled(texts: Sequence[str | None], spelling: Callable[[str], str], stand_in: str) -> tuple[pa.Array, str | None]:
    spelled, doubt = [], None
    for text in texts:
        try:
            spelled.append(text and spelling(text))
        except Ambiguous as error:
            spelled.append(stand_in)
            doubt = doubt or error.explanation()
    # No program writes 1.200 beside 3, unless it means twelve hundred.
    if any(text and text.isdigit() for text in texts):
        marked = (Ambiguous("number", text).explanation() for text in texts if text and _THOUSANDS.fullmatch(text))
        doubt = doubt or next(marked, None)
    return pa.array(spelled, pa.string()), doubt


def _measure_spelling(text: str) -> str:
    """A number with a zero in front, or too long to hold, is an id."""
    spelled = number_spelling(text)
    return spelled.removeprefix("+") if _MEASURE.fullmatch(spelled) else ""


_READINGS = (
    (_measure_spelling, "0", pa.int64()),
    (_measure_spelling, "0", pa.float64()),
    (date_spelling, "2000-01-01", pa.date32()),
    (date_spelling, "2000-01-01", pa.timestamp("us")),
)
"""How to spell a text, what stands for one that is ambiguous, and the type."""

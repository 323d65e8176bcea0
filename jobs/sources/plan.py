"""Checks each source's mapping against a sample of its records, before any work starts."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from calve.catalog.errors import CalveError, UsageError, suggestion
from calve.jobs.sources.listing import list_files
from calve.jobs.sources.source import Source
from calve.jobs.tasks.ingest import SourceFile
from calve.sql.parsing import SqlText
from calve.sql.raw_fields import compile_raw
from calve.sql.raw_values import RawExpression, evaluate, key_in
from calve.tables.columns import RESERVED, Column, is_column_name, type_name
from calve.transforms.readers.mapping import TEXT_FIELDS, FieldMapping, find_text_field, in_batches, inputs_of
from calve.transforms.readers.records import RawRecord, read_records

READER_VERSION = 1
"""Raise it whenever the same file and mapping would give other rows."""
_SAMPLED_FILES, _SAMPLED_BATCHES = 50, 4


@dataclass(frozen=True)
class PlannedSource:
    name: str
    mapping: FieldMapping
    files: tuple[SourceFile, ...]
    identity: Any
    """What decides its rows, apart from the files."""
    record: Mapping[str, Any]


def plan_source(source: Source, warnings: list[str]) -> PlannedSource:
    for name, text in source.columns.items():
        if name in RESERVED or not is_column_name(name):
            raise text.place.error(f"'{name}' cannot name a column. Use a lower-case SQL name that is not reserved.")
    fields = {name: compile_raw(text) for name, text in source.fields.items()}
    columns = {name: compile_raw(text, lenient_casts=True) for name, text in source.columns.items()}
    where = compile_raw(source.where) if source.where else None
    files = list_files(source, warnings)
    types = _check_sample(source, files, [*fields.values(), *columns.values(), *([where] if where else [])], warnings)
    typed = {
        Column(name, _column_type(types[each]), f"From the source: {source.columns[name].text.strip()}"): each
        for name, each in columns.items()
    }

    def parts(render: Any) -> dict[str, Any]:
        found = {
            "name": source.name,
            "fields": {name: render(text) for name, text in source.fields.items()},
            "columns": {column.name: [render(source.columns[column.name]), column.type] for column in typed},
            "where": source.where and render(source.where),
            "license": source.license,
        }
        return {key: value for key, value in found.items() if value}

    mapping = FieldMapping(fields, typed, where, source.license)
    identity = [READER_VERSION, parts(SqlText.canonical)]
    return PlannedSource(source.name, mapping, files, identity, parts(lambda text: text.text))


def source_columns(sources: Sequence[PlannedSource]) -> tuple[Column, ...]:
    found: dict[str, Column] = {}
    for source in sources:
        for column, expression in source.mapping.columns.items():
            first = found.setdefault(column.name, column)
            if first.type != column.type:
                raise UsageError(
                    f"{expression.place}: '{column.name}' is a {column.type} here, but a {first.type} in another "
                    "source. CAST both to one type."
                )
    return tuple(found.values())


def _check_sample(
    source: Source, files: Sequence[SourceFile], expressions: Sequence[RawExpression], warnings: list[str]
) -> dict[RawExpression, set[pa.DataType]]:
    """Reads until every field has been seen with a value, or the sample ends. Returns the expressions' types."""
    unseen = {path: each for each in expressions for path in each.paths if path not in (("_key",), ("_file",))}
    types: dict[RawExpression, set[pa.DataType]] = {each: set() for each in expressions}
    needs_text, is_whole = "text" not in source.fields, len(files) <= _SAMPLED_FILES
    known: dict[str, None] = {}
    for file, batch, is_last in _sample(files):
        is_whole &= not is_last
        known |= dict.fromkeys(name for record in batch for name in _field_names(record.fields))
        unseen = {path: each for path, each in unseen.items() if key_in(known, ".".join(path)) is None}
        needs_text &= find_text_field(batch) is None
        for each in expressions:
            try:
                results = [values for _, values in evaluate(each, inputs_of(each, batch, file.name))]
            except CalveError as error:
                if each.is_plain or each in unseen.values() or source.where:
                    continue  # Perhaps a record that `where` leaves out. Ingest reports it if not.
                raise UsageError(str(error)) from None
            with_values = {values.type for values in results if values.null_count < len(values)}
            types[each] |= with_values if each.is_plain else with_values or {values.type for values in results}
        if known and not unseen and not needs_text and all(types.values()):
            break

    if needs_text and known:
        raise source.place.error(
            f"Source '{source.name}' has no field named {', '.join(TEXT_FIELDS)}. Its fields are: "
            f"{', '.join(itertools.islice(known, 30))}. Name the right one in a job file: fields: {{text: FIELD}}"
        )
    for path, each in unseen.items() if known else ():
        name = ".".join(path)
        problem = f"{each.place}: No {'' if is_whole else 'sampled '}record has a field '{name}'."
        problem += f" {suggestion(name, itertools.islice(known, 200))}"
        # A rare field may lie beyond the sample, but a text that rare is a mistake.
        if is_whole or ("text" in source.fields and each == compile_raw(source.fields["text"]) and each.is_plain):
            raise UsageError(problem)
        warnings.append(problem)
    return types


def _sample(files: Sequence[SourceFile]) -> Iterator[tuple[SourceFile, list[RawRecord], bool]]:
    """Readable records from the starts of files, and whether each batch is the last that its file may give."""
    for file in files[:: -(-len(files) // _SAMPLED_FILES)]:
        with closing(read_records(file.path)) as records:
            for number, batch in enumerate(itertools.islice(in_batches(records), _SAMPLED_BATCHES), 1):
                yield file, [record for record in batch if not record.problem], number == _SAMPLED_BATCHES


def _field_names(record: Mapping[str, Any], depth: int = 8) -> Iterator[str]:
    for key, value in record.items():
        yield str(key)
        if isinstance(value, dict) and depth:
            yield from (f"{key}.{name}" for name in _field_names(value, depth - 1))


def _column_type(types: set[pa.DataType]) -> str:
    names = {type_name(kind, keep_decimals=True) or "string" for kind in types if not pa.types.is_null(kind)}
    return "double" if names == {"long", "double"} else names.pop() if len(names) == 1 else "string"

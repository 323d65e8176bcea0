"""Runs users' own queries in DuckDB."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

import duckdb
import pyarrow as pa

from calve.catalog.connection import Connection
from calve.catalog.errors import CalveError, Place, UsageError, suggestion
from calve.catalog.refs import Ref
from calve.sql.analysis import any_rows_wanted
from calve.sql.duck import (
    Stored,
    explain_error,
    paths_of,
    quote_name,
    select_stored,
    spilling_database,
)
from calve.sql.parsing import SqlText, parse, unknown_column
from calve.sql.snapshots import stored_at
from calve.sql.table_references import TableVersion, bind_tables
from calve.tables.column_history import whereabouts
from calve.tables.columns import CONTENT_NAMES
from calve.tables.corpus import CorpusTables
from calve.tables.files import by_shard
from calve.tables.history import published_snapshot
from calve.tables.schemas import columns_at
from calve.tables.table_columns import LATER_TABLES, TABLE_NAMES

_BATCH_ROWS = 2048

Views = Mapping[str, tuple[Stored, Stored | None]]
"""By name, the rows, and the texts to join to them."""


@contextmanager
def run_query(
    connection: Connection,
    home: CorpusTables,
    query: str,
    at: Ref | None,
    lookups: Mapping[str, pa.Table] | None = None,
) -> Iterator[pa.RecordBatchReader]:
    with run_bound(*bind_query(connection, home, query, at), lookups=lookups) as batches:
        yield batches


def bind_query(
    connection: Connection, home: CorpusTables, query: str, at: Ref | None
) -> tuple[str, Views, Callable[[str | None], None]]:
    """The query, the files of its tables, and a function that raises for a column that is in another version."""
    query, bound = bind_tables(connection, home, query, at)
    views = {
        name: (_stored(view.rows), _stored(view.content) if view.content else None) for name, view in bound.items()
    }

    def check(column: str | None) -> None:
        for view in bound.values():
            if view.is_home and view.rows.name == "documents":
                _check_column(home, view.ref, column)

    return query, views, check


@contextmanager
def run_bound(
    query: str,
    views: Views,
    check: Callable[[str | None], None] = lambda _: None,
    threads: int | None = None,
    lookups: Mapping[str, pa.Table] | None = None,
) -> Iterator[pa.RecordBatchReader]:
    """It needs no catalog, so a worker can call it."""
    paths = {path for view in views.values() for path in paths_of(*view)}
    with spilling_database(paths, None, threads, memory_limit=None) as database:
        for name, lookup in (lookups or {}).items():
            database.register(name, lookup)

        def answer(part: Views) -> pa.RecordBatchReader:
            try:
                statements = database.extract_statements(query)
                if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
                    raise UsageError("`calve sql` takes one SELECT. To change a corpus, add a stage to its job.")
                for name, (table, content) in part.items():
                    if "." in name:
                        database.execute(f"CREATE SCHEMA IF NOT EXISTS {quote_name(name.partition('.')[0])}")
                    database.execute(f"CREATE OR REPLACE VIEW {name} AS {select_stored(database, table, content)}")
                return database.sql(query).to_arrow_reader(_BATCH_ROWS)
            except duckdb.Error as error:
                check(unknown_column(error))
                raise _query_error(error, views) from None

        limit = _limit(query, views)
        readers = map(answer, [views] if limit is None else _growing_parts(views))
        first = next(readers)
        batches = (batch for reader in itertools.chain([first], readers) for batch in _batches(reader))
        yield pa.RecordBatchReader.from_batches(first.schema, batches if limit is None else _head(batches, limit))


def _limit(query: str, views: Views) -> int | None:
    """DuckDB stops a scan at a LIMIT, but would first join every document to its text."""
    if [bool(table.files and content) for table, content in views.values()] == [True]:
        with suppress(UsageError):  # DuckDB says what is wrong with it, if anything.
            return any_rows_wanted(parse(SqlText(query, Place("query"))))
    return None


def _growing_parts(views: Views) -> Iterator[Views]:
    """One file of documents, then the next four, then sixteen, and so on, each with the texts of its shards."""
    ((name, (table, content)),) = views.items()
    assert content is not None
    texts, start = by_shard(content.files), 0
    while files := table.files[start : 4 * start + 1]:
        own = tuple(file for shard in by_shard(files) for file in texts.get(shard, ()))
        yield {name: (replace(table, files=files), replace(content, files=own))}
        start += len(files)


def _head(batches: Iterator[pa.RecordBatch], count: int) -> Iterator[pa.RecordBatch]:
    while count > 0 and (batch := next(batches, None)) is not None:
        yield batch.slice(0, count)
        count -= batch.num_rows


def _batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    try:
        yield from reader
    except (OSError, pa.ArrowException) as error:
        raise CalveError(f"The query failed: {error}") from None


def _check_column(corpus: CorpusTables, ref: Ref | None, name: str | None) -> None:
    """Raises if `name` is a column that this version of `documents` lacks, and another has."""
    table = corpus.documents
    snapshot = published_snapshot(table, ref)
    is_missing = name and all(column.name != name.lower() for column in columns_at(table, snapshot))
    if name and is_missing and (found := whereabouts(table, snapshot, name)):
        raise UsageError(f"There is no column '{name}' at this version. {found}") from None


def _query_error(error: duckdb.Error, views: Views) -> CalveError:
    if (name := unknown_column(error)) and views:
        names = [column.name for table, _ in views.values() for column in table.columns]
        names += CONTENT_NAMES if "content_id" in names else ()
        if name.lower() in map(str.lower, names):  # A subquery or another table was asked for it.
            return UsageError(explain_error(error))
        return UsageError(f"There is no column '{name}' at this version. {suggestion(name, names)}")
    if isinstance(error, duckdb.PermissionException):
        return UsageError(f"A query reads the corpus's tables ({', '.join(TABLE_NAMES)}), and no other files.")
    if isinstance(error, duckdb.CatalogException) and "Table with name" in str(error):
        return UsageError(
            f"{str(error).splitlines()[0]} A corpus has: {', '.join(TABLE_NAMES)}. Add a table with --lookup."
        )
    return (UsageError if isinstance(error, duckdb.ProgrammingError) else CalveError)(explain_error(error))


def _stored(version: TableVersion) -> Stored:
    return (
        Stored(LATER_TABLES[version.name], ()) if version.table is None else stored_at(version.table, version.snapshot)
    )

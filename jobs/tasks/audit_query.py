"""An audit's query on a worker. However many bad rows there are, only their number and the first few come back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from calve.catalog.storage import StoredPath
from calve.jobs.tasks.whole_corpus import create_views, explain_failure
from calve.sql.duck import Database, Stored, paths_of, queried, session, spilling_database
from calve.tables.columns import CONTENT_NAMES, cast_column
from calve.tables.content import batches
from calve.tables.files import ShardFile, read_file
from calve.transforms.api.operation import Operation

_FIRST = "ORDER BY ALL LIMIT 5"


@dataclass(frozen=True)
class BadRows:
    count: int
    first: pa.Table
    """With each value as DuckDB prints it."""


@dataclass(frozen=True)
class AuditTask:
    query: Operation
    sees_dropped: bool
    documents: Stored
    content: Stored
    work_folder: StoredPath
    threads: int
    memory: str


def run_audit(task: AuditTask) -> list[BadRows] | str:
    """A text says why the query could not run."""
    paths = paths_of(task.documents, task.content)
    with spilling_database(paths, task.work_folder, task.threads, task.memory) as database:
        create_views(database, task.query, task.documents, task.content, sees_dropped=task.sees_dropped)
        try:
            return _bad_rows(database, str(task.query.global_sql))
        except duckdb.Error as error:
            return explain_failure(error, task.memory)


def audited_documents(
    names: Sequence[str], sees_dropped: bool, shard: tuple[ShardFile, Sequence[ShardFile]]
) -> Iterator[pa.Table]:
    file, content = shard
    rows = read_file(file.path, list({"is_valid", "content_id", *names} - {*CONTENT_NAMES}))
    return batches(rows if sees_dropped else rows.filter(rows["is_valid"]), content, names)


def bad_rows_among(schema: pa.Schema, tables: Iterable[pa.Table]) -> list[BadRows]:
    """For rows that another engine found. They get the names and types that they have in DuckDB."""
    found: list[BadRows] = []
    for rows in tables:
        rows = pa.Table.from_arrays(list(map(cast_column, rows.columns, schema.types)), schema=schema)
        with session({"bad": rows}) as database:
            found = merged([*found, *_bad_rows(database, "FROM bad")])
    return found


def merged(found: Sequence[BadRows]) -> list[BadRows]:
    if len(found) < 2:
        return list(found)
    first = queried(f"FROM firsts {_FIRST}", firsts=pa.concat_tables(each.first for each in found))
    return [BadRows(sum(each.count for each in found), first)]


def _bad_rows(database: Database, query: str) -> list[BadRows]:
    ((count,),) = database.sql(f"SELECT count(*) FROM ({query})").fetchall()
    shown = f"SELECT CAST(COLUMNS(*) AS VARCHAR) FROM ({query}) {_FIRST}"
    return [BadRows(count, database.sql(shown).to_arrow_table())] if count else []

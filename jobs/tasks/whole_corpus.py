"""A stage's `Sql` phase as one task in DuckDB. It leaves each shard a slice of the result."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import duckdb

from calve.jobs.tasks.slices import SLICES, query_slices
from calve.sql.duck import (
    MEMORY_LIMIT,
    Database,
    Stored,
    connect,
    explain_error,
    paths_of,
    quote_name,
    scratch_folder,
    select_stored,
)
from calve.tables.columns import CONTENT_NAMES
from calve.tables.receipts import Receipt
from calve.tables.write_target import WriteTarget
from calve.transforms.api.operation import Operation, Sql
from calve.transforms.operations.answers import as_answers

_LEAST = 1, "256MB"
_BYTES_PER_THREAD, _BYTES_PER_DOCUMENT, _MOST_LEAN_BYTES = 128_000_000, 48, 1_000_000_000


@dataclass(frozen=True)
class SqlTask:
    operation: Operation
    phase: Sql
    documents: Stored
    content: Stored
    target: WriteTarget
    threads: int


def run_sql(task: SqlTask) -> Receipt:
    *lean, most = _allowances(task)
    try:
        for threads, memory in lean:
            # Arrow's readers report a lack of memory as an OSError. Any other error recurs in the last try.
            with suppress(duckdb.Error, OSError):
                return _attempt(task, threads, memory)
        return _attempt(task, *most)
    except duckdb.Error as error:
        raise task.operation.error(f"failed: {explain_error(error)}") from error


def _allowances(task: SqlTask) -> list[tuple[int, str]]:
    """Threads and memory, to try in turn."""
    if task.phase.memory == "least":
        return [_LEAST]
    lean = _BYTES_PER_THREAD * task.threads + _BYTES_PER_DOCUMENT * sum(file.rows for file in task.documents.files)
    first = [(task.threads, f"{lean}B")] if task.phase.memory == "lean" and lean < _MOST_LEAN_BYTES else []
    return [*first, (task.threads, MEMORY_LIMIT)]


def _attempt(task: SqlTask, threads: int, memory: str) -> Receipt:
    operation, phase, folder = task.operation, task.phase, task.target.work_folder / SLICES
    paths = [*paths_of(task.documents, task.content), *(file.path for file in phase.inputs)]
    paths += paths_of(phase.reference.documents, phase.reference.content) if phase.reference else []
    with (
        scratch_folder(task.target.work_folder) as scratch,
        connect(paths, scratch=scratch, threads=threads, memory_limit=memory) as database,
    ):
        _create_views(database, task)
        query = phase.query(database, scratch)
        if phase.schema is not None:
            return Receipt(query_slices(database, query, folder, phase.schema))
        database.execute(f"CREATE TABLE calve_changes AS {query}")
        # An id that is no document's goes to the first shard, where it fails the same check as any stage's would.
        query = f"""
            SELECT coalesce(calve_seen.shard, {task.documents.files[0].shard}) AS shard, calve_changes.*
            FROM calve_changes LEFT JOIN calve_seen USING (id) ORDER BY 1, id
        """
        return Receipt(query_slices(database, query, folder, operation.answer_schema, partial(as_answers, operation)))


def _create_views(database: Database, task: SqlTask) -> None:
    operation, where = task.operation, task.operation.where
    for name, table in operation.lookups.items():
        database.register(name, table)
    for view, names in {"documents": operation.reads, "calve_seen": ("id", "shard"), **task.phase.views}.items():
        content = task.content if {*names, *(where.reads if where else ())} & {*CONTENT_NAMES} else None
        database.execute(f"""
            CREATE VIEW {view} AS SELECT {", ".join(map(quote_name, names))}
            FROM ({select_stored(database, task.documents, content)}) AS documents
            WHERE is_valid AND {where.predicate if where else "true"}
        """)

"""The part of a global stage that needs the whole corpus. It leaves each shard a file of its changes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa

from calve.jobs.tasks import duplicates
from calve.jobs.tasks.compute import as_changes, changes_schema, compute, repeated_id, unknown_id
from calve.jobs.tasks.receipts import Receipt
from calve.jobs.tasks.step import Call, Query, Step, Target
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
from calve.tables.batching import by_label
from calve.tables.columns import CONTENT_NAMES
from calve.tables.files import ShardFile, ShardWriter
from calve.transforms.bloom import Saturated
from calve.transforms.dedup import Bloom, Clusters, Dedup, Repeats

_BATCH_ROWS = 2048
_FRUGAL = 1, "256MB"
"""Threads and memory for a stage that is chosen to save memory."""


@dataclass(frozen=True)
class ReduceTask:
    step: Step
    documents: Stored
    content: Stored
    bands: tuple[ShardFile, ...]
    target: Target
    threads: int


def reduce(task: ReduceTask) -> Receipt:
    step = task.step
    dedup = step.operation if isinstance(step.operation, Dedup) else None
    paths = [*paths_of(task.documents, task.content), *(file.path for file in task.bands)]
    paths += paths_of(dedup.reference.documents, dedup.reference.content) if dedup and dedup.reference else []
    threads, memory = _FRUGAL if dedup and isinstance(dedup.method, Bloom) else (task.threads, MEMORY_LIMIT)
    with (
        scratch_folder(task.target.work_folder) as scratch,
        connect(paths, scratch=scratch, threads=threads, memory_limit=memory) as database,
    ):
        try:
            _create_views(database, task)
            if dedup:
                duplicates.create_signatures(database, dedup, [file.path for file in task.bands])
            if dedup and isinstance(dedup.method, Repeats):
                query = duplicates.repeats(database, dedup, dedup.method)
                return Receipt(list(_write_slices(database, task, query, duplicates.REPEATS_SCHEMA, lambda rows: rows)))
            _create_changes(database, task, scratch)
            _check_ids(database, step)
            query = "SELECT shard, calve_changes.* FROM calve_changes JOIN calve_seen USING (id) ORDER BY shard, id"
            return Receipt(list(_write_slices(database, task, query, changes_schema(step), partial(as_changes, step))))
        except Saturated as error:
            raise step.error(f"cannot run: {error}") from None
        except duckdb.Error as error:
            raise step.error(f"failed: {explain_error(error)}") from error


def _create_views(database: Database, task: ReduceTask) -> None:
    step, where = task.step, task.step.where
    for name, table in step.lookups.items():
        database.register(name, table)
    views = {"documents": step.reads, "calve_seen": ("id", "shard")}
    method = step.operation.method if isinstance(step.operation, Dedup) else None
    if isinstance(method, Clusters) and method.min_jaccard:
        views["calve_own_texts"] = ("id", "text")
    for view, names in views.items():
        content = task.content if {*names, *(where.reads if where else ())} & {*CONTENT_NAMES} else None
        database.execute(f"""
            CREATE VIEW {view} AS SELECT {", ".join(map(quote_name, names))}
            FROM ({select_stored(database, task.documents, content)}) AS documents
            WHERE is_valid AND {where.predicate if where else "true"}
        """)


def _create_changes(database: Database, task: ReduceTask, scratch: Path) -> None:
    operation = task.step.operation
    if isinstance(operation, Query):
        query = operation.sql
    elif isinstance(operation, Call):
        rows = database.sql("FROM documents ORDER BY id").to_arrow_table()
        changes = compute(task.step, rows, str) if rows.num_rows else changes_schema(task.step).empty_table()
        database.register("calve_returned", changes)
        query = "FROM calve_returned"
    else:
        query = duplicates.verdicts(database, operation, scratch)
    database.execute(f"CREATE TABLE calve_changes AS {query}")


def _check_ids(database: Database, step: Step) -> None:
    if isinstance(step.operation, Query):
        for (found,) in database.sql("SELECT id FROM calve_changes ANTI JOIN calve_seen USING (id) LIMIT 1").fetchall():
            raise unknown_id(step, found)
        for (found,) in database.sql("SELECT id FROM calve_changes GROUP BY id HAVING count(*) > 1 LIMIT 1").fetchall():
            raise repeated_id(step, found)


def _write_slices(
    database: Database, task: ReduceTask, query: str, schema: pa.Schema, conform: Callable[[pa.Table], pa.Table]
) -> Iterator[ShardFile]:
    reader = database.sql(query).to_arrow_reader(_BATCH_ROWS)
    for shard, pieces in by_label(
        (batch["shard"].to_numpy(), pa.table(batch).drop_columns("shard")) for batch in reader
    ):
        with ShardWriter(task.target.work_folder / "changes", shard, schema) as writer:
            for rows in pieces:
                writer.write(conform(rows))
        assert writer.file is not None
        yield writer.file

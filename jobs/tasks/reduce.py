"""The part of a global stage that needs the whole corpus. It leaves each shard a file of its changes."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb

from calve.jobs.tasks.compute import as_changes, changes_schema, compute, repeated_id, unknown_id
from calve.jobs.tasks.slices import write_slices
from calve.jobs.tasks.step import Call, Query, Step, WriteTarget
from calve.sql.duck import (
    MEMORY_LIMIT,
    Database,
    Stored,
    connect,
    explain_error,
    parquet_scan,
    paths_of,
    quote_name,
    scratch_folder,
    select_stored,
)
from calve.tables.columns import CONTENT_NAMES
from calve.tables.files import ShardFile
from calve.tables.receipts import Receipt
from calve.transforms.api.models import Inference
from calve.transforms.dedup import queries as duplicates
from calve.transforms.dedup.bloom import Saturated
from calve.transforms.dedup.methods import Bloom, Clusters, Dedup, Repeats

_FRUGAL = 1, "256MB"
"""Threads and memory for a stage that is chosen to save memory."""
_BYTES_PER_THREAD, _BYTES_PER_DOCUMENT, _MOST_LEAN_BYTES = 128_000_000, 48, 1_000_000_000


@dataclass(frozen=True)
class ReduceTask:
    step: Step
    documents: Stored
    content: Stored
    mapped: tuple[ShardFile, ...]
    """What the tasks before it made of each shard: signatures, or a model's outputs."""
    target: WriteTarget
    threads: int


def reduce(task: ReduceTask) -> Receipt:
    *lean, most = _allowances(task)
    try:
        for threads, memory in lean:
            # Arrow's readers report a lack of memory as an OSError. Any other error recurs in the last try.
            with suppress(duckdb.Error, OSError):
                return _reduce(task, threads, memory)
        return _reduce(task, *most)
    except Saturated as error:
        raise task.step.error(f"cannot run: {error}") from None
    except duckdb.Error as error:
        raise task.step.error(f"failed: {explain_error(error)}") from error


def _allowances(task: ReduceTask) -> list[tuple[int, str]]:
    """Threads and memory, to try in turn. DuckDB fills what it is given, though a dedup's narrow rows spill cheaply."""
    method = task.step.operation.method if isinstance(task.step.operation, Dedup) else None
    if isinstance(method, Bloom):
        return [_FRUGAL]
    lean = _BYTES_PER_THREAD * task.threads + _BYTES_PER_DOCUMENT * sum(file.rows for file in task.documents.files)
    if isinstance(method, Clusters) and not method.min_jaccard and lean < _MOST_LEAN_BYTES:
        return [(task.threads, f"{lean}B"), (task.threads, MEMORY_LIMIT)]
    return [(task.threads, MEMORY_LIMIT)]


def _reduce(task: ReduceTask, threads: int, memory: str) -> Receipt:
    step = task.step
    dedup = step.operation if isinstance(step.operation, Dedup) else None
    paths = [*paths_of(task.documents, task.content), *(file.path for file in task.mapped)]
    paths += paths_of(dedup.reference.documents, dedup.reference.content) if dedup and dedup.reference else []
    folder = task.target.work_folder / "changes"
    with (
        scratch_folder(task.target.work_folder) as scratch,
        connect(paths, scratch=scratch, threads=threads, memory_limit=memory) as database,
    ):
        _create_views(database, task)
        if dedup:
            duplicates.create_signatures(database, dedup, [file.path for file in task.mapped])
        if dedup and isinstance(dedup.method, Repeats):
            query = duplicates.repeats(database, dedup, dedup.method)
            return Receipt(list(write_slices(database, query, folder, duplicates.REPEATS_SCHEMA)))
        _create_changes(database, task, scratch)
        _check_ids(database, step)
        query = "SELECT shard, calve_changes.* FROM calve_changes JOIN calve_seen USING (id) ORDER BY shard, id"
        return Receipt(list(write_slices(database, query, folder, changes_schema(step), partial(as_changes, step))))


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
    elif isinstance(operation, Inference):
        query = _decided(database, task, operation, scratch)
    else:
        assert isinstance(operation, Dedup)
        query = duplicates.verdicts(database, operation, scratch)
    database.execute(f"CREATE TABLE calve_changes AS {query}")


def _decided(database: Database, task: ReduceTask, inference: Inference, scratch: Path) -> str:
    assert inference.decision is not None
    results = parquet_scan([file.path for file in task.mapped])
    database.execute(f"CREATE VIEW calve_vectors AS SELECT id, vector FROM {results} WHERE vector IS NOT NULL")
    try:
        decided = inference.decision(database, inference, scratch)
    except ValueError as error:
        raise task.step.error(f"cannot run: {error}") from None
    errors = f"SELECT id, error AS {quote_name(inference.error_column)} FROM {results}"
    return f"FROM ({errors}) LEFT JOIN ({decided}) USING (id)"


def _check_ids(database: Database, step: Step) -> None:
    if isinstance(step.operation, Query):
        for (found,) in database.sql("SELECT id FROM calve_changes ANTI JOIN calve_seen USING (id) LIMIT 1").fetchall():
            raise unknown_id(step, found)
        for (found,) in database.sql("SELECT id FROM calve_changes GROUP BY id HAVING count(*) > 1 LIMIT 1").fetchall():
            raise repeated_id(step, found)

"""The part of a global stage that needs the whole corpus. It leaves each shard a file of its changes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb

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
    quote_text,
    scratch_folder,
    select_stored,
)
from calve.tables.batching import by_label
from calve.tables.columns import CONTENT_NAMES
from calve.tables.files import ShardFile, ShardWriter
from calve.transforms.dedup import Dedup, find_clusters

_BATCH_ROWS = 2048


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
    paths = [*paths_of(task.documents, task.content), *(file.path for file in task.bands)]
    with (
        scratch_folder(task.target.work_folder) as scratch,
        connect(paths, scratch=scratch, threads=task.threads, memory_limit=MEMORY_LIMIT) as database,
    ):
        try:
            _create_views(database, task)
            _create_changes(database, task, scratch)
            _check_ids(database, step)
            return Receipt(list(_write_slices(database, task)))
        except duckdb.Error as error:
            raise step.error(f"failed: {explain_error(error)}") from error


def _create_views(database: Database, task: ReduceTask) -> None:
    step, where = task.step, task.step.where
    for name, table in step.lookups.items():
        database.register(name, table)
    for view, names in (("documents", step.reads), ("calve_seen", ("id", "shard"))):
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
        if operation.minhash is not None and task.bands:
            find_clusters(database, [file.path for file in task.bands], operation.minhash, scratch)
        query = _survivors(operation, has_clusters=bool(task.bands))
    database.execute(f"CREATE TABLE calve_changes AS {query}")


def _survivors(dedup: Dedup, *, has_clusters: bool) -> str:
    if has_clusters:
        join = "LEFT JOIN (SELECT id, cluster AS calve_cluster FROM calve_clusters) USING (id)"
        cluster = "calve_cluster, CASE WHEN calve_cluster IS NULL THEN id END"
    else:
        join, cluster = "", "content_id" if dedup.minhash is None else "id"
    return f"""
        SELECT id, cluster_size AS {dedup.size_column.name}, nullif(survivor, id) AS duplicate_of,
            CASE WHEN survivor <> id THEN {quote_text(dedup.reason)} END AS filter_reason
        FROM (
            SELECT id, first_value(id) OVER cluster AS survivor, count(*) OVER cluster AS cluster_size
            FROM documents {join}
            WINDOW cluster AS (
                PARTITION BY {cluster} ORDER BY {dedup.prefer} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
            )
        )
    """


def _check_ids(database: Database, step: Step) -> None:
    if isinstance(step.operation, Query):
        for (found,) in database.sql("SELECT id FROM calve_changes ANTI JOIN calve_seen USING (id) LIMIT 1").fetchall():
            raise unknown_id(step, found)
        for (found,) in database.sql("SELECT id FROM calve_changes GROUP BY id HAVING count(*) > 1 LIMIT 1").fetchall():
            raise repeated_id(step, found)


def _write_slices(database: Database, task: ReduceTask) -> Iterator[ShardFile]:
    query = "SELECT shard, calve_changes.* FROM calve_changes JOIN calve_seen USING (id) ORDER BY shard, id"
    reader = database.sql(query).to_arrow_reader(_BATCH_ROWS)
    for shard, pieces in by_label((batch["shard"].to_numpy(), batch.drop_columns("shard")) for batch in reader):
        with ShardWriter(task.target.work_folder / "changes", shard, changes_schema(task.step)) as writer:
            for rows in pieces:
                writer.write(as_changes(task.step, rows))
        assert writer.file is not None
        yield writer.file

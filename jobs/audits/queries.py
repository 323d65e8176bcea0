"""Runs a user's query for bad rows as a global rule is run: as Spark SQL on Spark, and elsewhere as one task."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from pyiceberg.table.snapshots import Snapshot

from calve.catalog.counting import amount
from calve.catalog.errors import UsageError
from calve.catalog.quoting import hide_secrets, quoted
from calve.jobs.audits.placing import ROW_BYTES, placed
from calve.jobs.audits.plan import QueryAudit
from calve.jobs.engines.pools import SHUFFLE, EnginePools
from calve.jobs.engines.spark_engine import SparkEngine
from calve.jobs.engines.spark_frames import frame_of, written
from calve.jobs.engines.spark_sql import answers_on_spark, check_on_spark, documents_schema
from calve.jobs.engines.spread import available_cores
from calve.jobs.tasks.audit_query import AuditTask, BadRows, audited_documents, bad_rows_among, merged, run_audit
from calve.sql.duck import sql_memory, stored_content
from calve.sql.snapshots import stored_at
from calve.tables.columns import CONTENT_NAMES
from calve.tables.corpus import CorpusTables
from calve.tables.files import by_shard
from calve.transforms.api.exchange import rows_in

_SHOWN_COLUMNS, _SHOWN_CHARACTERS = 6, 60


def query_problems(corpus: CorpusTables, audit: QueryAudit, snapshot: Snapshot, pools: EnginePools) -> Iterator[str]:
    documents = stored_at(corpus.documents, snapshot)
    texts = corpus.content_files() if set(audit.query.reads) & set(CONTENT_NAMES) else {}
    content = stored_content(text for file in documents.files for text in texts.get(file.shard, ()))
    size = ROW_BYTES * rows_in(documents.files) + sum(file.size for file in content.files)
    with placed(pools, SHUFFLE, size) as engine:
        threads = max(engine.workers, available_cores())
        task = AuditTask(audit.query, audit.sees_dropped, documents, content, corpus.work_folder, threads, sql_memory())
        found: list[BadRows] | str | None = None
        if isinstance(engine, SparkEngine):
            with engine.shuffling() as spark:
                found = _on_spark(spark, audit, task)
        if found is None:
            ((_, found),) = engine.map(run_audit, [task])
    if found:
        problem = f"could not run: {found}" if isinstance(found, str) else _shown(audit, *found)
        yield hide_secrets(f"{audit.place}: Audit '{audit.query.name}' {problem}", audit.query.secrets)


def _on_spark(spark: Any, audit: QueryAudit, task: AuditTask) -> list[BadRows] | None:
    """None if Spark might find other rows than DuckDB. An audit cannot name another pool, so it is not refused."""
    columns, texts = task.documents.columns, by_shard(task.content.files)
    try:
        check_on_spark(spark, audit.query, columns)
    except UsageError:
        return None
    schema = documents_schema(audit.query, columns)
    shards = [(file, texts.get(file.shard, ())) for file in task.documents.files]
    seen = frame_of(spark, partial(audited_documents, schema.names, audit.sees_dropped), shards, schema).persist()
    try:
        rows = answers_on_spark(spark, audit.query, columns, seen)
        rows = rows.toDF(*map(str, range(len(audit.returns))))  # Two of its columns may have one name.
        return merged(written(rows, partial(bad_rows_among, audit.returns)))
    finally:
        seen.unpersist()


def _shown(audit: QueryAudit, bad: BadRows) -> str:
    lines = [f"found {amount(bad.count, 'bad rows')}. {audit.description}".strip()]
    for row in bad.first.to_pylist():
        cells = [(name, "NULL" if value is None else " ".join(value.split())) for name, value in row.items()]
        lines.append(", ".join(f"{name}={quoted(value[:_SHOWN_CHARACTERS])}" for name, value in cells[:_SHOWN_COLUMNS]))
    return "\n  ".join(lines)

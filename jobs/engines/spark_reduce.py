"""The whole-corpus part of SQL rules and dedup stages, as Spark jobs."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from sqlglot import exp

from calve.catalog.errors import Place, UsageError
from calve.catalog.storage import StoredPath, files_under, remove, to_path
from calve.jobs.engines.spark_components import components
from calve.jobs.engines.spark_frames import frame_of, frame_of_files, spark_schema, written
from calve.jobs.engines.spark_session import summary
from calve.jobs.tasks.on_spark import NO_SHARD, seen_documents, write_changes, write_repeats
from calve.jobs.tasks.reduce import ReduceTask
from calve.jobs.tasks.shard import shard_tasks
from calve.jobs.tasks.step import Query, Step
from calve.sql.dialects.portable_functions import SPARK
from calve.sql.dialects.translation import translate
from calve.sql.parsing import SqlText, parse, to_sql
from calve.tables.columns import STRUCTURE, TEXT, Column, arrow_schema
from calve.tables.files import ShardFile
from calve.tables.receipts import Receipt
from calve.tables.snapshots import by_shard
from calve.transforms.dedup.methods import REFERENCE_MARK, Clusters, Dedup, Lines, MinHash, Repeats
from calve.transforms.dedup.queries import survivors

_SHARD = pa.field("calve_shard", pa.int64())


def runs_as_sql(step: Step) -> bool:
    """The other global stages are sequential or are Python, and run as one task on an executor."""
    operation = step.operation
    if isinstance(operation, Dedup):
        method = operation.method
        return isinstance(method, Repeats) or (isinstance(method, Clusters) and method.min_jaccard is None)
    return step.is_global and isinstance(operation, Query)


def check_on_spark(spark: Any, step: Step, columns: Sequence[Column]) -> None:
    """Raises UsageError if Spark could not give the rows that DuckDB would."""
    from pyspark.errors import PySparkException

    schema = _documents_schema(step, columns)
    spark.createDataFrame([], spark_schema(schema)).createOrReplaceTempView("documents")
    try:
        _users_query(spark, step, schema)
    except PySparkException as error:
        raise _refusal(step, summary(error)) from None


def reduce_on_spark(spark: Any, task: ReduceTask) -> Receipt:
    step, folder = task.step, task.target.work_folder / "changes"
    schema, content = _documents_schema(step, task.documents.columns), by_shard(task.content.files)
    shards = shard_tasks(step, task.documents.files, content, task.target)
    seen = frame_of(spark, seen_documents, shards, schema.append(_SHARD)).persist()
    seen.drop(_SHARD.name).createOrReplaceTempView("documents")
    seen.select("id", _SHARD.name).createOrReplaceTempView("calve_seen")
    scratch = task.target.work_folder / f"scratch-{uuid.uuid4().hex}"
    try:
        changes, operation = _users_query(spark, step, schema), step.operation
        if isinstance(operation, Dedup):
            changes.createOrReplaceTempView("documents_ranked")
            if isinstance(operation.method, Repeats):
                repeats = _repeats(spark, task, operation.method).repartition(_SHARD.name)
                return Receipt(written(repeats.sortWithinPartitions(_SHARD.name), partial(write_repeats, folder)))
            changes = _survivors(spark, task, operation, scratch)
        placed = changes.join(spark.table("calve_seen"), "id", "left").fillna({_SHARD.name: NO_SHARD})
        ordered = placed.repartition(_SHARD.name).sortWithinPartitions(_SHARD.name, "id")
        return Receipt(written(ordered, partial(write_changes, step, folder)))
    finally:
        seen.unpersist()
        for entry in files_under(scratch):
            remove(to_path(entry.path))


def _documents_schema(step: Step, columns: Sequence[Column]) -> pa.Schema:
    known = {column.name: column for column in (*columns, TEXT, STRUCTURE)}
    return arrow_schema(known[name] for name in step.reads)


def _refusal(step: Step, why: str) -> UsageError:
    advice = "Rewrite it, or give the stage a `pool` of Ray or of the local engine."
    return UsageError(str(step.error(f"cannot run faithfully on Spark. {why.rstrip('.')}. {advice}")))


def _users_query(spark: Any, step: Step, schema: pa.Schema) -> Any:
    """A rule's result. For dedup: the documents, with the keys of `prefer` as calve_0 and so on."""
    for name, table in step.lookups.items():
        spark.createDataFrame(table, spark_schema(table.schema)).createOrReplaceTempView(name)
    operation = step.operation
    if isinstance(operation, Dedup):
        keys = "".join(f", {key} AS calve_{number}" for number, (key, _) in enumerate(_keys(operation)))
        sql = f"SELECT *{keys} FROM documents"
    else:
        assert isinstance(operation, Query)
        sql = operation.sql
    found = translate(sql, SPARK, {"documents": schema, **{name: table.schema for name, table in step.lookups.items()}})
    if found.doubts:
        raise _refusal(step, found.doubts[0])
    return spark.sql(found.sql)


def _keys(dedup: Dedup) -> list[tuple[str, str]]:
    """Each key of `prefer`, and its direction."""
    order = parse(SqlText(dedup.prefer, Place("prefer")), exp.Order, prefix="ORDER BY ")

    def direction(key: exp.Expr) -> str:
        nulls = "FIRST" if key.args.get("nulls_first") else "LAST"
        return f"{'DESC' if key.args.get('desc') else 'ASC'} NULLS {nulls}"

    return [(to_sql(key.this), direction(key)) for key in order.expressions]


def _ordering(dedup: Dedup) -> str:
    return ", ".join(f"calve_{number} {direction}" for number, (_, direction) in enumerate(_keys(dedup)))


def _survivors(spark: Any, task: ReduceTask, dedup: Dedup, scratch: StoredPath) -> Any:
    assert isinstance(dedup.method, Clusters)
    if isinstance(dedup.signature, MinHash):
        keys = _clusters(spark, task.mapped, dedup.signature, scratch)
    elif dedup.signature is not None:
        keys = frame_of_files(spark, task.mapped, pa.schema([("id", pa.string()), ("calve_key", pa.string())]))
    else:
        keys = spark.sql("SELECT id, content_id AS calve_key FROM documents")
        if reference := dedup.reference:
            reading = replace(task.step, reads=("id", "content_id"), where=None)
            shards = shard_tasks(reading, reference.documents.files, {}, task.target)
            others = frame_of(spark, seen_documents, shards, _documents_schema(reading, reference.documents.columns))
            keys = keys.union(others.selectExpr(f"'{REFERENCE_MARK}' || id", "content_id"))
    keys.createOrReplaceTempView("calve_keys")
    return spark.sql(survivors(replace(dedup, prefer=_ordering(dedup)), dedup.method, "documents_ranked"))


def _clusters(spark: Any, files: Sequence[ShardFile], minhash: MinHash, scratch: StoredPath) -> Any:
    """A key for each document that shares a band. Each links to one other in its bucket, so edges stay linear."""
    names = [f"band_{band}" for band in range(minhash.bands)]
    bands = frame_of_files(spark, files, pa.schema([("id", pa.string()), *((name, pa.int64()) for name in names)]))
    buckets = bands.selectExpr("id", f"posexplode(array({', '.join(names)})) AS (band, hash)")
    linked = buckets.selectExpr("id AS high", "min(id) OVER (PARTITION BY band, hash) AS low")
    stars = components(spark, linked.where("high <> low").distinct(), scratch)
    return stars.union(stars.select("low", "low").distinct()).toDF("id", "calve_key")


def _repeats(spark: Any, task: ReduceTask, method: Repeats) -> Any:
    dedup = task.step.operation
    assert isinstance(dedup, Dedup) and isinstance(dedup.signature, Lines)
    hashes = pa.schema([("id", pa.string()), ("hashes", pa.list_(pa.int64()))])
    frame_of_files(spark, task.mapped, hashes).selectExpr("id", "explode(hashes) AS hash").createOrReplaceTempView(
        "calve_lines"
    )
    owner = f"coalesce(CAST(`{method.group}` AS STRING), id)" if method.group else "id"
    widespread = f"""
        SELECT hash FROM (SELECT hash, source, count(DISTINCT calve_owner) AS having_it FROM common GROUP BY ALL)
        JOIN (SELECT source, count(DISTINCT calve_owner) AS total FROM owners GROUP BY source) USING (source)
        WHERE having_it / total >= CAST('{method.min_share!r}' AS DOUBLE)
    """
    keys = "".join(f", calve_{number}" for number in range(len(_keys(dedup))))
    first = f"first_value(id) OVER (PARTITION BY hash ORDER BY {_ordering(dedup)})"
    return spark.sql(f"""
        WITH owners AS (SELECT id, source, {owner} AS calve_owner{keys} FROM documents_ranked),
        common AS (
            SELECT * FROM calve_lines JOIN owners USING (id) JOIN calve_seen USING (id)
            WHERE hash IN (SELECT hash FROM calve_lines GROUP BY hash HAVING count(*) >= {method.min_documents})
        ),
        repeated AS (
            SELECT hash FROM common {f"WHERE hash IN ({widespread})" if method.min_share else ""}
            GROUP BY hash HAVING count(DISTINCT calve_owner) >= {method.min_documents}
        )
        SELECT DISTINCT calve_shard, hash, IF({method.keep_first}, {first}, NULL) AS keeper
        FROM common WHERE hash IN (SELECT hash FROM repeated)
    """)

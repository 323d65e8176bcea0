"""A global rule as Spark SQL."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from calve.catalog.errors import UsageError
from calve.jobs.engines.spark_frames import frame_of, spark_schema, written
from calve.jobs.engines.spark_session import summary
from calve.jobs.tasks.on_spark import SHARD, seen_documents
from calve.jobs.tasks.slices import write_slices
from calve.jobs.tasks.whole_corpus import SqlTask
from calve.sql.dialects.portable_functions import SPARK
from calve.sql.dialects.translation import translate
from calve.tables.columns import STRUCTURE, TEXT, Column, arrow_schema
from calve.tables.files import by_shard
from calve.tables.receipts import Receipt
from calve.transforms.api.operation import SLICES, Operation, Shard, shards_of
from calve.transforms.operations.answers import as_answers


def check_on_spark(spark: Any, operation: Operation, columns: Sequence[Column]) -> None:
    """Raises UsageError if Spark could not give the rows that DuckDB would."""
    from pyspark.errors import PySparkException

    try:
        answers_on_spark(spark, operation, columns, _seen(spark, operation, columns, []))
    except PySparkException as error:
        raise _refusal(operation, summary(error)) from None


def run_on_spark(spark: Any, task: SqlTask) -> Receipt:
    operation, target, files = task.operation, task.target, task.documents.files
    shards = shards_of(operation, files, by_shard(task.content.files), target)
    seen = _seen(spark, operation, task.documents.columns, shards).persist()
    try:
        rows = answers_on_spark(spark, operation, task.documents.columns, seen)
        rows = rows.join(seen.select("id", SHARD), "id", "left").fillna({SHARD: files[0].shard})
        write = partial(
            write_slices, target.work_folder / SLICES, operation.answer_schema, partial(as_answers, operation), SHARD
        )
        return Receipt(written(rows.repartition(SHARD).sortWithinPartitions(SHARD, "id"), write))
    finally:
        seen.unpersist()


def _seen(spark: Any, operation: Operation, columns: Sequence[Column], shards: Sequence[Shard]) -> Any:
    schema = documents_schema(operation, columns)
    return frame_of(spark, partial(seen_documents, schema.names), shards, schema.append(pa.field(SHARD, pa.int64())))


def answers_on_spark(spark: Any, operation: Operation, columns: Sequence[Column], seen: Any) -> Any:
    seen.drop(SHARD).createOrReplaceTempView("documents")
    for name, table in operation.lookups.items():
        spark.createDataFrame(table, spark_schema(table.schema)).createOrReplaceTempView(name)
    lookups = {name: table.schema for name, table in operation.lookups.items()}
    found = translate(str(operation.global_sql), SPARK, {"documents": documents_schema(operation, columns), **lookups})
    if found.doubts:
        raise _refusal(operation, found.doubts[0])
    return spark.sql(found.sql)


def documents_schema(operation: Operation, columns: Sequence[Column]) -> pa.Schema:
    known = {column.name: column for column in (*columns, TEXT, STRUCTURE)}
    return arrow_schema(known[name] for name in operation.reads)


def _refusal(operation: Operation, why: str) -> UsageError:
    advice = "Rewrite it, or give the stage a `pool` of Ray or of the local engine."
    return UsageError(str(operation.error(f"cannot run faithfully on Spark. {why.rstrip('.')}. {advice}")))

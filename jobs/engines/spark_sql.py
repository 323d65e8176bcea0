"""A stage's `Sql` phase as Spark jobs."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from sqlglot import exp

from calve.catalog.errors import Place, UsageError
from calve.catalog.storage import StoredPath, files_under, remove, to_path
from calve.jobs.engines.spark_components import components
from calve.jobs.engines.spark_frames import frame_of, frame_of_files, spark_schema, written
from calve.jobs.engines.spark_session import summary
from calve.jobs.tasks.on_spark import SHARD, seen_documents, unsigned
from calve.jobs.tasks.slices import SLICES, write_slices
from calve.jobs.tasks.whole_corpus import SqlTask
from calve.sql.dialects.portable_functions import SPARK
from calve.sql.dialects.translation import translate
from calve.sql.parsing import SqlText, parse, to_sql
from calve.tables.columns import STRUCTURE, TEXT, Column, arrow_schema
from calve.tables.files import by_shard
from calve.tables.receipts import Receipt
from calve.tables.write_target import WriteTarget
from calve.transforms.api.context import Reference
from calve.transforms.api.operation import Files, Operation, Shard, reference_shards, shards_of
from calve.transforms.operations.answers import as_answers


def check_on_spark(spark: Any, operation: Operation, columns: Sequence[Column]) -> None:
    """Raises UsageError if Spark could not give the rows that DuckDB would."""
    from pyspark.errors import PySparkException

    corpus = _Corpus(spark, operation, _documents_schema(operation, columns))
    try:
        corpus.create_views([])
        operation.on_spark(corpus, ())
    except PySparkException as error:
        raise _refusal(operation, summary(error)) from None


def run_on_spark(spark: Any, task: SqlTask) -> Receipt:
    operation, target, schema = task.operation, task.target, task.phase.schema
    scratch = target.work_folder / f"scratch-{uuid.uuid4().hex}"
    corpus = _Corpus(spark, operation, _documents_schema(operation, task.documents.columns), target, scratch)
    seen = corpus.create_views(shards_of(operation, task.documents.files, by_shard(task.content.files), target))
    try:
        rows = operation.on_spark(corpus, task.phase.inputs)
        if schema is None:
            rows = rows.join(spark.table("calve_seen"), "id", "left").fillna({SHARD: task.documents.files[0].shard})
            schema, conform, order = operation.answer_schema, partial(as_answers, operation), [rows["id"]]
        else:
            first, conform = rows[schema.names[0]], partial(unsigned, schema)
            order = [first < 0, first] if pa.types.is_unsigned_integer(schema.types[0]) else [first]
        ordered = rows.repartition(SHARD).sortWithinPartitions(SHARD, *order)
        return Receipt(written(ordered, partial(write_slices, target.work_folder / SLICES, schema, conform, SHARD)))
    finally:
        seen.unpersist()
        for entry in files_under(scratch):
            remove(to_path(entry.path))


@dataclass(frozen=True)
class _Corpus:
    """A `SparkCorpus`. Without a `target` it only serves to have Spark analyse the queries."""

    session: Any
    operation: Operation
    schema: pa.Schema
    target: WriteTarget | None = None
    scratch: StoredPath | None = None

    def create_views(self, shards: Sequence[Shard]) -> Any:
        schema = self.schema.append(pa.field(SHARD, pa.int64()))
        seen = frame_of(self.session, partial(seen_documents, self.schema.names), shards, schema)
        seen = seen.persist() if shards else seen
        seen.drop(SHARD).createOrReplaceTempView("documents")
        seen.select("id", SHARD).createOrReplaceTempView("calve_seen")
        for name, table in self.operation.lookups.items():
            self.session.createDataFrame(table, spark_schema(table.schema)).createOrReplaceTempView(name)
        return seen

    def translated(self, sql: str) -> Any:
        lookups = {name: table.schema for name, table in self.operation.lookups.items()}
        found = translate(sql, SPARK, {"documents": self.schema, **lookups})
        if found.doubts:
            raise _refusal(self.operation, found.doubts[0])
        return self.session.sql(found.sql)

    def rank(self) -> list[tuple[str, str]]:
        order = parse(SqlText(str(self.operation.prefer), Place("prefer")), exp.Order, prefix="ORDER BY ")
        keys = {f"calve_{number}": key for number, key in enumerate(order.expressions)}
        columns = "".join(f", {to_sql(key.this)} AS {name}" for name, key in keys.items())
        self.translated(f"SELECT *{columns} FROM documents").createOrReplaceTempView("documents_ranked")
        return [(name, _direction(key)) for name, key in keys.items()]

    def read(self, files: Files, schema: pa.Schema) -> Any:
        return frame_of_files(self.session, files, schema)

    def content_ids(self, reference: Reference) -> Any:
        schema = pa.schema([("id", pa.string()), ("content_id", pa.string())])
        shards = reference_shards(reference, self.target) if self.target else []
        return frame_of(self.session, partial(seen_documents, schema.names), shards, schema)

    def components(self, edges: Any) -> Any:
        return components(self.session, edges, self.scratch) if self.scratch else edges


def _direction(key: exp.Expr) -> str:
    return f"{'DESC' if key.args.get('desc') else 'ASC'} NULLS {'FIRST' if key.args.get('nulls_first') else 'LAST'}"


def _documents_schema(operation: Operation, columns: Sequence[Column]) -> pa.Schema:
    known = {column.name: column for column in (*columns, TEXT, STRUCTURE)}
    return arrow_schema(known[name] for name in operation.reads)


def _refusal(operation: Operation, why: str) -> UsageError:
    advice = "Rewrite it, or give the stage a `pool` of Ray or of the local engine."
    return UsageError(str(operation.error(f"cannot run faithfully on Spark. {why.rstrip('.')}. {advice}")))

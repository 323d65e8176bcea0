"""Takes calve's files into Spark's DataFrames and back, through Arrow. Only their names pass through the driver.

Executors read and write with calve's own code, so they need no Hadoop settings, and check every page's checksum.
"""

import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from calve.jobs.tasks.on_spark import read_rows, write_rows
from calve.jobs.tasks.remote_call import RemoteCall, unpack

_Written = TypeVar("_Written")
OUTCOMES = "outcome binary"


def task_frame(spark: Any, tasks: Sequence[Any]) -> Any:
    """A partition for each task, which is pickled with its position."""
    pickled = pa.array(map(pickle.dumps, enumerate(tasks)), pa.binary())
    table = pa.table({"place": pa.array(range(len(tasks)), pa.int32()), "task": pickled})
    rows = spark.createDataFrame(table, spark_schema(table.schema))
    return rows.repartitionById(len(tasks), "place") if len(tasks) > 1 else rows


def frame_of(spark: Any, read: Callable[[Any], Iterator[pa.Table]], tasks: Sequence[Any], schema: pa.Schema) -> Any:
    return task_frame(spark, tasks).mapInArrow(partial(read_rows, RemoteCall.of(read), schema), spark_schema(schema))


def spark_schema(schema: pa.Schema) -> Any:
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(schema, prefer_timestamp_ntz=True)


def written(frame: Any, write: Callable[[Iterator[pa.Table]], list[_Written]]) -> list[_Written]:
    """What `write` makes of each partition, in the partitions' order."""
    outcomes = frame.mapInArrow(partial(write_rows, RemoteCall.of(write)), OUTCOMES).collect()
    return [file for (outcome,) in outcomes for file in unpack(pickle.loads(outcome))]

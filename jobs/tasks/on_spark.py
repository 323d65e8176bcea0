"""What Spark's executors run: whole tasks, and the reading and writing at the two ends of a shuffle."""

import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from calve.catalog import s3
from calve.catalog.errors import CalveError, StorageError
from calve.catalog.storage import StoredPath
from calve.jobs.tasks.remote_call import Outcome, RemoteCall
from calve.tables.content import batches
from calve.tables.files import ShardFile, ShardWriter
from calve.transforms.api.operation import Shard
from calve.transforms.operations.rows import seen_rows

Batches = Iterator[pa.RecordBatch]
SHARD = "calve_shard"


@dataclass
class Arrivals:
    """An accumulator's parameter, which on the driver passes each result on in place of keeping it."""

    deliver: Callable[[Any], None] | None

    def __reduce__(self) -> tuple[Any, ...]:
        return Arrivals, (None,)

    def zero(self, _: list[Any]) -> list[Any]:
        return []

    def addInPlace(self, kept: list[Any], added: list[Any]) -> list[Any]:
        if self.deliver is None:
            return kept + added
        for each in added:
            self.deliver(each)
        return kept


def run_partition(call: RemoteCall, finished: Any, tasks: Iterable[tuple[int, Any]]) -> None:
    for position, task in tasks:
        finished.add([(position, call(task))])


def read_rows(call: RemoteCall, schema: pa.Schema, tasks: Batches) -> Batches:
    """The rows that `call`'s function gives for each pickled task. Spark has no unsigned numbers, so they wrap."""
    s3.adopt_clients(call.clients)
    for task in (pickle.loads(each) for batch in tasks for each in batch[0].to_pylist()):
        for rows in call.function(task):
            columns = [rows[field.name].cast(field.type, safe=False) for field in schema]
            yield from pa.table(columns, schema=schema).to_batches()


def seen_documents(names: Sequence[str], shard: Shard) -> Iterator[pa.Table]:
    for rows in batches(seen_rows(shard, names), shard.content, names):
        yield rows.append_column(SHARD, pa.repeat(shard.documents.shard, rows.num_rows))


def write_rows(call: RemoteCall, rows: Batches) -> Batches:
    """One row for a partition: the pickled outcome of `call` on its batches."""
    s3.adopt_clients(call.clients)
    outcome: Outcome
    try:
        outcome = call.function(pa.table(batch) for batch in rows), None
    except StorageError:
        raise  # The rows are used up, so only Spark can try again.
    except CalveError as error:
        outcome = None, error
    for _ in rows:
        pass
    yield pa.RecordBatch.from_pydict({"outcome": [pickle.dumps(outcome)]})


def write_file(folder: StoredPath, tables: Iterator[pa.Table]) -> list[ShardFile]:
    if (first := next(tables, None)) is None:
        return []
    with ShardWriter(folder, 0, first.schema) as writer:
        for rows in itertools.chain([first], tables):
            writer.write(rows)
    return [writer.file] if writer.file else []


def unsigned(schema: pa.Schema, rows: pa.Table) -> pa.Table:
    """Undoes the wrapping of `read_rows`."""
    return rows.cast(schema, safe=False)

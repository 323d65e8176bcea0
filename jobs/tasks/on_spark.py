"""What Spark's executors run: whole tasks, and the reading and writing at the two ends of a shuffle."""

import pickle
import sys
import zipimport
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from calve.catalog import s3
from calve.catalog.errors import CalveError, StorageError
from calve.jobs.tasks.exchange import Ends
from calve.jobs.tasks.remote_call import Outcome, RemoteCall
from calve.tables.content import batches
from calve.tables.files import conformed
from calve.transforms.api.operation import Shard
from calve.transforms.operations.rows import seen_rows

Batches = Iterator[pa.RecordBatch]
SHARD = "calve_shard"


def run_partition(call: RemoteCall, tasks: Mapping[int, Any], positions: Batches) -> Batches:
    for position in [each for batch in positions for each in batch[0].to_pylist()]:
        yield _pickled((position, call(tasks[position])))


def send_partition(ends: Ends, tasks: Batches) -> Batches:
    for _, task in _unpickled(tasks):
        yield from ends.send(task)
    _forget_archives()


def receive_partition(ends: Ends, parcels: Batches) -> Batches:
    yield _pickled((0, ends.receive(parcels)))


def _unpickled(tasks: Batches) -> list[tuple[int, Any]]:
    return [pickle.loads(each) for batch in tasks for each in batch["task"].to_pylist()]


def _forget_archives() -> None:
    """Spark invalidates the import caches before each task, and each zip importer then reads its whole index."""
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimport.zipimporter):
            del sys.path_importer_cache[path]


def _pickled(outcome: Any) -> pa.RecordBatch:
    _forget_archives()
    return pa.RecordBatch.from_pydict({"outcome": [pickle.dumps(outcome)]})


def read_rows(call: RemoteCall, schema: pa.Schema, tasks: Batches) -> Batches:
    """The rows that `call`'s function gives for each pickled task."""
    s3.adopt_clients(call.clients)
    for _, task in _unpickled(tasks):
        for rows in call.function(task):
            yield from conformed(rows, schema).to_batches()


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
    yield _pickled(outcome)

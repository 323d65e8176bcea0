"""What Spark's executors run: whole tasks, and the reading and writing at the two ends of a shuffle."""

import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog import s3
from calve.catalog.errors import CalveError, StorageError
from calve.catalog.storage import StoredPath
from calve.jobs.tasks.compute import as_changes, changes_schema, repeated_id, unknown_id
from calve.jobs.tasks.remote_call import Outcome, RemoteCall
from calve.jobs.tasks.shard import ShardTask, seen_rows
from calve.jobs.tasks.step import Step
from calve.tables.batching import by_label
from calve.tables.content import batches
from calve.tables.files import ShardFile, ShardWriter, read_file, write_shard_file
from calve.transforms.dedup.queries import REPEATS_SCHEMA

Batches = Iterator[pa.RecordBatch]
NO_SHARD = -1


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


def seen_documents(task: ShardTask) -> Iterator[pa.Table]:
    seen = seen_rows(task, read_file(task.documents.path))
    for rows in batches(seen, task.content, task.step.reads):
        yield rows.append_column("calve_shard", pa.repeat(task.documents.shard, rows.num_rows))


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


def write_changes(step: Step, folder: StoredPath, tables: Iterator[pa.Table]) -> list[ShardFile]:
    """The rows are in order of `calve_shard` and `id`."""
    files: list[ShardFile] = []
    for shard, pieces in by_label(
        (rows["calve_shard"].to_numpy(), rows.drop_columns("calve_shard")) for rows in tables
    ):
        with ShardWriter(folder, shard, changes_schema(step)) as writer:
            last = pa.array([], pa.string())
            for rows in pieces:
                if shard == NO_SHARD:
                    raise unknown_id(step, rows["id"][0].as_py())
                ids = pa.concat_arrays([last, *rows["id"].chunks])
                if len(twice := ids[1:].filter(pc.equal(ids[1:], ids[:-1]))):
                    raise repeated_id(step, twice[0].as_py())
                writer.write(as_changes(step, rows))
                last = ids[-1:]
        files += filter(None, [writer.file])
    return files


def write_repeats(folder: StoredPath, tables: Iterator[pa.Table]) -> list[ShardFile]:
    files = []
    for shard, pieces in by_label((rows["calve_shard"].to_numpy(), rows) for rows in tables):
        rows = pa.concat_tables(pieces)
        repeats = pa.table([rows["hash"].cast(pa.uint64(), safe=False), rows["keeper"]], schema=REPEATS_SCHEMA)
        files.append(write_shard_file(folder, shard, REPEATS_SCHEMA, repeats.sort_by("hash")))
    return files

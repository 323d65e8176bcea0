"""The two ends of an exchange. In between, rows travel as parcels of bytes, so no engine has to know their types."""

import itertools
import pickle
import tempfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from calve.catalog.errors import CalveError
from calve.catalog.storage import StoredPath
from calve.jobs.tasks.remote_call import Outcome, RemoteCall
from calve.sql.duck import explain_error
from calve.tables.batching import Numbers, in_parts, row_bytes
from calve.tables.files import ShardWriter, conformed
from calve.tables.receipts import Receipt
from calve.transforms.api.exchange import Receiver, Rows, Side

PARCELS = pa.schema([("part", pa.int32()), ("side", pa.int32()), ("place", pa.int32()), ("payload", pa.binary())])
_RECEIVERS, _FAILURE = -1, -2
"""The `side` of parcels that hold no rows."""
# Engines take thousands of rows at a time, however large they are.
_PARCEL_BYTES, _BATCH_BYTES = 16 << 10, 4 << 20
_SORTED_BYTES, _HELD_BYTES = 16 << 20, 256 << 20
_ALIGNMENT = 8

Receivers = Mapping[int, tuple[int, Receiver]]
"""By their places, with their numbers."""


@dataclass(frozen=True)
class Route:
    """What every task of one exchange knows."""

    sides: Mapping[str, pa.Schema]
    places: int
    parts: int
    schema: pa.Schema
    folder: StoredPath
    tally: Callable[[pa.Table], Mapping[str, int]] | None
    error: Callable[[str], CalveError]


@dataclass(frozen=True)
class SendTask:
    sides: Mapping[str, Side]
    receivers: Mapping[int, Receivers]
    """By part. They travel with the rows, so a part's task gets no others, and runs even if it gets no rows."""


def run_whole(route: Route, task: SendTask) -> list[Receipt]:
    """An exchange that is small enough for one task."""
    return receive(route, list(send(route, task)))


def send(route: Route, task: SendTask) -> Iterator[pa.RecordBatch]:
    for part, receivers in task.receivers.items():
        yield _parcel(part, _RECEIVERS, receivers)
    with _explaining(route):
        for name, side in task.sides.items():
            tables = (conformed(rows, side.schema) for source in side.sources for rows in source())
            for _, pieces in in_parts(tables, row_bytes, _SORTED_BYTES):
                rows = pa.concat_tables(pieces).combine_chunks()
                yield from _packed(route, list(route.sides).index(name), rows, _keys(side, rows) % route.places)


def _keys(side: Side, rows: pa.Table) -> Numbers:
    if not isinstance(side.key, str):
        return side.key(rows)
    if pa.types.is_integer((keys := rows[side.key]).type):
        return np.asarray(keys.to_numpy())
    return np.fromiter(map(zlib.crc32, keys.cast(pa.binary()).to_numpy()), np.int64, rows.num_rows)


def _packed(route: Route, side: int, rows: pa.Table, places: Numbers) -> Iterator[pa.RecordBatch]:
    if route.places > 1:
        order = np.argsort(places.astype(np.min_scalar_type(route.places)), kind="stable")
        rows, places = rows.take(order), places[order]
    (batch,) = rows.to_batches()
    ends = np.cumsum(row_bytes(rows))
    starts = np.flatnonzero(np.append(True, (np.diff(places) != 0) | (np.diff(ends // _PARCEL_BYTES) != 0)))
    stops = np.append(starts[1:], batch.num_rows)
    for own in np.split(np.arange(len(starts)), np.flatnonzero(np.diff(ends[starts] // _BATCH_BYTES)) + 1):
        spans = zip(starts[own].tolist(), stops[own].tolist(), strict=True)
        payloads = [batch.slice(start, stop - start).serialize().to_pybytes() for start, stop in spans]
        place = places[starts[own]].astype(np.int32)
        yield pa.record_batch([place % route.parts, np.full_like(place, side), place, payloads], schema=PARCELS)


def _parcel(part: int, side: int, value: Any) -> pa.RecordBatch:
    payload = pickle.dumps(value)
    # The payloads lie end to end, and Arrow reads rows where they lie.
    return pa.record_batch([[part], [side], [0], [payload + bytes(-len(payload) % _ALIGNMENT)]], schema=PARCELS)


def receive(route: Route, parcels: Sequence[pa.RecordBatch]) -> list[Receipt]:
    """Runs the receivers of one part."""
    found: dict[tuple[int, int], list[pa.Buffer]] = defaultdict(list)
    for batch in parcels:
        keys = zip(batch["side"].to_pylist(), batch["place"].to_pylist(), strict=True)
        for key, payload in zip(keys, batch["payload"], strict=True):
            found[key].append(payload.as_buffer())
    for failure in found[_FAILURE, 0]:
        raise pickle.loads(failure)
    if len(found[_RECEIVERS, 0]) != 1:
        raise RuntimeError("the engine gave a task several parts of an exchange, or a piece of one")
    receipts = []
    with _explaining(route):
        for place, (number, receiver) in pickle.loads(found[_RECEIVERS, 0][0]).items():
            tables = {
                name: pa.Table.from_batches(
                    [pa.ipc.read_record_batch(each, schema) for each in found[at, place]], schema
                )
                for at, (name, schema) in enumerate(route.sides.items())
            }
            receipts.append(_write(route, number, receiver(**tables)))
    return receipts


def _write(route: Route, number: int, tables: Rows) -> Receipt:
    notes = Counter[str]()
    if (first := next(filled := filter(len, tables), None)) is None:
        return Receipt([])
    with ShardWriter(route.folder, number, route.schema) as writer:
        for rows in itertools.chain([first], filled):
            writer.write(rows)
            notes.update(route.tally(rows) if route.tally else {})
    assert writer.file is not None
    return Receipt([writer.file], notes=notes)


@contextmanager
def _explaining(route: Route) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise route.error(f"failed: {explain_error(error)}") from error


@dataclass(frozen=True)
class Ends:
    """What an engine calls. Neither raises for a fault of the job, so no engine wraps one or tries it again."""

    route: Route
    call: RemoteCall

    def send(self, task: SendTask) -> list[pa.RecordBatch]:
        parcels, error = replace(self.call, function=lambda each: list(send(self.route, each)))(task)
        if error is None:
            return list(parcels)
        return [_parcel(part, _FAILURE, error) for part in range(self.route.parts)]

    def receive(self, parcels: Iterable[pa.RecordBatch]) -> Outcome:
        """It takes all the parcels of one part."""
        with _held(parcels) as held:
            return replace(self.call, function=lambda each: receive(self.route, each))(held)


@contextmanager
def _held(parcels: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    """In memory, and what is too much for that in a file mapped into it."""
    held, size, rest = [], 0, iter(parcels)
    for batch in rest:
        held.append(batch)
        if (size := size + batch.nbytes) > _HELD_BYTES:
            break
    else:
        yield held
        return
    with tempfile.NamedTemporaryFile(prefix="scratch-") as file:
        with pa.ipc.new_stream(file.name, held[0].schema) as writer:
            for batch in rest:
                writer.write_batch(batch)
        yield [*held, *pa.ipc.open_stream(pa.memory_map(file.name))]

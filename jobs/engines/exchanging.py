"""Runs an exchange on an engine."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from calve.catalog.errors import CalveError
from calve.catalog.storage import StoredPath, remove_folder
from calve.jobs.engines.protocol import Engine
from calve.jobs.tasks.exchange import Ends, Receivers, Route, SendTask, receive, run_whole
from calve.jobs.tasks.remote_call import RemoteCall, unpack
from calve.tables.receipts import Done, Receipt
from calve.transforms.api.exchange import Exchange, parts_for


@dataclass
class Scratch:
    """Where the exchanges of one stage keep their files. It is no other run's, so it can go when the stage ends."""

    work_folder: StoredPath
    name: str = field(default_factory=lambda: f"scratch-{uuid.uuid4().hex}")
    is_used: bool = False

    def claim(self, name: str | None = None) -> StoredPath:
        self.is_used = True
        return self.work_folder / (name or self.name)


@contextmanager
def scratch_in(work_folder: StoredPath) -> Iterator[Scratch]:
    scratch = Scratch(work_folder)
    try:
        yield scratch
    finally:
        if scratch.is_used:
            with suppress(CalveError, OSError):  # `gc` takes what stays.
                remove_folder(work_folder / scratch.name)


def run_exchange(engine: Engine, exchange: Exchange, scratch: Scratch, error: Callable[[str], CalveError]) -> Done:
    """Its one receipt has the files, in the order of their numbers."""
    shares, receivers = parts_for(exchange.size), list(enumerate(exchange.receivers.items()))
    if not receivers:
        return Done([Receipt([])], 0)
    parts, schemas = min(shares, len(receivers)), {name: side.schema for name, side in exchange.sides.items()}
    folder = scratch.claim(exchange.folder)
    route = Route(schemas, len(receivers), parts, exchange.schema, folder, exchange.tally, error)
    by_part = [dict(receivers[part::parts]) for part in range(parts)]
    if shares == 1:
        ((_, receipts),) = engine.map(partial(run_whole, route), _send_tasks(exchange, by_part, 1))
    else:
        sources = max((len(side.sources) for side in exchange.sides.values()), default=0)
        tasks = _send_tasks(exchange, by_part, max(1, min(sources, max(shares, engine.workers))))
        outcomes = engine.exchange(Ends(route, RemoteCall.of(partial(receive, route))), tasks)
        receipts = [receipt for outcome in outcomes for receipt in unpack(outcome)]
        if len(receipts) != len(receivers):
            raise RuntimeError(f"the engine ran {len(receipts)} of an exchange's {len(receivers)} receivers")
    files = sorted((file for receipt in receipts for file in receipt.files), key=lambda file: file.shard)
    return Done([Receipt(files, notes=dict(sum((Counter(each.notes) for each in receipts), Counter[str]())))], 0)


def _send_tasks(exchange: Exchange, by_part: Sequence[Receivers], count: int) -> list[SendTask]:
    return [
        SendTask(
            {name: replace(side, sources=side.sources[at::count]) for name, side in exchange.sides.items()},
            {part: by_part[part] for part in range(at, len(by_part), count)},
        )
        for at in range(count)
    ]

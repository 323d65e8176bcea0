"""Where an audit's work runs. What fits one part stays in this process, since a worker would take longer to start."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from calve.catalog.errors import CalveError
from calve.jobs.engines.local import LocalEngine
from calve.jobs.engines.pools import CPU, EnginePools
from calve.jobs.engines.protocol import Engine, WorkerDied
from calve.jobs.engines.spread import in_order, portions
from calve.transforms.api.exchange import parts_for

_Result = TypeVar("_Result")
ROW_BYTES = 256
"""About what an audit reads of a document, text aside."""


@contextmanager
def placed(pools: EnginePools, kind: str, size: int) -> Iterator[Engine]:
    try:
        yield pools.engine_for(kind) if parts_for(size) > 1 else LocalEngine(1)
    except WorkerDied as error:
        raise CalveError(f"An audit could not finish: {error}") from None
    pools.take_places()  # Or the next stage would seem to have run there.


def in_portions(
    pools: EnginePools, function: Callable[[Sequence[Any]], _Result], shards: Sequence[Any], rows: int
) -> list[_Result]:
    """The results for some of the `shards` each, in their order."""
    with placed(pools, CPU, rows * ROW_BYTES) as engine:
        return in_order(engine, function, portions(shards, parts_for(rows * ROW_BYTES)))

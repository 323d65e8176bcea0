"""A job's pools, and which of them gets which work."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, Self

from calve.catalog.errors import UsageError
from calve.jobs.engines.local import LocalEngine, workers_for
from calve.jobs.engines.protocol import Allocation, Engine, Pool, Resources
from calve.jobs.engines.spread import in_order, in_threads, portions
from calve.transforms.plugins import ENGINES

CPU, SHUFFLE, MODEL = WORK_KINDS = ("cpu", "shuffle", "model")


def local_engine(pool: Pool) -> Engine:
    return LocalEngine(pool.workers)


class EnginePools:
    """Starts each pool's engine when it is first needed. An `engine` that is named takes all the work."""

    def __init__(
        self,
        pools: Sequence[Pool] = (),
        engine: str | None = None,
        address: str | None = None,
        workers: int | None = None,
    ) -> None:
        if engine is not None:
            ENGINES.entry(engine)  # A wrong name is refused now, and not when the first task is due.
        if workers is not None and workers < 1:
            raise UsageError("There must be at least one worker.")
        if address is not None and engine in (None, "local"):
            raise UsageError("--address goes with --engine ray or --engine spark.")
        own = [] if engine else [replace(pool, workers=workers or pool.workers) for pool in pools]
        self._pools = sorted(own, key=lambda pool: -pool.priority)
        self._fallback = Pool(engine or "local", address=address, workers=workers)
        self._started: dict[str | None, Engine] = {}
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def pools_for(self, kind: str, named: str | None = None) -> list[Pool]:
        """The best first. Work that no pool takes stays on this machine, so it never holds another kind's node."""
        chosen = [pool for pool in self._pools if (pool.name == named if named else kind in pool.runs)]
        return chosen or [self._fallback]

    def engine_for(self, kind: str, named: str | None = None) -> Engine:
        return self.engine_of(self.pools_for(kind, named)[0])

    def allocate(self, asked: Resources, named: str | None, *, uses_gpu: bool) -> tuple[Engine, Allocation]:
        """From the best pool that has what a model's workers need."""
        *better, last = self.pools_for(MODEL, named)
        for engine in map(self.engine_of, better):
            with suppress(UsageError):
                return engine, engine.allocate(asked, uses_gpu=uses_gpu)
        return self.engine_of(last), self.engine_of(last).allocate(asked, uses_gpu=uses_gpu)

    def engine_of(self, pool: Pool) -> Engine:
        if pool.name not in self._started:
            self._started[pool.name] = engine = ENGINES.load(pool.engine)(pool)
            self._stack.callback(engine.close)
        return self._started[pool.name]

    def take_places(self) -> tuple[str, ...]:
        """Where tasks have run since this was last called."""
        places = []
        for name, engine in self._started.items():
            places += [f"{name}: {place}" if name else place for place in engine.places]
            engine.places.clear()
        return tuple(sorted(places))

    def spread(self, function: Callable[[Sequence[Any]], list[Any]], items: Sequence[Any]) -> list[Any]:
        """A `Spread` over the pool for CPU work."""
        if self.pools_for(CPU)[0].engine == "local":
            return in_threads(function, items)
        engine = self.engine_for(CPU)
        return [each for own in in_order(engine, function, portions(items, 4 * engine.workers)) for each in own]


@contextmanager
def engine_for_size(
    size: int,
    engine: str | None = None,
    address: str | None = None,
    workers: int | None = None,
    pools: Sequence[Pool] = (),
) -> Iterator[Engine]:
    """For a command that is not a run. Unless the user chose, it gets only the workers that `size` is worth."""
    if workers is None and engine in (None, "local") and not pools:
        workers = workers_for(size)
    with EnginePools(pools, engine, address, workers) as engines:
        yield engines.engine_for(SHUFFLE)

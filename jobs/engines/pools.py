"""A job's pools, and which of them gets which work."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, Self

from calve.catalog.errors import UsageError, suggestion
from calve.jobs.engines.local import LocalEngine
from calve.jobs.engines.protocol import Engine, Grant, Pool, Resources
from calve.jobs.engines.spread import in_threads, portions
from calve.jobs.located_yaml import Node

ENGINES = ("local", "ray", "spark")
CPU, SHUFFLE, MODEL = WORK_KINDS = ("cpu", "shuffle", "model")
POOL_KEYS = ("engine", "address", "workers", "labels", "runs", "priority", "wait", "settings")
RESOURCE_KEYS = ("cpus", "gpus", "workers")
_DEFAULT_RUNS = {"local": WORK_KINDS, "ray": (MODEL,), "spark": (CPU, SHUFFLE)}
_ONLY_FOR = {"address": ("ray", "spark"), "labels": ("ray",), "wait": ("ray",), "settings": ("spark",)}


def read_pool(name: str, node: Node) -> Pool:
    keys = node.mapping("a pool", POOL_KEYS)
    engine = keys["engine"].text("`engine`") if "engine" in keys else ""
    if engine not in ENGINES:
        raise keys.get("engine", node).place.error(f"A pool needs an `engine`. {suggestion(engine, ENGINES)}")
    for key, engines in _ONLY_FOR.items():
        if key in keys and engine not in engines:
            raise keys[key].place.error(f"`{key}` is for a pool of {' or '.join(engines)}.")
    runs = [each.text("a kind of work") for each in keys["runs"].items("`runs`")] if "runs" in keys else None
    for kind in runs or ():
        if kind not in WORK_KINDS:
            raise keys["runs"].place.error(f"There is no kind of work '{kind}'. {suggestion(kind, WORK_KINDS)}")

    def texts(key: str) -> dict[str, str]:
        return {k: v.text(f"`{k}`") for k, v in keys[key].mapping(f"`{key}`").items()} if key in keys else {}

    return Pool(
        engine,
        name,
        address=keys["address"].text("`address`") if "address" in keys else None,
        workers=_number(keys, "workers", least=1, is_whole=True),
        labels=texts("labels"),
        runs=tuple(_DEFAULT_RUNS[engine] if runs is None else runs),
        priority=_number(keys, "priority", least=0, is_whole=True) or 0,
        wait=_number(keys, "wait", least=0) or 0,
        settings=texts("settings"),
    )


def read_resources(node: Node) -> Resources:
    keys = node.mapping("`resources`", RESOURCE_KEYS)
    gpus = _number(keys, "gpus", least=0)
    if gpus and gpus > 1 and gpus % 1:
        raise keys["gpus"].place.error("`gpus` is a share of one GPU, or a whole number of them.")
    return Resources(_number(keys, "cpus", least=0.01), gpus, _number(keys, "workers", least=1, is_whole=True))


def _number(keys: Mapping[str, Node], key: str, *, least: float, is_whole: bool = False) -> Any:
    value: Any = keys[key].value() if key in keys else None
    if key in keys and (type(value) not in ((int,) if is_whole else (int, float)) or not least <= value < 1e9):
        raise keys[key].place.error(f"`{key}` is a {'whole ' * is_whole}number, {least:g} or more.")
    return value


def start_engine(pool: Pool) -> Engine:
    if pool.engine == "ray":
        from calve.jobs.engines.ray_engine import RayEngine

        return RayEngine(pool)
    if pool.engine == "spark":
        from calve.jobs.engines.spark_engine import SparkEngine

        return SparkEngine(pool)
    return LocalEngine(pool.workers)


class Placer:
    """Starts each pool's engine when it is first needed. An `engine` that is named takes all the work."""

    def __init__(
        self,
        pools: Sequence[Pool] = (),
        engine: str | None = None,
        address: str | None = None,
        workers: int | None = None,
    ) -> None:
        if engine not in (None, *ENGINES):
            raise UsageError(f"There is no engine '{engine}'. {suggestion(str(engine), ENGINES)}")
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

    def grant(self, asked: Resources, named: str | None, *, uses_gpu: bool) -> tuple[Engine, Grant]:
        """From the best pool that has what a model's workers need."""
        *better, last = self.pools_for(MODEL, named)
        for engine in map(self.engine_of, better):
            with suppress(UsageError):
                return engine, engine.grant(asked, uses_gpu=uses_gpu)
        return self.engine_of(last), self.engine_of(last).grant(asked, uses_gpu=uses_gpu)

    def engine_of(self, pool: Pool) -> Engine:
        if pool.name not in self._started:
            self._started[pool.name] = engine = start_engine(pool)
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
        found = dict(engine.map(function, portions(items, 4 * engine.workers)))
        return [result for position in sorted(found) for result in found[position]]

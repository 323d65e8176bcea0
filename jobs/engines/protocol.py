"""What a run asks of an engine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from calve.catalog.errors import CalveError
from calve.jobs.tasks.exchange import Ends, SendTask
from calve.jobs.tasks.remote_call import Outcome

Task = TypeVar("Task")
Result = TypeVar("Result")

MODEL_RESTARTS = 20
"""How often a model's task is started again after its worker died. Finding a fatal document takes a few deaths."""
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"], "1")
NO_TELEMETRY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # Or a head reports that its reports are off.
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}


class WorkerDied(CalveError):
    pass


@dataclass(frozen=True)
class Resources:
    """What a stage asks for each of its model's workers. The engine chooses what is None."""

    cpus: float | None = None
    gpus: float | None = None
    workers: int | None = None


@dataclass(frozen=True)
class Allocation:
    """So many workers, each with so much."""

    workers: int
    cpus: float
    gpus: float


@dataclass(frozen=True)
class Pool:
    """An engine, and the part of it that a job may use."""

    engine: str
    name: str | None = None
    address: str | None = None
    workers: int | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    runs: tuple[str, ...] = ()
    priority: int = 0
    wait: float = 0
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)


class Engine(Protocol):
    workers: int
    places: set[str]
    """Where tasks have run, as their workers tell it. Whoever reads it may clear it."""

    def map(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], allocation: Allocation | None = None
    ) -> Iterator[tuple[int, Result]]:
        """Each task's position and result, as they finish.

        With an `allocation` the tasks are a model's: they get workers of their own, which are replaced if they die.
        """

    def exchange(self, ends: Ends, tasks: Sequence[SendTask]) -> list[Outcome]:
        """Calls `ends.send` on each task, and then `ends.receive` on the parcels of each `part`."""

    def allocate(self, asked: Resources, *, uses_gpu: bool) -> Allocation:
        """Raises UsageError for what the engine can never give."""

    def close(self) -> None: ...

"""Fits what a stage asks for to the machines that an engine has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from calve.catalog.errors import UsageError
from calve.jobs.engines.protocol import Allocation, Resources


@dataclass(frozen=True)
class Machine:
    cpus: float
    gpus: float

    def room_for(self, cpus: float, gpus: float) -> int:
        # A worker's share of a GPU is of one GPU.
        by_gpus = self.gpus // gpus if gpus >= 1 else self.gpus * math.floor(1 / gpus + 1e-9) if gpus else math.inf
        return int(min(math.floor(self.cpus / cpus + 1e-9), by_gpus))


def fit(asked: Resources, machines: Sequence[Machine], limit: int | None, *, uses_gpu: bool, where: str) -> Allocation:
    """Unless the stage says otherwise, a model that can use a GPU gets one if there is one."""
    gpus = asked.gpus if asked.gpus is not None else int(uses_gpu and any(each.gpus for each in machines))
    # On a GPU, the cores only read and tokenise.
    cpus = asked.cpus or min([1, *(each.cpus * gpus / each.gpus for each in machines if gpus and each.gpus)])
    room = sum(machine.room_for(cpus, gpus) for machine in machines) if cpus else 0
    if not room:
        best = max(machines, key=lambda each: (each.gpus, each.cpus), default=None)
        has = f"has {_amount(best.cpus, best.gpus)}" if best else "has no such node"
        largest = " on its largest node" if len(machines) > 1 else ""
        raise UsageError(
            f"Each worker asks for {_amount(cpus, gpus)}, but {where} {has}{largest}. "
            "Change the stage's `resources`, or run where there are more."
        )
    return Allocation(min(room, asked.workers or room, limit or room), cpus, gpus)


def _amount(cpus: float, gpus: float) -> str:
    return f"{cpus:g} CPU{'s' * (cpus != 1)} and {gpus:g} GPU{'s' * (gpus != 1)}"

"""The faults, and which of them can meet which scenario."""

import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass

from faults.scenarios import SCENARIOS, gc, purge
from faults.sites import DISK, REST, S3

_FOR_GOOD = sys.maxsize // 2
_RUNS = ("run", "exchanges")


@dataclass(frozen=True)
class Fault:
    sites: Collection[str]
    effect: str
    """On a disk it is one of `strikes`, and in S3 a method of `Servers`."""
    requests: Collection[int] = (1,)
    """How many in a row it may meet."""
    is_harmless: bool = False
    """The command must finish all the same."""
    rival: Callable | None = None
    """What is done while the command is paused."""
    damage: str | None = None
    """What is then done to files that it left."""
    scenarios: Collection[str] = tuple(SCENARIOS)
    weight: int = 1


FAULTS = {
    "kill the driver": Fault([DISK], "driver", weight=24),
    "kill a worker": Fault([DISK], "worker", scenarios=[name for name in SCENARIOS if "copy" not in name], weight=14),
    "fill the disk": Fault([DISK], "disk", weight=20),
    "truncate a file": Fault([DISK], "driver", damage="truncate", weight=16),
    "delete a file": Fault([DISK], "driver", damage="delete", weight=16),
    "stop the model's server": Fault([DISK], "model", is_harmless=True, scenarios=["model"], weight=20),
    "kill the driver at a request": Fault([S3, REST], "kill", weight=2),
    "refuse briefly": Fault([S3, REST], "refuse", (1, 2), is_harmless=True, weight=1),
    "refuse for long": Fault([S3, REST], "refuse", (4, 8, 16, 50, _FOR_GOOD), weight=3),
    "drop connections briefly": Fault([S3, REST], "drop", (1, 2), is_harmless=True, weight=1),
    "lose answers for long": Fault([S3, REST], "lose_answer", (4, 8, 16, 50, _FOR_GOOD), weight=3),
    "pause during a gc": Fault([S3, REST], "pause", rival=gc, scenarios=_RUNS, weight=10),
    "pause during a purge": Fault([S3, REST], "pause", rival=purge, scenarios=_RUNS, weight=10),
    "let keys expire": Fault([REST], "age_keys", (_FOR_GOOD,), is_harmless=True, weight=2),
    "end keys early": Fault([REST], "end_keys", weight=2),
}
CASES = {
    (name, kind): scenario.weight * fault.weight
    for name, scenario in SCENARIOS.items()
    for kind, fault in FAULTS.items()
    if name in fault.scenarios
}
"""With their weights, which favour what is cheap."""
TOUR = [
    ("purge of three corpora", "kill the driver"),
    ("exchanges", "kill a worker"),
    ("ablate", "fill the disk"),
    ("copy of an erasure", "truncate a file"),
    ("purge", "delete a file"),
    ("model", "stop the model's server"),
    ("run", "kill the driver at a request"),
    ("run", "pause during a gc"),
    ("run", "pause during a purge"),
    ("export", "refuse briefly"),
    ("export", "end keys early"),
    ("first copy", "drop connections briefly"),
    ("first copy", "lose answers for long"),
    ("gc", "refuse for long"),
    ("gc", "let keys expire"),
]
"""Each scenario and each fault, in little time."""
assert [set(each) for each in zip(*TOUR, strict=True)] == [set(SCENARIOS), set(FAULTS)]

"""The transforms that a job names with `use:`.

Each is a module in `stages` that holds a function of its own name, and a `VERSION`. The version stands for the code in
a stage's fingerprint: raise it whenever the same input would give another result.

A module may also hold `prepare`, which the planner calls with those of the stage's options that it names, and with
`job_folder` if it names that. It raises `UsageError` for options that cannot work, and returns a `Prepared`.

A function that is no `Transform` turns the stage's options into a `Dedup`, an `Importance` or an `Inference`. For the
last, the module may hold `settings`, a function whose parameters are further options that change only the speed.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from calve.transforms import stages
from calve.transforms.api.function import Prepared, Transform

NAMES = tuple(module.name for module in pkgutil.iter_modules(stages.__path__))


@dataclass(frozen=True)
class Builtin:
    function: Transform | Callable[..., Any]
    version: int
    prepare: Callable[..., Prepared] | None
    settings: Callable[..., None] | None


def builtin(name: str) -> Builtin:
    module = importlib.import_module(f"{stages.__name__}.{name}")
    return Builtin(
        getattr(module, name), module.VERSION, *(getattr(module, each, None) for each in ("prepare", "settings"))
    )

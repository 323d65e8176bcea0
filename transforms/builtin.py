"""The transforms that a job names with `use:`.

Each is a module in `stages` that holds a function of its own name, and a `VERSION`. The version stands for the code in
a stage's fingerprint: raise it whenever the same input would give another result.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

from calve.transforms import stages
from calve.transforms.contract import Transform
from calve.transforms.dedup import Dedup

NAMES = tuple(module.name for module in pkgutil.iter_modules(stages.__path__))


@dataclass(frozen=True)
class Builtin:
    function: Transform | Callable[..., Dedup]
    version: int


def builtin(name: str) -> Builtin:
    module = importlib.import_module(f"{stages.__name__}.{name}")
    return Builtin(getattr(module, name), module.VERSION)

"""Finds stages, readers, export formats and engines by name, among the entry points of the installed packages.

calve's own are listed in its pyproject.toml, and are found in the same way. Nothing is imported until it is loaded, so
a broken plug-in troubles only the jobs that use it.
"""

import sys
import traceback
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calve.catalog.errors import CalveError, Place, UsageError, suggestion
from calve.catalog.quoting import quoted

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


@dataclass(frozen=True)
class Registry:
    group: str
    noun: str
    """What messages call one of its entries."""

    def names(self) -> list[str]:
        return sorted(_installed()[self.group])

    def entry(self, name: str) -> "EntryPoint":
        """Raises UsageError unless exactly one package has the name."""
        found = _installed()[self.group].get(name)
        if not found:
            hint = suggestion(name, self.names()) if self.names() else "Not even calve's own are there. Install calve."
            raise UsageError(f"There is no {self.noun} '{name}'. {hint}")
        if len(found) > 1:
            packages = " and ".join(sorted(map(_package, found)))
            raise UsageError(f"The packages {packages} both have the {self.noun} '{name}'. Uninstall one of them.")
        return found[0]

    def package(self, name: str) -> str:
        """The name of the package that has the entry: "calve" for a built-in one."""
        return _package(self.entry(name))

    def load(self, name: str, kind: type = object) -> Any:
        """What the entry names, which must be of the `kind`. Raises UsageError."""
        return _load(self, name, kind)


STAGES = Registry("calve.stages", "stage")
READERS = Registry("calve.readers", "reader")
FORMATS = Registry("calve.formats", "export format")
ENGINES = Registry("calve.engines", "engine")
_HOW_TO_MAKE = {
    "module": "A stage's entry names its module alone, with no `:function`.",
    "Reader": "Decorate the function with @calve.reader(version=1).",
    "Format": "Make one with calve.export_format.",
}


def rule_file(name: str) -> Path | None:
    """None unless a SQL rule of that name is installed."""
    entry = STAGES.entry(name) if name in STAGES.names() else None
    if entry is None or not (entry.attr or "").endswith(".sql"):
        return None
    return Path(str(resources.files(entry.module) / entry.attr))


@contextmanager
def running(failure: str) -> Iterator[None]:
    """Around a plug-in's code, which must neither print among the results nor end the program without a word."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except CalveError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.walk_tb(error.__traceback__)
        theirs = [(f.f_code.co_filename, n) for f, n in frames if not _is_calves(f.f_globals.get("__name__", ""))]
        place = f" (at {Place(*theirs[0])})" if theirs else ""
        raise CalveError(f"{failure}: {type(error).__name__}: {quoted(error)}{place}") from error


def _is_calves(module: str) -> bool:
    return module.startswith("calve.") or module == "contextlib"


@cache
def _installed() -> dict[str, dict[str, list["EntryPoint"]]]:
    """By group and name. This reads a file of every installed package, so it is done late and once."""
    from importlib.metadata import entry_points

    found: dict[str, dict[str, list[EntryPoint]]] = defaultdict(dict)
    everything = entry_points()
    for group in everything.groups:
        for entry in everything.select(group=group) if group.startswith("calve.") else ():
            found[group].setdefault(entry.name, []).append(entry)
    return found


@cache
def _load(registry: Registry, name: str, kind: type) -> Any:
    entry = registry.entry(name)
    try:
        with redirect_stdout(sys.stderr):
            loaded = entry.load()
        if not isinstance(loaded, kind):
            raise TypeError(f"{entry.value} is no {kind.__name__}. {_HOW_TO_MAKE.get(kind.__name__, '')}".strip())
    except (Exception, SystemExit) as error:  # Importing runs a package's code, which can fail in any way.
        raise UsageError(
            f"The {registry.noun} '{name}' of the package {_package(entry)} cannot be loaded. "
            f"{type(error).__name__}: {error}"
        ) from error
    return loaded


def _package(entry: "EntryPoint") -> str:
    assert entry.dist is not None
    return entry.dist.name

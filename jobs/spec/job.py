"""A job, as its file describes it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calve.catalog.connection import Connection, connect
from calve.catalog.errors import Place

if TYPE_CHECKING:  # A question about one rule needs `Option`, and neither engines nor readers.
    from calve.jobs.engines.protocol import Pool, Resources
    from calve.jobs.spec.located_yaml import Node
    from calve.jobs.spec.source import Source
    from calve.sql.parsing import SqlText
    from calve.transforms.api.function import Transform


@dataclass(frozen=True)
class Option:
    value: Any
    place: Place
    folder: Path
    """What the value is relative to, if it is a path."""


@dataclass(frozen=True)
class StageSpec:
    name: str
    kind: str
    """The key that says what the stage does: use, sql, python, keep or drop."""
    body: SqlText
    """That key's value."""
    options: Mapping[str, Option]
    where: SqlText | None
    reason: str | None
    resources: Resources | None = None
    pool: str | None = None
    recomputed: int = 0
    """How often it has been asked to be computed again, in this corpus."""
    function: Transform | None = None
    """For a job that was given in Python, in place of a file that has it."""


@dataclass(frozen=True)
class Lookup:
    path: Path
    place: Place


@dataclass(frozen=True)
class Job:
    name: str
    folder: Path
    corpus: str | None
    sources: tuple[Source, ...]
    lookups: Mapping[str, Lookup]
    stages: tuple[StageSpec, ...]
    exports: Mapping[str, Node]
    audits: tuple[Node, ...] = ()
    pools: tuple[Pool, ...] = ()
    connect: Callable[[], Connection] = field(default=partial(connect, None, None, create=False), repr=False)
    """Opens the catalog, for a source or a stage that reads another table."""

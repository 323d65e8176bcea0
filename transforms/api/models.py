"""What a model stage is made of: a model whose outputs are remembered, and a way to turn those into columns."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import numpy.typing as npt

from calve.catalog.errors import CalveError
from calve.catalog.storage import fingerprint
from calve.tables.columns import Column

if TYPE_CHECKING:  # `make check-gpu` runs models where there is no DuckDB.
    from calve.sql.duck import Database

Vector = npt.NDArray[np.float32]
Settings = Mapping[str, Any]
"""Options that change a model's speed, and its outputs no more than other hardware would."""
RUN_BEGAN = "run_began"
"""The setting that tells a model on a server when the run began, in seconds since 1970."""
NOTICES = logging.getLogger("calve.models")
"""A model's warnings, which the run shows once each, while the model works. They must quote no document."""


class ModelBroken(CalveError):
    """Every later call in this process would fail too, as after a CUDA fault. The worker saves it and ends."""


@dataclass(frozen=True)
class Context:
    """What a built-in gets in a parameter named `context`."""

    stage: str
    job_folder: Path

    @property
    def column(self) -> str:
        """The stage's name, as the start of a column's."""
        letters = "".join(each if each.isascii() and each.isalnum() else "_" for each in self.stage.lower())
        return f"_{letters}" if letters[0].isdigit() else letters


@dataclass(frozen=True)
class Item:
    key: str
    fields: Mapping[str, Any]
    pieces: Mapping[str, Any] = field(default_factory=dict)
    """Those of its output that are stored already."""


@dataclass(frozen=True)
class Output:
    """What a model made of one item: a JSON value, a vector, or an error."""

    key: str
    value: Any = None
    vector: Vector | None = None
    error: str | None = None
    is_lasting: bool = False
    """Asking again would give the same error, so it is remembered."""
    piece: str | None = None
    """The name of a part of the item's output, which is worth saving before the whole is there."""


@dataclass(frozen=True)
class Hardware:
    threads: int
    gpus: float


Fields = Callable[[Sequence[str]], Iterator[Item]]
Runner = Callable[[Iterable[Item]], Iterator[Sequence[Output]]]
"""Gives one output for each item, in any order, as soon as it has some, and maybe pieces besides."""


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def reads(self) -> tuple[str, ...]: ...

    @property
    def runs_on(self) -> str:
        """torch, vllm, cpu or server."""

    def identity(self) -> Mapping[str, Any]:
        """All that decides the outputs. `task` and `revision` alone decide which settings suit it."""

    def device(self, hardware: Hardware) -> str:
        """The name under which speeds are recorded."""

    def choices(self, hardware: Hardware, given: Settings) -> Mapping[str, Sequence[Any]]:
        """For each setting, the values that are worth trying. The first is the default."""

    def load(self, hardware: Hardware, settings: Settings) -> Runner: ...


class Decision(Protocol):
    """Judges all the documents by their vectors."""

    def __call__(self, database: "Database", inference: "Inference", scratch: Path) -> str:
        """A query of `id` and the columns that the stage writes, given `documents` and `calve_vectors`."""


@dataclass(frozen=True)
class Inference:
    model: Model
    writes: tuple[Column, ...]
    rows: Callable[[Output], Sequence[Mapping[str, Any]]] | None = None
    """A document's columns as one row, or if the stage `adds_rows`, a row for each new document."""
    review: Callable[[Sequence[Output], Fields], Sequence[Output]] | None = None
    """Goes over stored outputs before `rows` does. It can ask for what the model read of some of their documents."""
    decision: Decision | None = None
    adds_rows: bool = False
    prefer: str | None = None
    target: str | None = None
    """For a `decision`: an ordering and a predicate, which the planner compiles."""
    max_errors: float = 0
    error_column: str = ""
    settings: Settings = field(default_factory=dict, repr=False)
    """Those that the job gives."""

    @property
    def model_id(self) -> str:
        return fingerprint(self.model.identity())[:32]

    @property
    def retries_errors(self) -> bool:
        """Also those that are remembered."""
        return bool(self.settings.get("retry_errors"))

    @property
    def profile_id(self) -> str:
        identity = self.model.identity()
        return fingerprint(identity["task"], identity["revision"])[:32]


def uses_gpu(model: Model) -> bool:
    return model.runs_on in ("torch", "vllm")


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip().partition("\n")[0][:300]

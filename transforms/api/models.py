"""What a model implements, so that calve can run it on any engine and remember its outputs."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from calve.catalog.errors import CalveError
from calve.catalog.storage import fingerprint

Vector = npt.NDArray[np.float32]
Settings = Mapping[str, Any]
"""Options that change a model's speed, and its outputs no more than other hardware would."""
MAX_ERRORS = 0.05
RUN_BEGAN = "run_began"
"""The setting that tells a model on a server when the run began, in seconds since 1970."""
NOTICES = logging.getLogger("calve.models")
"""A model's warnings, which the run shows once each, while the model works. They must quote no document."""


class ModelBroken(CalveError):
    """Every later call in this process would fail too, as after a CUDA fault. The worker saves it and ends."""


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


@dataclass(frozen=True)
class Infer:
    """The phase that gets a model's output for every document that a stage sees. An output is computed only once."""

    model: Model
    max_errors: float = 0
    settings: Settings = field(default_factory=dict, repr=False)
    """Those that the job gives."""
    recomputed: int = 0

    @property
    def model_id(self) -> str:
        return fingerprint(self.model.identity(), *filter(None, [self.recomputed]))[:32]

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

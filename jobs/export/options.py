"""What an export is asked for: the same options from Python, the command line and a job file."""

import os
from collections.abc import Callable, Mapping
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from calve.catalog.errors import Place, UsageError, suggestion
from calve.catalog.storage import user_path
from calve.jobs.export.formats import find_format
from calve.jobs.spec.amounts import BYTES, COUNTS, read_amount
from calve.jobs.spec.job import Job

SQL_OPTIONS = ("where", "mix_by", "repeat")
MOST_REPEATS = 1000
_PATHS = ("tokenizer", "chat_template", "sign")
_FOR_TOKENS = (
    "special_tokens",
    "bos",
    "eos",
    "chat_template",
    "template_date",
    "sequence_length",
    "as_text",
    "tokens",
    "phases",
)


def _scaled(units: Mapping[str, int], example: str) -> BeforeValidator:
    def read(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if (amount := read_amount(value, units)) is None:
            raise ValueError(f"Write it like {example}, not {value}")
        return amount

    return BeforeValidator(read)


def _names(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _weights(value: Any) -> Any:
    if isinstance(value, str):
        pairs = [item.rpartition("=") for item in value.split(",")]
        if not all(equals for _, equals, _ in pairs):
            raise ValueError("Write it like web=0.7,code=0.3")
        value = {name.strip(): weight for name, _, weight in pairs}
        if len(value) < len(pairs):
            raise ValueError("A group is named twice")
    return value


Count = Annotated[int, _scaled(COUNTS, "500M or 1.5B"), Field(gt=0)]
Bytes = Annotated[int, _scaled(BYTES, "256MB"), Field(gt=0, le=2**31)]
Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
Weights = Annotated[dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]], BeforeValidator(_weights)]
Text = Annotated[str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)]


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Phase(_Model):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")
    tokens: Count
    mix: Weights | None = None


class ExportOptions(_Model):
    format: str = "parquet"
    where: str | None = None
    columns: Names = ()
    seed: int = Field(0, ge=-(2**63), lt=2**63)
    readers: int = Field(1, gt=0)
    shard_size: Bytes = 512_000_000
    by: Names = ()
    location: Text | None = None

    tokenizer: Text | None = None
    special_tokens: Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = ()
    bos: str | None = None
    eos: str | None = None
    chat_template: Text | None = None
    template_date: date | None = None
    sequence_length: int | None = Field(None, gt=0, le=2**24)
    packing: Literal["end-to-end", "best-fit"] = "end-to-end"
    as_text: bool = False

    repeat: str | None = None
    tokens: Count | None = None
    mix: Weights | None = None
    mix_by: str = "source"
    max_epochs: float = Field(1, gt=0, le=MOST_REPEATS)
    phases: tuple[Phase, ...] = ()

    license: str | None = None
    url: str | None = None
    creator: str | None = None
    recipient: str | None = None
    sign: Text | None = None
    allow_unredacted: bool = False
    allow_unknown_tokens: bool = False

    @property
    def has_tokens(self) -> bool:
        """Whether the samples are token ids."""
        return self.tokenizer is not None and not self.as_text

    @property
    def is_mixed(self) -> bool:
        return self.mix is not None or self.tokens is not None or bool(self.phases)

    @property
    def is_best_fit(self) -> bool:
        return self.packing == "best-fit"

    def recorded(self) -> dict[str, Any]:
        """What decides the artifact, with no path of this machine. The tokenizer's files stand for their paths."""
        always = {"format": self.format, "seed": self.seed, "readers": self.readers, "shard_size": self.shard_size}
        left_out = {*_PATHS, "recipient", "allow_unredacted", "allow_unknown_tokens"}
        return always | self.model_dump(mode="json", exclude=left_out, exclude_defaults=True)

    def with_groups(self, rename: Callable[[str], str]) -> Self:
        def renamed(mix: Mapping[str, float] | None) -> dict[str, float] | None:
            return None if mix is None else {rename(group): weight for group, weight in mix.items()}

        phases = tuple(phase.model_copy(update={"mix": renamed(phase.mix)}) for phase in self.phases)
        return self.model_copy(update={"mix": renamed(self.mix), "phases": phases})

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        try:
            find_format(self.format)
        except UsageError as error:
            raise ValueError(error) from None
        mixes = [mix for mix in (self.mix, *(phase.mix for phase in self.phases)) if mix is not None]
        needy = [name for name in _FOR_TOKENS if getattr(self, name)]
        unweighted = [phase for phase in self.phases if phase.mix is None and self.mix is None]
        problems = {
            f"`{''.join(needy[:1])}` needs a tokenizer. Give --tokenizer NAME": needy and self.tokenizer is None,
            "Megatron's format holds only tokens. Give --tokenizer NAME, without --as-text": (
                self.format == "megatron" and not self.has_tokens
            ),
            "Text cannot be packed. Give --sequence-length or --as-text, not both": (
                self.as_text and self.sequence_length
            ),
            "`packing` says how sequences are filled. Give their length with --sequence-length": (
                self.is_best_fit and not self.sequence_length
            ),
            "An Iceberg export is one table, with no folders. Use --columns in place of `by` or `phases`": (
                self.format == "iceberg" and (self.by or self.phases)
            ),
            "`location` says where an Iceberg table will be, so it goes with --format iceberg": (
                self.location and self.format != "iceberg"
            ),
            "Each phase has its own `tokens`, so the export has none": self.phases and self.tokens,
            "Two phases have one name": len({phase.name for phase in self.phases}) < len(self.phases),
            "Give every phase a `mix`, or none of them": mixes and unweighted,
            "A mix needs a weight above 0": not all(any(mix.values()) for mix in mixes),
            "`mix_by` names the groups of a mix. Give their weights with --mix": self.mix_by != "source" and not mixes,
            "`max_epochs` limits a mix or a budget. Give --mix or --tokens": self.max_epochs != 1 and not self.is_mixed,
            "A special token cannot be empty": "" in self.special_tokens,
        }
        for message, applies in problems.items():
            if applies:
                raise ValueError(message)
        return self


def read_options(given: Mapping[str, Any], places: Mapping[str, Place] | None = None) -> ExportOptions:
    """`places` says where the options of a job file stand, and under "" where the export does."""
    try:
        return ExportOptions.model_validate({name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        path = [str(part) for part in first["loc"]]
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            known = (Phase if len(path) > 1 else ExportOptions).model_fields
            problem = f"An export has no option '{path[-1]}'. {suggestion(path[-1], known)}"
        elif path:
            problem = f"'{'.'.join(path)}' has a wrong value. {problem}"
        problem += "" if problem.endswith((".", "?")) else "."
        place = (places or {}).get(path[0] if path else "")
        raise (place.error(problem) if place else UsageError(problem)) from None


def declared_options(job: Job, name: str | None, changes: Mapping[str, Any]) -> ExportOptions:
    """One of the exports that a job declares, with `changes` in place of its own values."""
    if not job.exports:
        raise UsageError(f"The job '{job.name}' has no `exports:`.")
    if name is None and len(job.exports) > 1:
        raise UsageError(f"The job has several exports. Give --name, one of: {', '.join(job.exports)}.")
    if name is not None and name not in job.exports:
        raise UsageError(f"The job has no export '{name}'. {suggestion(name, job.exports)}")
    node = job.exports[name or next(iter(job.exports))]
    changes = {key: value for key, value in changes.items() if value is not None}
    nodes = {
        key: each for key, each in node.mapping("an export", ExportOptions.model_fields).items() if key not in changes
    }
    values = {key: each.value() for key, each in nodes.items()}
    for key in _PATHS:
        if isinstance(values.get(key), str):
            path = job.folder / user_path(values[key])
            is_on_hub = key == "tokenizer" and not os.path.exists(path) and not values[key].endswith(".json")
            values[key] = values[key] if is_on_hub else path
    return read_options(values | changes, {"": node.place, **{key: each.place for key, each in nodes.items()}})


def check_declared(job: Job) -> None:
    """Finds a mistake in `exports:` before the run, and not after it."""
    for name in job.exports:
        declared_options(job, name, {})

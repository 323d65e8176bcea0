"""Plans the built-ins whose options describe a method: dedup, importance weights and models."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Interval

from calve.catalog.errors import UsageError
from calve.jobs.planning.draft import Draft, check_reads, pinned
from calve.jobs.spec.job import StageSpec
from calve.jobs.spec.options import function_options, located
from calve.jobs.tasks.step import Step, hide_secrets
from calve.sql.parsing import SqlText
from calve.sql.rule import Compiled, Tables, compile_ordering, compile_where
from calve.tables.columns import Column
from calve.transforms.api.models import Context, Inference
from calve.transforms.api.option_marks import Mark
from calve.transforms.builtin import Builtin
from calve.transforms.dedup.methods import DUPLICATE_OF, Dedup, Repeats
from calve.transforms.hub import find_model
from calve.transforms.selection.importance import WEIGHT, Importance

_CONTEXT = "context"
_MAX_ERRORS = inspect.Parameter(
    "max_errors", inspect.Parameter.KEYWORD_ONLY, default=0.05, annotation=Annotated[float, Interval(ge=0, le=1)]
)
_FARTHEST_FIRST = "calve_closeness, id"


def draft_method(
    stage: StageSpec, found: Builtin, identity: Any, record: Mapping[str, Any], folder: Path, tables: Tables
) -> Draft:
    place, context = stage.body.place, Context(stage.name, folder)
    own = dict(inspect.signature(found.function).parameters)
    is_model = own.pop(_CONTEXT, None) is not None
    speed = [*inspect.signature(found.settings).parameters.values()] if found.settings else []
    more = [each.replace(annotation=Annotated[each.annotation, Mark.UNRECORDED]) for each in [*speed, _MAX_ERRORS]]
    options = function_options(stage.options, found.function, [*own.values(), *(more if is_model else [])], place)
    values = located(stage.options, options.values)
    try:
        method = found.function(*([context] if is_model else []), **{name: values[name] for name in own})
        settings = {each.name: values[each.name] for each in speed if values[each.name] is not None}
        if "draft_model" in settings:
            settings["draft_model"] = find_model(settings["draft_model"], folder)
        elif settings.get("speculation") == "draft_model":
            raise UsageError("speculation: draft_model needs a `draft_model`.")
    except UsageError as error:
        raise place.error(hide_secrets(str(error), options.hidden)) from None

    def sql(name: str, text: str) -> SqlText:
        return SqlText(text, stage.options[name].place if name in stage.options else place)

    prefer, target = getattr(method, "prefer", None), getattr(method, "target", None)
    ordering = compile_ordering(sql("prefer", prefer), tables) if prefer is not None else None
    picker = compile_where(sql("target", target), tables) if target is not None else None
    if isinstance(method, Inference):
        method = replace(
            method, settings=settings, max_errors=values["max_errors"], error_column=f"{context.column}_error"
        )
    step = _step(stage.name, method, ordering, picker)
    check_reads(step.reads, tables, place)
    lookups = tuple(name for each in (ordering, picker) if each for name in each.lookups)
    draft = Draft(step, options, identity, record, lookups, place)
    if not isinstance(method, Inference):
        return draft
    described = method.model.identity()
    if "prompt" in described:  # As `code` it is kept with the job, and left out of exports.
        draft = replace(draft, record={**record, "code": {"prompt": described["prompt"]}})
    pins = {"model": method.model.name, "model_revision": described["revision"], "model_id": method.model_id}
    return pinned(draft, pins)


def _step(
    name: str, method: Dedup | Importance | Inference, ordering: Compiled | None, picker: Compiled | None
) -> Step:
    reads = ["id", *(column for each in (ordering, picker) if each for column in each.reads)]
    if isinstance(method, Dedup):
        assert ordering is not None
        reads += [
            *(["source", method.method.group or "id"] if isinstance(method.method, Repeats) else []),
            "content_id",
        ]
        method, writes = replace(method, prefer=ordering.sql), method.writes
    elif isinstance(method, Importance):
        assert picker is not None
        reads += ["text"]
        method, writes = replace(method, target=picker.sql), (WEIGHT,)
    else:
        reads += method.model.reads
        prefer = ordering.sql if ordering else _FARTHEST_FIRST if DUPLICATE_OF in method.writes else None
        error = Column(method.error_column, "string", "Why the model gave nothing for the document. NULL if it did.")
        if any(column.name == error.name for column in method.writes):
            raise UsageError(f"Stage '{name}' keeps its errors in '{error.name}', so its schema cannot have `error`.")
        method, writes = replace(method, prefer=prefer, target=picker.sql if picker else None), (*method.writes, error)
    adds_rows = isinstance(method, Inference) and method.adds_rows
    return Step(name, method, tuple(dict.fromkeys(reads)), writes, is_global=True, adds_rows=adds_rows)

"""Tries a model's settings on a sample, one setting at a time, and saves the fastest that keep its outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.counting import amount
from calve.catalog.errors import CalveError, UsageError, suggestion
from calve.catalog.publish import remove_ref
from calve.catalog.refs import resolve
from calve.jobs.engines.pools import EnginePools
from calve.jobs.engines.protocol import WorkerDied
from calve.jobs.planning.plan import PlannedStage, plan_job
from calve.jobs.progress import Progress
from calve.jobs.runner.execute import target_of
from calve.jobs.runner.inference import hardware_of, model_workers
from calve.jobs.spec.job import Job
from calve.jobs.tasks.loading import WARM_UP_DOCUMENTS, TrialTask, Tried, try_settings
from calve.tables.columns import INGEST
from calve.tables.content import batches
from calve.tables.corpus import CorpusTables
from calve.tables.model_tables import Speed, record_speed
from calve.tables.snapshots import files_of
from calve.transforms.api.models import Item, Model, Output, Settings
from calve.transforms.api.operation import Shard
from calve.transforms.models.devices import CPU
from calve.transforms.operations.rows import seen_rows

_BRANCH = "tuning"
_RECORDS_PER_DOCUMENT = 4
"""Earlier stages drop some."""
_LEAST_GAIN = 1.03
"""A smaller one is noise."""


@dataclass(frozen=True)
class TuningTrial:
    settings: Settings
    documents_per_second: float | None
    drift: float | None
    """How far its outputs are from the first trial's, as a share of how much those differ between documents."""
    refused: str | None


@dataclass(frozen=True)
class Tuning:
    """The `settings` that runs of this model on this `device` use from now on, and the trials that found them."""

    stage: str
    model: str
    device: str
    documents: int
    settings: Settings
    documents_per_second: float
    trials: tuple[TuningTrial, ...]


def pilot_for(job: Job, name: str, sample: int, tolerance: float) -> tuple[PlannedStage, dict[str, Any]]:
    """The model stage, and the options of a run that makes what it would see."""
    if not tolerance >= 0:
        raise UsageError("--tolerance is a number, 0 or more.")
    stages = plan_job(job).stages
    if name not in (models := [stage.name for stage in stages if stage.operation.infer]):
        raise UsageError(f"The job has no model stage '{name}'. {suggestion(name, models)}")
    names = [stage.name for stage in stages]
    at = names.index(name)
    return stages[at], {"branch": _BRANCH, "sample": _RECORDS_PER_DOCUMENT * sample, "until": [INGEST, *names][at]}


def tune(
    corpus: CorpusTables,
    stage: PlannedStage,
    pilot: int,
    pools: EnginePools,
    progress: Progress,
    sample: int,
    tolerance: float,
) -> Tuning:
    """The snapshot `pilot` holds what the stage would see."""
    remove_ref(corpus.documents, _BRANCH)
    given, infer = resolve(corpus.documents.metadata, pilot), stage.operation.infer
    assert infer is not None
    items, size = _sample(corpus, stage, infer.model, given, sample + WARM_UP_DOCUMENTS)
    engine, allocation = model_workers(pools, stage)
    hardware = hardware_of(allocation)

    def attempt(candidates: Sequence[Settings]) -> list[Tried]:
        tasks = [TrialTask(replace(infer, settings={**each, **infer.settings}), hardware, items) for each in candidates]
        # vLLM gives its memory back only by ending, so each of its trials gets a process.
        found = []
        for group in [[task] for task in tasks] if infer.model.runs_on == "vllm" else [tasks]:
            progress.begin(f"trying {'; '.join(describe(task.infer.settings) for task in group)}", 0)
            found += [result for _, result in sorted(engine.map(try_settings, group, replace(allocation, workers=1)))]
        return found

    try:
        (first,) = attempt([{}])
        if failure := first.failure or (first.outputs[0].error if all(each.error for each in first.outputs) else None):
            raise stage.operation.error(f"failed: {failure}")
        best, trials = first, [_judged(first, first, first.settings, tolerance)]
        for name, values in first.choices.items():
            others = [{**best.settings, name: value} for value in values[1:] if name not in infer.settings]
            for settings, tried in zip(others, attempt(others) if others else [], strict=True):
                trials.append(_judged(tried, first, settings, tolerance))
                if not trials[-1].refused and tried.seconds * _LEAST_GAIN < best.seconds:
                    best = tried
    except WorkerDied as error:
        raise CalveError(f"Tuning stopped: {error}") from None
    rate, gpus = len(best.outputs) / best.seconds, 0 if best.device.startswith(CPU) else allocation.gpus
    # What the job fixes was not measured against anything, so it is no advice for other jobs.
    chosen = {name: value for name, value in best.settings.items() if name not in infer.settings}
    model = infer.model.name, infer.model_id, infer.profile_id
    record_speed(corpus, Speed(*model, best.device, gpus, chosen, True, rate, size / len(items)))
    return Tuning(stage.name, infer.model.name, best.device, len(best.outputs), chosen, rate, tuple(trials))


def describe(settings: Settings) -> str:
    return ", ".join(f"{name} {getattr(value, 'name', value)}" for name, value in settings.items()) or "the defaults"


def _sample(
    corpus: CorpusTables, stage: PlannedStage, model: Model, given: Snapshot, count: int
) -> tuple[list[Item], int]:
    """Spread evenly, and with their size in bytes."""
    content, target, size = corpus.content_files(), target_of(corpus, corpus.documents.schema()), 0
    rows: list[dict[str, Any]] = []
    for file in files_of(corpus.documents, given):
        task = Shard(stage.operation, file, content.get(file.shard, ()), target)
        names = list(dict.fromkeys(["id", *model.reads]))
        for batch in batches(seen_rows(task, names), task.content, names):
            rows, size = rows + batch.to_pylist(), size + batch.nbytes
    if len(rows) <= WARM_UP_DOCUMENTS:
        raise UsageError(f"Only {amount(len(rows), 'documents')} of the sample reached '{stage.name}'. Raise --sample.")
    picked = sorted(rows, key=lambda row: row["id"])[:count]
    return [Item(row["id"], row) for row in picked], size * len(picked) // len(rows)


def _judged(tried: Tried, first: Tried, settings: Settings, tolerance: float) -> TuningTrial:
    if tried.failure:
        return TuningTrial(settings, None, None, tried.failure)
    drift, refused = _drift(first.outputs, tried.outputs), None
    errors = [sum(each.error is not None for each in trial.outputs) for trial in (first, tried)]
    # Sampled answers differ from trial to trial, and so may a few of their errors.
    if errors[1] > errors[0] + (len(tried.outputs) // 20 if drift is None else 0):
        refused = f"{errors[1]} errors"
    elif drift is not None and drift > tolerance:
        refused = "it changes the outputs"
    return TuningTrial(settings, len(tried.outputs) / tried.seconds, drift, refused)


def _drift(before: Sequence[Output], after: Sequence[Output]) -> float | None:
    old, new = ({each.key: found for each in side if (found := _numbers(each)) is not None} for side in (before, after))
    if not (keys := sorted(old.keys() & new.keys())):
        return None
    first, second = (np.array([side[key] for key in keys], np.float64) for side in (old, new))
    return float(np.linalg.norm(second - first) / (np.linalg.norm(first - first.mean(axis=0)) or 1))


def _numbers(output: Output) -> Any:
    window = output.value[0] if isinstance(output.value, list) and output.value else {}
    if "loss" in window:
        return [window["loss"] / window["tokens"]]
    return window.get("logits", output.vector)

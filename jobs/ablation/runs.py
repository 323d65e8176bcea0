"""Trains each arm with each seed, unless the table `ablation_runs` has that run already."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from statistics import fmean
from typing import Any

from calve.catalog.errors import CalveError
from calve.catalog.publish import add_tag
from calve.catalog.storage import fingerprint
from calve.jobs.ablation.arms import Arm
from calve.jobs.ablation.sampling import Sample, Sampler, draw_sample, group_tokens
from calve.jobs.engines.protocol import Allocation, Engine, WorkerDied
from calve.jobs.evidence.records import PIN
from calve.jobs.evidence.verdict import would_repeat
from calve.jobs.progress import Progress
from calve.jobs.runner.model_progress import following
from calve.jobs.tasks.news import News
from calve.jobs.tasks.proxy_run import ProxyTask, run_proxy
from calve.tables.corpus import CorpusTables
from calve.tables.side_tables import all_rows, append_rows
from calve.transforms.models.proxy import Exam, Trained
from calve.transforms.stages import decontaminate

VERSION = 1
"""Of all that turns an arm and a seed into scores. Raise it when the same request would give others."""


@dataclass(frozen=True)
class Run:
    run_id: str
    epochs: float
    trained: Trained
    """Its scores are by each evaluation set's hash."""


@dataclass(frozen=True)
class Trainer:
    engine: Engine
    allocation: Allocation
    exams: Mapping[str, Exam]
    """By `exam_id`, so that a set may be renamed."""


def run_all(
    corpus: CorpusTables, arms: Sequence[Arm], seeds: range, sampler: Sampler, trainer: Trainer, progress: Progress
) -> tuple[list[list[Run]], list[Trained]]:
    """Each arm's runs, and those that had to be trained. Every export is made first, since it may find a mistake."""
    has_gpu = bool(trainer.allocation.gpus)
    common = VERSION, asdict(sampler.preset), sampler.encoder.tokenizer.sha256, sorted(trainer.exams), has_gpu

    def request_id(arm: Arm, seed: int) -> str:
        drawn = arm.snapshot_id, arm.request.selection.sql, arm.request.options.mix, arm.kept, seed
        return fingerprint(common, drawn, sampler.held_out.digest, decontaminate.VERSION)

    stored = {row["request_id"]: _run_of(row) for row in all_rows(corpus.existing("ablation_runs"))}
    missing = {request_id(arm, seed): (arm, seed) for seed in seeds for arm in arms}
    missing = {key: each for key, each in missing.items() if key not in stored}
    samples = _samples(sampler, missing, progress)
    epochs = {key: run.epochs for key, run in stored.items()} | {key: each.epochs for key, each in samples.items()}
    for arm in arms if missing else ():
        if (mean := fmean(epochs[request_id(arm, seed)] for seed in seeds)) > 1:
            progress.warn(would_repeat(arm.name, mean))
    for snapshot_id in sorted({each for arm in arms for each in arm.versions}):
        add_tag(corpus.documents, f"{PIN}{snapshot_id}", snapshot_id)
    run_ids = {key: fingerprint(common, samples[key].digest, seed) for key, (_, seed) in missing.items()}

    def store(run_id: str, trained: Trained) -> None:
        found = {key: Run(run_id, samples[key].epochs, trained) for key in missing if run_ids[key] == run_id}
        append_rows(corpus.table("ablation_runs"), [_row(key, *missing[key], run) for key, run in found.items()])
        stored.update(found)

    known = {run.run_id: run.trained for run in stored.values()}
    for run_id in known.keys() & set(run_ids.values()):
        store(run_id, known[run_id])
    news = sampler.store.location / "news"
    shared = trainer.exams, sampler.preset, sampler.encoder.vocab_size
    tasks = {
        run_id: ProxyTask(run_id, samples[key].shards, *shared, missing[key][1], has_gpu, news)
        for key, run_id in run_ids.items()
        if run_id not in known
    }
    waiting, trained = list(tasks.values()), []
    if waiting:
        progress.begin(
            f"training {len(waiting)} of {len(arms) * len(seeds)} runs", len(waiting) * sampler.preset.tokens
        )
        allocation = replace(trainer.allocation, workers=min(trainer.allocation.workers, len(waiting)))
        try:
            with following(progress, "ablate", news, len(waiting)) as finished:
                for position, result in trainer.engine.map(run_proxy, waiting, allocation):
                    store(waiting[position].name, result)
                    finished(waiting[position].name, News(sampler.preset.tokens))
                    trained.append(result)
        except WorkerDied as error:
            raise CalveError(f"The ablation stopped: {error}") from None
    return [[stored[request_id(arm, seed)] for seed in seeds] for arm in arms], trained


def _samples(sampler: Sampler, missing: Mapping[str, tuple[Arm, int]], progress: Progress) -> dict[str, Sample]:
    if missing:
        progress.begin("exporting each run's tokens", len(missing))
    samples, tokens = {}, {}
    for key, (arm, seed) in missing.items():
        try:
            if arm.name not in tokens:
                tokens[arm.name] = group_tokens(sampler, arm)
            samples[key] = draw_sample(sampler, arm, tokens[arm.name], seed)
        except CalveError as error:
            raise CalveError(f"In the arm '{arm.name}': {error}") if type(error) is CalveError else error from None
        progress.advance(1)
    return samples


def _row(request_id: str, arm: Arm, seed: int, run: Run) -> dict[str, Any]:
    return {
        "request_id": request_id,
        "run_id": run.run_id,
        "trained_at": datetime.now(UTC),
        "arm": arm.name,
        "snapshot_id": arm.snapshot_id,
        "seed": seed,
        "epochs": run.epochs,
        "bits_per_byte": sum(run.trained.bits_per_byte.values()) / len(run.trained.bits_per_byte),
        "measures": json.dumps(asdict(run.trained)),
    }


def _run_of(row: Mapping[str, Any]) -> Run:
    return Run(row["run_id"], row["epochs"], Trained(**json.loads(row["measures"])))

"""Training, tuning and fetching models."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calve.api.base import Inputs, PathLike, Ref
from calve.api.running import Running
from calve.catalog.errors import UsageError
from calve.progress import showing_progress

if TYPE_CHECKING:
    from calve.jobs.models.fetching import Fetched
    from calve.jobs.models.training import TrainedModel
    from calve.jobs.models.tuning import Tuning

_TUNING_BRANCH = "tuning"
_RECORDS_PER_DOCUMENT = 4
"""Earlier stages drop some."""


class Models(Running):
    def train(
        self,
        folder: PathLike,
        *,
        positive: str | None = None,
        negative: str | None = None,
        score: str | None = None,
        at: Ref | None = None,
        kind: str = "fasttext",
        base: str | None = None,
        epochs: int | None = None,
        held_out: float = 0.2,
        seed: int = 0,
        progress: bool = False,
    ) -> TrainedModel:
        """Trains a classifier into a new folder, for a `fasttext` stage or, of `kind` transformer, a `classify` stage.

        `positive` and `negative` are queries that return `text`. `score` is instead a column, or a query that returns
        `text` and `score`. Check the result's `is_better_than_chance` before you use the model.
        """
        from calve.jobs.models.training import Recipe, train
        from calve.tables.locking import writing

        recipe = Recipe(positive, negative, score, kind, base, epochs, held_out, seed)
        corpus = self._open()[1]
        with writing(corpus), showing_progress(progress) as watcher:
            return train(corpus, Path(folder), at, recipe, watcher)

    def tune(
        self,
        stage: str,
        *,
        job: PathLike = "job.yaml",
        inputs: Inputs = (),
        settings: Mapping[str, Any] | None = None,
        sample: int = 256,
        tolerance: float = 0.1,
        engine: str | None = None,
        address: str | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> Tuning:
        """Times a model stage's settings on `sample` documents, and saves the best for its model and device."""
        from calve.catalog.publish import remove_ref
        from calve.catalog.refs import resolve
        from calve.jobs.engines.pools import EnginePools
        from calve.jobs.models.tuning import model_stage, tune
        from calve.jobs.planning.plan import plan_job
        from calve.tables.columns import INGEST
        from calve.tables.locking import writing

        if not tolerance >= 0:
            raise UsageError("--tolerance is a number, 0 or more.")
        loaded = self._load(job, inputs, settings, salvage=False)
        plan = plan_job(loaded)
        at = model_stage(plan, stage)
        pilot = self.run(
            job,
            inputs=inputs,
            settings=settings,
            engine=engine,
            address=address,
            workers=workers,
            branch=_TUNING_BRANCH,
            sample=_RECORDS_PER_DOCUMENT * sample,
            until=plan.stages[at - 1].name if at else INGEST,
            progress=progress,
        )
        corpus = self._open()[1]
        with (
            writing(corpus),
            showing_progress(progress) as watcher,
            EnginePools(loaded.pools, engine, address, workers) as pools,
        ):
            remove_ref(corpus.documents, _TUNING_BRANCH)
            given = resolve(corpus.documents.metadata, pilot.snapshot_id)
            return tune(corpus, plan.stages[at], given, pools, watcher, sample, tolerance)


def fetch(job: PathLike, folder: PathLike | None = None, *, settings: Mapping[str, Any] | None = None) -> list[Fetched]:
    """Downloads every model and tokenizer that a job names, into `folder` or else into the Hugging Face cache."""
    from calve.jobs.models import fetching
    from calve.jobs.spec.job_file import load_job

    loaded = load_job(job, (), settings, needs_sources=False)
    return list(fetching.fetch(loaded, None if folder is None else Path(folder).absolute()))

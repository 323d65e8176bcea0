"""Running jobs."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from calve.api.base import CorpusBase, PathLike
from calve.catalog.errors import UsageError, suggestion
from calve.progress import showing_progress

if TYPE_CHECKING:
    from calve.catalog.connection import Connection
    from calve.jobs.run import RunResult

ENGINES = ("local",)


class Running(CorpusBase):
    def run(
        self,
        job: PathLike,
        *,
        inputs: Sequence[PathLike] | PathLike = (),
        settings: Mapping[str, Any] | None = None,
        engine: str = "local",
        workers: int | None = None,
        tag: str | None = None,
        progress: bool = False,
    ) -> RunResult:
        """Runs a job file or a built-in recipe, and publishes a version if anything changed.

        `inputs` replace the job's sources, and `settings` change options: {"gopher_quality.min_words": 30}.
        """
        from calve.catalog.refs import check_tag_name
        from calve.jobs.job_file import load_job
        from calve.jobs.local_engine import LocalEngine, available_cores
        from calve.jobs.plan import plan_job
        from calve.jobs.run import run_plan
        from calve.tables.corpus import check_corpus_name, open_or_create_corpus

        if engine not in ENGINES:
            raise UsageError(f"There is no engine '{engine}'. {suggestion(engine, ENGINES)}")
        if workers is not None and workers < 1:
            raise UsageError("A run needs at least one worker.")
        if tag is not None:
            check_tag_name(tag)
        loaded = load_job(job, [inputs] if isinstance(inputs, str | os.PathLike) else inputs, settings)
        name = self.name or loaded.corpus
        if name is not None:
            check_corpus_name(name)
        plan = plan_job(loaded)
        connection = self._connect(create=True)
        corpus = open_or_create_corpus(connection, name or _default_name(connection, loaded.name))
        self.name = corpus.name
        with showing_progress(progress) as watcher, LocalEngine(workers or available_cores()) as placer:
            for warning in plan.warnings:
                watcher.warn(warning)
            return run_plan(corpus, plan, placer, watcher, tag)


def _default_name(connection: Connection, job_name: str) -> str:
    """The only corpus there is, or else one named after the job."""
    from calve.tables.corpus import corpus_names

    names = corpus_names(connection)
    own = re.sub(r"[^a-z0-9_]|^(?=[0-9])", "_", job_name.lower())
    if len(names) > 1 and own not in names:
        raise UsageError(f"There are several corpora in {connection}. Give --corpus: {', '.join(names)} or a new one.")
    return names[0] if len(names) == 1 else own

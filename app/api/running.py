"""Running jobs, and moving refs."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from calve.api.base import CorpusBase, Inputs, PathLike, Ref, input_paths
from calve.catalog.errors import UsageError
from calve.progress import showing_progress

if TYPE_CHECKING:
    from calve.catalog.connection import Connection
    from calve.jobs.runner.preview import RunPlan
    from calve.jobs.runner.run import RunResult
    from calve.jobs.runner.status import Status
    from calve.jobs.spec.job import Job
    from calve.jobs.testing.stage_tests import StageTestResult
    from calve.tables.corpus import CorpusTables
    from calve.tables.versioning import NamedRef, Rollback


class Running(CorpusBase):
    def run(
        self,
        job: PathLike,
        *,
        inputs: Inputs = (),
        settings: Mapping[str, Any] | None = None,
        engine: str | None = None,
        address: str | None = None,
        workers: int | None = None,
        tag: str | None = None,
        branch: str | None = None,
        sample: int | None = None,
        until: str | None = None,
        recompute: Sequence[str] = (),
        salvage: bool = False,
        accept_drift: bool = False,
        accept_loss: bool = False,
        allow_unredacted: bool = False,
        progress: bool = False,
    ) -> RunResult:
        """Runs a job file or a built-in recipe, and publishes a version if anything changed and the audits pass.

        `inputs` replace the job's sources, and `settings` change options: {"gopher_quality.min_words": 30}.
        With `branch` the result goes there, and `main` stays. `sample` or `until` makes the run a pilot, which never
        publishes. `salvage` keeps all that can be read of damaged sources. An `engine` (local, ray or spark, with its
        cluster's `address`) takes all the work, in place of the job's pools. `accept_loss` publishes although most of
        a source has vanished. In a corpus that has a `pii` stage, errors quote documents only with `allow_unredacted`.
        The stages named in `recompute` are computed again although nothing has changed.
        """
        from calve.jobs.disclosure.gate import withholding
        from calve.jobs.engines.pools import EnginePools
        from calve.jobs.maintenance.after_run import run_under_orders
        from calve.jobs.planning.plan import plan_job
        from calve.jobs.planning.schedule import up_to
        from calve.jobs.runner.run import RunOptions, run_plan
        from calve.jobs.sources.sampling import sample_sources
        from calve.tables.corpus import open_or_create_corpus

        if sample is not None and sample < 1:
            raise UsageError("A sample needs at least one record.")
        is_pilot = sample is not None or until is not None
        options = RunOptions(os.fspath(job), tag, branch, is_pilot, accept_drift, accept_loss)
        loaded = self._load(job, inputs, settings, salvage, recompute)
        options = replace(options, is_withholding=not allow_unredacted and self._is_guarded(loaded))
        with withholding(options.is_withholding), EnginePools(loaded.pools, engine, address, workers) as pools:
            plan = plan_job(loaded, pools.spread)
            plan = plan if until is None else up_to(plan, until)
            if sample is not None:
                # A few records say nothing about drift.
                audits = replace(plan.audits, drifts=())
                plan = replace(plan, sources=sample_sources(plan.sources, sample), audits=audits)
            connection = self._connect(create=True)
            corpus = open_or_create_corpus(connection, loaded.corpus or _default_name(connection, loaded.name))
            self.name = corpus.name
            with showing_progress(progress) as watcher:
                return run_under_orders(corpus, plan, partial(run_plan, corpus, plan, pools, watcher, options))

    def plan(
        self,
        job: PathLike,
        *,
        inputs: Inputs = (),
        settings: Mapping[str, Any] | None = None,
        recompute: Sequence[str] = (),
        salvage: bool = False,
        price: float | None = None,
    ) -> RunPlan:
        """What `run` would do with the same arguments, and why. Nothing is written.

        `price` is that of an hour of a GPU, or of a worker that has none.
        """
        from calve.jobs.disclosure.gate import withholding
        from calve.jobs.planning.plan import plan_job
        from calve.jobs.runner.preview import preview

        if price is not None and not 0 <= price < float("inf"):
            raise UsageError("--price is a number, 0 or more.")
        loaded = self._load(job, inputs, settings, salvage, recompute)
        with withholding(self._is_guarded(loaded)):
            plan = plan_job(loaded)
            return preview(*self._corpus_of(loaded), plan, price)

    def status(self) -> Status:
        """The current version, and the runs that are going, or that ended without finishing."""
        from calve.catalog.refs import versions
        from calve.jobs.runner.status import Status, unfinished_runs

        corpus = self._open()[1]
        newest = next(reversed(versions(corpus.documents.metadata)), None)
        return Status(corpus.name, newest, tuple(unfinished_runs(corpus.work_folder)))

    def tag(self, name: str, *, at: Ref | None = None) -> NamedRef:
        """Gives a snapshot a name that never moves. By default it is `main`'s."""
        from calve.tables.versioning import tag_snapshot

        return tag_snapshot(self._open()[1].documents, name, at)

    def refs(self) -> list[NamedRef]:
        """The tags and branches, besides `main`, the versions and their stages."""
        from calve.tables.versioning import named_refs

        return named_refs(self._open()[1].documents)

    def delete_ref(self, name: str) -> NamedRef:
        """Removes the name of a tag or a branch, and no data."""
        from calve.tables.versioning import delete_ref

        return delete_ref(self._open()[1].documents, name)

    def rollback(self, ref: Ref) -> Rollback:
        """Publishes an earlier version's snapshot again, as the next version. Nothing is computed or lost."""
        from calve.tables.versioning import roll_back

        return roll_back(self._open()[1].documents, ref)

    def _corpus_of(self, job: Job) -> tuple[str, CorpusTables | None]:
        """The name of the corpus that a job writes, and its tables if it is there yet."""
        from calve.catalog.connection import NoWarehouse
        from calve.tables.corpus import corpus_names, open_corpus

        try:
            connection = self._connect(create=False)
        except NoWarehouse:
            connection = None
        name = job.corpus or _default_name(connection, job.name)
        return name, open_corpus(connection, name) if connection and name in corpus_names(connection) else None

    def _is_guarded(self, job: Job) -> bool:
        from calve.jobs.disclosure.gate import PII, is_guarded

        if any((stage.kind, stage.body.text) == ("use", PII) for stage in job.stages):
            return True
        return (corpus := self._corpus_of(job)[1]) is not None and is_guarded(corpus)

    def _load(
        self,
        job: PathLike,
        inputs: Inputs,
        settings: Mapping[str, Any] | None,
        salvage: bool,
        recompute: Sequence[str] = (),
    ) -> Job:
        from calve.jobs.export.options import check_declared
        from calve.jobs.spec.job_file import load_job, with_recomputations
        from calve.tables.corpus import check_corpus_name
        from calve.tables.recomputations import recomputations

        loaded = load_job(job, input_paths(inputs), settings)
        check_declared(loaded)
        name = self.name or loaded.corpus
        if name is not None:
            check_corpus_name(name)
        sources = tuple(replace(source, salvage=source.salvage or salvage) for source in loaded.sources)
        loaded = replace(loaded, corpus=name, sources=sources, connect=partial(self._connect, create=False))
        corpus, asked = self._corpus_of(loaded)[1], [recompute] if isinstance(recompute, str) else recompute
        return with_recomputations(loaded, recomputations(corpus.documents) if corpus else {}, asked)


def run_tests(*paths: PathLike) -> list[StageTestResult]:
    """Runs the unit tests in some files or folders, by default the current one. It needs no catalog."""
    from calve.jobs.testing.stage_tests import run_test_files

    return run_test_files([os.fspath(path) for path in paths])


def _default_name(connection: Connection | None, job_name: str) -> str:
    """The only corpus there is, or else one named after the job."""
    from calve.tables.corpus import corpus_names

    names = corpus_names(connection) if connection else []
    own = re.sub(r"[^a-z0-9_]|^(?=[0-9])", "_", job_name.lower())
    if len(names) > 1 and own not in names:
        raise UsageError(f"There are several corpora in {connection}. Give --corpus: {', '.join(names)} or a new one.")
    return names[0] if len(names) == 1 else own

"""Takes a job as it was read to its corpus, and then to a plan or a run."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from calve.catalog.connection import Connection, NoWarehouse
from calve.catalog.errors import UsageError
from calve.jobs.disclosure.gate import PII, is_guarded, withholding
from calve.jobs.engines.pools import EnginePools
from calve.jobs.export.options import check_declared
from calve.jobs.maintenance.after_run import run_under_orders
from calve.jobs.planning.plan import plan_job
from calve.jobs.planning.schedule import up_to
from calve.jobs.progress import Progress
from calve.jobs.runner.preview import RunPlan, preview
from calve.jobs.runner.run import RunOptions, RunResult, run_plan
from calve.jobs.sources.sampling import sample_sources
from calve.jobs.spec.job import Job
from calve.jobs.spec.job_file import with_recomputations
from calve.tables.corpus import CorpusTables, check_corpus_name, corpus_names, open_corpus, open_or_create_corpus
from calve.tables.recomputations import recomputations

Connect = Callable[..., Connection]
"""Opens the catalog, and with `create=True` makes it."""


def for_corpus(job: Job, name: str | None, connect: Connect, salvage: bool, recompute: Sequence[str]) -> Job:
    check_declared(job)
    if (name := name or job.corpus) is not None:
        check_corpus_name(name)
    sources = tuple(replace(source, salvage=source.salvage or salvage) for source in job.sources)
    job = replace(job, corpus=name, sources=sources, connect=connect)
    corpus, asked = _corpus_of(job)[1], [recompute] if isinstance(recompute, str) else recompute
    return with_recomputations(job, recomputations(corpus.documents) if corpus else {}, asked)


def preview_job(job: Job, price: float | None) -> RunPlan:
    if price is not None and not 0 <= price < float("inf"):
        raise UsageError("--price is a number, 0 or more.")
    with withholding(must_withhold(job)):
        plan = plan_job(job)
        return preview(*_corpus_of(job), plan, price)


@contextmanager
def ready_to_run(
    job: Job, connect: Connect, pools: EnginePools, options: RunOptions, sample: int | None, until: str | None
) -> Iterator[tuple[str, Callable[[Progress], RunResult]]]:
    """The corpus's name, and what runs the job. The corpus is made only once the job has a plan."""
    if sample is not None and sample < 1:
        raise UsageError("A sample needs at least one record.")
    with withholding(options.is_withholding), pools:
        plan = plan_job(job, pools.spread)
        plan = plan if until is None else up_to(plan, until)
        if sample is not None:
            audits = replace(plan.audits, drifts=())  # A few records say nothing about drift.
            plan = replace(plan, sources=sample_sources(plan.sources, sample), audits=audits)
        connection = connect(create=True)
        corpus = open_or_create_corpus(connection, _corpus_name(job, connection))

        def run(progress: Progress) -> RunResult:
            return run_under_orders(corpus, plan, pools, partial(run_plan, corpus, plan, pools, progress, options))

        yield corpus.name, run


def must_withhold(job: Job) -> bool:
    if any((stage.kind, stage.body.text) == ("use", PII) for stage in job.stages):
        return True
    return (corpus := _corpus_of(job)[1]) is not None and is_guarded(corpus)


def _corpus_of(job: Job) -> tuple[str, CorpusTables | None]:
    """The name of the corpus that a job writes, and its tables if it is there yet."""
    try:
        connection = job.connect()
    except NoWarehouse:
        connection = None
    name = _corpus_name(job, connection)
    return name, open_corpus(connection, name) if connection and name in corpus_names(connection) else None


def _corpus_name(job: Job, connection: Connection | None) -> str:
    """The one that was asked for, or the only corpus there is, or else one named after the job."""
    if job.corpus:
        return job.corpus
    names = corpus_names(connection) if connection else []
    own = re.sub(r"[^a-z0-9_]|^(?=[0-9])", "_", job.name.lower())
    if len(names) > 1 and own not in names:
        raise UsageError(f"There are several corpora in {connection}. Give --corpus: {', '.join(names)} or a new one.")
    return names[0] if len(names) == 1 else own

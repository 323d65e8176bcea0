"""Runs a plan: each stage is reused or computed and committed to a run branch, audited, and then published."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.commits import ref_target
from calve.catalog.errors import AuditError, CalveError, UsageError
from calve.catalog.printing import printed
from calve.catalog.publish import add_tag, is_tag, move_branch, publish, remove_ref, tag_conflict
from calve.catalog.refs import check_ref_name, version_of
from calve.jobs.audits.checks import bounds_problems, drift_problems
from calve.jobs.audits.collapse import HANDFUL, source_losses
from calve.jobs.audits.queries import query_problems
from calve.jobs.disclosure.gate import masked, note_job, public_result, withholding
from calve.jobs.engines.pools import CPU, SHUFFLE, EnginePools
from calve.jobs.engines.protocol import WorkerDied
from calve.jobs.engines.spark_engine import SparkEngine
from calve.jobs.engines.spark_sql import check_on_spark
from calve.jobs.planning.plan import Plan, PlannedStage
from calve.jobs.planning.schedule import Schedule, schedule
from calve.jobs.progress import Progress
from calve.jobs.runner.chains import ChainedWork, chained_work, links_after
from calve.jobs.runner.dispatch import Dispatcher
from calve.jobs.runner.execute import StageRun, execute_stage, target_of
from calve.jobs.runner.inference import model_workers
from calve.jobs.runner.ingest import encoding_warnings, execute_ingest
from calve.jobs.runner.merging import merge_small_shards
from calve.jobs.runner.status import Recorder, recording
from calve.jobs.sources.ingest import plan_ingest
from calve.jobs.tasks.compile_ahead import compile_kernels, uncompiled
from calve.sql.duck import sql_memory
from calve.sql.snapshots import stored_at
from calve.tables import history
from calve.tables.columns import INGEST
from calve.tables.corpus import CorpusTables, append_texts
from calve.tables.history import StageResult
from calve.tables.receipts import TEXT_NOTES, Done, text_bytes_of
from calve.tables.recomputations import store_recomputations
from calve.tables.schemas import register_schemas
from calve.tables.side_tables import store_definitions
from calve.tables.snapshots import commit_files, files_of
from calve.tables.write_target import WriteTarget

PILOT_BRANCH = "pilot"


@dataclass(frozen=True)
class RunOptions:
    job: str
    """What `calve status` calls the run."""
    tag: str | None = None
    branch: str | None = None
    is_pilot: bool = False
    accept_drift: bool = False
    accept_loss: bool = False
    is_withholding: bool = False
    """Whether its messages and its result must quote no document."""

    def __post_init__(self) -> None:
        for kind, name in (("tag", self.tag), ("branch", self.branch)):
            if name is not None:
                check_ref_name(name, kind)
        if self.tag == self.destination:
            raise UsageError(f"'{self.tag}' cannot be both the tag and the branch.")

    @property
    def destination(self) -> str:
        return self.branch or (PILOT_BRANCH if self.is_pilot else MAIN_BRANCH)


@printed
@dataclass(frozen=True)
class RunResult:
    """A finished run. When it `changed` nothing, `version` is the one that already held its result.

    A pilot, or a run to another `branch` than main, has no version.
    """

    corpus: str
    version: str | None
    snapshot_id: int
    changed: bool
    stages: tuple[StageResult, ...]
    warnings: tuple[str, ...]
    branch: str = MAIN_BRANCH


@dataclass(frozen=True)
class _Run:
    corpus: CorpusTables
    schedule: Schedule
    options: RunOptions
    dispatcher: Dispatcher
    recorder: Recorder
    began_at: Snapshot
    snapshots: list[Snapshot] = field(default_factory=list)
    results: list[StageResult] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    chained_work: dict[str, ChainedWork] = field(default_factory=lambda: defaultdict(ChainedWork))

    def warn(self, message: str) -> None:
        message = masked(message) if self.options.is_withholding else message
        self.warnings.append(message)
        self.recorder.warn(message)


def run_plan(
    corpus: CorpusTables, plan: Plan, pools: EnginePools, progress: Progress, options: RunOptions
) -> RunResult:
    """The caller holds the lock for writing."""
    names = [INGEST, *(stage.name for stage in plan.stages)]
    with (
        recording(corpus.work_folder, progress, options.job, options.destination, names) as recorder,
        withholding(options.is_withholding),
    ):
        note_job(corpus, plan.whole_job, [source.record for source in plan.sources], plan.is_named)
        began_at = corpus.documents.refresh().current_snapshot()
        assert began_at is not None
        recorder.begin("checking sources", 0)
        ingest = plan_ingest(corpus, plan.sources, pools.spread)
        scheduled = schedule(corpus, plan, ingest, publishes=options.destination == MAIN_BRANCH)
        _check_names(corpus.documents, options, scheduled)
        _check_engines(pools, scheduled)
        counts = {stage.name: stage.definition.get("pins", {}).get("recomputed", 0) for stage in plan.stages}
        store_recomputations(corpus.documents, counts)
        run = _Run(corpus, scheduled, options, Dispatcher(pools, recorder, corpus.work_folder), recorder, began_at)
        for warning in plan.warnings:
            run.warn(warning)
        _run_stages(run)
        _audit(run)
        return _finish(run)


def _check_names(table: Table, options: RunOptions, scheduled: Schedule) -> None:
    line = scheduled.reused + scheduled.retried
    final = line[-1].snapshot_id if len(line) == len(scheduled.names) else None
    if options.tag is not None and (conflict := tag_conflict(table.metadata, options.tag, final)):
        raise UsageError(conflict)
    branch = options.destination
    if is_tag(table.metadata, branch):
        raise UsageError(f"'{branch}' is a tag, and tags never move. Choose another --branch.")
    if branch != MAIN_BRANCH and (head := table.snapshot_by_name(branch)) and not history.lineage(table, head):
        raise UsageError(f"The branch '{branch}' holds another engine's commits. Choose another --branch.")


def _check_engines(pools: EnginePools, scheduled: Schedule) -> None:
    """Now, and not after days of earlier stages."""
    sql_memory()
    for stage in scheduled.plan.stages[max(len(scheduled.reused) - 1, 0) :]:
        engine = pools.engine_for(SHUFFLE, stage.pool) if stage.operation.global_sql else None
        if isinstance(engine, SparkEngine):
            check_on_spark(engine.session, stage.operation, stage.columns)
        if stage.resources:
            try:
                model_workers(pools, stage)
            except UsageError as error:
                raise UsageError(f"Stage '{stage.name}': {error}") from None


def _run_stages(run: _Run) -> None:
    scheduled, table = run.schedule, run.corpus.documents
    for snapshot in scheduled.reused:
        _take(run, snapshot, replace(history.stage_result(snapshot), documents_computed=0, seconds=0.0, ran_on=()))
    if scheduled.is_complete:
        return
    store_definitions(run.corpus.definitions, scheduled.definitions)
    schemas = register_schemas(table, scheduled.columns)
    targets = [target_of(run.corpus, schema) for schema in schemas]
    targets = [replace(target, last_schema=targets[-1].documents_schema) for target in targets]
    stages = (partial(_transform, run, scheduled.plan.stages[at:], targets[at + 1 :]) for at in range(len(targets) - 1))
    computations = [partial(_ingest, run, targets[0]), *stages]
    for at in range(len(run.snapshots), len(schemas)):
        _take(run, *_commit_stage(run, computations[at], schemas[at]))
        if at == 0:
            _compile_ahead(run)


def _compile_ahead(run: _Run) -> None:
    """On a new machine. Or every worker would compile every kernel, one after the other."""
    pools = run.dispatcher.pools
    if pools.pools_for(CPU)[0].engine != "local" or (engine := pools.engine_for(CPU)).workers == 1:
        return
    if len(stages := uncompiled([stage.definition.get("use") for stage in run.schedule.plan.stages])) > 1:
        run.recorder.begin("compiling", 0)
        list(engine.map(compile_kernels, stages))
        pools.take_places()


def _take(run: _Run, snapshot: Snapshot, result: StageResult) -> None:
    """Judges a stage at once, so that no later one is paid for in a run that cannot publish."""
    if run.options.is_withholding:
        result = public_result(result, list(run.schedule.definitions.values())[len(run.results)])
    run.snapshots.append(snapshot)
    run.results.append(result)
    branch = run.schedule.run_branch
    run.recorder.reached(len(run.results), branch if branch in run.corpus.documents.metadata.refs else None)
    _stop_for(run, list(bounds_problems(run.schedule.plan.audits.bounds, result)))
    _check_losses(run, snapshot, result)


def _check_losses(run: _Run, snapshot: Snapshot, result: StageResult) -> None:
    published, losses = run.schedule.published, []
    publishes = run.options.destination == MAIN_BRANCH
    if result.name == INGEST and published and publishes:
        losses = source_losses(run.corpus, published, snapshot, run.dispatcher.pools)
    if result.documents_in and not result.documents_out:
        losses.append(f"Stage '{result.name}' dropped every document.")
    # What is published already was accepted then.
    is_published = published is not None and snapshot in history.lineage(run.corpus.documents, published)
    is_first_try = published is None and run.results[0].documents_out < HANDFUL
    if publishes and not (run.options.accept_loss or is_published or is_first_try):
        _stop_for(run, losses, ["If the loss is intended, run again with --accept-loss."])
    for loss in losses:
        run.warn(loss)


def _commit_stage(run: _Run, compute: Callable[[], Done], schema: Schema) -> tuple[Snapshot, StageResult]:
    started, at = time.monotonic(), len(run.snapshots)
    name, parent = run.schedule.names[at], [run.began_at, *run.snapshots][-1]
    try:
        done = compute()
    except WorkerDied as error:
        raise CalveError(f"Stage '{run.recorder.status.step.partition(':')[0]}' failed: {error}") from None
    # Texts go first, so that no snapshot of `documents` ever names one that is not there.
    append_texts(run.corpus.content, (texts for receipt in done.receipts for texts in receipt.texts))
    result = _result(run, name, done, time.monotonic() - started)
    table = run.corpus.documents
    for earlier in run.schedule.retried:
        if earlier.parent_snapshot_id == parent.snapshot_id and set(files_of(table, earlier)) == set(done.files):
            return earlier, replace(result, snapshot_id=earlier.snapshot_id)
    summary, branch = history.stage_summary(result, list(run.schedule.definitions)[at]), run.schedule.run_branch
    snapshot = commit_files(
        table, done.files, parent=parent, schema_id=schema.schema_id, branch=branch, summary=summary
    )
    return snapshot, history.stage_result(snapshot)


def _ingest(run: _Run, target: WriteTarget) -> Done:
    planned = merge_small_shards(run.corpus, run.schedule.ingest, run.schedule.published)
    done = execute_ingest(run.corpus, run.dispatcher, planned, target)
    for warning in encoding_warnings(planned, done):
        run.warn(warning)
    return done


def _transform(run: _Run, stages: Sequence[PlannedStage], targets: Sequence[WriteTarget]) -> Done:
    """The first of the `stages`, with as many of the others as can be chained to it."""
    documents, content = stored_at(run.corpus.documents, run.snapshots[-1]), run.corpus.content_files()
    links = links_after(stages, targets, {audit.stage for audit in run.schedule.plan.audits.bounds})
    return execute_stage(StageRun(run.dispatcher, run.corpus, stages[0], documents, content, targets[0], links))


def _result(run: _Run, name: str, done: Done, seconds: float) -> StageResult:
    dropped: Counter[str] = Counter()
    notes = Counter(done.notes)
    for receipt in done.receipts:
        dropped.update(receipt.dropped)
        notes.update({note: count for note, count in receipt.notes.items() if note not in TEXT_NOTES})
    documents_in = sum(receipt.documents_in for receipt in done.receipts)
    documents_out = documents_in - dropped.total() + sum(receipt.added for receipt in done.receipts)
    places = run.dispatcher.pools.take_places()
    for later, ahead in chained_work(name, done.receipts, seconds, places).items():
        run.chained_work[later] += ahead
        seconds -= ahead.seconds
    own = run.chained_work[name] + ChainedWork(seconds, done.documents_computed, frozenset(places))
    counts = documents_in, documents_out, own.documents
    ran_on, sizes = tuple(sorted(own.places)), text_bytes_of(done.receipts)
    return StageResult(name, 0, *counts, own.seconds, history.commonest(dropped), dict(notes), ran_on, sizes)


def _audit(run: _Run) -> None:
    audits, published, final = run.schedule.plan.audits, run.schedule.published, run.snapshots[-1]
    pools = run.dispatcher.pools
    if audits.queries or (audits.drifts and published not in (None, final)):
        run.recorder.begin("audits", 0)
    problems = [problem for audit in audits.queries for problem in query_problems(run.corpus, audit, final, pools)]
    drifts = []
    for audit in audits.drifts:
        for problem in drift_problems(run.corpus, audit, published, final, pools) if published else ():
            if audit.place is None or run.options.accept_drift:
                run.warn(problem)
            else:
                drifts.append(problem)
    _stop_for(run, [*problems, *drifts], ["If the drift is intended, run again with --accept-drift."] if drifts else [])


def _stop_for(run: _Run, problems: list[str], advice: Iterable[str] = ()) -> None:
    if run.options.is_pilot or not problems:
        for problem in problems:
            run.warn(problem)
        return
    branch = run.schedule.run_branch
    move_branch(run.corpus.documents, branch, run.snapshots[-1].snapshot_id)
    run.recorder.reached(len(run.results), branch)
    lines = [
        f"{'An audit' if len(problems) == 1 else 'Audits'} failed, so {run.options.destination} has not moved.",
        *problems,
        f'The run is kept, and can be read: calve sql --corpus {run.corpus.name} --at {branch} "SELECT ..."',
        *advice,
    ]
    raise AuditError("\n".join(lines), problems, branch)


def _finish(run: _Run) -> RunResult:
    table, published, branch = run.corpus.documents, run.schedule.published, run.schedule.run_branch
    final, destination, tag = run.snapshots[-1].snapshot_id, run.options.destination, run.options.tag
    if destination != MAIN_BRANCH:
        version, changed = None, ref_target(table.metadata, destination) != final
        move_branch(table, destination, final, replacing=branch, tag=tag)
    elif published and published.snapshot_id == final and (version := version_of(table.metadata, final)):
        changed = False
        remove_ref(table, branch)
        if tag is not None:
            add_tag(table, tag, final)
    else:
        stages = {result.name: result.snapshot_id for result in run.results}
        version, changed = publish(table, stages, began_at=run.began_at.snapshot_id, branch=branch, tag=tag), True
    return RunResult(run.corpus.name, version, final, changed, tuple(run.results), tuple(run.warnings), destination)

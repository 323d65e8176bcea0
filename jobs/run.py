"""Runs a plan: each stage is reused or computed and committed to a run branch, and then the run is published."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.errors import CalveError, ConflictError, UsageError
from calve.catalog.publish import add_tag, publish
from calve.catalog.refs import from_millis, version_of, versions
from calve.catalog.storage import fingerprint
from calve.jobs.dispatch import Dispatcher, Done
from calve.jobs.execute import execute_stage
from calve.jobs.local_engine import Engine, WorkerDied
from calve.jobs.plan import Plan, PlannedStage
from calve.jobs.progress import Progress
from calve.jobs.sources.ingest import execute_ingest, plan_ingest
from calve.jobs.tasks.step import Target
from calve.sql.duck import Stored
from calve.tables import history
from calve.tables.columns import INGEST
from calve.tables.corpus import CorpusTables, append_texts
from calve.tables.history import StageResult
from calve.tables.schemas import columns_at, file_schema, register_schemas
from calve.tables.side_tables import store_definitions
from calve.tables.snapshots import commit_files, data_folder, files_of


@dataclass(frozen=True)
class RunResult:
    """A finished run. When it `changed` nothing, `version` is the one that already held its result."""

    corpus: str
    version: str
    snapshot_id: int
    changed: bool
    stages: tuple[StageResult, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class _Run:
    corpus: CorpusTables
    dispatcher: Dispatcher
    branch: str


def run_plan(corpus: CorpusTables, plan: Plan, engine: Engine, progress: Progress, tag: str | None) -> RunResult:
    table = corpus.documents.refresh()
    began_at = table.current_snapshot()
    assert began_at is not None
    published = _last_published(table, began_at)
    warnings = list(plan.warnings)

    progress.begin("checking sources", 0)
    ingest = plan_ingest(corpus, plan.sources, engine.workers)
    definition_ids = [ingest.definition_id, *(stage.definition_id for stage in plan.stages)]
    snapshots = history.reusable(table, definition_ids, prefer=published)
    is_complete = len(snapshots) == len(definition_ids)
    if tag in table.metadata.refs and not (is_complete and table.snapshot_by_name(tag) == snapshots[-1]):
        raise UsageError(f"The tag '{tag}' already names another snapshot, and tags never move. Choose another.")
    results = [replace(history.stage_result(snapshot), documents_computed=0, seconds=0.0) for snapshot in snapshots]
    run = _Run(
        corpus, Dispatcher(engine, progress, corpus.work_folder), history.RUN_BRANCH + fingerprint(definition_ids)[:12]
    )

    if not is_complete:
        definitions = [ingest.definition, *(stage.definition for stage in plan.stages)]
        store_definitions(corpus.definitions, dict(zip(definition_ids, definitions, strict=True)))
        schemas = register_schemas(table, [plan.ingest_columns, *(stage.columns for stage in plan.stages)])
        for at in range(len(snapshots), len(definition_ids)):
            if at == 0:
                name, parent, execute = INGEST, began_at, partial(execute_ingest, corpus, run.dispatcher, ingest)
            else:
                stage, parent = plan.stages[at - 1], snapshots[-1]
                name, execute = stage.step.name, partial(_stage, run, stage, parent)
            snapshots.append(_commit_stage(run, name, definition_ids[at], parent, schemas[at], execute))
            results.append(history.stage_result(snapshots[-1]))

    for result in results:
        if result.documents_in and not result.documents_out:
            warnings.append(f"Stage '{result.name}' dropped every document.")
            progress.warn(warnings[-1])
    final = snapshots[-1].snapshot_id
    version = version_of(table.metadata, final) if final == published.snapshot_id else None
    changed = version is None
    if version is None:
        stages = {result.name: result.snapshot_id for result in results}
        version = publish(table, stages, began_at=began_at.snapshot_id, branch=run.branch, tag=tag)
    elif tag is not None:
        add_tag(table, tag, final)
    return RunResult(corpus.name, version, final, changed, tuple(results), tuple(warnings))


def _last_published(table: Table, main: Snapshot) -> Snapshot:
    snapshot = history.before_compaction(table, main)
    if history.stage_name(snapshot) is None and not history.is_first(snapshot):
        latest = versions(table.metadata)[-1:]
        back = table.metadata.refs[latest[0]].snapshot_id if latest else table.metadata.snapshots[0].snapshot_id
        raise ConflictError(
            f"Another engine committed snapshot {snapshot.snapshot_id} to main at "
            f"{from_millis(snapshot.timestamp_ms):%Y-%m-%d %H:%M:%S} UTC, and a run would undo it. Make that change "
            f"a stage of the job, and set main back to snapshot {back} with the engine that made it."
        )
    return snapshot


def _stage(run: _Run, stage: PlannedStage, parent: Snapshot, target: Target) -> Done:
    table = run.corpus.documents
    documents = Stored(columns_at(table, parent), tuple(files_of(table, parent)))
    return execute_stage(run.dispatcher, stage, documents, run.corpus.content_files(), target)


def _commit_stage(
    run: _Run, name: str, definition_id: str, parent: Snapshot, schema: Schema, execute: Callable[[Target], Done]
) -> Snapshot:
    started = time.monotonic()
    documents, content = run.corpus.documents, run.corpus.content
    content_schema, work = file_schema(content.schema()), run.corpus.work_folder
    try:
        done = execute(Target(data_folder(documents), file_schema(schema), data_folder(content), content_schema, work))
    except WorkerDied as error:
        raise CalveError(f"Stage '{name}' failed: {error}") from None
    # Texts go first, so that no snapshot of `documents` ever names one that is not there.
    append_texts(content, (texts for receipt in done.receipts for texts in receipt.texts))

    dropped: Counter[str] = Counter()
    notes: Counter[str] = Counter()
    for receipt in done.receipts:
        dropped.update(receipt.dropped)
        notes.update(receipt.notes)
    documents_in = sum(receipt.documents_in for receipt in done.receipts)
    counts = documents_in, documents_in - dropped.total(), done.documents_computed
    result = StageResult(name, 0, *counts, time.monotonic() - started, history.commonest(dropped), dict(notes))
    summary = history.stage_summary(result, definition_id)
    return commit_files(
        documents, done.files, parent=parent, schema_id=schema.schema_id, branch=run.branch, summary=summary
    )

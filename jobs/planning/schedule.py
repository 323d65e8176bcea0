"""Sets a plan against a corpus: what there is to read, and which stages are there already. Nothing is written.

`calve run` executes a schedule, and `calve plan` shows the same one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.counting import amount
from calve.catalog.errors import ConflictError, UsageError, suggestion
from calve.catalog.refs import from_millis, versions
from calve.catalog.storage import fingerprint
from calve.jobs.planning.plan import Plan, PlannedStage
from calve.jobs.sources.ingest import PlannedIngest
from calve.tables import history
from calve.tables.columns import ERRORS, INGEST, LASTING_ERRORS, Column
from calve.tables.corpus import CorpusTables


@dataclass(frozen=True)
class Schedule:
    plan: Plan
    ingest: PlannedIngest
    reused: tuple[Snapshot, ...]
    """The snapshots of the first stages, where earlier runs made them."""
    published: Snapshot | None
    """The last version's snapshot."""
    retried: tuple[Snapshot, ...] = ()
    """Those that follow, from a stage that had errors on. They stand if trying those again changes nothing."""

    @property
    def names(self) -> list[str]:
        return [INGEST, *(stage.name for stage in self.plan.stages)]

    @property
    def definitions(self) -> dict[str, Mapping[str, Any]]:
        """By definition id, in the job's order."""
        stages = {stage.definition_id: stage.definition for stage in self.plan.stages}
        return {self.ingest.definition_id: self.ingest.definition, **stages}

    @property
    def columns(self) -> list[tuple[Column, ...]]:
        return [self.plan.ingest_columns, *(stage.columns for stage in self.plan.stages)]

    @property
    def is_complete(self) -> bool:
        return len(self.reused) == len(self.names)

    @property
    def run_branch(self) -> str:
        return history.RUN_BRANCH + fingerprint(list(self.definitions))[:12]


def schedule(corpus: CorpusTables | None, plan: Plan, ingest: PlannedIngest, *, publishes: bool) -> Schedule:
    main = corpus.documents.current_snapshot() if corpus else None
    if corpus is None or main is None:
        return Schedule(plan, ingest, (), None)
    table = corpus.documents
    published = _last_published(table, main, publishes)
    ids = [ingest.definition_id, *(stage.definition_id for stage in plan.stages)]
    line = tuple(history.reusable(table, ids, prefer=published or main))
    sound = next((at for at in range(1, len(line)) if errors_to_retry(plan.stages[at - 1], line[at])), len(line))
    return Schedule(plan, ingest, line[:sound], published, line[sound:])


def errors_to_retry(stage: PlannedStage, done: Snapshot) -> int:
    notes, infer = history.stage_result(done).notes, stage.operation.infer
    return notes.get(ERRORS, 0) + notes.get(LASTING_ERRORS, 0) * bool(infer and infer.retries_errors)


def up_to(plan: Plan, last: str) -> Plan:
    """The plan without the stages after one."""
    names = [INGEST, *(stage.name for stage in plan.stages)]
    if last not in names:
        raise UsageError(f"--until {last}: The job has no stage '{last}'. {suggestion(last, names)}")
    if last == names[-1]:
        return plan
    return replace(plan, stages=plan.stages[: names.index(last)], audits=replace(plan.audits, queries=(), drifts=()))


def _last_published(table: Table, main: Snapshot, publishes: bool) -> Snapshot | None:
    snapshot = history.before_compaction(table, main)
    if history.stage_name(snapshot) is not None:
        return snapshot
    latest = [(name, table.metadata.refs[name].snapshot_id) for name in versions(table.metadata)[-1:]]
    if history.is_first(snapshot) or not publishes:
        return table.snapshot_by_id(latest[0][1]) if latest else None
    how = f"to snapshot {table.metadata.snapshots[0].snapshot_id} with the engine that made it"
    if latest:
        how = f"to snapshot {latest[0][1]} with `calve rollback {latest[0][0]}`"
    raise ConflictError(
        f"Another engine committed snapshot {snapshot.snapshot_id} to main at "
        f"{from_millis(snapshot.timestamp_ms):%Y-%m-%d %H:%M:%S} UTC ({_what_it_did(snapshot)}), and a run would "
        f"undo it. Make that change a stage of the job, and set main back {how}."
    )


def _what_it_did(snapshot: Snapshot) -> str:
    summary = history.summary_of(snapshot)
    engine = "Trino" if "trino_query_id" in summary else summary.get("engine-name", "").title()
    deleted = sum(int(summary.get(key, 0)) for key in ("deleted-records", "added-position-deletes"))
    operation = snapshot.summary.operation.value if snapshot.summary else "commit"
    added = int(summary.get("added-records", 0))
    return f"{operation}{f' by {engine}' * bool(engine)}: {amount(deleted, 'rows')} deleted, {added:,} added"

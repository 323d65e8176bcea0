"""What a run would do, found by looking for the very receipts that it would look for. Nothing is written."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyiceberg.schema import Schema

from calve.catalog.counting import amount
from calve.catalog.printing import printed
from calve.catalog.publish import next_version
from calve.catalog.refs import version_of
from calve.jobs.planning.definition_changes import Change, changed_files, changes_between
from calve.jobs.planning.plan import Plan, PlannedStage
from calve.jobs.planning.schedule import Schedule, errors_to_retry, schedule
from calve.jobs.runner.estimates import Estimate, estimate
from calve.jobs.runner.execute import shard_work, slices_key, target_of
from calve.jobs.sources.ingest import PlannedIngest, ingest_work, plan_ingest
from calve.jobs.sources.placement import Group
from calve.tables import history, receipts
from calve.tables.columns import INGEST, Column
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile
from calve.tables.schemas import columns_of
from calve.tables.side_tables import load_definitions, rows_for
from calve.tables.snapshots import files_of
from calve.tables.write_target import WriteTarget
from calve.transforms.readers.names import estimated_text_bytes

_LISTED_FILES = 10
_MARKS = {"new": "+", "changed": "~", "removed": "-"}


@dataclass(frozen=True)
class StagePlan:
    """Its `action` is reuse or compute. The counts are `estimated` where they hang on work that is yet to be done."""

    name: str
    action: str
    shards: int
    shards_to_compute: int
    estimated: bool
    why: tuple[Change, ...] = ()
    model: Estimate | None = None


@printed
@dataclass(frozen=True)
class RunPlan:
    """What `run` would do. `version` is the one that it would publish, or if not `changed`, the one that stays."""

    corpus: str
    version: str
    changed: bool
    stages: tuple[StagePlan, ...]
    removed_stages: tuple[str, ...]
    audits: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class _Shards:
    """A stage's output: the files that exist already, and how many do not."""

    known: Sequence[ShardFile]
    unknown: int = 0
    estimated: bool = False


def preview(name: str, corpus: CorpusTables | None, plan: Plan, price: float | None = None) -> RunPlan:
    scheduled = schedule(corpus, plan, plan_ingest(corpus, plan.sources), publishes=True)
    published = scheduled.published
    line = history.lineage(corpus.documents, published) if corpus and published else []
    before = {history.stage_name(snapshot) or "": history.definition_id(snapshot) or "" for snapshot in line}
    stages = []
    for at, shards in enumerate(_outputs(corpus, scheduled)):
        why = list(_why(corpus, scheduled, at, before)) if corpus and before else []
        if at == len(scheduled.reused) and scheduled.retried:
            errors = errors_to_retry(scheduled.plan.stages[at - 1], scheduled.retried[0])
            why.append(Change(f"tries {amount(errors, 'documents')} with an error again"))
        if shards.unknown and not why:
            why = [Change(_plain_reason(scheduled, at, has_version=bool(before)))]
        counts = len(shards.known) + shards.unknown, shards.unknown, shards.estimated
        action, model = ("compute", estimate(corpus, scheduled, at, price)) if shards.unknown else ("reuse", None)
        stages.append(StagePlan(scheduled.names[at], action, *counts, tuple(why), model))
    version, stays = "v1", None
    if corpus is not None:
        if published and scheduled.is_complete and scheduled.reused[-1] == published:
            stays = version_of(corpus.documents.metadata, published.snapshot_id)
        version = stays or next_version(corpus.documents.metadata)
    removed = tuple(stage for stage in before if stage not in scheduled.names)
    return RunPlan(name, version, not stays, tuple(stages), removed, tuple(_audit_lines(plan)), plan.warnings)


def _outputs(corpus: CorpusTables | None, scheduled: Schedule) -> Iterator[_Shards]:
    content = corpus.content_files() if corpus else {}
    shards = _Shards([])
    for at, columns in enumerate(scheduled.columns):
        target = _target(corpus, columns) if corpus else None
        if corpus and at < len(scheduled.reused):
            shards = _Shards(files_of(corpus.documents, scheduled.reused[at]))
        elif at == 0:
            shards = _ingested(scheduled.ingest, content, target)
        else:
            shards = _computed(scheduled.plan.stages[at - 1], shards, content, target)
        yield shards


def _target(corpus: CorpusTables, columns: Sequence[Column]) -> WriteTarget | None:
    """None if a column is new to the table, so that no file can have it yet."""
    fields = {
        (column.name, column.type): field
        for schema in corpus.documents.metadata.schemas
        for column, field in zip(columns_of(schema), schema.fields, strict=True)
    }
    found = [fields[key] for column in columns if (key := (column.name, column.type)) in fields]
    return target_of(corpus, Schema(*found)) if len(found) == len(columns) else None


def _ingested(
    ingest: PlannedIngest, content: Mapping[int, tuple[ShardFile, ...]], target: WriteTarget | None
) -> _Shards:
    found: list[receipts.Receipt | None] = [None] * len(ingest.groups)
    if target is not None:
        found = [receipts.find(target.work_folder, work.key, content) for work in ingest_work(ingest, content, target)]
    unknown = sum(_expected_shards(group) for group, receipt in zip(ingest.groups, found, strict=True) if not receipt)
    return _Shards([file for receipt in found if receipt for file in receipt.files], unknown, estimated=unknown > 0)


def _expected_shards(group: Group) -> int:
    return max(-(-sum(estimated_text_bytes(file.name, file.size) for file in group.files) // group.shard_bytes), 1)


def _computed(
    stage: PlannedStage, given: _Shards, content: Mapping[int, tuple[ShardFile, ...]], target: WriteTarget | None
) -> _Shards:
    everything = _Shards([], len(given.known) + given.unknown, given.estimated)
    if target is None:
        return everything
    changes: tuple[ShardFile, ...]
    files, changes = sorted(given.known, key=lambda file: (file.shard, file.path)), ()
    if stage.operation.is_global:
        reduced = None if given.unknown else receipts.find(target.work_folder, slices_key(stage, files), content)
        if reduced is None:
            return replace(everything, estimated=True)
        changes = tuple(reduced.files)
    work = shard_work(stage, files, changes, content, target)
    found = [receipts.find(target.work_folder, each.key, content) for each in work]
    known = [file for receipt in found if receipt for file in receipt.files]
    # A shard that an earlier stage computes may come out as it was, and then needs no more work.
    return _Shards(known, given.unknown + found.count(None), estimated=given.unknown > 0)


def _why(corpus: CorpusTables, scheduled: Schedule, at: int, before: Mapping[str, str]) -> Iterator[Change]:
    """How the stage differs from the last version's. `before` has that one's definition ids, by stage."""
    name, (definition_id, definition) = scheduled.names[at], list(scheduled.definitions.items())[at]
    if name not in before:
        yield Change("new stage")
        return
    if before[name] != definition_id:
        changes = changes_between(load_definitions(corpus.definitions, [before[name]])[before[name]], definition)
        if name == INGEST:
            changes += _file_changes(rows_for(corpus.source_files, [before[name]]), scheduled.ingest)
        yield from changes or [
            Change("the sources' order or reader changed" if at == 0 else "a secret or a variable changed")
        ]
    if at and (previous := scheduled.names[at - 1]) in before and previous != [*before][[*before].index(name) - 1]:
        yield Change(f"now follows '{previous}'")


def _file_changes(listing: Sequence[Mapping[str, Any]], ingest: PlannedIngest) -> Iterator[Change]:
    before = {(row["source"], row["path"]): row["sha256"] for row in listing}
    for kind, keys in changed_files(before, ingest.hashes).items():
        lines = [f"{_MARKS[kind]} {source}: {path}" for source, path in sorted(keys)[:_LISTED_FILES]]
        if len(keys) > _LISTED_FILES:
            lines.append(f"{_MARKS[kind]} and {len(keys) - _LISTED_FILES:,} more")
        yield Change(amount(len(keys), f"{kind} files"), "\n".join(lines))


def _plain_reason(scheduled: Schedule, at: int, *, has_version: bool) -> str:
    if not has_version:
        return "not computed yet"
    is_global = at and scheduled.plan.stages[at - 1].operation.is_global
    return "its input changes, and it sees the whole corpus" if is_global else "its input changes"


def _audit_lines(plan: Plan) -> Iterator[str]:
    for bounds in plan.audits.bounds:
        yield f"{bounds.stage} drops {bounds.least * 100:g}% to {bounds.most * 100:g}%"
    for audit in plan.audits.queries:
        yield f"{audit.query.name} finds no rows"
    for drift in plan.audits.drifts:
        if drift.place is not None:
            yield f"{drift.source or 'each source'} drifts by at most {drift.limit:g}"

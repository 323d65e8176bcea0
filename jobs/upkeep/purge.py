"""Erases documents, or all unredacted text, from every version. It is the one way in which a version can change."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pyarrow as pa

from calve.catalog.errors import UsageError
from calve.catalog.refs import Ref, versions
from calve.catalog.storage import fingerprint
from calve.jobs.delivery.records import PIN, ExportRecord, digests_holding, export_records
from calve.jobs.upkeep.edits import Blanking, Removal
from calve.jobs.upkeep.listings import amend_listings
from calve.jobs.upkeep.model_outputs import secure_outputs
from calve.jobs.upkeep.needs import needs_of
from calve.jobs.upkeep.replay import Replay, carry_out, plan_replay
from calve.jobs.upkeep.retention import kept_snapshots
from calve.jobs.upkeep.sweep import sweep
from calve.jobs.upkeep.targets import Targets, find_targets, ids_where
from calve.tables.content import TextWriter
from calve.tables.corpus import CorpusTables, append_texts
from calve.tables.json_text import to_json
from calve.tables.locking import deleting
from calve.tables.purged import EMPTY_TEXT_ID, Keys, key
from calve.tables.schemas import file_schema
from calve.tables.side_tables import all_rows, append_rows, purged_keys
from calve.tables.snapshots import data_folder


@dataclass(frozen=True)
class PurgedDocument:
    id: str
    source: str
    source_id: str | None
    origin: str


@dataclass(frozen=True)
class Purge:
    """What `purge` erased, or if it is not `done`, what it would erase."""

    corpus: str
    done: bool
    documents: tuple[PurgedDocument, ...]
    duplicates: tuple[str, ...]
    """The ids of documents that stay, although a dedup stage took them for copies of the purged ones."""
    versions: tuple[str, ...]
    snapshots: Mapping[str, str]
    """Each withdrawn snapshot's id, and the id of the one that takes its place."""
    exports: tuple[ExportRecord, ...]
    """The deliveries that hold what is erased here. They are not changed."""


@dataclass(frozen=True)
class PurgeRequest:
    names: Sequence[str] = ()
    where: str | None = None
    at: Ref | None = None
    unredacted: bool = False
    reason: str | None = None

    def __post_init__(self) -> None:
        if bool(self.names or self.where) == self.unredacted:
            raise UsageError("Say what to purge: documents, by name or with --where, or else --unredacted.")
        if self.at is not None and self.where is None:
            raise UsageError("--at says where --where looks. A purge is always of every version.")


def purge(corpus: CorpusTables, request: PurgeRequest, *, yes: bool) -> Purge:
    with deleting(corpus) if yes else nullcontext():
        table = corpus.documents.refresh()
        kept, earlier = kept_snapshots(table), purged_keys(corpus)
        if request.unredacted:
            targets = Targets(earlier, (), ())
            replay = plan_replay(table, kept, Blanking(corpus, kept))
        else:
            names = [*request.names, *(ids_where(corpus, request.where, request.at, earlier) if request.where else ())]
            targets = find_targets(corpus, kept, [name.strip() for name in names], earlier)
            if request.where:
                targets = replace(targets, keys=targets.keys | {key("name", request.where)})
            replay = plan_replay(table, kept, Removal(targets.keys, {row["shard"] for row in targets.rows}))
        result = _describe(corpus, targets, replay, done=yes)
        if yes:
            secure_outputs(corpus)
            _record(corpus, request, result, targets.keys - earlier)
            _add_empty_texts(corpus, replay) if request.unredacted else amend_listings(corpus, replay, targets.keys)
            carry_out(table, replay)
            needs = needs_of(corpus, kept_snapshots(table), purged_shards={file.shard for file in replay.files})
            sweep(corpus, needs, is_purge=True)
    return result


def _describe(corpus: CorpusTables, targets: Targets, replay: Replay, *, done: bool) -> Purge:
    refs = corpus.documents.metadata.refs
    ingested = (row for row in targets.rows if row["parent_id"] is None)
    documents = {
        row["id"]: PurgedDocument(row["id"], row["source"], row["source_id"], row["origin"]) for row in ingested
    }
    if replay.edit.removes_rows:
        digests = digests_holding(corpus, [row["id"] for row in targets.rows])
        exports = [each for each in export_records(corpus) if each.digest in digests]
    else:
        pins = ((each, refs.get(PIN + each.export_id)) for each in export_records(corpus))
        exports = [each for each, pin in pins if pin is None or replay.picked[pin.snapshot_id].valid]
    return Purge(
        corpus.name,
        done,
        tuple(sorted(documents.values(), key=lambda each: (each.source, each.origin, each.id))),
        targets.duplicates,
        tuple(name for name in versions(corpus.documents.metadata) if refs[name].snapshot_id in replay.new_ids),
        {str(old): str(new) for old, new in replay.new_ids.items()},
        tuple(exports),
    )


def _record(corpus: CorpusTables, request: PurgeRequest, result: Purge, keys: Keys) -> None:
    """First of all, so that even a purge that is cut short keeps its documents out of the next ingest."""
    purge_id = fingerprint(result.snapshots)[:16]
    if keys:
        append_rows(corpus.table("purged_keys"), [{"purge_id": purge_id, "key": each} for each in sorted(keys)])
    if result.snapshots and all(row["purge_id"] != purge_id for row in all_rows(corpus.existing("purges"))):
        row = {
            "purge_id": purge_id,
            "purged_at": datetime.now(UTC),
            "kind": "unredacted" if request.unredacted else "documents",
            "reason": request.reason,
            "documents": [each.id for each in result.documents],
            "snapshots": to_json(result.snapshots),
            "exports": sorted({each.export_id for each in result.exports}),
        }
        append_rows(corpus.table("purges"), [row])


def _add_empty_texts(corpus: CorpusTables, replay: Replay) -> None:
    table, stored, additions = corpus.content, corpus.content_files(), []
    for shard in {file.shard for file in replay.files}:
        with TextWriter(data_folder(table), shard, file_schema(table.schema()), stored.get(shard, ())) as writer:
            writer.add([EMPTY_TEXT_ID], pa.array([""]))
        additions.append(writer.new_texts())
    append_texts(table, additions)

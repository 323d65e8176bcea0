"""Carries out a planned purge, in an order of steps that lets one that was cut short be finished."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa

from calve.catalog.object_versions import delete_old_versions
from calve.catalog.s3 import S3Path
from calve.catalog.storage import StoredPath, fingerprint, remove, to_path
from calve.jobs.engines.protocol import Engine
from calve.jobs.maintenance.blanking import Blanking
from calve.jobs.maintenance.history_rewrite import HistoryRewrite, carry_out
from calve.jobs.maintenance.listings import amend_listings, hide_paths
from calve.jobs.maintenance.model_outputs import secure_outputs
from calve.jobs.maintenance.reachability import reachable_from
from calve.jobs.maintenance.retention import kept_snapshots
from calve.jobs.maintenance.spreading import on_engine
from calve.jobs.maintenance.sweep import sweep
from calve.tables import receipts
from calve.tables.content import NewTexts, TextWriter
from calve.tables.corpus import CorpusTables, append_texts
from calve.tables.files import ShardFile
from calve.tables.json_text import to_json
from calve.tables.purged import EMPTY_TEXT_ID, Keys
from calve.tables.schemas import file_schema
from calve.tables.side_tables import all_rows, append_rows
from calve.tables.snapshots import data_folder, files_of

DOCUMENTS, UNREDACTED, UPSTREAM = "documents", "unredacted", "unredacted upstream"


@dataclass(frozen=True)
class Erasure:
    corpus: CorpusTables
    rewrite: HistoryRewrite
    kind: str
    reason: str | None
    documents: Sequence[str] = ()
    exports: Sequence[str] = ()

    @property
    def id(self) -> str:
        return fingerprint(self.rewrite.withdrawn)[:16]


def erase(engine: Engine, erasures: Sequence[Erasure], keys: Keys) -> None:
    """The first is the corpus's own, and the others are of those that derive from it. Their locks are held.

    The keys are stored first, so that no later run lets the documents in. The corpus itself changes last, since
    it is by its rows that a second attempt finds those of the others.
    """
    own = erasures[0]
    if keys:
        _forget_work(own)
        append_rows(own.corpus.table("purged_keys"), [{"purge_id": own.id, "key": each} for each in sorted(keys)])
    for each in reversed(erasures):
        corpus, rewrite = each.corpus, each.rewrite
        secure_outputs(corpus)
        _record(each)
        if isinstance(rewrite.edit, Blanking):
            _add_empty_texts(engine, corpus, rewrite)
            if each.kind == UNREDACTED:
                hide_paths(engine, corpus, rewrite.edit.redacted_paths())
        else:
            amend_listings(engine, corpus, rewrite)
        carry_out(engine, corpus.documents, rewrite)
        reachable = reachable_from(
            corpus, kept_snapshots(corpus.documents), purged_shards={file.shard for file in rewrite.files}
        )
        sweep(engine, corpus, reachable, is_purge=True)
    folders = (to_path(table.location()) for each in erasures for table in each.corpus.all_tables())
    delete_old_versions([folder for folder in folders if isinstance(folder, S3Path)], own.corpus.work_folder)


def has_unredacted_order(corpus: CorpusTables) -> bool:
    return any(row["kind"] == UNREDACTED for row in all_rows(corpus.existing("purges")))


def _forget_work(erasure: Erasure) -> None:
    """A run reuses an ingest's receipt whatever the keys are, so only those of files that stay as they are may stay."""
    corpus, rewrite = erasure.corpus, erasure.rewrite
    staying = {
        file.path for each in rewrite.kept for file in files_of(corpus.documents, each) if file not in rewrite.files
    }
    for entry, receipt in receipts.stored(corpus.work_folder):
        if receipt.records and any(file.path not in staying for file in receipt.files):
            remove(to_path(entry.path))


def _record(erasure: Erasure) -> None:
    corpus = erasure.corpus
    is_news = bool(erasure.rewrite.new_ids) and all(
        row["purge_id"] != erasure.id for row in all_rows(corpus.existing("purges"))
    )
    if is_news or (erasure.kind == UNREDACTED and not has_unredacted_order(corpus)):
        row = {
            "purge_id": erasure.id,
            "purged_at": datetime.now(UTC),
            "kind": erasure.kind,
            "reason": erasure.reason,
            "documents": list(erasure.documents),
            "snapshots": to_json(erasure.rewrite.withdrawn),
            "exports": list(erasure.exports),
        }
        append_rows(corpus.table("purges"), [row])


def _add_empty_texts(engine: Engine, corpus: CorpusTables, rewrite: HistoryRewrite) -> None:
    table, stored = corpus.content, corpus.content_files()
    shards = [(shard, stored.get(shard, ())) for shard in {file.shard for file in rewrite.files}]
    append_texts(
        table, on_engine(engine, partial(_empty_text, data_folder(table), file_schema(table.schema())), shards)
    )


def _empty_text(folder: StoredPath, schema: pa.Schema, task: tuple[int, Sequence[ShardFile]]) -> NewTexts:
    with TextWriter(folder, task[0], schema, task[1]) as writer:
        writer.add([EMPTY_TEXT_ID], pa.array([""]))
    return writer.new_texts()

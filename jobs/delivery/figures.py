"""What the dataset card says of an export's documents beyond the manifest: signals' sums, and what is new."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from calve.jobs.delivery.manifest import Manifest
from calve.jobs.delivery.records import PIN, ExportRecord, export_records
from calve.jobs.delivery.request import Request
from calve.sql import duck
from calve.sql.snapshots import stored_at
from calve.tables.snapshots import files_of

_BENCHMARK = "contamination_benchmark"
_LISTED_IDS = 100


@dataclass(frozen=True)
class Changes:
    since: ExportRecord
    added: int
    removed: int
    rewritten: int
    removed_ids: Sequence[str] | None
    """The first few."""


@dataclass(frozen=True)
class Figures:
    pii: Mapping[str, tuple[int, int]]
    """For each column of `pii`: the values that it found in the exported documents, and in how many of them."""
    contamination: Mapping[str, tuple[int, int]] | None
    """For each benchmark: the snapshot's documents that overlapped it, and how many of them are in the export."""
    changes: Changes | None


def figures(request: Request, manifest: Manifest, root: Path, scratch: Path) -> Figures:
    corpus = request.corpus
    now = stored_at(corpus.documents, request.snapshot)
    names = [column.name for column in now.columns]
    counted = [column.name for column in now.columns if column.name.startswith("pii_") and column.type == "long"]
    last = _last_delivery(request, manifest["export_id"])
    pinned = corpus.documents.snapshot_by_name(PIN + last.export_id) if last else None
    then = stored_at(corpus.documents, pinned) if pinned else None
    held = corpus.existing("exported_documents") if then else None
    held_paths = [file.path for file in files_of(held, held.current_snapshot())] if held else []
    indexes = [str(root / shard["index"]) for folder in manifest["folders"] for shard in folder["shards"]]
    paths = [*indexes, *held_paths, *duck.paths_of(now, then)]
    with duck.connect(paths, scratch=scratch, threads=None, memory_limit="1GB") as database:
        database.execute(f"CREATE VIEW exported AS SELECT id FROM {duck.parquet_scan(indexes)}")
        database.execute(f"CREATE VIEW documents AS {duck.select_stored(database, now)}")
        database.execute("CREATE VIEW now AS FROM documents SEMI JOIN exported USING (id)")
        pii, contamination, changes = {}, None, None
        if counted:
            sums = ", ".join(f"[coalesce(sum({name}), 0), count(*) FILTER ({name} > 0)]" for name in counted)
            pii = dict(zip(counted, map(tuple, database.sql(f"SELECT {sums} FROM now").fetchall()[0]), strict=True))
        if _BENCHMARK in names:
            query = f"""
                SELECT {_BENCHMARK}, count(*), count(*) FILTER (id IN (FROM exported)) FROM documents
                WHERE {_BENCHMARK} IS NOT NULL GROUP BY 1 ORDER BY 1 LIMIT 200
            """
            contamination = {name: (found, left) for name, found, left in database.sql(query).fetchall()}
        if last and then and held_paths:
            query = f"""
                WITH held AS (
                    SELECT DISTINCT id FROM {duck.parquet_scan(held_paths)}
                    WHERE digest = {duck.quote_text(last.digest)}
                ), earlier AS (FROM held LEFT JOIN ({duck.select_stored(database, then)}) USING (id))
                SELECT count(*) FILTER (earlier.id IS NULL), count(*) FILTER (now.id IS NULL),
                    count(*) FILTER (now.content_id != earlier.content_id),
                    min(earlier.id, {_LISTED_IDS}) FILTER (now.id IS NULL)
                FROM now FULL JOIN earlier ON now.id = earlier.id
            """
            changes = Changes(last, *database.sql(query).fetchall()[0])
    return Figures(pii, contamination, changes)


def _last_delivery(request: Request, export_id: str) -> ExportRecord | None:
    """The recipient's last export of another snapshot, before this one was first made. So a repeat has one card."""
    last = None
    for record in export_records(request.corpus):
        if record.recipient == request.options.recipient:
            if record.export_id == export_id:
                break
            last = last if record.snapshot_id == request.snapshot.snapshot_id else record
    return last

"""What an export changes for a recipient who has an earlier one. `calve diff` pairs the documents in the same way."""

from dataclasses import dataclass, replace
from pathlib import Path

from pyarrow import csv

from calve.jobs.delivery.manifest import Manifest, index_paths
from calve.jobs.delivery.records import PIN, ExportRecord, delivered_as, export_records, recorded_options
from calve.jobs.delivery.request import Request
from calve.jobs.explore.matching import Delivered, Documents, pairing
from calve.sql.snapshots import stored_at

REMOVED, REPLACED = "removed.txt", "replaced.csv"
_ADDED = "new_is_valid AND old_is_valid IS NOT TRUE"
_REMOVED = "old_is_valid AND new_is_valid IS NOT TRUE"
_STAYED = "old_is_valid AND new_is_valid"
_REWRITTEN = "old_content_id != new_content_id"


@dataclass(frozen=True)
class Changes:
    since: ExportRecord
    added: int
    removed: int
    rewritten: int


def write_changes(request: Request, manifest: Manifest, root: Path) -> Changes | None:
    """Writes the lists of removed and of replaced documents, unless this is the recipient's first delivery."""
    if (last := _last_delivery(request, manifest["export_id"])) is None:
        return None
    table, tag = request.corpus.documents, PIN + last.export_id
    now, snapshot = stored_at(table, request.snapshot), table.snapshot_by_name(tag)
    snapshot = snapshot or table.snapshot_by_id(last.snapshot_id)
    old = Documents(
        stored_at(table, snapshot) if snapshot else replace(now, files=()), delivered_as(request.corpus, tag)
    )
    new = Documents(now, Delivered(manifest["documents"], index_paths(manifest, root)))
    with pairing(old, new, ("id", "is_valid", "content_id")) as database:
        database.execute("CREATE TABLE compared AS FROM paired WHERE old_is_valid OR new_is_valid")
        lists = {
            REMOVED: ("", f"SELECT old_id FROM compared WHERE {_REMOVED}"),
            REPLACED: (
                "old_id,new_id\n",
                f"SELECT old_id, new_id FROM compared WHERE {_STAYED} AND (old_id != new_id OR {_REWRITTEN})",
            ),
        }
        for name, (header, query) in lists.items():
            with (root / name).open("wb") as file:
                file.write(header.encode())
                for batch in database.sql(f"{query} ORDER BY old_id").to_arrow_reader():
                    csv.write_csv(batch, file, csv.WriteOptions(include_header=False, quoting_style="none"))
        counts = (f"count(*) FILTER ({kind})" for kind in (_ADDED, _REMOVED, f"{_STAYED} AND {_REWRITTEN}"))
        return Changes(last, *database.sql(f"SELECT {', '.join(counts)} FROM compared").fetchall()[0])


def _last_delivery(request: Request, export_id: str) -> ExportRecord | None:
    """The recipient's last export of another snapshot, before this one was first made. So a repeat has one card.

    Of several exports of that snapshot, such as a training and a test set, it is the one with this one's selection.
    """
    earlier = []
    for record in export_records(request.corpus):
        if record.recipient == request.options.recipient:
            if record.export_id == export_id:
                break
            if record.snapshot_id != request.snapshot.snapshot_id:
                earlier.append(record)
    together = [each for each in reversed(earlier) if each.snapshot_id == earlier[-1].snapshot_id]

    def selects_alike(record: ExportRecord) -> bool:
        return (recorded_options(request.corpus, record.export_id) or {}).get("where") == request.options.where

    return max(together, key=selects_alike, default=None)

"""What an export changes for a recipient who has an earlier one. `calve diff` pairs the documents in the same way."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path

from pyarrow import csv

from calve.jobs.export.records import PIN, ExportRecord, delivered_as, export_records, recorded_options
from calve.jobs.export.request import ExportRequest
from calve.sql.matching import Delivered, Documents, pairing
from calve.sql.snapshots import stored_at
from calve.tables.export_manifest import Manifest, index_paths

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


def write_changes(request: ExportRequest, manifest: Manifest, root: Path, out: Path) -> Changes | None:
    """Writes the lists of removed and of replaced documents, unless this is the recipient's first delivery.

    `root` holds the export's indexes.
    """
    found = (_compare(last, request, manifest, root, out) for last in _last_deliveries(request, manifest["export_id"]))
    return next(filter(None, found), None)


def _compare(last: ExportRecord, request: ExportRequest, manifest: Manifest, root: Path, out: Path) -> Changes | None:
    """None if the two are separate parts of one snapshot."""
    table, tag = request.corpus.documents, PIN + last.export_id
    now, snapshot = stored_at(table, request.snapshot), table.snapshot_by_name(tag)
    snapshot = snapshot or table.snapshot_by_id(last.snapshot_id)
    old = Documents(
        stored_at(table, snapshot) if snapshot else replace(now, files=()), delivered_as(request.corpus, tag)
    )
    new = Documents(now, Delivered(manifest["documents"], index_paths(manifest, root)))
    with pairing(old, new, ("id", "is_valid", "content_id")) as database:
        database.execute("CREATE TABLE compared AS FROM paired WHERE old_is_valid OR new_is_valid")
        is_disjoint = not database.sql(f"FROM compared WHERE {_STAYED} LIMIT 1").fetchall()
        if is_disjoint and last.snapshot_id == request.snapshot.snapshot_id:
            return None
        lists = {
            REMOVED: ("", f"SELECT old_id FROM compared WHERE {_REMOVED}"),
            REPLACED: (
                "old_id,new_id\n",
                f"SELECT old_id, new_id FROM compared WHERE {_STAYED} AND (old_id != new_id OR {_REWRITTEN})",
            ),
        }
        for name, (header, query) in lists.items():
            with (out / name).open("wb") as file:
                file.write(header.encode())
                for batch in database.sql(f"{query} ORDER BY old_id").to_arrow_reader():
                    csv.write_csv(batch, file, csv.WriteOptions(include_header=False, quoting_style="none"))
        counts = (f"count(*) FILTER ({kind})" for kind in (_ADDED, _REMOVED, f"{_STAYED} AND {_REWRITTEN}"))
        return Changes(last, *database.sql(f"SELECT {', '.join(counts)} FROM compared").fetchall()[0])


def _last_deliveries(request: ExportRequest, export_id: str) -> list[ExportRecord]:
    """The recipient's latest other exports of this snapshot, and then their last one of another.

    Of several exports of that, such as a training and a test set, it is the one with this one's selection.
    """
    earlier = [each for each in export_records(request.corpus) if each.recipient == request.options.recipient]
    same = []
    while earlier and earlier[-1].snapshot_id == request.snapshot.snapshot_id:
        same.append(earlier.pop())
    together = list(itertools.takewhile(lambda each: each.snapshot_id == earlier[-1].snapshot_id, reversed(earlier)))

    def selects_alike(record: ExportRecord) -> tuple[bool, bool]:
        options = recorded_options(request.corpus, record.export_id) or {}
        return options.get("where") == request.options.where, options.get("repeat") == request.options.repeat

    others = [each for each in same if each.export_id != export_id]
    return [*others, *sorted(together, key=selects_alike, reverse=True)[:1]]

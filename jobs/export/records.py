"""What the warehouse keeps of each export: a tag on its snapshot, who got it, and which documents it held."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table.update import TableUpdate

from calve.catalog.commits import commit, ref_target, set_tag
from calve.catalog.counting import amount
from calve.catalog.errors import ConflictError
from calve.catalog.publish import remove_ref
from calve.jobs.export.options import ExportOptions
from calve.sql.matching import Delivered
from calve.tables.corpus import CorpusTables
from calve.tables.export_manifest import Manifest, index_paths
from calve.tables.files import ShardFile, ShardWriter, read_file, read_row_groups
from calve.tables.schemas import file_schema
from calve.tables.side_tables import all_rows, append_rows
from calve.tables.snapshots import append_files, data_folder, files_of

_PURGED_SHOWN = 5
PIN = "export/"


@dataclass(frozen=True)
class ExportRecord:
    """One delivery of one export."""

    export_id: str
    exported_at: datetime
    recipient: str | None
    version: str | None
    snapshot_id: int
    format: str
    documents: int
    samples: int
    tokens: int | None
    digest: str
    path: str


def export_records(corpus: CorpusTables) -> list[ExportRecord]:
    """Oldest first."""
    rows = sorted(all_rows(corpus.existing("exports")), key=lambda row: row["exported_at"])
    return [ExportRecord(**{field.name: row[field.name] for field in fields(ExportRecord)}) for row in rows]


def recorded_options(corpus: CorpusTables, export_id: str) -> dict[str, Any] | None:
    """The options as they were given. The manifest may withhold some."""
    rows = all_rows(corpus.existing("exports"))
    return next((json.loads(row["options"]) for row in rows if row["export_id"] == export_id), None)


def delivered_as(corpus: CorpusTables, tag: str) -> Delivered | None:
    """The documents of the export that a tag pins. None for any other name."""
    record = next((each for each in export_records(corpus) if PIN + each.export_id == tag), None)
    if record is None or (table := corpus.existing("exported_documents")) is None:
        return None
    paths = [file.path for file in files_of(table, table.current_snapshot())]
    return Delivered(record.documents, paths, record.digest)


def warn_of_purges(corpus: CorpusTables, tag: str, warn: Callable[[str], None]) -> None:
    """A purge takes documents out of an export's snapshot, but not out of what was delivered."""
    export_id = tag.removeprefix(PIN).partition("/")[0]
    ids = [
        each for row in all_rows(corpus.existing("purges")) if export_id in row["exports"] for each in row["documents"]
    ]
    digests = {record.digest for record in export_records(corpus) if record.export_id == export_id}
    rows = (row for rows in _deliveries_of(corpus, ids) for row in rows.to_pylist())
    if purged := sorted({row["id"] for row in rows if row["digest"] in digests}):
        shown = ", ".join([*purged[:_PURGED_SHOWN], *["..."] * (len(purged) > _PURGED_SHOWN)])
        warn(f"{tag} was delivered with {amount(len(purged), 'documents')} more, purged and so not counted: {shown}")


def _deliveries_of(corpus: CorpusTables, ids: Sequence[str]) -> Iterator[pa.Table]:
    table, listed = corpus.existing("exported_documents"), pa.array(ids, pa.string())
    for file in files_of(table, table.current_snapshot()) if table and ids else []:
        yield from (rows.filter(pc.is_in(rows["id"], listed)) for rows in read_row_groups(file.path))


@contextmanager
def pinned(corpus: CorpusTables, export_id: str, snapshot_id: int) -> Iterator[None]:
    """Tags the snapshot before the work, so that it cannot expire meanwhile. Only a failure takes the tag off."""
    table, tag = corpus.documents, PIN + export_id

    def pin() -> list[TableUpdate]:
        if table.snapshot_by_id(snapshot_id) is None:
            raise ConflictError(f"Snapshot {snapshot_id} was just removed by `calve gc` or `calve purge`. Run again.")
        return [] if ref_target(table.metadata, tag) == snapshot_id else [set_tag(tag, snapshot_id)]

    commit(table, pin)
    try:
        yield
    except Exception:
        if all(record.export_id != export_id for record in export_records(corpus)):
            remove_ref(table, tag)
        raise


def record(corpus: CorpusTables, manifest: Manifest, options: ExportOptions, root: Path, place: str) -> None:
    """Notes a delivery, unless this very one is noted. `root` holds its indexes."""
    earlier = export_records(corpus)
    if all(each.digest != manifest["digest"] for each in earlier):
        _record_documents(corpus, manifest["digest"], index_paths(manifest, root))
    key = (manifest["export_id"], options.recipient, place)
    if all((each.export_id, each.recipient, each.path) != key for each in earlier):
        copied = ("export_id", "version", "format", "documents", "samples", "tokens", "digest")
        row = {name: manifest.get(name) for name in copied} | {
            "exported_at": datetime.now(UTC),
            "recipient": options.recipient,
            "snapshot_id": int(manifest["snapshot_id"]),
            "path": key[2],
            "options": json.dumps(options.recorded()),
        }
        append_rows(corpus.table("exports"), [row])


def _record_documents(corpus: CorpusTables, digest: str, indexes: Iterable[str]) -> None:
    table = corpus.table("exported_documents")
    with ShardWriter(data_folder(table), 0, file_schema(table.schema())) as writer:
        for path in indexes:
            ids = read_file(path, ["id"])["id"].unique()
            writer.write(pa.table({"digest": pa.repeat(digest, len(ids)), "id": ids}))

    def choose(stored: list[ShardFile]) -> list[ShardFile]:
        return [writer.file] if writer.file is not None and writer.file not in stored else []

    append_files(table, choose)

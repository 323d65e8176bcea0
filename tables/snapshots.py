"""Reads a snapshot's file list, and writes snapshots from file lists."""

import uuid
from collections.abc import Callable, Mapping, Sequence

from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.table import Table
from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, TableUpdate
from pyiceberg.typedef import Record

from calve.catalog.commits import commit, set_branch
from calve.catalog.errors import CalveError
from calve.catalog.storage import StoredPath, to_location, to_path
from calve.tables.files import ShardFile, check_present


def data_folder(table: Table) -> StoredPath:
    return to_path(table.location()) / "data"


def files_of(table: Table, snapshot: Snapshot | None) -> list[ShardFile]:
    """The snapshot's data files, by shard and name."""
    return sorted(map(_shard_file, _entries(table, snapshot)), key=lambda file: (file.shard, file.path))


def commit_files(
    table: Table,
    files: Sequence[ShardFile],
    *,
    parent: Snapshot | None,
    schema_id: int,
    branch: str,
    summary: Mapping[str, str],
) -> Snapshot:
    """Commits a child of `parent` that holds exactly `files`, and points `branch` at it."""
    snapshot_id, parent_id = table.metadata.new_snapshot_id(), parent.snapshot_id if parent else None
    before = {_shard_file(entry): entry for entry in _entries(table, parent)}
    wanted = set(files)
    added = [file for file in files if file not in before]
    kept = [entry for file, entry in before.items() if file in wanted]
    removed = [entry for file, entry in before.items() if file not in wanted]
    check_present(added)
    manifests = _write_manifest(table, snapshot_id, added, kept, removed)
    properties = {**_counts("added", added), **_counts("deleted", list(map(_shard_file, removed)))}
    overwrite = Summary(Operation.OVERWRITE, **properties | {**_counts("total", files), **summary})

    def decide() -> list[TableUpdate]:
        snapshot = _snapshot(table, snapshot_id, parent_id, schema_id, manifests, overwrite)
        return [AddSnapshotUpdate(snapshot=snapshot), set_branch(branch, snapshot_id)]

    commit(table, decide)
    committed = table.snapshot_by_id(snapshot_id)
    assert committed is not None
    return committed


def append_files(table: Table, choose: Callable[[list[ShardFile]], Sequence[ShardFile]]) -> None:
    """Appends to `main` what `choose` picks, given the stored files. It picks again if those change first."""

    def decide() -> list[TableUpdate]:
        parent = table.current_snapshot()
        stored = files_of(table, parent)
        added = choose(stored)
        if parent is not None and not added:
            return []
        check_present(added)
        snapshot_id, parent_id = table.metadata.new_snapshot_id(), table.metadata.current_snapshot_id
        manifests = _write_manifest(table, snapshot_id, added, [], []) + (parent.manifests(table.io) if parent else [])
        summary = Summary(Operation.APPEND, **_counts("added", added), **_counts("total", [*stored, *added]))
        snapshot = _snapshot(table, snapshot_id, parent_id, table.metadata.current_schema_id, manifests, summary)
        return [AddSnapshotUpdate(snapshot=snapshot), set_branch(MAIN_BRANCH, snapshot_id)]

    commit(table, decide)


def whole_snapshot(
    table: Table,
    files: Sequence[ShardFile],
    snapshot_id: int,
    parent_id: int | None,
    position: int,
    schema_id: int,
    summary: Mapping[str, str],
) -> Snapshot:
    """The snapshot at `position` in a commit, whose manifest lists `files` and says nothing of any earlier ones."""
    manifests = _write_manifest(table, snapshot_id, files, [], [])
    whole = Summary(Operation.OVERWRITE, **_counts("added", files), **_counts("total", files), **summary)
    return _snapshot(table, snapshot_id, parent_id, schema_id, manifests, whole, position)


def _entries(table: Table, snapshot: Snapshot | None) -> list[ManifestEntry]:
    if snapshot is None:
        return []
    entries = [entry for manifest in snapshot.manifests(table.io) for entry in manifest.fetch_manifest_entry(table.io)]
    if any(entry.data_file.content != DataFileContent.DATA for entry in entries):
        raise CalveError(
            f"Snapshot {snapshot.snapshot_id} of {'.'.join(table.name())} has row-level deletes from another engine, "
            "which calve does not read. Choose a version from `calve log`."
        )
    return entries


def _shard_file(entry: ManifestEntry) -> ShardFile:
    file = entry.data_file
    shard = file.partition[0] if len(file.partition) else 0
    return ShardFile(str(to_path(file.file_path)), shard, file.record_count, file.file_size_in_bytes)


def _counts(kind: str, files: Sequence[ShardFile]) -> dict[str, str]:
    counts = {
        f"{kind}-data-files": len(files),
        f"{kind}-records": sum(file.rows for file in files),
        f"{'removed' if kind == 'deleted' else kind}-files-size": sum(file.size for file in files),
    }
    if kind == "total":
        counts |= dict.fromkeys(["total-delete-files", "total-position-deletes", "total-equality-deletes"], 0)
    return {name: str(count) for name, count in counts.items()}


def _write_manifest(
    table: Table,
    snapshot_id: int,
    added: Sequence[ShardFile],
    kept: Sequence[ManifestEntry],
    removed: Sequence[ManifestEntry],
) -> list[ManifestFile]:
    if not (added or kept or removed):
        return []
    spec = table.spec()
    output = table.io.new_output(table.location_provider().new_metadata_location(f"{uuid.uuid4()}-m0.avro"))
    with write_manifest(2, spec, table.schema(), output, snapshot_id, "deflate") as writer:
        for file in added:
            # No column statistics: they would copy text into metadata, and the partition already prunes by shard.
            data_file = DataFile.from_args(
                content=DataFileContent.DATA,
                file_path=to_location(to_path(file.path)),
                file_format=FileFormat.PARQUET,
                partition=Record() if spec.is_unpartitioned() else Record(file.shard),
                record_count=file.rows,
                file_size_in_bytes=file.size,
            )
            writer.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=data_file))
        for entry in kept:
            writer.existing(entry)
        for entry in removed:
            writer.delete(entry)
    return [writer.to_manifest_file()]


def _snapshot(
    table: Table,
    snapshot_id: int,
    parent_id: int | None,
    schema_id: int,
    manifests: list[ManifestFile],
    summary: Summary,
    position: int = 0,
) -> Snapshot:
    sequence_number = table.metadata.next_sequence_number() + position
    location = table.location_provider().new_metadata_location(f"snap-{snapshot_id}-0-{uuid.uuid4()}.avro")
    output = table.io.new_output(location)
    with write_manifest_list(2, output, snapshot_id, parent_id, sequence_number, "deflate") as writer:
        writer.add_manifests(manifests)
    return Snapshot(
        snapshot_id=snapshot_id,
        parent_snapshot_id=parent_id,
        sequence_number=sequence_number,
        manifest_list=location,
        summary=summary,
        schema_id=schema_id,
    )

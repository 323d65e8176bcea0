"""Reads a snapshot's file list, and writes snapshots from file lists."""

import uuid
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Generic, TypeVar

import pyarrow.compute as pc
from pyiceberg.io import FileIO
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    read_manifest_list,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.table import Table
from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, RemoveSnapshotsUpdate, TableUpdate
from pyiceberg.typedef import Record

from calve.catalog.commits import commit, set_branch
from calve.catalog.errors import CalveError
from calve.catalog.storage import StoredPath, to_location, to_path
from calve.tables.files import ShardFile, check_present, read_file

_LARGEST_CACHED_MANIFEST = 1 << 19

_File = TypeVar("_File")
_Entries = Sequence[tuple[ShardFile, ManifestEntry]]


@dataclass(frozen=True)
class _Unchanging(Generic[_File]):
    """A key for what is read of a file that never changes. A run asks for the same few again and again."""

    file: _File
    io: FileIO = field(compare=False)


def data_folder(table: Table) -> StoredPath:
    return to_path(table.location()) / "data"


def files_of(table: Table, snapshot: Snapshot | None) -> list[ShardFile]:
    """The snapshot's data files, by shard and name."""
    return sorted((file for file, _ in _entries(table, snapshot)), key=lambda file: (file.shard, file.path))


def files_that_may_hold(table: Table, key: str, values: Collection[str]) -> list[ShardFile]:
    """Those of `main` whose bounds for the column `key`, if they have any, admit one of the values."""
    field_id, wanted = table.schema().find_field(key).field_id, sorted(value.encode() for value in values)

    def may_hold(file: DataFile) -> bool:
        low, high = (file.lower_bounds or {}).get(field_id), (file.upper_bounds or {}).get(field_id)
        return low is None or high is None or bisect_left(wanted, low) < bisect_right(wanted, high)

    return [file for file, entry in _entries(table, table.current_snapshot()) if may_hold(entry.data_file)]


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
    before = dict(_entries(table, parent))
    wanted = set(files)
    added = [file for file in files if file not in before]
    kept = [entry for file, entry in before.items() if file in wanted]
    removed = [entry for file, entry in before.items() if file not in wanted]
    check_present(added)
    manifests = _write_manifest(table, snapshot_id, added, kept, removed)
    properties = {**_counts("added", added), **_counts("deleted", [file for file in before if file not in wanted])}
    overwrite = Summary(Operation.OVERWRITE, **properties | {**_counts("total", files), **summary})

    def decide() -> list[TableUpdate]:
        snapshot = _snapshot(table, snapshot_id, parent_id, schema_id, manifests, overwrite)
        return [AddSnapshotUpdate(snapshot=snapshot), set_branch(branch, snapshot_id)]

    commit(table, decide)
    committed = table.snapshot_by_id(snapshot_id)
    assert committed is not None
    return committed


def append_files(
    table: Table,
    choose: Callable[[list[ShardFile]], Sequence[ShardFile]],
    *,
    key: str | None = None,
    join: Callable[[Sequence[ShardFile]], ShardFile] | None = None,
) -> None:
    """Appends to `main` what `choose` picks, given the stored files. It picks again if those change first.

    `key` names a column of hashes whose bounds are recorded, for `files_that_may_hold`. `join` makes one file of
    several, for a small table that is read whole.
    """

    def weight(files: Iterable[ShardFile]) -> int:
        return sum(file.rows if join else 1 for file in files)

    def decide() -> list[TableUpdate]:
        parent = table.current_snapshot()
        stored = files_of(table, parent)
        added = choose(stored)
        if parent is not None and not added:
            return []
        check_present(added)
        manifests, newest = _manifests(table, parent) if parent else [], list[tuple[ShardFile, ManifestEntry]]()
        # Like a binary counter: n appends leave about log n manifests, and copy each entry about log n times.
        while manifests and manifests[0].partition_spec_id == table.spec().spec_id:
            older = _entries_in(table, manifests[0])
            if weight(dict(older)) > weight([*added, *dict(newest)]):
                break
            newest += older
            del manifests[0]
        snapshot_id, parent_id = table.metadata.new_snapshot_id(), table.metadata.current_snapshot_id
        files, entries = [file for file, _ in newest], [entry for _, entry in newest]
        if join and files:
            added = [join([*files, *added])]
            check_present(added)
            manifests[:0] = _write_manifest(table, snapshot_id, added, [], entries, key)
            total = _counts("total", [*set(stored).difference(files), *added])
            summary = Summary(Operation.OVERWRITE, **_counts("added", added), **_counts("deleted", files), **total)
        else:
            manifests[:0] = _write_manifest(table, snapshot_id, added, entries, [], key)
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


def fence(table: Table) -> None:
    """Takes a sequence number and changes nothing else, so any catalog refuses a snapshot that is on its way."""

    def decide() -> list[TableUpdate]:
        metadata = table.metadata
        empty = whole_snapshot(table, [], metadata.new_snapshot_id(), None, 0, metadata.current_schema_id, {})
        return [AddSnapshotUpdate(snapshot=empty), RemoveSnapshotsUpdate(snapshot_ids=[empty.snapshot_id])]

    commit(table, decide)


def _entries(table: Table, snapshot: Snapshot | None) -> _Entries:
    if snapshot is None:
        return []
    entries = [entry for manifest in _manifests(table, snapshot) for entry in _entries_in(table, manifest)]
    if any(entry.data_file.content != DataFileContent.DATA for _, entry in entries):
        raise CalveError(
            f"Snapshot {snapshot.snapshot_id} of {'.'.join(table.name())} has row-level deletes from another engine, "
            "which calve does not read. Choose a version from `calve log`."
        )
    return entries


def _manifests(table: Table, snapshot: Snapshot) -> list[ManifestFile]:
    return list(_read_list(_Unchanging(snapshot.manifest_list, table.io)))


@lru_cache(maxsize=64)
def _read_list(manifests: _Unchanging[str]) -> Sequence[ManifestFile]:
    return list(read_manifest_list(manifests.io.new_input(manifests.file)))


def _entries_in(table: Table, manifest: ManifestFile) -> _Entries:
    read = _read if manifest.manifest_length <= _LARGEST_CACHED_MANIFEST else _read.__wrapped__
    return read(_Unchanging(manifest, table.io))


@lru_cache(maxsize=64)
def _read(manifest: _Unchanging[ManifestFile]) -> _Entries:
    return [(_shard_file(entry), entry) for entry in manifest.file.fetch_manifest_entry(manifest.io)]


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
    key: str | None = None,
) -> list[ManifestFile]:
    if not (added or kept or removed):
        return []
    spec = table.spec()
    output = table.io.new_output(table.location_provider().new_metadata_location(f"{uuid.uuid4()}-m0.avro"))
    # Files are read beforehand, since the writer would hide an error behind one about an empty manifest.
    new = [_data_file(table, file, key) for file in added]
    old = [entry if key is None or entry.data_file.lower_bounds else _with_bounds(table, entry, key) for entry in kept]
    with write_manifest(2, spec, table.schema(), output, snapshot_id, "deflate") as writer:
        for file in new:
            writer.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=file))
        for entry in old:
            writer.existing(entry)
        for entry in removed:
            writer.delete(entry)
    return [writer.to_manifest_file()]


def _data_file(table: Table, file: ShardFile, key: str | None) -> DataFile:
    # No other column statistics: they would copy text into metadata, and the partition already prunes by shard.
    bounds: dict[str, Any] = {}
    if key is not None:
        field_id, ends = table.schema().find_field(key).field_id, pc.min_max(read_file(file.path, [key])[0]).as_py()
        bounds = {"lower_bounds": {field_id: ends["min"].encode()}, "upper_bounds": {field_id: ends["max"].encode()}}
    return DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=to_location(to_path(file.path)),
        file_format=FileFormat.PARQUET,
        partition=Record() if table.spec().is_unpartitioned() else Record(file.shard),
        record_count=file.rows,
        file_size_in_bytes=file.size,
        **bounds,
    )


def _with_bounds(table: Table, entry: ManifestEntry, key: str) -> ManifestEntry:
    return ManifestEntry.from_args(
        status=entry.status,
        snapshot_id=entry.snapshot_id,
        sequence_number=entry.sequence_number,
        file_sequence_number=entry.file_sequence_number,
        data_file=_data_file(table, _shard_file(entry), key),
    )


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

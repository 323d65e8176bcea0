"""Writes a table's manifests and metadata, and receipts, again for another folder. They hold absolute paths."""

import re
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pyiceberg.avro.file import AvroFile, AvroOutputFile
from pyiceberg.io import FileIO
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.manifest import DataFileContent, ManifestEntryStatus
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.typedef import Record

from calve.catalog.errors import CalveError
from calve.catalog.storage import StoredPath, draft_in, fingerprint, finish, for_each, to_location, to_path
from calve.tables.files import ShardFile, reading
from calve.tables.receipts import Receipt

_START_OF_UUID = re.compile(r"[0-9a-f]{8}(?=(-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_PATH_PROPERTIES = ("write.data.path", "write.metadata.path")


@dataclass(frozen=True)
class Addresses:
    folders: Mapping[str, str]
    """The new path of each old one."""

    def new(self, path: str) -> str | None:
        """By the innermost of the folders that holds the path, if any does."""
        folder = path
        while folder := folder.rpartition("/")[0]:
            if folder in self.folders:
                return self.folders[folder] + path[len(folder) :]
        return None

    def new_or_same(self, path: str) -> str:
        return self.new(path) or path

    def receipt(self, old: Receipt) -> Receipt | None:
        def moved(file: ShardFile) -> ShardFile:
            return replace(file, path=self.new_or_same(file.path))

        if not all(self.new(file.path) for file in files_in(old)):
            return None
        texts = [replace(each, file=each.file and moved(each.file)) for each in old.texts]
        return replace(old, files=list(map(moved, old.files)), texts=texts)


@dataclass(frozen=True)
class Readdressed:
    metadata: TableMetadata
    manifests: frozenset[str]
    """The new ones, and their lists."""
    data: Mapping[str, int]
    """The old path and the size of each file that a snapshot holds."""


@dataclass(frozen=True)
class _Avro:
    """A manifest or a list of them, in the schema that it was written with, whichever engine that was."""

    schema: Schema
    header: dict[str, str]
    records: list[Record]

    def position(self, name: str) -> int:
        parent = name.rpartition(".")[0]
        struct: Any = self.schema.find_type(parent) if parent else self.schema
        return int(struct.fields.index(self.schema.find_field(name)))


def files_in(receipt: Receipt) -> list[ShardFile]:
    return [*receipt.files, *(each.file for each in receipt.texts if each.file)]


def readdress(
    metadata: TableMetadata,
    io: FileIO,
    location: str,
    addresses: Addresses,
    present: Mapping[str, int],
    found_at: Callable[[str], str] = str,
) -> Readdressed:
    """Writes the manifests not `present` in full at `location`. `found_at` says where an old path's file is now."""
    mark, folder = fingerprint(location)[:8], to_path(location) / "metadata"
    data: dict[str, int] = {}

    def renamed(old: str) -> StoredPath:
        """Unlike the old name, so that nothing changes until the catalog does, but of the form that a store expects."""
        name, count = _START_OF_UUID.subn(mark, old.rpartition("/")[2], count=1)
        return folder / (name if count else f"{mark}-{name}")

    def found(old: str) -> str:
        return found_at(str(to_path(old)))

    def manifest(path: StoredPath) -> tuple[int, int]:
        """Its new length, and how many files it holds."""
        avro, count = _read(io, path), 0
        names = "status", "data_file", "data_file.file_path", "data_file.file_size_in_bytes"
        status, file_at, path_at, size_at = map(avro.position, names)
        content_at = avro.position("data_file.content") if "data_file.content" in avro.schema.column_names else None
        for entry in avro.records:
            file = entry[file_at]
            old = str(to_path(file[path_at]))
            if entry[status] != ManifestEntryStatus.DELETED:
                if content_at is not None and file[content_at] == DataFileContent.POSITION_DELETES:
                    raise CalveError(
                        f"{old} has row-level deletes from another engine, which hold only at {metadata.location}. "
                        "Remove their snapshots there first: `calve rollback` and then `calve gc` do so for a corpus."
                    )
                data[old], count = file[size_at], count + 1
            file[path_at] = to_location(to_path(addresses.new_or_same(old)))
        new = renamed(str(path))
        return _write(new, "manifest_entry", avro, present.get(str(new))), count

    def manifest_list(path: StoredPath) -> None:
        snapshot, avro = lists[str(path)]
        path_at, length_at, total = avro.position("manifest_path"), avro.position("manifest_length"), 0
        size = present.get(str(new := renamed(str(path))))
        for record in avro.records:
            record[length_at], count = manifests[found(record[path_at])]
            if record[length_at] != present.get(str(renamed(record[path_at]))):
                size = None  # It may state another length for that manifest.
            record[path_at], total = to_location(renamed(record[path_at])), total + count
        if total < _total_files(snapshot):  # A file that was cut short reads as one with fewer records.
            raise CalveError(f"The stored file {path}, or a manifest in it, is damaged. Restore it from a copy.")
        _write(new, "manifest_file", avro, size)

    snapshots = {found(each.manifest_list): each for each in metadata.snapshots}
    read = for_each(lambda path: _read(io, path), snapshots)
    lists = {path: (snapshot, avro) for (path, snapshot), avro in zip(snapshots.items(), read, strict=True)}
    listed = {found(record[avro.position("manifest_path")]) for _, avro in lists.values() for record in avro.records}
    manifests = dict(zip(listed, for_each(manifest, listed), strict=True))
    list(for_each(manifest_list, lists))
    changes = {
        "location": location,
        "snapshots": [
            each.model_copy(update={"manifest_list": to_location(renamed(each.manifest_list))})
            for each in metadata.snapshots
        ],
        "properties": {key: value for key, value in metadata.properties.items() if key not in _PATH_PROPERTIES},
        "metadata_log": [],
        "statistics": [],
        "partition_statistics": [],
    }
    written = frozenset(str(renamed(path)) for path in (*lists, *manifests))
    return Readdressed(metadata.model_copy(update=changes), written, data)


def write_metadata(metadata: TableMetadata) -> str:
    """Gives the new file's location."""
    path = to_path(metadata.location) / "metadata" / f"00001-{uuid.uuid4()}.metadata.json"
    with draft_in(path.parent) as draft:
        draft.write_text(metadata.model_dump_json(exclude_none=True), encoding="utf-8")
        finish(draft, path)
    return to_location(path)


def _total_files(snapshot: Snapshot) -> int:
    return int(snapshot.summary.additional_properties.get("total-data-files", 0)) if snapshot.summary else 0


def _read(io: FileIO, path: StoredPath) -> _Avro:
    with reading(str(path)), AvroFile[Record](io.new_input(to_location(path))) as file:
        return _Avro(file.schema, dict(file.header.meta), list(file))


def _write(path: StoredPath, kind: str, avro: _Avro, present_size: int | None) -> int:
    with draft_in(path.parent) as draft:
        output = PyArrowFileIO().new_output(to_location(draft))
        with AvroOutputFile[Record](output, avro.schema, kind, metadata=avro.header) as writer:
            writer.write_block(avro.records)
        if (size := draft.stat().st_size) != present_size:
            finish(draft, path)
    return size

"""Makes a warehouse that was moved, or copied file by file, work where it is now. The old path is never opened."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.serializers import FromInputFile
from pyiceberg.typedef import Identifier

from calve.catalog.connection import Connection
from calve.catalog.errors import CalveError, UsageError
from calve.catalog.pointers import repoint
from calve.catalog.storage import files_under, remove, remove_all, side_path, size_of, to_location, to_path
from calve.jobs.maintenance.readdressing import Addresses, readdress, write_metadata
from calve.tables import receipts
from calve.tables.files import reading
from calve.tables.locking import deleting_at
from calve.tables.warehouses import MovedTable, moved_tables


@dataclass(frozen=True)
class Relocation:
    """What `relocate` changed. It has no `tables` if the warehouse was in its place."""

    warehouse: str
    tables: tuple[str, ...]


def relocate(connection: Connection) -> Relocation:
    if (warehouse := connection.warehouse) is None:
        raise UsageError("Only a --warehouse can be relocated. `calve copy` moves a corpus out of a named catalog.")
    moved, io = moved_tables(connection), PyArrowFileIO()
    folders = {str(each.old_warehouse): str(warehouse) for each in moved.values()}
    for each in moved.values():
        if not each.folder.resolve().is_relative_to(warehouse):
            raise CalveError(f"{each.folder} is a link that leads out of the warehouse. Put the files in its place.")
        # An earlier attempt may have left receipts with the new paths.
        folders |= dict.fromkeys([str(each.old_folder), str(each.folder)], str(each.folder))
    addresses, pointers, spare, missing = Addresses(folders), {}, set[str](), []
    with ExitStack() as locks:
        for name, folder in _corpora(moved).items():
            locks.enter_context(deleting_at(folder, name))
            _readdress_receipts(folder, addresses)
        for identifier, each in moved.items():
            path = addresses.new_or_same(str(to_path(each.metadata_location)))
            with reading(path):
                metadata = FromInputFile.table_metadata(io.new_input(to_location(to_path(path))))
            present = {entry.path: entry.size for entry in files_under(each.folder / "metadata")}
            new = readdress(metadata, io, to_location(each.folder), addresses, present, addresses.new_or_same)
            pointers[identifier] = each.metadata_location, write_metadata(new.metadata)
            spare |= present.keys() - new.manifests
            held = {path: size for old, size in new.data.items() if (path := addresses.new(old) or "")}
            missing += [path for path, size in held.items() if size_of(to_path(path)) != size]
        repoint(connection.catalog, pointers)
        remove_all(spare)
    if missing:
        raise CalveError(
            f"The warehouse now works in {warehouse}, but {len(missing):,} of its files did not arrive whole, such as "
            f"{missing[0]}. Restore them before you delete the original."
        )
    return Relocation(str(warehouse), tuple(sorted(map(".".join, moved))))


def _corpora(moved: Mapping[Identifier, MovedTable]) -> dict[str, Path]:
    """The folder of each one's `documents`."""
    return {name[0]: each.folder for name, each in moved.items() if name[1:] == ("documents",) and each.folder.is_dir()}


def _readdress_receipts(documents: Path, addresses: Addresses) -> None:
    work = side_path(documents, "work")
    for entry, old in receipts.stored(work):
        if (new := addresses.receipt(old)) is None:
            remove(to_path(entry.path))
        elif new != old:
            receipts.save(work, receipts.key_of(entry), new)

"""Opens a catalog for its corpora, and tells a warehouse that is no longer where its tables say."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from pyiceberg.typedef import Identifier

from calve.catalog.connection import Connection, connect, warehouse_folder
from calve.catalog.errors import CalveError, UsageError
from calve.catalog.storage import to_path
from calve.tables.export_manifest import is_export
from calve.tables.table_columns import FIRST_TABLES, TABLE_NAMES


@dataclass(frozen=True)
class MovedTable:
    metadata_location: str
    old_warehouse: Path
    old_folder: Path
    folder: Path


def moved_tables(connection: Connection) -> dict[Identifier, MovedTable]:
    """Those whose files the catalog seeks where the warehouse used to be. Users' own tables may be among them."""
    if (warehouse := connection.warehouse) is None:
        return {}
    locations = connection.metadata_locations()
    folders = {
        name: Path(str(to_path(location))).parent.parent
        for name, location in locations.items()
        if location.startswith(("/", "file:"))
    }
    homes = {
        folder.parent.parent
        for name, folder in folders.items()
        if name[-1] in TABLE_NAMES and all((*name[:-1], table) in locations for table in FIRST_TABLES)
    }
    return {
        name: MovedTable(locations[name], old, folder, warehouse / folder.relative_to(old))
        for old in sorted(home for home in homes if home.resolve() != warehouse)
        for name, folder in folders.items()
        if folder.is_relative_to(old) and not (warehouse.is_relative_to(old) and folder.is_relative_to(warehouse))
    }


def open_catalog(
    warehouse: str | os.PathLike[str] | None, catalog: str | None, *, create: bool, read_only: bool = False
) -> Connection:
    """Refuses a new warehouse inside an export, and one that was moved."""
    folder = warehouse_folder(warehouse) if create and catalog is None else None
    around = (folder, *folder.parents) if folder and not (folder / "catalog.db").exists() else ()
    if export := next(filter(is_export, around), None):
        raise UsageError(
            f"{export} is an export. A warehouse in it would be handed over too, with every dropped document. "
            "Choose another folder."
        )
    connection = connect(warehouse, catalog, create=create, read_only=read_only)
    local = connection.as_warehouse()
    for table in moved_tables(local).values():
        if connection.warehouse or table.folder.is_dir():  # A named catalog's tables may always have been elsewhere.
            raise _moved(local, table.old_warehouse)
    return connection


def _moved(connection: Connection, old: Path) -> CalveError:
    return CalveError(
        f"The warehouse {connection.warehouse} was moved or copied from {old}, and its tables still name that path. "
        "To make it work where it is now, with no change to the old place, run:\n"
        f"calve relocate --warehouse {shlex.quote(str(connection.warehouse))}"
    )

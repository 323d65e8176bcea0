"""Opens the Iceberg catalog that holds the corpora."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.exceptions import NotInstalledError

from calve.catalog.errors import CalveError, UsageError
from calve.catalog.read_only import ReadOnlyCatalog
from calve.catalog.storage import to_location

_NAME = "calve"


class NoWarehouse(UsageError):
    pass


@dataclass(frozen=True)
class Connection:
    catalog: Catalog
    warehouse: Path | None
    """The folder, when the catalog is the SQLite file inside it."""

    def __str__(self) -> str:
        return f"catalog '{self.catalog.name}'" if self.warehouse is None else f"the warehouse {self.warehouse}"


def connect(
    warehouse: str | os.PathLike[str] | None, catalog: str | None, *, create: bool, read_only: bool = False
) -> Connection:
    if catalog is not None:
        from sqlalchemy.exc import DatabaseError

        if warehouse is not None:
            raise UsageError("Give a warehouse or a catalog, not both: a named catalog has its own warehouse.")
        try:
            return Connection(load_catalog(catalog), None)
        except (ValueError, NotInstalledError, DatabaseError, OSError) as error:
            raise UsageError(f"Cannot open catalog '{catalog}' from PyIceberg's configuration: {error}") from error

    folder = Path(warehouse or os.environ.get("CALVE_WAREHOUSE") or "warehouse").expanduser().resolve()
    database = folder / "catalog.db"
    if not create and not database.exists():
        raise NoWarehouse(f"There is no warehouse at {folder}. Make one with `calve run`, or give --warehouse.")
    return Connection(ReadOnlyCatalog(_NAME, database) if read_only else _open_sqlite(database), folder)


def _open_sqlite(database: Path, races: int = 2) -> Catalog:
    from pyiceberg.catalog.sql import SqlCatalog
    from sqlalchemy.exc import DatabaseError

    database.parent.mkdir(parents=True, exist_ok=True)
    try:
        return SqlCatalog(
            _NAME, uri=f"sqlite:///{quote(str(database))}?timeout=60", warehouse=to_location(database.parent)
        )
    except DatabaseError as error:
        # Two first runs race to create the catalog's two tables, and a run can lose both races.
        if races and "already exists" in str(error):
            return _open_sqlite(database, races - 1)
        raise CalveError(f"Cannot open {database}: {error.orig}") from error

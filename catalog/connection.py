"""Opens the Iceberg catalog that holds the corpora."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import NotInstalledError
from sqlalchemy.exc import DatabaseError, OperationalError

from calve.catalog.errors import CalveError, UsageError
from calve.catalog.storage import to_location


class NoWarehouse(UsageError):
    pass


@dataclass(frozen=True)
class Connection:
    catalog: Catalog
    warehouse: Path | None
    """The folder, when the catalog is the SQLite file inside it."""

    def __str__(self) -> str:
        return f"catalog '{self.catalog.name}'" if self.warehouse is None else f"the warehouse {self.warehouse}"


def connect(warehouse: str | os.PathLike[str] | None, catalog: str | None, *, create: bool) -> Connection:
    if catalog is not None:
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
    folder.mkdir(parents=True, exist_ok=True)
    settings = {"uri": f"sqlite:///{quote(str(database))}?timeout=60", "warehouse": to_location(folder)}
    try:
        return Connection(_open_sqlite(settings), folder)
    except DatabaseError as error:
        raise CalveError(f"Cannot open {database}: {error.orig}") from error


def _open_sqlite(settings: dict[str, str]) -> SqlCatalog:
    # Two first runs race to create the catalog's two tables, and a run can lose both races.
    for _ in range(2):
        try:
            return SqlCatalog("calve", **settings)
        except OperationalError as error:
            if "already exists" not in str(error):
                raise
    return SqlCatalog("calve", **settings)

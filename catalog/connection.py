"""Opens the Iceberg catalog that holds the corpora."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.exceptions import NotInstalledError, RESTError
from pyiceberg.typedef import Identifier
from tenacity import retry, retry_if_exception_message, stop_after_attempt

from calve.catalog.errors import AccessRefused, CalveError, UsageError
from calve.catalog.outages import guard, patient, without_passwords
from calve.catalog.read_only import ReadOnlyCatalog
from calve.catalog.storage import to_location, user_path

_NAME = "calve"
# Two first runs race to create the catalog's two tables, and a run can lose both races.
_despite_races = retry(
    retry=retry_if_exception_message(match="(?s).*already exists.*"), stop=stop_after_attempt(3), reraise=True
)


class NoWarehouse(UsageError):
    pass


@dataclass(frozen=True)
class Connection:
    catalog: Catalog
    warehouse: Path | None
    """The folder, when the catalog is the SQLite file inside it."""

    def __str__(self) -> str:
        return f"catalog '{self.catalog.name}'" if self.warehouse is None else f"the warehouse {self.warehouse}"

    def as_warehouse(self) -> "Connection":
        """A named catalog may be a warehouse's own file."""
        given = str(self.catalog.properties.get("uri")).partition("?")[0]
        if self.warehouse or self.catalog.name != _NAME or not re.fullmatch(r"sqlite:///(.*/)?catalog\.db", given):
            return self
        return Connection(self.catalog, Path(unquote(given.removeprefix("sqlite:///"))).resolve().parent)

    def metadata_locations(self) -> dict[Identifier, str]:
        """What a warehouse's catalog says of each table. None of the files is opened."""
        return ReadOnlyCatalog(_NAME, self.warehouse / "catalog.db").locations() if self.warehouse else {}


def connect(
    warehouse: str | os.PathLike[str] | None, catalog: str | None, *, create: bool, read_only: bool = False
) -> Connection:
    if catalog is not None:
        if warehouse is not None:
            raise UsageError("Give a warehouse or a catalog, not both: a named catalog has its own warehouse.")
        return Connection(_open_named(catalog), None)

    folder = warehouse_folder(warehouse)
    database = folder / "catalog.db"
    if not create and not database.exists():
        raise NoWarehouse(
            f"There is no warehouse at {folder}. Give --warehouse if it is elsewhere. `calve run` makes one."
        )
    return Connection(ReadOnlyCatalog(_NAME, database) if read_only else _open_sqlite(database), folder)


def warehouse_folder(warehouse: str | os.PathLike[str] | None) -> Path:
    given = os.fspath(warehouse or os.environ.get("CALVE_WAREHOUSE") or "warehouse")
    if "://" in given:
        raise UsageError(
            f"A --warehouse is a local folder, since it holds its own catalog. To keep tables in {given}, make that "
            "the `warehouse` of a catalog in ~/.pyiceberg.yaml, and give --catalog NAME."
        )
    if (folder := user_path(given).resolve()).is_file():
        raise UsageError(f"{folder} is a file, and a warehouse is a folder.")
    return folder


def _open_named(name: str) -> Catalog:
    from sqlalchemy.exc import SQLAlchemyError

    try:
        # A stage can outlast a pooled connection.
        catalog = patient(_despite_races(load_catalog), name, "connect", is_repeatable=False)(
            name, pool_pre_ping="true"
        )
        catalog.properties.setdefault("s3.request-timeout", "60")  # pyarrow's 3 seconds are too few for a busy store.
        return _with_vended_keys(guard(catalog))
    except AccessRefused as refusal:
        raise UsageError(str(refusal)) from None
    except (ValueError, ImportError, NotInstalledError, SQLAlchemyError, RESTError, OSError) as error:
        hint = ' In calve\'s folder, run: pip install ".[postgres]"' if "psycopg" in str(error) else ""
        problem = without_passwords(str(error).strip().partition("\n")[0])
        raise UsageError(f"Cannot open catalog '{name}' from PyIceberg's configuration: {problem}{hint}") from None


def _with_vended_keys(catalog: Catalog) -> Catalog:
    from calve.catalog.credentials import renew_vended

    return renew_vended(catalog) if catalog.properties.get("uri", "").startswith("http") else catalog


def _open_sqlite(database: Path) -> Catalog:
    from sqlalchemy.exc import DatabaseError

    from calve.catalog.sql_catalog import CachingSqlCatalog

    database.parent.mkdir(parents=True, exist_ok=True)
    try:
        uri = f"sqlite:///{quote(str(database))}?timeout=60"
        return guard(_despite_races(CachingSqlCatalog)(_NAME, uri=uri, warehouse=to_location(database.parent)))
    except DatabaseError as error:
        raise CalveError(f"Cannot open {database}: {error.orig}") from error

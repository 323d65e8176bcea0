"""A warehouse's catalog, for questions. It cannot write, and it spares them the imports of SQLAlchemy and Arrow."""

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.io import FileIO, InputFile, InputStream, OutputFile, load_file_io
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import Table
from pyiceberg.typedef import Identifier

from calve.catalog.errors import CalveError
from calve.catalog.metadata_cache import metadata_at
from calve.catalog.storage import to_path


class ReadOnlyCatalog(NoopCatalog):
    """Reads `iceberg_tables`, which PyIceberg's SQL catalog and Iceberg's JDBC catalog have in common."""

    def __init__(self, name: str, database: Path) -> None:
        super().__init__(name)
        self._database = database

    def list_namespaces(self, namespace: str | Identifier = ()) -> list[Identifier]:
        return sorted({identifier[:-1] for identifier in self.locations()})

    def list_tables(self, namespace: str | Identifier) -> list[Identifier]:
        return [each for each in self.locations() if each[:-1] == self.identifier_to_tuple(namespace)]

    def load_table(self, identifier: str | Identifier) -> Table:
        identifier = self.identifier_to_tuple(identifier)
        if (location := self.locations().get(identifier)) is None:
            raise NoSuchTableError(f"Table does not exist: {'.'.join(identifier)}")
        io = _ReadingIO()
        metadata = metadata_at(location, lambda: FromInputFile.table_metadata(io.new_input(location)))
        return Table(identifier, metadata, location, io, self)

    def locations(self) -> dict[Identifier, str]:
        """Of each table's metadata file."""
        query = "SELECT table_namespace, table_name, metadata_location FROM iceberg_tables WHERE catalog_name = ?"
        try:
            # Not mode=ro, which could not roll back what a killed writer left.
            with closing(sqlite3.connect(f"file:{quote(str(self._database))}?mode=rw", timeout=60, uri=True)) as store:
                rows = store.execute(query, [self.name]).fetchall()
        except sqlite3.Error as error:
            if "no such table" in str(error):
                return {}
            raise CalveError(f"Cannot open {self._database}: {error}") from error
        return {(*namespace.split("."), name): location for namespace, name, location in rows}


class _ReadingIO(FileIO):
    def new_input(self, location: str) -> InputFile:
        is_local = location.startswith(("/", "file:"))
        return _LocalFile(location) if is_local else load_file_io({}, location).new_input(location)

    def new_output(self, location: str) -> OutputFile:
        raise NotImplementedError("This catalog only reads.")

    def delete(self, location: str | InputFile | OutputFile) -> None:
        raise NotImplementedError("This catalog only reads.")


class _LocalFile(InputFile):
    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._path = Path(str(to_path(location)))

    def __len__(self) -> int:
        return self._path.stat().st_size

    def exists(self) -> bool:
        return self._path.exists()

    def open(self, seekable: bool = True) -> InputStream:
        return self._path.open("rb")

"""PyIceberg's SQL catalog. It always asks which metadata file is current, but parses each at most once."""

from functools import partial

from pyiceberg.catalog.sql import IcebergTables, SqlCatalog
from pyiceberg.io import FileIO
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata

from calve.catalog.metadata_cache import metadata_at


class CachingSqlCatalog(SqlCatalog):
    def _convert_orm_to_iceberg(self, orm_table: IcebergTables) -> Table:
        location, load = orm_table.metadata_location or "", partial(super()._convert_orm_to_iceberg, orm_table)
        metadata = metadata_at(location, lambda: load().metadata)
        identifier = (*self.identifier_to_tuple(orm_table.table_namespace), orm_table.table_name)
        return Table(identifier, metadata, location, self._load_file_io(metadata.properties, location), self)

    @staticmethod
    def _write_metadata(metadata: TableMetadata, io: FileIO, metadata_path: str) -> None:
        SqlCatalog._write_metadata(metadata, io, metadata_path)
        metadata_at(metadata_path, lambda: metadata)

"""Points a catalog's tables at metadata files that were written whole, which no commit can do."""

from collections.abc import Mapping

from pyiceberg.catalog import Catalog
from pyiceberg.catalog.sql import IcebergTables, SqlCatalog
from pyiceberg.typedef import Identifier
from sqlalchemy import update
from sqlalchemy.orm import Session

from calve.catalog.errors import ConflictError
from calve.catalog.outages import patient
from calve.catalog.storage import check_leases

Pointers = Mapping[Identifier, tuple[str, str]]
"""For each table, the metadata file that it must still have, and the one that it is to have."""
_CHANGED = "A tag or a commit was added meanwhile, so no table was changed. Run the command again."


def repoint(catalog: Catalog, pointers: Pointers) -> None:
    """All change at once in a SQL catalog. In any other, the first table is absent while the others change."""
    check_leases()
    if pointers:
        way = _in_one_transaction if isinstance(catalog, SqlCatalog) else _one_by_one
        patient(way, catalog.name, "drop and register a table", is_repeatable=False)(catalog, pointers)


def _in_one_transaction(catalog: SqlCatalog, pointers: Pointers) -> None:
    with Session(catalog.engine) as session, session.begin():
        for (*namespace, name), (old, new) in pointers.items():
            row = update(IcebergTables).filter_by(
                catalog_name=catalog.name, table_namespace=".".join(namespace), table_name=name, metadata_location=old
            )
            change = row.values(metadata_location=new, previous_metadata_location=None)
            if session.connection().execute(change).rowcount != 1:
                raise ConflictError(_CHANGED)


def _one_by_one(catalog: Catalog, pointers: Pointers) -> None:
    if any(catalog.load_table(name).metadata_location != old for name, (old, _) in pointers.items()):
        raise ConflictError(_CHANGED)
    first, *others = pointers
    catalog.drop_table(first)
    for name in others:
        catalog.drop_table(name)
        catalog.register_table(name, pointers[name][1])
    catalog.register_table(first, pointers[first][1])

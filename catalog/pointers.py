"""Points a SQL catalog's tables at metadata files that were written whole, all in one transaction."""

from collections.abc import Mapping

from pyiceberg.catalog import Catalog
from pyiceberg.catalog.sql import IcebergTables, SqlCatalog
from pyiceberg.typedef import Identifier
from sqlalchemy import update
from sqlalchemy.orm import Session

from calve.catalog.errors import ConflictError
from calve.catalog.outages import patient
from calve.catalog.storage import check_leases


def repoint(catalog: Catalog, pointers: Mapping[Identifier, tuple[str, str]]) -> None:
    """Each table has the metadata file that it must still have, and the one that it is to have."""

    def change() -> None:
        assert isinstance(catalog, SqlCatalog)
        with Session(catalog.engine) as session, session.begin():
            for (*namespace, name), (old, new) in pointers.items():
                row = update(IcebergTables).filter_by(
                    catalog_name=catalog.name,
                    table_namespace=".".join(namespace),
                    table_name=name,
                    metadata_location=old,
                )
                statement = row.values(metadata_location=new, previous_metadata_location=None)
                if session.connection().execute(statement).rowcount != 1:
                    raise ConflictError("A tag or a commit was added meanwhile, so no table was changed. Run it again.")

    check_leases()
    patient(change, catalog.name, "change a table", is_repeatable=False)()

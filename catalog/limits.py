"""The catalogs and stores that cannot hold a corpus. They are refused by name, before any work."""

import re

from pyiceberg.catalog import Catalog
from pyiceberg.table import Table

from calve.catalog.errors import AccessRefused, UsageError
from calve.catalog.storage import is_in_s3, size_of, to_path

_STORES = {
    "gs|gcs": "Google Cloud Storage",
    "abfss?|wasbs?": "Azure's storage",
    "hdfs|viewfs": "HDFS",
    "oss": "Alibaba's OSS",
}
_S3_TABLES = "Amazon S3 Tables, where calve could not list or delete its files, and where tags stop the maintenance"


def check_catalog(catalog: Catalog) -> None:
    """By what the configuration says. The `warehouse` of a REST catalog may be a mere name."""
    given = {key: str(value) for key, value in catalog.properties.items()}
    if given.get("nessie.is-nessie-catalog", "").lower() == "true":
        raise UsageError(
            f"Catalog '{catalog.name}' is Nessie, which keeps no branch or tag of an Iceberg table but main. "
            "calve's runs and versions need those. Use another REST catalog, PostgreSQL or Glue."
        )
    if re.search(r"^arn:[\w-]+:s3tables:|\bs3tablescatalog/", f"{given.get('warehouse')} {given.get('glue.id')}"):
        raise _refusal(catalog, _S3_TABLES)


def check_warehouse(catalog: Catalog) -> None:
    """For a new namespace. One that exists may have a location of its own."""
    if store := _named_store(str(catalog.properties.get("warehouse"))):
        raise _refusal(catalog, store)


def check_location(table: Table) -> None:
    location = table.location()
    if is_in_s3(location):
        if location.split("/")[2].endswith("--table-s3"):
            raise _refusal(table.catalog, _S3_TABLES)
    elif re.match(r"(?!file:)[\w+.-]+://", location):
        raise _refusal(table.catalog, _named_store(location) or location)


def check_signing(table: Table) -> None:
    """pyarrow signs its own requests. It may have keys from elsewhere, so only the store can tell."""
    given = table.io.properties
    if "s3.signer" in given or str(given.get("s3.remote-signing-enabled")).lower() == "true":
        try:
            size_of(to_path(table.metadata_location))
        except AccessRefused:
            raise UsageError(
                f"Catalog '{table.catalog.name}' offers remote signing for {table.location()}, which calve cannot use. "
                "Have it vend credentials, or give `s3.access-key-id` and `s3.secret-access-key` in its configuration."
            ) from None


def _named_store(location: str) -> str | None:
    return next(
        (f"{name} ({location})" for schemes, name in _STORES.items() if re.match(f"({schemes})://", location)), None
    )


def _refusal(catalog: Catalog, store: str) -> UsageError:
    return UsageError(
        f"Catalog '{catalog.name}' keeps its tables in {store}. "
        "A corpus must be in a folder, or in an ordinary bucket of S3 or of a store with its API."
    )

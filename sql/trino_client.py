"""Runs plain SQL on a Trino server."""

import getpass
import os
from collections.abc import Generator
from contextlib import closing
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from calve.catalog.errors import CalveError, UsageError
from calve.tables.columns import cast_column

_BATCH_ROWS = 2048


def trino_catalog(address: str | None, default: str) -> str:
    return unquote(urlsplit(address or "").path.strip("/")) or default


def trino_batches(sql: str, schema: pa.Schema, address: str | None) -> Generator[pa.RecordBatch, None, None]:
    parts = urlsplit(address or "")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.password:
        raise UsageError(
            "Give Trino's address, with --address or $CALVE_TRINO, as http://[USER@]HOST:PORT[/CATALOG]. "
            "A password goes in $TRINO_PASSWORD."
        )
    try:
        import trino
    except ImportError:
        raise UsageError('Trino needs the trino package. In calve\'s folder, run: pip install ".[trino]"') from None

    user, password = unquote(parts.username or "") or getpass.getuser(), os.environ.get("TRINO_PASSWORD")
    login = trino.auth.BasicAuthentication(user, password) if password else None
    server = {"host": parts.hostname, "port": parts.port, "http_scheme": parts.scheme}
    try:
        with (
            trino.dbapi.connect(**server, user=user, auth=login, timezone="UTC") as link,
            closing(link.cursor()) as cursor,
        ):
            cursor.execute(sql)
            while rows := cursor.fetchmany(_BATCH_ROWS):
                columns = map(pa.array, zip(*rows, strict=True))
                yield pa.RecordBatch.from_arrays(list(map(cast_column, columns, schema.types)), schema=schema)
    except (trino.exceptions.Error, trino.exceptions.HttpError, OSError) as error:
        raise CalveError(f"Trino failed: {getattr(error, 'message', error)}") from None

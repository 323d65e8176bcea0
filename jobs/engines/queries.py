"""Users' queries on Spark and Trino."""

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import pyarrow as pa

from calve.catalog.connection import Connection
from calve.catalog.engine_settings import engine_name, spark_settings, trino_settings
from calve.catalog.errors import UsageError, suggestion
from calve.catalog.refs import Ref
from calve.jobs.engines.spark_query import spark_batches
from calve.sql.dialects.portable_functions import SPARK, TRINO
from calve.sql.plain_sql import PlainQuery, plain_query
from calve.sql.trino_client import trino_batches, trino_catalog
from calve.tables.corpus import CorpusTables

Warn = Callable[[str], None]


def settings_for(connection: Connection, engine: str) -> dict[str, str]:
    return spark_settings(connection, with_secrets=False) if _checked(engine) == SPARK else trino_settings(connection)


def plain_sql(
    home: CorpusTables, query: str, at: Ref | None, engine: str, address: str | None, warn: Warn
) -> PlainQuery:
    name = engine_name(home.connection)
    catalog = trino_catalog(_trino_address(address), name) if _checked(engine) == TRINO else name
    plain = plain_query(home.connection, home, query, at, engine, catalog)
    for doubt in plain.translated.doubts:
        warn(f"{engine.title()} may answer otherwise than DuckDB for {doubt}.")
    return plain


@contextmanager
def query_engine(
    home: CorpusTables, query: str, at: Ref | None, engine: str, address: str | None, warn: Warn
) -> Iterator[pa.RecordBatchReader]:
    settings_for(home.connection, engine)  # Refuses a catalog that the engine cannot read.
    plain = plain_sql(home, query, at, engine, address, warn)
    if engine == TRINO:
        batches = trino_batches(plain.translated.sql, plain.schema, _trino_address(address))
    else:
        batches = spark_batches(
            plain.translated.sql, plain.schema, address, spark_settings(home.connection, with_secrets=True)
        )
    with closing(batches):
        first = list(itertools.islice(batches, 1))  # So that a failure comes before any output.
        yield pa.RecordBatchReader.from_batches(plain.schema, itertools.chain(first, batches))


def _checked(engine: str) -> str:
    if engine not in (SPARK, TRINO):
        raise UsageError(f"There is no engine '{engine}' for this. {suggestion(engine, (SPARK, TRINO))}")
    return engine


def _trino_address(address: str | None) -> str | None:
    return address or os.environ.get("CALVE_TRINO")

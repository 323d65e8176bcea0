"""Deals rows about the whole corpus out to a file for each shard."""

from collections.abc import Callable, Iterable

import pyarrow as pa

from calve.catalog.storage import StoredPath
from calve.sql.duck import Database
from calve.tables.batching import by_label
from calve.tables.files import ShardFile, ShardWriter

Conform = Callable[[pa.Table], pa.Table]
_BATCH_ROWS = 2048


def query_slices(
    database: Database, query: str, folder: StoredPath, schema: pa.Schema, conform: Conform
) -> list[ShardFile]:
    return write_slices(
        folder, schema, conform, "shard", map(pa.table, database.sql(query).to_arrow_reader(_BATCH_ROWS))
    )


def write_slices(
    folder: StoredPath, schema: pa.Schema, conform: Conform, by: str, tables: Iterable[pa.Table]
) -> list[ShardFile]:
    """The rows are in order of their shard, which is the column `by`."""
    files = []
    for shard, pieces in by_label((rows[by].to_numpy(), rows.drop_columns(by)) for rows in tables):
        with ShardWriter(folder, shard, schema) as writer:
            for rows in pieces:
                writer.write(conform(rows))
        assert writer.file is not None
        files.append(writer.file)
    return files

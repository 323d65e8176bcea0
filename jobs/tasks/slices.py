"""Deals the rows of a query over the whole corpus out to a file for each shard."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from calve.catalog.storage import StoredPath
from calve.sql.duck import Database
from calve.tables.batching import by_label
from calve.tables.files import ShardFile, ShardWriter

_BATCH_ROWS = 2048


def write_slices(
    database: Database,
    query: str,
    folder: StoredPath,
    schema: pa.Schema,
    conform: Callable[[pa.Table], pa.Table] = lambda rows: rows,
) -> Iterator[ShardFile]:
    """The query is ordered by its column `shard`."""
    reader = database.sql(query).to_arrow_reader(_BATCH_ROWS)
    for shard, pieces in by_label((rows["shard"].to_numpy(), pa.table(rows).drop_columns("shard")) for rows in reader):
        with ShardWriter(folder, shard, schema) as writer:
            for rows in pieces:
                writer.write(conform(rows))
        assert writer.file is not None
        yield writer.file

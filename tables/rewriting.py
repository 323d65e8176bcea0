"""The only changes that are made to stored rows. `gc` and `purge` make them, in copies of the files."""

from collections.abc import Callable, Mapping

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table import Table
from pyiceberg.table.refs import MAIN_BRANCH

from calve.catalog.storage import StoredPath
from calve.tables.files import ShardFile, ShardWriter, open_parquet, read_row_groups, reading
from calve.tables.snapshots import commit_files, files_of

Change = Callable[[pa.Table], pa.Table]


def rewrite_file(folder: StoredPath, file: ShardFile, change: Change) -> ShardFile | None:
    """A file of the changed rows, or None if none is left."""
    with reading(file.path), open_parquet(file.path) as parquet:
        schema = parquet.schema_arrow
    with ShardWriter(folder, file.shard, schema) as writer:
        for rows in read_row_groups(file.path):
            writer.write(change(rows))
    return writer.file


def replace_files(table: Table, replacements: Mapping[ShardFile, ShardFile | None]) -> None:
    if replacements:
        parent = table.refresh().current_snapshot()
        files = list(filter(None, (replacements.get(file, file) for file in files_of(table, parent))))
        schema_id = table.metadata.current_schema_id
        commit_files(table, files, parent=parent, schema_id=schema_id, branch=MAIN_BRANCH, summary={})


def without_values(column: str, values: pa.Array, rows: pa.Table) -> pa.Table:
    return rows.filter(pc.invert(pc.is_in(rows[column], values)))

"""A snapshot as DuckDB reads it. This is apart from `duck`, which workers import without PyIceberg."""

from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot

from calve.sql.duck import Stored
from calve.tables.schemas import columns_at
from calve.tables.snapshots import files_of


def stored_at(table: Table, snapshot: Snapshot | None) -> Stored:
    return Stored(columns_at(table, snapshot), tuple(files_of(table, snapshot)))

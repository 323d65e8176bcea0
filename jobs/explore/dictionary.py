"""The column dictionary of one snapshot."""

from dataclasses import dataclass

from calve.jobs.explore.view import SnapshotView
from calve.tables.column_history import added_by
from calve.tables.columns import INGEST, STRUCTURE, TEXT


@dataclass(frozen=True)
class ColumnEntry:
    name: str
    type: str
    stage: str | None
    """The first stage that has the column."""
    description: str


def column_dictionary(view: SnapshotView) -> list[ColumnEntry]:
    stages = added_by(view.corpus.documents, view.snapshot) | dict.fromkeys([TEXT.name, STRUCTURE.name], INGEST)
    columns = [*view.columns().values(), TEXT, STRUCTURE]
    entries = [ColumnEntry(column.name, column.type, stages.get(column.name), column.description) for column in columns]
    return sorted(entries, key=lambda entry: entry.stage != INGEST)

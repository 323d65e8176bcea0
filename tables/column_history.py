"""Which versions and stages have a column."""

from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.refs import resolve, version_of, versions
from calve.tables.history import lineage, stage_name
from calve.tables.schemas import columns_at


def added_by(table: Table, snapshot: Snapshot) -> dict[str, str]:
    """For each of a snapshot's columns, the first of its stages that had it."""
    stages = reversed(lineage(table, snapshot))
    return {column.name: stage_name(stage) or "" for stage in stages for column in columns_at(table, stage)}


def whereabouts(table: Table, snapshot: Snapshot, name: str) -> str | None:
    """A sentence on where to find a column that `snapshot` lacks. None if no version has it."""
    name = name.lower()
    finals = {version: resolve(table.metadata, version) for version in versions(table.metadata)}
    having = [v for v, final in finals.items() if any(column.name == name for column in columns_at(table, final))]
    if not having:
        return None
    for version in reversed(having):
        if snapshot in lineage(table, finals[version]):
            stage = added_by(table, finals[version])[name]
            return f"It appears later in {version}, from stage '{stage}' on: use --at {version}/{stage}."
    first, last = having[0], having[-1]
    stage = added_by(table, finals[first]).get(name, "")
    origin = f"It first appeared in {first}" + (f", from stage '{stage}'" if stage else "")
    own = version_of(table.metadata, snapshot.snapshot_id)
    if own is not None and int(own[1:]) > int(last[1:]):
        return f"{origin}, and was last in {last}: use --at {last}."
    return f"{origin}: use --at {first}."

"""Which snapshots a corpus keeps, and the commits that let the others go."""

from collections.abc import Collection, Iterable, Sequence

from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.table.update import RemoveSnapshotRefUpdate, RemoveSnapshotsUpdate, TableUpdate

from calve.catalog.commits import commit
from calve.tables import history
from calve.tables.columns import INGEST


def kept_snapshots(table: Table, released: Collection[str] = ()) -> list[Snapshot]:
    """What the refs name, but for the `released` ones, with the stages that led there. Oldest first."""
    kept = set()
    for target in {ref.snapshot_id for name, ref in table.metadata.refs.items() if name not in released}:
        snapshot = table.snapshot_by_id(target)
        assert snapshot is not None
        kept |= {
            each.snapshot_id for each in (*history.compactions(table, snapshot), *history.lineage(table, snapshot))
        }
    found = (snapshot for snapshot in table.snapshots() if snapshot.snapshot_id in kept)
    return sorted(found, key=lambda snapshot: snapshot.sequence_number or 0)


def last_snapshots(snapshots: Sequence[Snapshot]) -> list[Snapshot]:
    """Those that no other one goes on from."""
    followed = {each.parent_snapshot_id for each in snapshots if history.stage_name(each) not in (None, INGEST)}
    return [each for each in snapshots if each.snapshot_id not in followed]


def removal(table: Table, kept: Iterable[Snapshot]) -> list[TableUpdate]:
    others = {each.snapshot_id for each in table.snapshots()} - {each.snapshot_id for each in kept}
    return [RemoveSnapshotsUpdate(snapshot_ids=sorted(others))] if others else []


def expire(table: Table, released: Collection[str] = ()) -> None:
    """Removes the `released` refs, and every snapshot that is then not kept."""

    def decide() -> list[TableUpdate]:
        refs = [RemoveSnapshotRefUpdate(ref_name=name) for name in released if name in table.metadata.refs]
        return [*refs, *removal(table, kept_snapshots(table, released))]

    commit(table, decide)

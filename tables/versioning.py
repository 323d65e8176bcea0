"""Users' own changes to refs: tags, and going back to a version."""

from dataclasses import dataclass

from pyiceberg.table import Table
from pyiceberg.table.refs import MAIN_BRANCH

from calve.catalog.errors import UsageError, suggestion
from calve.catalog.publish import add_tag, publish, remove_ref, tag_conflict
from calve.catalog.refs import Ref, check_ref_name, version_of, versions
from calve.tables import history


@dataclass(frozen=True)
class NamedRef:
    """A tag or a branch. `version` is None when its snapshot was never published."""

    name: str
    kind: str
    snapshot_id: int
    version: str | None


@dataclass(frozen=True)
class Rollback:
    """`version` is now current, and holds what `rollback_to` holds. It is a new one if `main` has `changed`."""

    version: str
    snapshot_id: int
    rollback_to: str
    changed: bool


def named_refs(table: Table) -> list[NamedRef]:
    """Every ref but `main`, the versions and their stages."""
    metadata = table.metadata
    own = {MAIN_BRANCH, *versions(metadata)}
    return [
        NamedRef(name, ref.snapshot_ref_type.value, ref.snapshot_id, version_of(metadata, ref.snapshot_id))
        for name, ref in sorted(metadata.refs.items())
        if name.partition("/")[0] not in own
    ]


def tag_snapshot(table: Table, name: str, at: Ref | None) -> NamedRef:
    check_ref_name(name, "tag")
    snapshot_id = history.before_compaction(table, history.published_snapshot(table, at)).snapshot_id
    if conflict := tag_conflict(table.metadata, name, snapshot_id):
        raise UsageError(conflict)
    add_tag(table, name, snapshot_id)
    return next(ref for ref in named_refs(table) if ref.name == name)


def delete_ref(table: Table, name: str) -> NamedRef:
    refs = {ref.name: ref for ref in named_refs(table)}
    if name not in refs and name in table.metadata.refs:
        raise UsageError(f"'{name}' is calve's own, and cannot be deleted. To undo a version, use `calve rollback`.")
    if name not in refs:
        raise UsageError(f"There is no tag or branch '{name}'. {suggestion(name, refs)}")
    remove_ref(table, name)
    return refs[name]


def roll_back(table: Table, to: Ref) -> Rollback:
    """Publishes a version's snapshot again.

    It gets a new number, so that `main` is always the newest version and the log tells what was current when.
    """
    names = versions(table.metadata)
    snapshot = history.before_compaction(table, history.published_snapshot(table, to))
    version = str(to) if to in names else version_of(table.metadata, snapshot.snapshot_id)
    if version is None:
        raise UsageError(
            f"{to} was never a published version, so it may not have passed its audits. Run its job to publish it, "
            f"or go back to one of: {', '.join(names[:-6:-1]) or 'none yet'}."
        )
    history.check_not_blanked(snapshot, version)
    main = table.current_snapshot()
    assert main is not None
    if history.before_compaction(table, main).snapshot_id == snapshot.snapshot_id:
        return Rollback(
            version_of(table.metadata, snapshot.snapshot_id) or version, snapshot.snapshot_id, version, False
        )
    stages = {history.stage_result(each).name: each.snapshot_id for each in history.lineage(table, snapshot)}
    published = publish(table, stages, began_at=main.snapshot_id, rollback_to=version)
    return Rollback(published, snapshot.snapshot_id, version, True)

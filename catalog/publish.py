"""Moves `main` and tags a version, in one commit; and sets the refs that users name."""

import time
from collections.abc import Mapping

from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.table.update import RemoveSnapshotRefUpdate, SetCurrentSchemaUpdate, SetPropertiesUpdate, TableUpdate

from calve.catalog.commits import commit, ref_target, set_branch, set_tag
from calve.catalog.errors import ConflictError
from calve.catalog.refs import PUBLISHED, ROLLBACK, published_versions, resolve, versions


def publish(
    table: Table,
    stages: Mapping[str, int],
    *,
    began_at: int | None,
    branch: str | None = None,
    tag: str | None = None,
    rollback_to: str | None = None,
) -> str:
    """Makes the last of `stages` the next version, provided that `main` is still at `began_at`. `branch` goes."""
    snapshot_id = list(stages.values())[-1]
    version = ""

    def decide() -> list[TableUpdate]:
        nonlocal version
        metadata = table.metadata
        if ref_target(metadata, MAIN_BRANCH) != began_at:
            raise ConflictError(
                "Another run published while this one worked, so this one published nothing. "
                "Run it again to publish after the other: finished work is reused."
            )
        version = next_version(metadata)
        properties = {PUBLISHED + version: str(int(time.time() * 1000))}
        return [
            SetCurrentSchemaUpdate(schema_id=resolve(metadata, snapshot_id).schema_id),
            set_branch(MAIN_BRANCH, snapshot_id),
            set_tag(version, snapshot_id),
            # Snapshot expiry, by any engine, spares only what a ref names.
            *(set_tag(f"{version}/{stage}", stage_snapshot) for stage, stage_snapshot in stages.items()),
            SetPropertiesUpdate(updates=properties | ({ROLLBACK + version: rollback_to} if rollback_to else {})),
            *_new_tag(metadata, tag, snapshot_id),
            *_without(metadata, branch),
        ]

    commit(table, decide)
    return version


def next_version(metadata: TableMetadata) -> str:
    # A version whose tag someone removed still had a meaning, so its number is not given out again.
    numbers = (int(version[1:]) for version in (*versions(metadata), *published_versions(metadata)))
    return f"v{max(numbers, default=0) + 1}"


def add_tag(table: Table, tag: str, snapshot_id: int) -> None:
    commit(table, lambda: _new_tag(table.metadata, tag, snapshot_id))


def move_branch(
    table: Table, branch: str, snapshot_id: int, *, replacing: str | None = None, tag: str | None = None
) -> None:
    def decide() -> list[TableUpdate]:
        metadata = table.metadata
        if is_tag(metadata, branch):
            raise ConflictError(f"'{branch}' has become a tag, and tags never move. Choose another --branch.")
        moved = [] if ref_target(metadata, branch) == snapshot_id else [set_branch(branch, snapshot_id)]
        return [*moved, *_new_tag(metadata, tag, snapshot_id), *_without(metadata, replacing)]

    commit(table, decide)


def remove_ref(table: Table, name: str) -> None:
    commit(table, lambda: _without(table.metadata, name))


def is_tag(metadata: TableMetadata, name: str) -> bool:
    return name in metadata.refs and metadata.refs[name].snapshot_ref_type == SnapshotRefType.TAG


def tag_conflict(metadata: TableMetadata, tag: str, snapshot_id: int | None) -> str | None:
    """Why the tag cannot name this snapshot, which is None if it has yet to be made."""
    if tag not in metadata.refs:
        return None
    if not is_tag(metadata, tag):
        return f"'{tag}' is a branch. Choose another name for the tag."
    if ref_target(metadata, tag) != snapshot_id:
        return f"The tag '{tag}' already names another snapshot, and tags never move. Choose another."
    return None


def _new_tag(metadata: TableMetadata, tag: str | None, snapshot_id: int) -> list[TableUpdate]:
    if tag is not None and (conflict := tag_conflict(metadata, tag, snapshot_id)):
        raise ConflictError(conflict)
    return [] if tag is None or tag in metadata.refs else [set_tag(tag, snapshot_id)]


def _without(metadata: TableMetadata, name: str | None) -> list[TableUpdate]:
    return [RemoveSnapshotRefUpdate(ref_name=name)] if name is not None and name in metadata.refs else []

"""Moves `main` and tags a version, in one commit."""

import time
from collections.abc import Mapping

from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.update import RemoveSnapshotRefUpdate, SetCurrentSchemaUpdate, SetPropertiesUpdate, TableUpdate

from calve.catalog.commits import commit, ref_target, set_branch, set_tag
from calve.catalog.errors import ConflictError
from calve.catalog.refs import PUBLISHED, resolve, versions


def publish(table: Table, stages: Mapping[str, int], *, began_at: int | None, branch: str, tag: str | None) -> str:
    """Makes the last of `stages` the next version, provided that `main` is still at `began_at`."""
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
        version = f"v{max(_used_version_numbers(metadata), default=0) + 1}"
        updates: list[TableUpdate] = [
            SetCurrentSchemaUpdate(schema_id=resolve(metadata, snapshot_id).schema_id),
            set_branch(MAIN_BRANCH, snapshot_id),
            set_tag(version, snapshot_id),
            # Snapshot expiry, by any engine, spares only what a ref names.
            *(set_tag(f"{version}/{stage}", stage_snapshot) for stage, stage_snapshot in stages.items()),
            SetPropertiesUpdate(updates={PUBLISHED + version: str(int(time.time() * 1000))}),
            *_new_tag(metadata, tag, snapshot_id),
        ]
        if branch in metadata.refs:
            updates.append(RemoveSnapshotRefUpdate(ref_name=branch))
        return updates

    commit(table, decide)
    return version


def add_tag(table: Table, tag: str, snapshot_id: int) -> None:
    commit(table, lambda: _new_tag(table.metadata, tag, snapshot_id))


def _used_version_numbers(metadata: TableMetadata) -> list[int]:
    # A version whose tag someone removed still had a meaning, so its number is not given out again.
    recorded = [key.removeprefix(PUBLISHED) for key in metadata.properties if key.startswith(PUBLISHED)]
    return [int(version[1:]) for version in (*versions(metadata), *recorded)]


def _new_tag(metadata: TableMetadata, tag: str | None, snapshot_id: int) -> list[TableUpdate]:
    if tag is None or ref_target(metadata, tag) == snapshot_id:
        return []
    if tag in metadata.refs:
        raise ConflictError(f"The tag '{tag}' already names another snapshot, and tags never move. Choose another.")
    return [set_tag(tag, snapshot_id)]

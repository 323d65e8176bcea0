"""Makes a copy's tables say what the original's do, once their files have arrived."""

import time
import uuid
from collections.abc import Mapping

from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.table.snapshots import Snapshot, Summary
from pyiceberg.table.update import (
    AddSchemaUpdate,
    AddSnapshotUpdate,
    RemovePropertiesUpdate,
    RemoveSnapshotRefUpdate,
    SetCurrentSchemaUpdate,
    SetPropertiesUpdate,
    TableUpdate,
)

from calve.catalog.commits import commit, ref_target, set_branch, set_tag
from calve.catalog.errors import CalveError, ConflictError
from calve.catalog.pointers import repoint
from calve.catalog.refs import MADE_AT_KEY, made_at
from calve.jobs.maintenance.copy_destination import Tables, stamped, state
from calve.jobs.maintenance.readdressing import write_metadata
from calve.jobs.maintenance.retention import removal
from calve.tables.corpus import ORIGINAL_UUID, UNFINISHED_COPY, lasting_uuid


def switch(held: Tables, wanted: Mapping[str, TableMetadata]) -> list[str]:
    """Gives the names of the tables that changed."""
    documents = held["documents"]
    states = {name: state(table.metadata) for name, table in held.items()}
    changed = [name for name in wanted if states[name] != state(wanted[name])]
    if isinstance(documents.catalog, SqlCatalog):
        new = {name: write_metadata(_with_own_uuid(stamped(wanted[name]))) for name in changed}
        repoint(documents.catalog, {held[name].name(): (held[name].metadata_location, new[name]) for name in new})
    elif changed or UNFINISHED_COPY in documents.properties:
        # Dropping a table to register it again would be shorter, but some catalogs delete a dropped table's files.
        mark = SetPropertiesUpdate(updates={UNFINISHED_COPY: lasting_uuid(wanted["documents"])})
        commit(documents, lambda: [mark])
        for name in [*(name for name in changed if name != "documents"), "documents"]:
            if len(wanted[name].refs) > 1 and not held[name].snapshots():  # It can take no ref but `main` yet.
                start = {"refs": {MAIN_BRANCH: wanted[name].refs[MAIN_BRANCH]}}
                first = stamped(wanted[name].model_copy(update=start))
                if name == "documents":
                    first.properties.update(mark.updates)
                _replay(held[name], states[name], first)
                states[name] = state(first)
            _replay(held[name], states[name], stamped(wanted[name]))
    return changed


def _with_own_uuid(metadata: TableMetadata) -> TableMetadata:
    properties = {key: value for key, value in metadata.properties.items() if key != ORIGINAL_UUID}
    return metadata.model_copy(update={"table_uuid": uuid.UUID(lasting_uuid(metadata)), "properties": properties})


def _replay(table: Table, expected: str, wanted: TableMetadata) -> None:
    """By ordinary commits. The catalog keeps its own UUID for the table, and takes only snapshots of the present."""

    def schemas() -> list[TableUpdate]:
        """A catalog numbers the fields of a table's first schema in its own way, so even that one may be missing."""
        held = table.metadata.schemas
        lacking = enumerate((each for each in wanted.schemas if each not in held), max(s.schema_id for s in held) + 1)
        return [AddSchemaUpdate(schema_=Schema(*each.fields, schema_id=number)) for number, each in lacking]

    def everything_else() -> list[TableUpdate]:
        held = table.metadata
        if state(held) != expected:
            raise ConflictError(f"A tag or a commit was added to {'.'.join(table.name())} during the copy.")
        ids = {each.schema_id: own.schema_id for each in wanted.schemas for own in held.schemas if own == each}
        if len(ids) < len(wanted.schemas) or held.specs() != wanted.specs():
            raise CalveError(f"The catalog gives {'.'.join(table.name())} other schemas or partitions than it had.")
        known = {each.snapshot_id for each in held.snapshots}
        new = sorted(
            (each for each in wanted.snapshots if each.snapshot_id not in known),
            key=lambda each: each.sequence_number or 0,
        )
        own = {key: value for key, value in wanted.properties.items() if key.startswith("calve.")}
        own[ORIGINAL_UUID] = lasting_uuid(wanted)
        dropped = [key for key in held.properties if key.startswith("calve.") and key not in own]
        return [
            SetCurrentSchemaUpdate(schema_id=ids[wanted.current_schema_id]),
            *(AddSnapshotUpdate(snapshot=_arriving(each, ids)) for each in new),
            *(RemoveSnapshotRefUpdate(ref_name=name) for name in held.refs if name not in wanted.refs),
            *(
                (set_tag if ref.snapshot_ref_type == SnapshotRefType.TAG else set_branch)(name, ref.snapshot_id)
                for name, ref in wanted.refs.items()
                if ref_target(held, name) != ref.snapshot_id
            ),
            *removal(table, wanted.snapshots),
            SetPropertiesUpdate(updates=own),
            *([RemovePropertiesUpdate(removals=dropped)] if dropped else []),
        ]

    commit(table, schemas)
    commit(table, everything_else)


def _arriving(snapshot: Snapshot, schema_ids: Mapping[int, int]) -> Snapshot:
    changes: dict[str, object] = {"timestamp_ms": int(time.time() * 1000)}
    if snapshot.schema_id is not None:
        changes["schema_id"] = schema_ids[snapshot.schema_id]
    if (summary := snapshot.summary) is not None:
        properties = {**summary.additional_properties, MADE_AT_KEY: str(made_at(snapshot))}
        changes["summary"] = Summary(summary.operation, **properties)
    return snapshot.model_copy(update=changes)

"""The one way that calve changes a table's metadata."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from pydantic import Field
from pyiceberg.exceptions import BadRequestError, CommitFailedException
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.table.update import (
    AssertLastAssignedFieldId,
    AssertRefSnapshotId,
    SetPropertiesUpdate,
    SetSnapshotRefUpdate,
    TableUpdate,
)
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from calve.catalog.errors import CalveError, ConflictError
from calve.catalog.storage import check_leases

_DELETES_OLD_METADATA = "write.metadata.delete-after-commit.enabled"
# Each metadata file repeats the whole history. The last few stay for a reader that has just been given the name of one.
_FEW_METADATA_FILES = {_DELETES_OLD_METADATA: "true", "write.metadata.previous-versions-max": "10"}


class _AssertSameCounters(AssertLastAssignedFieldId):
    """Also asserts that no schema id or sequence number was taken in the meantime.

    A REST catalog sees to that itself. PyIceberg's other catalogs would store two schemas under one id.
    """

    schema_count: int = Field(exclude=True)
    next_sequence_number: int = Field(exclude=True)

    def validate(self, base_metadata: TableMetadata | None) -> None:  # type: ignore[override]
        super().validate(base_metadata)
        assert base_metadata is not None
        if (len(base_metadata.schemas), base_metadata.next_sequence_number()) != (
            self.schema_count,
            self.next_sequence_number,
        ):
            raise CommitFailedException("The table gained a schema or a snapshot")


def commit(table: Table, decide: Callable[[], Sequence[TableUpdate]]) -> None:
    """Commits the updates that `decide` derives from `table.metadata`.

    The commit asserts that `main`, and every ref that it sets, are as `decide` saw them. After a lost race `decide`
    is asked again on fresh metadata, so a stale decision is never replayed; it may raise to give up.
    """
    try:
        _try_commit(table, decide)
    except CommitFailedException:
        name = ".".join(table.name())
        raise ConflictError(f"Other writers keep changing {name}. Run again when they have finished.") from None


@retry(
    retry=retry_if_exception_type(CommitFailedException),
    stop=stop_after_attempt(20),
    wait=wait_random_exponential(0.05, max=1),
    reraise=True,
)
def _try_commit(table: Table, decide: Callable[[], Sequence[TableUpdate]]) -> None:
    check_leases()  # Or `decide` would blame another engine for the files that it misses.
    metadata = table.refresh().metadata
    if not (updates := tuple(decide())):
        return
    if unset := {key: value for key, value in _FEW_METADATA_FILES.items() if key not in metadata.properties}:
        updates += (SetPropertiesUpdate(updates=unset),)
    refs = {MAIN_BRANCH} | {update.ref_name for update in updates if isinstance(update, SetSnapshotRefUpdate)}
    requirements: tuple[AssertLastAssignedFieldId | AssertRefSnapshotId, ...] = (
        _AssertSameCounters(
            last_assigned_field_id=metadata.last_column_id,
            schema_count=len(metadata.schemas),
            next_sequence_number=metadata.next_sequence_number(),
        ),
        *(AssertRefSnapshotId(ref=ref, snapshot_id=ref_target(metadata, ref)) for ref in sorted(refs)),
    )
    check_leases()
    try:
        response = table.catalog.commit_table(table, requirements, updates)
    except BadRequestError as error:
        # A REST catalog calls a sequence number that another writer has taken a bad request.
        if table.refresh().metadata != metadata:
            raise CommitFailedException from error
        raise CalveError(f"The catalog refused a commit to {'.'.join(table.name())}: {error}") from error
    table.metadata, table.metadata_location = response.metadata, response.metadata_location
    _delete_unlogged_metadata(table, metadata)


def _delete_unlogged_metadata(table: Table, before: TableMetadata) -> None:
    if table.properties.get(_DELETES_OLD_METADATA, "").lower() == "true":
        logged = {entry.metadata_file for entry in table.metadata.metadata_log}
        for location in {entry.metadata_file for entry in before.metadata_log} - logged:
            with suppress(OSError):  # A REST catalog may have done it, and `gc` takes what is left.
                table.io.delete(location)


def ref_target(metadata: TableMetadata, name: str) -> int | None:
    return metadata.refs[name].snapshot_id if name in metadata.refs else None


def set_branch(name: str, snapshot_id: int) -> SetSnapshotRefUpdate:
    return _set_ref(name, SnapshotRefType.BRANCH, snapshot_id)


def set_tag(name: str, snapshot_id: int) -> SetSnapshotRefUpdate:
    return _set_ref(name, SnapshotRefType.TAG, snapshot_id)


def _set_ref(name: str, kind: SnapshotRefType, snapshot_id: int) -> SetSnapshotRefUpdate:
    return SetSnapshotRefUpdate.model_validate({"ref-name": name, "type": kind, "snapshot-id": snapshot_id})

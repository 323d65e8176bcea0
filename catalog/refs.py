"""Names for snapshots: ids, versions, tags, branches and timestamps."""

import re
from datetime import UTC, datetime

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.errors import UsageError, suggestion

Ref = str | int | datetime

_VERSION = re.compile(r"v[1-9][0-9]*")


def versions(metadata: TableMetadata) -> list[str]:
    """The version tags, oldest first."""
    return sorted(filter(_VERSION.fullmatch, metadata.refs), key=lambda name: int(name[1:]))


def version_of(metadata: TableMetadata, snapshot_id: int) -> str | None:
    """The newest version that is this snapshot. Undoing an edit of the job publishes an old snapshot again."""
    return next((v for v in reversed(versions(metadata)) if metadata.refs[v].snapshot_id == snapshot_id), None)


def check_tag_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]*", name) or name == MAIN_BRANCH or re.fullmatch(r"v[0-9]+", name):
        raise UsageError(
            f"'{name}' cannot be a tag. Start with a letter, and use letters, digits, '_', '.' and '-'. "
            "'main' and v1, v2, ... are calve's own."
        )


def from_millis(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def resolve(metadata: TableMetadata, ref: Ref) -> Snapshot:
    if isinstance(ref, datetime):
        return as_of(metadata, ref)
    name = str(ref)
    if snapshot := metadata.snapshot_by_name(name):
        return snapshot
    if re.fullmatch(r"-?[0-9]+", name):
        if snapshot := metadata.snapshot_by_id(int(name)):
            return snapshot
        raise UsageError(f"There is no snapshot {name}. `calve log` lists the snapshot ids.")
    if re.match(r"[0-9]{4}-", name):
        return as_of(metadata, parse_timestamp(name))
    raise UsageError(f"There is no version or tag '{name}'. {suggestion(name, metadata.refs)}")


def parse_timestamp(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        raise UsageError(f"'{text}' is not a timestamp. Write it like 2026-03-01 14:30:00+01:00.") from None


def as_of(metadata: TableMetadata, moment: datetime) -> Snapshot:
    """Where `main` was at a moment. A moment without a time zone is in UTC."""
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    earlier = [entry for entry in metadata.snapshot_log if from_millis(entry.timestamp_ms) <= moment]
    if earlier and (snapshot := metadata.snapshot_by_id(earlier[-1].snapshot_id)):
        return snapshot
    raise UsageError(f"Nothing was published at or before {moment.isoformat()}. `calve log` lists the versions.")

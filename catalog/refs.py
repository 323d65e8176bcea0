"""Names for snapshots: ids, versions, tags, branches and timestamps."""

import re
from datetime import UTC, datetime
from operator import itemgetter

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.errors import UsageError, suggestion

Ref = str | int | datetime

# A snapshot's own time is when its stage ran, which for a reused one is long before the version.
PUBLISHED = "calve.published."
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


def published_at(metadata: TableMetadata, version: str) -> datetime:
    recorded = metadata.properties.get(PUBLISHED + version)
    return from_millis(int(recorded) if recorded else resolve(metadata, version).timestamp_ms)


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
    # Iceberg's own log is cut short by snapshot expiry, so the versions' times are consulted too.
    moves = [(from_millis(entry.timestamp_ms), entry.snapshot_id) for entry in metadata.snapshot_log]
    moves += [(published_at(metadata, name), metadata.refs[name].snapshot_id) for name in versions(metadata)]
    earlier = [snapshot_id for when, snapshot_id in sorted(moves, key=itemgetter(0)) if when <= moment]
    if earlier and (snapshot := metadata.snapshot_by_id(earlier[-1])):
        return snapshot
    raise UsageError(f"Nothing was published at or before {moment.isoformat()}. `calve log` lists the versions.")

"""Names for snapshots: ids, versions, tags, branches and timestamps."""

import difflib
import re
from datetime import UTC, datetime
from operator import itemgetter

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.errors import UsageError

Ref = str | int | datetime

# A snapshot's own time is when its stage ran, which for a reused one is long before the version.
PUBLISHED = "calve.published."
ROLLBACK = "calve.rollback."
STAGE_KEY = "calve.stage"
REPLACES_KEY = "calve.replaces"
MADE_AT_KEY = "calve.made-at"
_VERSION = re.compile(r"v[1-9][0-9]*")
_NEAREST = 5


def versions(metadata: TableMetadata) -> list[str]:
    """The version tags, oldest first."""
    return sorted(filter(_VERSION.fullmatch, metadata.refs), key=lambda name: int(name[1:]))


def published_versions(metadata: TableMetadata) -> list[str]:
    """Also those that `gc` has removed."""
    return [key.removeprefix(PUBLISHED) for key in metadata.properties if key.startswith(PUBLISHED)]


def version_of(metadata: TableMetadata, snapshot_id: int) -> str | None:
    """The newest version that is this snapshot. Undoing an edit of the job publishes an old snapshot again."""
    return next((v for v in reversed(versions(metadata)) if metadata.refs[v].snapshot_id == snapshot_id), None)


def check_ref_name(name: str, kind: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]*", name) or name == MAIN_BRANCH or re.fullmatch(r"v[0-9]+", name):
        raise UsageError(
            f"'{name}' cannot be a {kind}. Start with a letter, and use letters, digits, '_', '.' and '-'. "
            "'main' and v1, v2, ... are calve's own."
        )


def from_millis(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def made_at(snapshot: Snapshot) -> int:
    """In milliseconds. A copy in a REST catalog or Glue has the time of its arrival as its own."""
    recorded = snapshot.summary.additional_properties.get(MADE_AT_KEY) if snapshot.summary else None
    return int(recorded or snapshot.timestamp_ms)


def published_at(metadata: TableMetadata, version: str) -> datetime:
    recorded = metadata.properties.get(PUBLISHED + version)
    return from_millis(int(recorded) if recorded else resolve(metadata, version).timestamp_ms)


def resolve(metadata: TableMetadata, ref: Ref) -> Snapshot:
    if isinstance(ref, datetime):
        return as_of(metadata, ref)
    name = str(ref)
    if snapshot := metadata.snapshot_by_name(name):
        return snapshot
    if re.fullmatch(r"-?[0-9]{1,40}", name):
        if snapshot := metadata.snapshot_by_id(int(name)):
            return snapshot
        for other in metadata.snapshots:
            if other.summary and name in other.summary.additional_properties.get(REPLACES_KEY, "").split():
                raise UsageError(
                    f"Snapshot {name} was withdrawn by `calve purge`. {other.snapshot_id} is what is left."
                )
        ids = [str(snapshot.snapshot_id) for snapshot in metadata.snapshots]
        near = [f"v{name}"] if f"v{name}" in metadata.refs else difflib.get_close_matches(name, ids, cutoff=0.7)
        raise UsageError(f"There is no snapshot {name}. {_offer(near or _nearest(metadata, ''))}")
    head, _, stage = name.rpartition("/")
    if head in metadata.refs or re.fullmatch(r"-?[0-9]+|[0-9]{4}-[^/]*", head):
        stages = _stages_up_to(metadata, resolve(metadata, head))
        if stage in stages:
            return stages[stage]
        near = difflib.get_close_matches(stage, stages) or list(reversed(stages))
        raise UsageError(f"{head} has no stage '{stage}'. {_offer([f'{head}/{other}' for other in near])}")
    if re.match(r"[0-9]{4}-", name):
        return as_of(metadata, parse_timestamp(name))
    if PUBLISHED + (version := name.partition("/")[0]) in metadata.properties:
        raise UsageError(f"{version} was removed by `calve gc`. {_offer(_nearest(metadata, name))}")
    raise UsageError(f"There is no version, tag or branch '{name}'. {_offer(_nearest(metadata, name))}")


def _stages_up_to(metadata: TableMetadata, last: Snapshot) -> dict[str, Snapshot]:
    """By name, the last first. A run's ingest is a child of the version before, where the walk ends."""
    stages: dict[str, Snapshot] = {}
    snapshot: Snapshot | None = last
    while snapshot is not None and "ingest" not in stages:
        if snapshot.summary and (stage := snapshot.summary.additional_properties.get(STAGE_KEY)):
            stages[stage] = snapshot
        snapshot = metadata.snapshot_by_id(snapshot.parent_snapshot_id or 0)
    return stages


def _nearest(metadata: TableMetadata, name: str) -> list[str]:
    newest_first = versions(metadata)[::-1]
    if numbered := re.fullmatch(r"[vV]([0-9]{1,18})(/.*)?", name):
        by_distance = sorted(newest_first, key=lambda version: abs(int(version[1:]) - int(numbered[1])))
        stage = numbered[2] or ""
        near = [version + stage for version in by_distance if version + stage in metadata.refs] or by_distance
    else:
        near = [f"{version}/{name}" for version in newest_first if f"{version}/{name}" in metadata.refs]
        near = near or difflib.get_close_matches(name, metadata.refs, _NEAREST)
    others = [ref for ref in metadata.refs if ref.partition("/")[0] not in newest_first]
    return (near or [*newest_first[:3], *others])[:_NEAREST]


def _offer(names: list[str]) -> str:
    if len(names) == 1:
        return f"Did you mean '{names[0]}'?"
    return f"The nearest are: {', '.join(names)}." if names else "`calve log` lists the versions."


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
    removed = {published_at(metadata, name): name for name in published_versions(metadata) if name not in metadata.refs}
    last = max((when for when in (*removed, *(when for when, _ in moves)) if when <= moment), default=None)
    if last is not None and last in removed:
        raise UsageError(f"{removed[last]}, which was current at {moment.isoformat()}, was removed by `calve gc`.")
    earlier = [snapshot_id for when, snapshot_id in sorted(moves, key=itemgetter(0)) if when <= moment]
    if earlier and (snapshot := metadata.snapshot_by_id(earlier[-1])):
        return snapshot
    first = [f" The first version, {v}, is of {published_at(metadata, v).isoformat()}." for v in versions(metadata)[:1]]
    raise UsageError(f"Nothing was published at or before {moment.isoformat()}.{''.join(first)}")

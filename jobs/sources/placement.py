"""Hashes source files and deals them into groups. A group is one ingest task, and fills one or more shards."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calve.catalog.storage import file_sha256
from calve.jobs.engines.spread import Spread
from calve.jobs.sources.plan import PlannedSource
from calve.jobs.tasks.ingest import ROW_OVERHEAD, SHARDS_PER_GROUP
from calve.jobs.tasks.locations import LocalFile, SourceFile
from calve.transforms.readers.names import estimated_text_bytes

LARGEST_SHARD, SMALLEST_SHARD = 128 << 20, 8 << 20
# From the data alone and not from the cores, so that a run resumes with any number of workers.
SHARDS_IN_A_SMALL_CORPUS = 32

FileKey = tuple[str, str]
Listing = Mapping[FileKey, Mapping[str, Any]]
"""An earlier ingest's rows in the source_files table, by source and path."""


@dataclass(frozen=True)
class Group:
    source: PlannedSource
    files: tuple[SourceFile, ...]
    first_shard: int
    shard_bytes: int


def hash_files(sources: Sequence[PlannedSource], earlier: Listing, spread: Spread) -> dict[FileKey, str]:
    files = {(source.name, file.name): file for source in sources for file in source.files}
    hashes = {
        key: earlier[key]["sha256"] for key in files if key in earlier and earlier[key]["stamp"] == files[key].stamp
    }
    changed = [key for key in files if key not in hashes]
    return hashes | dict(zip(changed, spread(_digests, [files[key] for key in changed]), strict=True))


def _digests(files: Sequence[SourceFile]) -> list[str]:
    """A remote file's stamp is its store's hash of it."""
    return [file_sha256(Path(f.location.path)) if isinstance(f.location, LocalFile) else f.stamp for f in files]


def text_bytes(file: SourceFile) -> int:
    return estimated_text_bytes(file.name, file.size) + ROW_OVERHEAD


def shard_size(total: int) -> int:
    return min(LARGEST_SHARD, max(SMALLEST_SHARD, total // SHARDS_IN_A_SMALL_CORPUS))


def place(sources: Sequence[PlannedSource], earlier: Listing) -> list[Group]:
    """Files keep their groups, and new files get new ones, so a change touches only the shards of what changed."""
    shard_bytes = shard_size(sum(text_bytes(file) for source in sources for file in source.files))
    last_start = max((row["first_shard"] for row in earlier.values()), default=-SHARDS_PER_GROUP)
    groups = []
    for source in sources:
        members = defaultdict(list)
        room = 0
        for file in source.files:
            if row := earlier.get((source.name, file.name)):
                members[row["first_shard"], row["shard_bytes"]].append(file)
                continue
            size = text_bytes(file)
            if size > room:
                last_start, room = last_start + SHARDS_PER_GROUP, shard_bytes
            room -= size
            members[last_start, shard_bytes].append(file)
        groups += [Group(source, tuple(files), *where) for where, files in members.items()]
    return groups

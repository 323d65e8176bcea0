"""Hashes source files and deals them into groups. A group is one ingest task, and fills one or more shards."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from calve.catalog.storage import file_sha256
from calve.jobs.sources.plan import PlannedSource
from calve.jobs.tasks.ingest import SHARDS_PER_GROUP, SourceFile
from calve.transforms.readers.records import estimated_text_bytes

LARGEST_SHARD, SMALLEST_SHARD = 128 << 20, 4 << 20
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


def hash_files(sources: Sequence[PlannedSource], earlier: Listing, threads: int) -> dict[FileKey, str]:
    files = {(source.name, file.name): file for source in sources for file in source.files}
    hashes = {
        key: earlier[key]["sha256"] for key in files if key in earlier and earlier[key]["stamp"] == files[key].stamp
    }
    changed = [key for key in files if key not in hashes]
    pool = ThreadPoolExecutor(threads)
    try:
        return hashes | dict(zip(changed, pool.map(file_sha256, [files[key].path for key in changed]), strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def place(sources: Sequence[PlannedSource], earlier: Listing) -> list[Group]:
    """Files keep their groups, and new files get new ones, so a change touches only the shards of what changed."""
    total = sum(estimated_text_bytes(file.path, file.size) for source in sources for file in source.files)
    shard_bytes = min(LARGEST_SHARD, max(SMALLEST_SHARD, total // SHARDS_IN_A_SMALL_CORPUS))
    last_start = max((row["first_shard"] for row in earlier.values()), default=-SHARDS_PER_GROUP)
    groups = []
    for source in sources:
        members = defaultdict(list)
        room = 0
        for file in source.files:
            if row := earlier.get((source.name, file.name)):
                members[row["first_shard"], row["shard_bytes"]].append(file)
                continue
            size = max(estimated_text_bytes(file.path, file.size), 1)
            if size > room:
                last_start, room = last_start + SHARDS_PER_GROUP, shard_bytes
            room -= size
            members[last_start, shard_bytes].append(file)
        groups += [Group(source, tuple(files), *where) for where, files in members.items()]
    return groups

"""Cuts the sources down to a pilot's few records."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from calve.catalog.storage import fingerprint
from calve.jobs.sources.plan import PlannedSource
from calve.jobs.tasks.locations import SourceFile
from calve.transforms.readers.raw import Reading

_FILES_OF_A_SOURCE = 20


def sample_sources(sources: Sequence[PlannedSource], records: int) -> tuple[PlannedSource, ...]:
    """Each source gets an equal share. The small ones go first, so that the large make up for what they lack."""
    chosen = {}
    for done, source in enumerate(sorted(sources, key=lambda source: sum(file.size for file in source.files))):
        chosen[source.name] = _sample_files(source, -(-records // (len(sources) - done)))
        records -= sum(file.limit or 0 for file in chosen[source.name])
    return tuple(_cut(source, chosen[source.name]) for source in sources if chosen[source.name])


def _sample_files(source: PlannedSource, records: int) -> list[SourceFile]:
    """The starts of files from all over the source, since the middle of a compressed file costs all before it."""
    shuffled = sorted(source.files, key=lambda file: fingerprint(file.name))
    first = sorted(shuffled[:_FILES_OF_A_SOURCE], key=lambda file: file.size)
    chosen = []
    for done, file in enumerate([*first, *shuffled[_FILES_OF_A_SOURCE:]]):
        if not records:
            break
        wanted = -(-records // max(1, len(first) - done))
        if found := sum(1 for _ in itertools.islice(file.location.records(file.name, Reading(source.options)), wanted)):
            chosen.append(replace(file, limit=found))
            records -= found
    return sorted(chosen, key=lambda file: file.name)


def _cut(source: PlannedSource, files: Sequence[SourceFile]) -> PlannedSource:
    limits = {file.name: file.limit for file in files}
    record = {**source.record, "sample": sum(limit or 0 for limit in limits.values())}
    return replace(source, files=tuple(files), identity=[source.identity, limits], record=record)

"""The first stage of every run: what it will read, and under which keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyiceberg.table.snapshots import Snapshot

from calve.catalog.storage import fingerprint
from calve.jobs.engines.spread import Spread, in_threads
from calve.jobs.sources.bad_records import allowance_of
from calve.jobs.sources.placement import FileKey, Group, Listing, hash_files, place
from calve.jobs.sources.plan import PlannedSource
from calve.jobs.tasks.ingest import SHARDS_PER_GROUP, IngestTask
from calve.tables import history
from calve.tables.columns import INGEST
from calve.tables.corpus import CorpusTables
from calve.tables.derivation import ANCESTORS, ancestors_of, inherited_keys, reads_documents
from calve.tables.files import ShardFile
from calve.tables.purged import PURGED, Keys
from calve.tables.purged import key as purge_key
from calve.tables.receipts import Work
from calve.tables.side_tables import purged_keys, rows_for
from calve.tables.write_target import WriteTarget
from calve.transforms.readers.plugin import plugins_for


@dataclass(frozen=True)
class PlannedIngest:
    definition_id: str
    definition: Mapping[str, Any]
    hashes: Mapping[FileKey, str]
    groups: Sequence[Group]
    purged: Keys
    inherited: Mapping[str, Keys]
    """By source, the keys of the corpora that this one derives from. What those hand over is purged already."""


def plan_ingest(
    corpus: CorpusTables | None, sources: Sequence[PlannedSource], spread: Spread = in_threads
) -> PlannedIngest:
    """Hashes the files that changed, and places them. Nothing is written."""
    earlier = _with_names(_latest_listing(corpus), sources) if corpus else {}
    hashes = hash_files(sources, earlier, spread)
    digests = [fingerprint([[file.name, hashes[each.name, file.name]] for file in each.files]) for each in sources]
    records = [
        {**source.record, "files": len(source.files), "files_sha256": digest}
        for source, digest in zip(sources, digests, strict=True)
    ]
    purged = purged_keys(corpus) if corpus else frozenset()
    settings = [[each.identity, each.salvage, each.max_bad_records, *each.options.plugins.items()] for each in sources]
    others = [each.name for each in sources if corpus and not reads_documents(corpus, each.record)]
    ancestors = ancestors_of(corpus, records) if corpus else []
    upstream = inherited_keys(ancestors) if others else frozenset()
    keys = sorted(purged | upstream)
    definition_id = fingerprint(settings, digests, *keys)
    definition: dict[str, Any] = {"name": INGEST, "sources": records, **({"purged_keys": len(keys)} if keys else {})}
    definition |= {ANCESTORS: [each.name for each in ancestors]} if ancestors else {}
    inherited = dict.fromkeys(others if upstream else (), upstream)
    return PlannedIngest(definition_id, definition, hashes, place(sources, earlier), purged, inherited)


def ingest_work(
    planned: PlannedIngest, content: Mapping[int, tuple[ShardFile, ...]], target: WriteTarget
) -> list[Work]:
    content_of: dict[int, dict[int, tuple[ShardFile, ...]]] = {}
    for shard, files in content.items():
        content_of.setdefault(shard - shard % SHARDS_PER_GROUP, {})[shard] = files
    keys = {name: planned.purged | own for name, own in planned.inherited.items()}
    digests = {name: [fingerprint(sorted(own))] for name, own in planned.inherited.items()}
    work = []
    for group in planned.groups:
        source, where = group.source, (group.first_shard, group.shard_bytes)
        inputs = [
            [file.name, planned.hashes[source.name, file.name], *_readers(file.name, source)] for file in group.files
        ]
        stored = content_of.get(group.first_shard, {})
        purged = keys.get(source.name, planned.purged)
        reading = source.name, source.mapping, source.options, group.files
        task = IngestTask(*reading, *where, stored, target, purged, allowance_of(source))
        # The corpus's own keys need not be in it: a purge deletes the receipts of the groups that it changes.
        key = fingerprint(source.identity, inputs, where, target.field_ids, *digests.get(source.name, ()))
        work.append(Work(key, task, sum(file.size for file in group.files)))
    return work


def _readers(path: str, source: PlannedSource) -> list[tuple[str, int]]:
    """The plug-ins that may read a file, and their versions. READER_VERSION stands for the built-in readers."""
    versions = source.options.plugins
    return [(name, versions[name]) for name in plugins_for(path, source.options.format, versions)]


def listing_of(corpus: CorpusTables, ingest: Snapshot) -> Listing:
    rows = rows_for(corpus.source_files, [history.definition_id(ingest) or ""])
    return {(row["source"], row["path"]): row for row in rows}


def _with_names(listing: Listing, sources: Sequence[PlannedSource]) -> Listing:
    """A file that a purge has listed by a hash keeps its place."""
    if not any(path.startswith(f"{PURGED}:") for _, path in listing):
        return listing
    names = {purge_key(PURGED, file.name): file.name for source in sources for file in source.files}
    return {(source, names.get(path, path)): row for (source, path), row in listing.items()}


def _latest_listing(corpus: CorpusTables) -> Listing:
    """The files of `main`, and those that the newest ingest added: a failed run's shards are worth keeping too."""
    table = corpus.documents
    ingests = [snapshot for snapshot in table.snapshots() if history.stage_name(snapshot) == INGEST]
    ingests.sort(key=lambda snapshot: snapshot.sequence_number or 0, reverse=True)
    main = table.current_snapshot()
    line = history.lineage(table, main) if main else []
    published = listing_of(corpus, line[0]) if line else {}
    listings = (published if line and ingest is line[0] else listing_of(corpus, ingest) for ingest in ingests)
    newest = next(filter(None, listings), {})
    taken = {row["first_shard"] for row in published.values()}
    return {**{key: row for key, row in newest.items() if row["first_shard"] not in taken}, **published}

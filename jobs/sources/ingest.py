"""The first stage of every run: what it will read, and the reading."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.errors import CalveError
from calve.catalog.storage import fingerprint
from calve.jobs.dispatch import Dispatcher, Done, Work
from calve.jobs.engines.spread import Spread, in_threads
from calve.jobs.sources.bad_records import check_bad_records
from calve.jobs.sources.derivation import ANCESTORS, ancestors_of, inherited_keys, reads_documents
from calve.jobs.sources.placement import FileKey, Group, Listing, hash_files, place
from calve.jobs.sources.plan import PlannedSource
from calve.jobs.tasks.ingest import SHARDS_PER_GROUP, IngestTask, ingest
from calve.jobs.tasks.step import Target
from calve.tables import history
from calve.tables.columns import INGEST
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile
from calve.tables.json_text import to_json
from calve.tables.purged import PURGED, Keys, listed_path
from calve.tables.purged import key as purge_key
from calve.tables.side_tables import append_once, purged_keys, rows_for

_NAMED_FILES = 5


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
    settings = [[each.identity, each.salvage, each.max_bad_records] for each in sources]
    others = [each.name for each in sources if corpus and not reads_documents(corpus, each.record)]
    ancestors = ancestors_of(corpus, records) if corpus else []
    upstream = inherited_keys(ancestors) if others else frozenset()
    keys = sorted(purged | upstream)
    definition_id = fingerprint(settings, digests, *keys)
    definition: dict[str, Any] = {"name": INGEST, "sources": records, **({"purged_keys": len(keys)} if keys else {})}
    definition |= {ANCESTORS: [each.name for each in ancestors]} if ancestors else {}
    inherited = dict.fromkeys(others if upstream else (), upstream)
    return PlannedIngest(definition_id, definition, hashes, place(sources, earlier), purged, inherited)


def ingest_work(planned: PlannedIngest, content: Mapping[int, tuple[ShardFile, ...]], target: Target) -> list[Work]:
    content_of: dict[int, dict[int, tuple[ShardFile, ...]]] = {}
    for shard, files in content.items():
        content_of.setdefault(shard - shard % SHARDS_PER_GROUP, {})[shard] = files
    keys = {name: planned.purged | own for name, own in planned.inherited.items()}
    digests = {name: [fingerprint(sorted(own))] for name, own in planned.inherited.items()}
    work = []
    for group in planned.groups:
        source, where = group.source, (group.first_shard, group.shard_bytes)
        inputs = [[file.name, planned.hashes[source.name, file.name]] for file in group.files]
        stored = content_of.get(group.first_shard, {})
        purged = keys.get(source.name, planned.purged)
        task = IngestTask(source.name, source.mapping, source.options, group.files, *where, stored, target, purged)
        # The corpus's own keys need not be in it: a purge deletes the receipts of the groups that it changes.
        key = fingerprint(source.identity, inputs, where, target.field_ids, *digests.get(source.name, ()))
        work.append(Work(key, task, sum(file.size for file in group.files)))
    return work


def execute_ingest(corpus: CorpusTables, dispatcher: Dispatcher, planned: PlannedIngest, target: Target) -> Done:
    content = corpus.content_files()
    done = dispatcher.run(INGEST, ingest, ingest_work(planned, content, target), content)
    of_source = defaultdict(list)
    for group, receipt in zip(planned.groups, done.receipts, strict=True):
        of_source[group.source.name].append(receipt)
    for source in {group.source.name: group.source for group in planned.groups}.values():
        check_bad_records(source, of_source[source.name])
    if not done.files:
        counted = sum((Counter(receipt.dropped) for receipt in done.receipts), Counter[str]())
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in counted.most_common())
        why = f"no record is a document ({reasons})" if counted else "the sources hold no records"
        raise CalveError(f"There is nothing to curate: {why}.")
    listing = [
        {
            "definition_id": planned.definition_id,
            "source": group.source.name,
            "path": listed_path(file.name, tally["records"], sum(tally["without_row"].values()), tally["without_row"]),
            "size": file.size,
            "sha256": planned.hashes[group.source.name, file.name],
            "stamp": file.stamp,
            "first_shard": group.first_shard,
            "shard_bytes": group.shard_bytes,
            "records": tally["records"],
            "excluded": sum(tally["without_row"].values()),
            "reasons": to_json(tally["dropped"] | tally["without_row"]),
        }
        for group, receipt in zip(planned.groups, done.receipts, strict=True)
        for file, tally in zip(group.files, receipt.records, strict=True)
    ]
    append_once(corpus.source_files, pa.Table.from_pylist(listing))
    return done


def encoding_warnings(planned: PlannedIngest, done: Done) -> Iterator[str]:
    files = defaultdict(list)
    for group, receipt in zip(planned.groups, done.receipts, strict=True):
        for file, tally in zip(group.files, receipt.records, strict=True):
            for encoding in tally["encodings"]:
                files[group.source.name, encoding].append(file.name)
    for (source, encoding), names in files.items():
        more = f" and {len(names) - _NAMED_FILES:,} more" if len(names) > _NAMED_FILES else ""
        yield (
            f"In source '{source}', these are not UTF-8 and were read as {encoding}: "
            f"{', '.join(names[:_NAMED_FILES])}{more}. If that is wrong, give the source `encoding`."
        )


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
    newest = next(filter(None, (listing_of(corpus, ingest) for ingest in ingests)), {})
    main = table.current_snapshot()
    line = history.lineage(table, main) if main else []
    published = listing_of(corpus, line[0]) if line else {}
    taken = {row["first_shard"] for row in published.values()}
    return {**{key: row for key, row in newest.items() if row["first_shard"] not in taken}, **published}

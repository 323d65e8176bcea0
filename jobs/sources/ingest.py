"""The first stage of every run: what it will read, and the reading."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from calve.catalog.errors import CalveError
from calve.catalog.storage import fingerprint
from calve.jobs.dispatch import Dispatcher, Done, Work
from calve.jobs.sources.placement import FileKey, Group, Listing, hash_files, place
from calve.jobs.sources.plan import PlannedSource
from calve.jobs.tasks.ingest import SHARDS_PER_GROUP, IngestTask, ingest
from calve.jobs.tasks.step import Target
from calve.tables import history
from calve.tables.columns import INGEST
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile
from calve.tables.side_tables import append_once, rows_for


@dataclass(frozen=True)
class PlannedIngest:
    definition_id: str
    definition: Mapping[str, Any]
    hashes: Mapping[FileKey, str]
    groups: Sequence[Group]


def plan_ingest(corpus: CorpusTables | None, sources: Sequence[PlannedSource], threads: int) -> PlannedIngest:
    """Hashes the files that changed, and places them. Nothing is written."""
    earlier = _latest_listing(corpus) if corpus else {}
    hashes = hash_files(sources, earlier, threads)
    digests = [fingerprint([[file.name, hashes[each.name, file.name]] for file in each.files]) for each in sources]
    records = [
        {**source.record, "files": len(source.files), "files_sha256": digest}
        for source, digest in zip(sources, digests, strict=True)
    ]
    definition_id = fingerprint([source.identity for source in sources], digests)
    return PlannedIngest(definition_id, {"name": INGEST, "sources": records}, hashes, place(sources, earlier))


def ingest_work(planned: PlannedIngest, content: Mapping[int, tuple[ShardFile, ...]], target: Target) -> list[Work]:
    content_of: dict[int, dict[int, tuple[ShardFile, ...]]] = {}
    for shard, files in content.items():
        content_of.setdefault(shard - shard % SHARDS_PER_GROUP, {})[shard] = files
    work = []
    for group in planned.groups:
        source, where = group.source, (group.first_shard, group.shard_bytes)
        inputs = [[file.name, planned.hashes[source.name, file.name]] for file in group.files]
        task = IngestTask(source.name, source.mapping, group.files, *where, content_of.get(where[0], {}), target)
        key = fingerprint(source.identity, inputs, where, target.field_ids())
        work.append(Work(key, task, sum(file.size for file in group.files)))
    return work


def execute_ingest(corpus: CorpusTables, dispatcher: Dispatcher, planned: PlannedIngest, target: Target) -> Done:
    content = corpus.content_files()
    done = dispatcher.run(INGEST, ingest, ingest_work(planned, content, target), content)
    if not done.files:
        read = sum(receipt.documents_in for receipt in done.receipts)
        why = f"`where` excluded all {read:,} records" if read else "the sources hold no records"
        raise CalveError(f"There is nothing to curate: {why}.")
    listing = [
        {
            "definition_id": planned.definition_id,
            "source": group.source.name,
            "path": file.name,
            "size": file.size,
            "sha256": planned.hashes[group.source.name, file.name],
            "stamp": file.stamp,
            "first_shard": group.first_shard,
            "shard_bytes": group.shard_bytes,
            "records": records,
            "excluded": excluded,
            "reasons": "{}",
        }
        for group, receipt in zip(planned.groups, done.receipts, strict=True)
        for file, (records, excluded) in zip(group.files, receipt.records, strict=True)
    ]
    append_once(corpus.source_files, pa.Table.from_pylist(listing))
    return done


def _latest_listing(corpus: CorpusTables) -> Listing:
    """The files of the newest ingest, published or not: a failed run's shards are worth keeping too."""
    ingests = [snapshot for snapshot in corpus.documents.snapshots() if history.stage_name(snapshot) == INGEST]
    if not ingests:
        return {}
    newest = history.definition_id(max(ingests, key=lambda snapshot: snapshot.sequence_number or 0))
    return {(row["source"], row["path"]): row for row in rows_for(corpus.source_files, [newest or ""])}

"""Merges the small shards that appends leave, so that a corpus's shards grow in number with its size and not its age.

Nothing is computed again. The rows of the last version are copied, stage by stage, and get the receipts that the merged
shard's tasks would have left.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.errors import CalveError
from calve.jobs.runner.execute import target_of
from calve.jobs.sources.ingest import PlannedIngest, ingest_work
from calve.jobs.sources.placement import LARGEST_SHARD, Group, shard_size, text_bytes
from calve.jobs.tasks.ingest import ROW_OVERHEAD, SHARDS_PER_GROUP
from calve.tables import history, receipts
from calve.tables.content import NewTexts, TextWriter
from calve.tables.corpus import CorpusTables, append_texts
from calve.tables.derivation import family_of
from calve.tables.files import ShardFile, read_file, widened, write_shard_file
from calve.tables.receipts import Receipt, Work
from calve.tables.snapshots import files_of
from calve.tables.write_target import WriteTarget
from calve.transforms.api.operation import Content, Operation, Shard

AT_ONCE = 8
"""So many shards of a like size become one, which bounds how often a row is copied."""


@dataclass(frozen=True)
class _Stage:
    """One of the last version's."""

    definition_id: str
    target: WriteTarget
    files: Mapping[int, ShardFile]


def merge_small_shards(corpus: CorpusTables, planned: PlannedIngest, published: Snapshot | None) -> PlannedIngest:
    """The plan with the merged groups in place of their members."""
    sizes = [sum(map(text_bytes, group.files)) for group in planned.groups]
    limit = min(shard_size(sum(sizes)) // 4, LARGEST_SHARD // AT_ONCE)
    small = [group for group, size in zip(planned.groups, sizes, strict=True) if size <= limit]
    if published is None or len(small) < AT_ONCE:
        return planned
    line, content = history.lineage(corpus.documents, published), corpus.content_files()
    batches = list(_batches(_stage(corpus, line[0]), replace(planned, groups=small), content, limit))
    if not batches or _may_be_a_source(corpus):
        return planned
    stages = [_stage(corpus, snapshot) for snapshot in line]
    groups: list[Group | None] = list(planned.groups)
    places = {group.first_shard: at for at, group in enumerate(planned.groups)}
    for number, members in enumerate(batches, 1):
        shard = max(places) + number * SHARDS_PER_GROUP
        tallies = {f.name: t for group, done in members for f, t in zip(group.files, done.records, strict=True)}
        source = members[0][0].source
        merged = Group(source, tuple(file for file in source.files if file.name in tallies), shard, LARGEST_SHARD)
        (work,) = ingest_work(replace(planned, groups=[merged]), {}, stages[0].target)
        records = [tallies[file.name] for file in merged.files]
        _copy_work(corpus, stages, [done for _, done in members], shard, work, records)
        for group, _ in members:
            groups[places[group.first_shard]] = None
        groups[places[members[0][0].first_shard]] = merged
    return replace(planned, groups=list(filter(None, groups)))


def _may_be_a_source(corpus: CorpusTables) -> bool:
    """A corpus that reads this one takes each shard for a file, so a merge would give its documents new ids."""
    try:
        return len(family_of(corpus)) > 1
    except CalveError:  # Another corpus cannot be opened, which is no reason for this run to fail.
        return True


def _stage(corpus: CorpusTables, snapshot: Snapshot) -> _Stage:
    table = corpus.documents
    target = target_of(corpus, table.schemas()[snapshot.schema_id or 0])
    return _Stage(history.definition_id(snapshot) or "", target, {f.shard: f for f in files_of(table, snapshot)})


def _batches(
    ingest: _Stage, planned: PlannedIngest, content: Content, limit: int
) -> Iterator[list[tuple[Group, Receipt]]]:
    """Groups to merge, with their receipts. Each is one shard of the last version, and has not changed since."""
    alike = defaultdict(list)
    for group, work in zip(planned.groups, ingest_work(planned, {}, ingest.target), strict=True):
        done = receipts.find(ingest.target.work_folder, work.key, content)
        if done and list(done.files) == [ingest.files.get(group.first_shard)]:
            size = sum(map(text_bytes, group.files)) + ROW_OVERHEAD * done.files[0].rows
            if size <= limit:
                alike[group.source.name, int(math.log(size, AT_ONCE))].append((group, done, size))
    for members in alike.values():
        # An older corpus may have hundreds, which are merged in one step.
        count = AT_ONCE * limit // max(size for _, _, size in members)
        for start in range(0, len(members) - AT_ONCE + 1, count):
            yield [(group, done) for group, done, _ in members[start : start + count]]


def _copy_work(
    corpus: CorpusTables,
    stages: Sequence[_Stage],
    ingested: Sequence[Receipt],
    shard: int,
    ingest: Work,
    records: Sequence[object],
) -> None:
    shards, work = [done.files[0].shard for done in ingested], corpus.work_folder
    content = _copy_texts(corpus, stages[0].target, shards, shard)
    # The receipts hold only while the table has these texts.
    texts = [NewTexts(None, tuple(file.digest for file in content[shard]))]
    copies: dict[tuple[ShardFile, ...], ShardFile] = {}

    def copy(stage: _Stage) -> ShardFile:
        if (files := tuple(stage.files[each] for each in shards)) not in copies:
            copies[files] = _copy_rows(files, stages[-1].target, shard)
        return copies[files]

    merged = _sum(ingested, copy(stages[0]), texts)
    receipts.save(work, ingest.key, replace(merged, records=records, purged_keys=len(ingest.task.purged)))
    for before, stage in itertools.pairwise(stages):
        # A stage that had a slice of a whole corpus's result has other keys, and applies its new slice in the run.
        found = [receipts.find(work, _key(stage, before.files[each]), content) for each in shards]
        same = [done for done, each in zip(found, shards, strict=True) if done and [*done.files] == [stage.files[each]]]
        if len(same) == len(shards):
            receipts.save(work, _key(stage, copy(before)), _sum(same, copy(stage), texts))


def _key(stage: _Stage, given: ShardFile) -> str:
    return Shard(Operation(), given, (), stage.target).key(stage.definition_id)


def _copy_texts(corpus: CorpusTables, target: WriteTarget, shards: Sequence[int], shard: int) -> Content:
    content = corpus.content_files()
    with TextWriter(target.content_folder, shard, target.content_schema, content.get(shard, ())) as writer:
        for rows in (read_file(file.path) for each in shards for file in content.get(each, ())):
            writer.add(rows["content_id"].to_pylist(), *(rows[name].combine_chunks() for name in ("text", "structure")))
    append_texts(corpus.content, [writer.new_texts()])
    return corpus.content_files()


def _copy_rows(files: Sequence[ShardFile], target: WriteTarget, shard: int) -> ShardFile:
    schema = target.documents_schema
    rows = pa.concat_tables(widened(read_file(file.path), schema) for file in files)
    rows = rows.drop_columns("shard").append_column("shard", pa.repeat(shard, rows.num_rows))
    return write_shard_file(target.documents_folder, shard, schema, rows)


def _sum(parts: Sequence[Receipt], file: ShardFile, texts: Sequence[NewTexts]) -> Receipt:
    return Receipt(
        [file],
        texts,
        documents_in=sum(part.documents_in for part in parts),
        documents_seen=sum(part.documents_seen for part in parts),
        dropped=dict(sum((Counter(part.dropped) for part in parts), Counter[str]())),
        notes=dict(sum((Counter(part.notes) for part in parts), Counter[str]())),
        added=sum(part.added for part in parts),
    )

"""Reads a group of source files into shards."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.errors import CalveError
from calve.jobs.tasks.locations import SourceFile
from calve.jobs.tasks.purge_orders import is_ordered_out
from calve.tables.batching import Numbers, in_parts, row_bytes
from calve.tables.columns import INGEST, NO_ROW
from calve.tables.content import NewTexts, TextWriter, content_ids
from calve.tables.files import ShardFile, ShardWriter, widened
from calve.tables.identity import FileIds
from calve.tables.purged import PURGED, Keys
from calve.tables.receipts import Receipt
from calve.tables.write_target import WriteTarget
from calve.transforms.readers.chunks import in_batches
from calve.transforms.readers.mapping import FieldMapping, Row, map_records
from calve.transforms.readers.raw import DAMAGED_FILE, RawRecord, Reading, ReadOptions, broken

SHARDS_PER_GROUP = 100_000
"""Each group owns a range of shard numbers, since nobody knows how many it fills until it has been read."""
# About what a row's ids and signals come to, so that tiny documents make shards of a sane number of rows.
ROW_OVERHEAD = 400
_WRITTEN_AT_ONCE = 4 << 20

Written = tuple[ShardFile, NewTexts]


@dataclass(frozen=True)
class Allowance:
    """What a source may have wrong, as far as that can be told before all of it is read."""

    damage: bool
    bad_records: float

    def is_exceeded(self, bad: Counter[str]) -> bool:
        return bad.total() > self.bad_records or (DAMAGED_FILE in bad and not self.damage)


@dataclass(frozen=True)
class IngestTask:
    source: str
    mapping: FieldMapping
    options: ReadOptions
    files: tuple[SourceFile, ...]
    first_shard: int
    shard_bytes: int
    content: Mapping[int, Sequence[ShardFile]]
    target: WriteTarget
    purged: Keys
    allowance: Allowance


@dataclass
class Tally:
    """What became of one file's records."""

    records: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    without_row: Counter[str] = field(default_factory=Counter)
    encodings: set[str] = field(default_factory=set)
    """Those that were guessed."""
    is_given_up: bool = False

    def purge(self, filter_reason: str | None) -> None:
        self.dropped -= Counter([filter_reason or ""])
        self.without_row[PURGED] += 1


def ingest(task: IngestTask) -> Receipt:
    tallies = [Tally() for _ in task.files]
    notes: Counter[str] = Counter()
    parts = in_parts(_documents(task, tallies, notes), sizes_of, task.shard_bytes)
    return receipt_of(task, [write_shard(task, part, tables) for part, tables in parts], tallies, notes)


def write_shard(task: IngestTask, part: int, tables: Iterable[pa.Table]) -> Written:
    if part >= SHARDS_PER_GROUP:
        raise CalveError(f"{task.files[0].name} would fill more than {SHARDS_PER_GROUP:,} shards. Split the file.")
    shard, target = task.first_shard + part, task.target
    with (
        ShardWriter(target.documents_folder, shard, target.wide_schema) as documents,
        TextWriter(target.content_folder, shard, target.content_schema, task.content.get(shard, ())) as content,
    ):
        # Batched and copied anew, so that the files' bytes follow from the rows alone, in whatever tables they came.
        for _, batch in in_parts(tables, sizes_of, _WRITTEN_AT_ONCE):
            joined = pa.concat_tables(batch)
            rows = pa.table([pa.concat_arrays(column.chunks) for column in joined.columns], joined.column_names)
            content.add(rows["content_id"].to_pylist(), rows["text"].chunk(0), rows["structure"].chunk(0))
            documents.write(_as_stored(rows, shard, target.wide_schema))
    assert documents.file is not None
    return documents.file, content.new_texts()


def receipt_of(task: IngestTask, shards: Sequence[Written], tallies: Sequence[Tally], notes: Counter[str]) -> Receipt:
    files, texts = [file for file, _ in shards], [texts for _, texts in shards]
    total = sum(tally.records for tally in tallies)
    dropped: Counter[str] = Counter()
    counted = Counter({f"{note} in {task.source}": count for note, count in notes.items() if count})
    for tally in tallies:
        dropped.update(tally.dropped + tally.without_row)
        counted.update({NO_ROW + reason: count for reason, count in tally.without_row.items()})
    records, is_partial = [_as_data(tally) for tally in tallies], any(tally.is_given_up for tally in tallies)
    return Receipt(
        files,
        texts,
        total,
        total,
        dict(dropped),
        dict(counted),
        records,
        is_partial=is_partial,
        purged_keys=len(task.purged),
    )


def _as_data(tally: Tally) -> dict[str, object]:
    counts = {"records": tally.records, "dropped": dict(tally.dropped), "without_row": dict(tally.without_row)}
    return counts | {"encodings": sorted(tally.encodings)}


def _records(task: IngestTask, tallies: Sequence[Tally], notes: Counter[str]) -> Iterator[tuple[int, RawRecord]]:
    """The records of all the files, each with its file's position, so that tiny files share a batch."""
    for position, file in enumerate(task.files):
        reading = Reading(task.options, notes, tallies[position].encodings)
        for record in itertools.islice(file.location.records(file.name, reading), file.limit):
            yield position, within_limit(record, reading)
        if file.location.stamp() != file.stamp:
            raise CalveError(f"{file.location} changed during the run. Run again when it is complete.")


def within_limit(record: RawRecord, reading: Reading) -> RawRecord:
    if record.size <= reading.limits.record_bytes:
        return record
    return replace(broken(record.key, reading.too_large()), path=record.path)


def _documents(task: IngestTask, tallies: Sequence[Tally], notes: Counter[str]) -> Iterator[pa.Table]:
    ids: dict[int, FileIds] = {}
    bad: Counter[str] = Counter()
    for batch in in_batches(_records(task, tallies, notes), lambda item: item[1].size):
        if task.allowance.is_exceeded(bad):
            tallies[batch[0][0]].is_given_up = True
            return
        positions, rows = mapped(task, batch, tallies, notes)
        if not positions:
            continue
        assigned = []
        for position, own in itertools.groupby(
            zip(positions, rows["content_id"].to_pylist(), strict=True), itemgetter(0)
        ):
            if position not in ids:
                ids = {position: FileIds(task.source, task.files[position].name)}
            assigned += ids[position].assign([key for _, key in own])
        rows = identified(task, rows, assigned)
        if task.purged:
            is_out = is_ordered_out(rows, task.purged)
            for at in pc.indices_nonzero(is_out).to_pylist():
                tallies[positions[at]].purge(rows["filter_reason"][at].as_py())
            rows = rows.filter(pc.invert(is_out))
        bad.update(rows["filter_reason"].drop_null().to_pylist())
        if rows.num_rows:
            yield rows


def mapped(
    task: IngestTask, batch: Sequence[tuple[int, RawRecord]], tallies: Sequence[Tally], notes: Counter[str]
) -> tuple[list[int], pa.Table]:
    """The records that get a row: their files' positions, and the rows as far as no other record bears on them."""
    kept: list[tuple[int, Row]] = []
    results = map_records([record for _, record in batch], task.mapping, notes)
    for (position, _), result in zip(batch, results, strict=True):
        tallies[position].records += 1
        if isinstance(result, str):
            tallies[position].without_row[result] += 1
        else:
            kept.append((position, result))
            if reason := result.get("filter_reason"):
                tallies[position].dropped[reason] += 1
    rows = pa.Table.from_pylist([row for _, row in kept], task.mapping.schema).combine_chunks()
    keys = content_ids(rows["text"].chunk(0), rows["structure"].chunk(0))
    return [position for position, _ in kept], rows.append_column("content_id", pa.array(keys, pa.string()))


def identified(task: IngestTask, rows: pa.Table, ids: Sequence[str]) -> pa.Table:
    rows = rows.append_column("id", pa.array(ids, pa.string())).append_column("raw_content_id", rows["content_id"])
    return rows.append_column("source", pa.repeat(task.source, rows.num_rows))


def sizes_of(rows: pa.Table) -> Numbers:
    return row_bytes(rows.select(["text", "structure", "metadata"])) + ROW_OVERHEAD


def _as_stored(rows: pa.Table, shard: int, schema: pa.Schema) -> pa.Table:
    is_valid = rows["filter_reason"].is_null()
    columns = dict(zip(rows.column_names, rows.columns, strict=True)) | {
        "shard": pa.repeat(shard, rows.num_rows),
        "is_valid": is_valid,
        "filter_stage": pc.if_else(is_valid, pa.scalar(None, pa.string()), INGEST),
    }
    return widened(pa.table(columns), schema)

"""Reads a group of source files into shards."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.errors import CalveError
from calve.jobs.tasks.receipts import Receipt
from calve.jobs.tasks.step import Target
from calve.tables.batching import Numbers, in_parts, row_bytes
from calve.tables.columns import INGEST
from calve.tables.content import TextWriter, content_ids
from calve.tables.files import ShardFile, ShardWriter
from calve.transforms.readers.identity import FileIds
from calve.transforms.readers.mapping import FieldMapping, map_file
from calve.transforms.readers.records import read_records

SHARDS_PER_GROUP = 100_000
"""Each group owns a range of shard numbers, since nobody knows how many it fills until it has been read."""
EXCLUDED = "excluded_by_where"
# About what a row's ids and signals come to, so that tiny documents make shards of a sane number of rows.
_ROW_OVERHEAD = 400


@dataclass(frozen=True)
class SourceFile:
    path: Path
    name: str
    """The path within its source."""
    size: int
    stamp: str


@dataclass(frozen=True)
class IngestTask:
    source: str
    mapping: FieldMapping
    files: tuple[SourceFile, ...]
    first_shard: int
    shard_bytes: int
    content: Mapping[int, Sequence[ShardFile]]
    target: Target


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def ingest(task: IngestTask) -> Receipt:
    target = task.target
    records: list[tuple[int, int]] = []
    notes: Counter[str] = Counter()
    dropped: Counter[str] = Counter()
    files, texts = [], []
    for part, pieces in in_parts(_documents(task, records, notes), _sizes, task.shard_bytes):
        if part >= SHARDS_PER_GROUP:
            raise CalveError(f"{task.files[0].path} would fill more than {SHARDS_PER_GROUP:,} shards. Split the file.")
        shard = task.first_shard + part
        with (
            ShardWriter(target.documents_folder, shard, target.documents_schema) as documents,
            TextWriter(target.content_folder, shard, target.content_schema, task.content.get(shard, ())) as content,
        ):
            for rows in pieces:
                content.add(rows["content_id"].to_pylist(), rows["text"].combine_chunks())
                documents.write(_as_stored(rows, shard, target.documents_schema))
                dropped.update(rows["filter_reason"].drop_null().to_pylist())
        assert documents.file is not None
        files.append(documents.file)
        texts.append(content.new_texts())
    total = sum(read for read, _ in records)
    dropped[EXCLUDED] = sum(excluded for _, excluded in records)
    return Receipt(files, texts, total, total, dict(+dropped), dict(notes), records)


def _documents(task: IngestTask, records: list[tuple[int, int]], notes: Counter[str]) -> Iterator[pa.Table]:
    for file in task.files:
        ids = FileIds(task.source, file.name)
        read = kept = 0
        for mapped in map_file(read_records(file.path), file.name, task.mapping):
            rows = mapped.rows
            read, kept = read + mapped.records, kept + rows.num_rows
            notes.update({f"failed casts to {name}": count for name, count in mapped.failed_casts.items()})
            if rows.num_rows:
                keys = content_ids(rows["text"].combine_chunks())
                rows = rows.append_column("id", pa.array(ids.assign(keys))).append_column("content_id", pa.array(keys))
                yield rows.append_column("source", pa.repeat(task.source, rows.num_rows))
        if stamp_of(file.path.stat()) != file.stamp:
            raise CalveError(f"{file.path} changed during the run. Run again when it is complete.")
        records.append((read, read - kept))


def _sizes(rows: pa.Table) -> Numbers:
    return row_bytes(rows.select(["text", "metadata"])) + _ROW_OVERHEAD


def _as_stored(rows: pa.Table, shard: int, schema: pa.Schema) -> pa.Table:
    is_valid = rows["filter_reason"].is_null()
    columns = dict(zip(rows.column_names, rows.columns, strict=True)) | {
        "shard": pa.repeat(shard, rows.num_rows),
        "raw_content_id": rows["content_id"],
        "is_valid": is_valid,
        "filter_stage": pc.if_else(is_valid, pa.scalar(None, pa.string()), INGEST),
    }
    return pa.table({field.name: columns.get(field.name, pa.nulls(rows.num_rows, field.type)) for field in schema})

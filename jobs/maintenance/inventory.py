"""All that a corpus holds, as lineages: the stages from an ingest to where a run ended."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table.snapshots import Snapshot

from calve.jobs.engines.protocol import Engine, Result
from calve.jobs.maintenance.retention import kept_snapshots, last_snapshots
from calve.jobs.maintenance.spreading import on_engine, rows_with
from calve.tables import history
from calve.tables.batching import split_by_bytes
from calve.tables.columns import CONTENT_NAMES, INGEST, RESERVED
from calve.tables.content import BATCH_BYTES, with_text
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, by_shard, read_file, read_row_groups
from calve.tables.json_text import as_cell
from calve.tables.purged import EMPTY_TEXT_ID, IDENTITY
from calve.tables.side_tables import definitions_of
from calve.tables.snapshots import files_of
from calve.transforms.dedup.apparatus import unescaped

_COLUMNS = (*IDENTITY, "shard", "origin", "content_id", "text_format", "metadata", "filter_reason")


@dataclass(frozen=True)
class Lineage:
    """Stages delete no rows. So the first files have every record as it came, and the last have every document."""

    snapshots: Sequence[Snapshot]
    files: Sequence[Sequence[ShardFile]]
    definitions: Sequence[Mapping[str, Any]]

    @property
    def sources(self) -> Sequence[Mapping[str, Any]]:
        found: Sequence[Mapping[str, Any]] = self.definitions[0].get("sources", ())
        return found


@dataclass(frozen=True)
class RecordFile:
    """A file of `documents`, with all that a task needs to read its texts."""

    file: ShardFile
    content: Sequence[ShardFile]
    last: Sequence[ShardFile]
    """The shard's files where runs ended."""

    def records(self) -> pa.Table:
        """Only one that could not be read has a `filter_reason`."""
        rows = read_file(self.file.path, [*_COLUMNS, "filter_stage"])
        reasons = pc.if_else(pc.equal(rows["filter_stage"], INGEST), rows["filter_reason"], None)
        return rows.drop_columns(["filter_stage", "filter_reason"]).append_column("filter_reason", reasons)

    def other_fields(self) -> Iterator[pa.Table]:
        """Records with `metadata` and the source's own columns in the place of their `text`."""
        for group in read_row_groups(self.file.path):
            names = [name for name in group.column_names if name == "metadata" or name not in RESERVED]
            for rows in split_by_bytes(group.select(["id", *names]), BATCH_BYTES):
                cells = ([as_cell(value, "") for value in rows[name].to_pylist()] for name in names)
                texts = [unescaped("\n\n".join(row)) for row in zip(*cells, strict=True)]
                blank = dict.fromkeys(["text_format", "metadata", "filter_reason"], pa.nulls(len(rows), pa.string()))
                yield pa.table({"id": rows["id"], "text": pa.array(texts, pa.large_string()), **blank})

    def with_texts(self, rows: pa.Table) -> Iterator[pa.Table]:
        """Records with their `text`. Where that was erased as unredacted, with what the job made of it."""
        if pc.any(is_gone := is_erased(rows)).as_py():
            names = ["id", "content_id", "text_format"]
            later = pa.concat_tables(read_file(file.path, names) for file in self.last)
            later = later.filter(pc.not_equal(later["content_id"], EMPTY_TEXT_ID))
            at = pc.if_else(is_gone, pc.index_in(rows["id"], later["id"].combine_chunks()), None)
            for name in names[1:]:
                rows = rows.drop_columns(name).append_column(name, pc.coalesce(later[name].take(at), rows[name]))
        yield from with_text(rows, self.content, CONTENT_NAMES)


class Inventory:
    """It holds only metadata. Rows are read by tasks on the `engine`."""

    def __init__(self, corpus: CorpusTables, engine: Engine) -> None:
        self.corpus, self.engine, table = corpus, engine, corpus.documents.refresh()
        self.kept = kept_snapshots(table)
        definitions = dict(zip((s.snapshot_id for s in self.kept), definitions_of(corpus, self.kept), strict=True))
        self.files = files = {each.snapshot_id: files_of(table, each) for each in self.kept}
        self.lineages = [
            Lineage(stages, [files[s.snapshot_id] for s in stages], [definitions[s.snapshot_id] for s in stages])
            for last in last_snapshots(self.kept)
            if files[last.snapshot_id] or history.stage_name(last)
            for stages in [history.lineage(table, last) or [last]]
        ]
        self.first_files = list(dict.fromkeys(file for lineage in self.lineages for file in lineage.files[0]))
        self.last_files = list(dict.fromkeys(file for lineage in self.lineages for file in lineage.files[-1]))
        self._content, self._last = corpus.content_files(), by_shard(self.last_files)

    def scan(self, function: Callable[[RecordFile], Result], files: Collection[ShardFile]) -> dict[ShardFile, Result]:
        tasks = (RecordFile(file, self._content.get(file.shard, ()), self._last.get(file.shard, ())) for file in files)
        return dict(zip(files, on_engine(self.engine, function, tasks), strict=True))

    def last_rows(self, columns: Sequence[str], **wanted: Collection[str]) -> list[dict[str, Any]]:
        return rows_with(self.engine, self.last_files, columns, **wanted)

    def lacking(self, ids: set[str]) -> set[str]:
        return ids - {row["id"] for row in self.last_rows(["id"], id=ids)}

    def sources(self, files: Collection[ShardFile]) -> dict[ShardFile, str]:
        return self.scan(_source, files)


def _source(task: RecordFile) -> str:
    """A shard holds one source."""
    return str(read_file(task.file.path, ["source"])[0][0].as_py())


def is_erased(rows: pa.Table) -> pa.ChunkedArray:
    return pc.and_(pc.equal(rows["content_id"], EMPTY_TEXT_ID), pc.not_equal(rows["raw_content_id"], EMPTY_TEXT_ID))

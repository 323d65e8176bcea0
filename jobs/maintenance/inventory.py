"""All that a corpus holds, as lineages: the stages from an ingest to where a run ended."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table.snapshots import Snapshot

from calve.jobs.maintenance.retention import kept_snapshots, last_snapshots
from calve.tables import history
from calve.tables.columns import CONTENT_NAMES
from calve.tables.content import with_text
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, by_shard, read_file
from calve.tables.purged import EMPTY_TEXT_ID, IDENTITY
from calve.tables.side_tables import definitions_of
from calve.tables.snapshots import files_of

_COLUMNS = (*IDENTITY, "shard", "origin", "content_id", "text_format")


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


class Inventory:
    def __init__(self, corpus: CorpusTables) -> None:
        self.corpus, table = corpus, corpus.documents.refresh()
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

    @cached_property
    def ids(self) -> pa.Array:
        chunks = [chunk for file in self.last_files for chunk in read_file(file.path, ["id"])[0].chunks]
        return pc.unique(pa.chunked_array(chunks, pa.string()))

    def records(self, file: ShardFile) -> pa.Table:
        return read_file(file.path, _COLUMNS)

    def with_texts(self, rows: pa.Table) -> Iterator[pa.Table]:
        """Records of one shard with their `text`. Where that was erased as unredacted, with what the job made of it."""
        if not rows.num_rows:
            return
        shard = rows["shard"][0].as_py()
        if pc.any(is_gone := is_erased(rows)).as_py():
            names = ["id", "content_id", "text_format"]
            later = pa.concat_tables(read_file(file.path, names) for file in self._last[shard])
            later = later.filter(pc.not_equal(later["content_id"], EMPTY_TEXT_ID))
            at = pc.if_else(is_gone, pc.index_in(rows["id"], later["id"].combine_chunks()), None)
            for name in names[1:]:
                rows = rows.drop_columns(name).append_column(name, pc.coalesce(later[name].take(at), rows[name]))
        yield from with_text(rows, self._content.get(shard, ()), CONTENT_NAMES)

    def as_left(self, ids: Collection[str]) -> Iterator[dict[str, Any]]:
        """The documents whose text a job changed, as it left them."""
        for rows in map(self.records, self.last_files if ids else ()):
            is_changed = pc.and_not(pc.not_equal(rows["content_id"], rows["raw_content_id"]), is_erased(rows))
            for batch in self.with_texts(rows.filter(pc.and_(among(rows["id"], ids), is_changed))):
                yield from batch.to_pylist()


def among(values: pa.ChunkedArray, wanted: Any) -> pa.ChunkedArray:
    return pc.is_in(values, pa.array(wanted, pa.string()), skip_nulls=True)


def is_erased(rows: pa.Table) -> pa.ChunkedArray:
    return pc.and_(pc.equal(rows["content_id"], EMPTY_TEXT_ID), pc.not_equal(rows["raw_content_id"], EMPTY_TEXT_ID))

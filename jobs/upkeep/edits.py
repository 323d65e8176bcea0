"""The two ways in which a purge changes a file of `documents`: rows go, or rows lose their text."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Protocol

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.errors import UsageError
from calve.jobs.disclosure import is_redaction
from calve.jobs.upkeep.retention import last_snapshots
from calve.tables import history
from calve.tables.columns import INGEST
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, read_file
from calve.tables.purged import EMPTY_TEXT_ID, IDENTITY, Keys, is_purged
from calve.tables.side_tables import load_definitions
from calve.tables.snapshots import files_of

_READ = (*IDENTITY, "shard", "content_id", "metadata", "is_valid", "filter_stage", "filter_reason")


class Edit(Protocol):
    removes_rows: ClassVar[bool]

    def touches(self, shard: int) -> bool: ...

    def picks(self, rows: pa.Table) -> pa.ChunkedArray: ...

    def apply(self, rows: pa.Table) -> pa.Table: ...


@dataclass(frozen=True)
class Picked:
    """The rows of some files that an edit changes."""

    valid: int
    dropped: Counter[tuple[str, str]]
    """By stage and reason."""

    @property
    def rows(self) -> int:
        return self.valid + self.dropped.total()


def picked_in(edit: Edit, file: ShardFile) -> Picked:
    if not edit.touches(file.shard):
        return Picked(0, Counter())
    rows = read_file(file.path, _READ)
    rows = rows.filter(edit.picks(rows))
    dropped = rows.filter(pc.invert(rows["is_valid"]))
    reasons = zip(dropped["filter_stage"].to_pylist(), dropped["filter_reason"].to_pylist(), strict=True)
    return Picked(rows.num_rows - dropped.num_rows, Counter(reasons))


@dataclass(frozen=True)
class Removal:
    keys: Keys
    shards: Collection[int]
    removes_rows: ClassVar[bool] = True

    def touches(self, shard: int) -> bool:
        return shard in self.shards

    def picks(self, rows: pa.Table) -> pa.ChunkedArray:
        return is_purged(rows, self.keys)

    def apply(self, rows: pa.Table) -> pa.Table:
        return rows.filter(pc.invert(self.picks(rows)))


class Blanking:
    """Empties every text that did not come out of a `pii` stage, or out of a stage after one."""

    removes_rows: ClassVar[bool] = False

    def __init__(self, corpus: CorpusTables, snapshots: Sequence[Snapshot]) -> None:
        table = corpus.documents
        definitions = load_definitions(corpus.definitions, {history.definition_id(each) or "" for each in snapshots})
        self._redacted: dict[int, set[tuple[ShardFile, tuple[str, ...]]]] = defaultdict(set)
        lines = [history.lineage(table, each) for each in last_snapshots(snapshots)]
        for line in lines:
            found = [at for at, each in enumerate(line) if is_redaction(definitions[history.definition_id(each) or ""])]
            # Only what has passed a job's last `pii` stage has passed them all.
            for at in range(found[-1], len(line)) if found else ():
                later = tuple(history.stage_name(each) or "" for each in line[found[-1] + 1 :])
                for file in files_of(table, line[at]):
                    self._redacted[file.shard].add((file, later))
        if not self._redacted:
            raise UsageError("No version has a `pii` stage, so --unredacted would erase every text. Run one first.")
        self._safe = lru_cache(maxsize=1)(self._safe_texts)

    def touches(self, shard: int) -> bool:
        return True

    def picks(self, rows: pa.Table) -> pa.ChunkedArray:
        is_safe = pc.is_in(rows["content_id"], self._safe(rows["shard"][0].as_py()))
        # A bad record may have no text, and all of its fields in `metadata`.
        is_bad_record = pc.and_kleene(pc.equal(rows["filter_stage"], INGEST), pc.not_equal(rows["metadata"], "{}"))
        return pc.or_(pc.invert(is_safe), is_bad_record.fill_null(False))

    def apply(self, rows: pa.Table) -> pa.Table:
        picked = self.picks(rows)
        changes = {
            "content_id": pc.if_else(picked, EMPTY_TEXT_ID, rows["content_id"]),
            "metadata": pc.if_else(pc.and_not(picked, rows["is_valid"]), "{}", rows["metadata"]),
        }
        return pa.table({name: changes.get(name, rows[name]) for name in rows.column_names})

    def _safe_texts(self, shard: int) -> pa.Array:
        safe = pa.array([EMPTY_TEXT_ID])
        for file, later in self._redacted[shard]:
            rows = read_file(file.path, ["content_id", "is_valid", "filter_stage"])
            has_passed = pc.or_(rows["is_valid"], pc.is_in(rows["filter_stage"], pa.array(later, pa.string())))
            safe = pc.unique(pa.chunked_array([safe, *rows["content_id"].filter(has_passed).chunks]))
        return safe

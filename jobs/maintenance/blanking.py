"""Takes out of a corpus's rows every text and value that has not come out of a `pii` stage."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.refs import REPLACES_KEY
from calve.jobs.disclosure.gate import is_redaction, is_text_only
from calve.jobs.maintenance.inventory import Inventory, Lineage, is_erased
from calve.jobs.maintenance.spreading import on_engine
from calve.tables import history
from calve.tables.columns import OPAQUE, PLACEHOLDER, RESERVED
from calve.tables.derivation import corpus_read, reads_documents
from calve.tables.files import ShardFile, read_file
from calve.tables.filtering import among
from calve.tables.purged import EMPTY_TEXT_ID
from calve.tables.schemas import columns_at

ERASED_ORIGIN = "(erased):0"
_ERASED = {"content_id": EMPTY_TEXT_ID, "metadata": "{}", "origin": ERASED_ORIGIN}
_RECORD_NUMBER = r"^\d{1,5}$"
# Such as a language or a split, or the id of a document.
_LABEL = r"^([a-z][A-Za-z_-]{0,31}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$"
_LABELS = ("category", "content_type", "text_format")


@dataclass(frozen=True)
class _Passed:
    """A file whose valid rows have passed `pii`, as have those that one of the `later` stages dropped."""

    file: ShardFile
    later: tuple[str, ...] | None
    """None if all its rows count."""
    is_text_only: bool = False


class Blanking:
    """A value that `pii` rewrote gives way to what `pii` made of it, and one that it never saw is emptied.

    In a derived corpus that holds only for what was read from the `parents` before they were redacted.
    """

    removes_rows: ClassVar[bool] = False

    def __init__(
        self, inventory: Inventory, parents: Mapping[str, "Blanking"] | None = None, spared: int | None = None
    ) -> None:
        self.inventory, table = inventory, inventory.corpus.documents
        self._clean: set[str] = set()
        self._passed: dict[int, list[_Passed]] = defaultdict(list)
        self._raw_sources: dict[ShardFile, set[str]] = defaultdict(set)
        self._ingested = {
            column.name for lineage in inventory.lineages for column in columns_at(table, lineage.snapshots[0])
        }
        for lineage in inventory.lineages:
            raw = {each["name"] for each in lineage.sources if parents is None or self._is_raw(each, parents)}
            self._add(lineage, raw, is_clean=parents is not None and not raw)
            # A rollback may have made current a version without `pii`, whose texts passed it in one that is gone.
            for at in (at for at, each in enumerate(lineage.snapshots) if each.snapshot_id == spared):
                for file in lineage.files[at]:
                    self._passed[file.shard].append(_Passed(file, ()))
        self._touched = None
        if parents is not None:
            sources = inventory.sources([file for file, raw in self._raw_sources.items() if raw])
            self._touched = {file for file, source in sources.items() if source in self._raw_sources[file]}

    @property
    def has_redaction(self) -> bool:
        return bool(self._clean)

    def touches(self, file: ShardFile) -> bool:
        return self._touched is None or file in self._touched

    def for_files(self, files: Sequence[ShardFile]) -> Callable[[], "_ShardBlanking"]:
        return partial(_ShardBlanking, self._passed.get(files[0].shard, ()), self._ingested)

    def redacted_paths(self) -> set[str]:
        """The names of source files that `pii` has seen in an `origin`, and left as they were."""
        shards = (self.for_files([passed[0].file]) for passed in self._passed.values())
        return {each for own in on_engine(self.inventory.engine, _redacted_paths, shards) for each in own}

    def _is_raw(self, source: Mapping[str, Any], parents: Mapping[str, "Blanking"]) -> bool:
        corpus = self.inventory.corpus
        parent = parents.get(corpus_read(corpus, source) or "")
        return parent is not None and not (reads_documents(corpus, source) and source["snapshot_id"] in parent._clean)

    def _add(self, lineage: Lineage, raw: set[str], *, is_clean: bool) -> None:
        # Only what has passed a job's last `pii` stage has passed them all.
        last = max(
            (at for at, each in enumerate(lineage.definitions) if is_redaction(each)), default=len(lineage.snapshots)
        )
        later = None if is_clean else tuple(history.stage_name(each) or "" for each in lineage.snapshots[last + 1 :])
        text_only = not is_clean and all(is_text_only(each) for each in lineage.definitions if is_redaction(each))
        for at, (snapshot, files) in enumerate(zip(lineage.snapshots, lineage.files, strict=True)):
            for file in files:
                self._raw_sources[file] |= raw
            if is_clean or at >= last:
                self._clean |= {str(snapshot.snapshot_id), *history.summary_of(snapshot).get(REPLACES_KEY, "").split()}
                for file in files:
                    self._passed[file.shard].append(_Passed(file, later, text_only))


class _ShardBlanking:
    """It knows what a shard's rows hold once they have passed."""

    def __init__(self, files: Sequence[_Passed], ingested: Collection[str]) -> None:
        self._ingested = ingested
        values: dict[str, pa.Array] = {}
        by_id: dict[str, pa.Table] = {}
        for passed in dict.fromkeys(files):
            rows = read_file(passed.file.path)
            if passed.later is not None:
                rows = rows.filter(pc.or_(rows["is_valid"], among(rows["filter_stage"], passed.later)))
            for name in ["content_id"] if passed.is_text_only else self._columns(rows.schema):
                if rows[name].null_count == rows.num_rows:  # It may be a later stage's column, yet to be filled.
                    continue
                earlier = [values[name]] if name in values else []
                values[name] = pc.unique(pa.chunked_array([*earlier, *_as_text(rows[name]).chunks], pa.string()))
                own = rows.select(["id", name])
                if name in by_id and by_id[name].schema == own.schema:
                    own = pa.concat_tables([by_id[name], own.filter(pc.invert(among(own["id"], by_id[name]["id"])))])
                by_id[name] = own
        self._values, self._by_id = values, by_id
        self.paths = pc.unique(_paths(values.get("origin", pa.array([], pa.string()))))

    def picks(self, file: ShardFile, rows: pa.Table) -> pa.ChunkedArray:
        picked = pa.chunked_array([pa.repeat(False, rows.num_rows)])
        for name in self._columns(rows.schema):
            picked = pc.or_(picked, self._is_unredacted(name, rows[name]))
        return picked

    def apply(self, file: ShardFile, rows: pa.Table) -> pa.Table:
        by_id = self._by_id
        for name in self._columns(rows.schema):
            values = rows[name]
            new = pa.repeat(pa.scalar(_ERASED.get(name), values.type), rows.num_rows)
            if name != "content_id" and name in by_id and by_id[name][name].type == values.type:
                at = pc.index_in(rows["id"], by_id[name]["id"].combine_chunks())
                new = pc.if_else(at.is_valid(), by_id[name][name].take(at), new)
            new = pc.if_else(self._is_unredacted(name, values), new, values)
            rows = rows.set_column(rows.column_names.index(name), rows.schema.field(name), new.cast(values.type))
        return rows

    def _columns(self, schema: pa.Schema) -> list[str]:
        """A number or a date may be personal if a source gave it. One that a stage wrote is a signal."""
        return [*_text_columns(schema), *(name for name in _figure_columns(schema) if name in self._ingested)]

    def _is_unredacted(self, name: str, values: pa.ChunkedArray) -> pa.ChunkedArray:
        values = _as_text(values)
        is_safe = pc.or_(values.is_null(), among(values, ["", _ERASED.get(name)]))
        if name in self._values:
            is_safe = pc.or_(is_safe, pc.is_in(values, self._values[name]))
        if name == "origin":
            has_safe_path = pc.is_in(_paths(values), self.paths)
            is_plain = pc.and_(has_safe_path, pc.match_substring_regex(values, r":(\d{1,9}|[0-9a-f-]{36})$"))
        elif name == "source_id":
            is_plain = pc.match_substring_regex(values, _RECORD_NUMBER)
        elif name in _LABELS or name not in self._ingested:
            is_plain = pc.match_substring_regex(values, _LABEL)
        else:
            return pc.invert(is_safe)
        return pc.invert(pc.or_(is_safe, is_plain.fill_null(False)))


def _redacted_paths(blanking: Callable[[], _ShardBlanking]) -> list[str]:
    return list(blanking().paths.to_pylist())


def is_blanked(rows: pa.Table, name: str) -> bool:
    """Whether the column shows that values were taken: by a placeholder, or by a gap in a row that lost something."""
    if name in _figure_columns(rows.schema):
        has_lost = is_erased(rows)
        if "pii_count" in rows.column_names:
            has_lost = pc.or_kleene(has_lost, pc.greater(rows["pii_count"], 0))
        return bool(pc.any(pc.and_(has_lost, rows[name].is_null())).as_py())
    if name not in _text_columns(rows.schema)[1:]:
        return False
    values = _as_text(rows[name])
    is_gap = pc.and_(is_erased(rows), pc.or_(values.is_null(), among(values, [_ERASED.get(name)])))
    return bool(pc.any(pc.or_kleene(is_gap, pc.match_substring_regex(values, PLACEHOLDER.pattern))).as_py())


def _paths(origins: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.replace_substring_regex(origins, ":[^:]*$", "")


def _text_columns(schema: pa.Schema) -> list[str]:
    def holds_text(kind: pa.DataType) -> bool:
        return holds_text(kind.value_type) if pa.types.is_list(kind) else bool(pa.types.is_string(kind))

    return ["content_id", *(field.name for field in schema if field.name not in OPAQUE and holds_text(field.type))]


def _figure_columns(schema: pa.Schema) -> list[str]:
    def holds_figures(kind: pa.DataType) -> bool:
        tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_temporal)
        return holds_figures(kind.value_type) if pa.types.is_list(kind) else any(test(kind) for test in tests)

    return [field.name for field in schema if field.name not in RESERVED and holds_figures(field.type)]


def _as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_list(values.type):
        return pa.chunked_array([[repr(each) if each else None for each in values.to_pylist()]], pa.string())
    return values.cast(pa.string())

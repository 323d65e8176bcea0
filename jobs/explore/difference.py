"""What a reader of one snapshot gets that a reader of another does not: only valid documents count."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.errors import UsageError
from calve.catalog.printing import printed
from calve.catalog.refs import Ref
from calve.jobs.explore.edits import text_edits
from calve.jobs.explore.job_changes import StageChange, job_changes
from calve.jobs.explore.languages import Shrinkage, census, has_languages, shrunk
from calve.jobs.explore.same_columns import read_both
from calve.jobs.explore.samples import PAGE, Listing, Pick, Sample, fetch_samples, in_parallel, read_texts
from calve.jobs.explore.values import as_records, as_values
from calve.jobs.explore.view import Label, SnapshotView
from calve.sql.matching import Documents, paired_rows
from calve.tables.columns import DOCUMENT_COLUMNS, WRITABLE
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, read_file

KINDS = ("added", "removed", "rewritten", "rescored")
_STATE = ("id", "shard", "source", "is_valid", "filter_stage", "filter_reason", "content_id")
_NOT_SCORES = {column.name for column in DOCUMENT_COLUMNS} - WRITABLE | {"filter_reason", "duplicate_of"}
_MOST_REASONS = 30
_MOST_VALUES = 4
_EDIT_LINES = 8


@dataclass(frozen=True)
class Side(Label):
    documents: int


@dataclass(frozen=True)
class Counts:
    added: int = 0
    removed: int = 0
    rewritten: int = 0
    rescored: int = 0
    """Documents with the same text and another value in some column."""


@dataclass(frozen=True)
class Reason:
    """For `removed`, what drops the documents now; for `added`, what dropped them before. None if no stage did."""

    kind: str
    stage: str | None
    reason: str | None
    documents: int
    description: str


@printed
@dataclass(frozen=True)
class Difference:
    old: Side
    new: Side
    total: Counts
    sources: Mapping[str, Counts]
    reasons: tuple[Reason, ...]
    rescored_columns: Mapping[str, int]
    added_columns: tuple[str, ...]
    removed_columns: tuple[str, ...]
    renamed: int
    """Documents that were matched although their ids differ."""
    job: tuple[StageChange, ...]
    samples: Mapping[str, Sequence[Sample]]
    languages: Mapping[str, Shrinkage]


@dataclass(frozen=True)
class _Sampling:
    count: int
    only: Mapping[str, str | None] = field(default_factory=dict)
    """The `source`, `filter_stage` or `filter_reason` that the tally is narrowed to."""


@dataclass
class _Tally:
    groups: Counter[tuple[str, str, str | None, str | None]] = field(default_factory=Counter)
    """By kind, source, stage and reason."""
    columns: Counter[str] = field(default_factory=Counter)
    renamed: int = 0
    candidates: dict[str, list[tuple[dict[str, Any], dict[str, Any]]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """For each kind, a few documents' old and new rows."""


def compare_refs(corpus: CorpusTables, old: Ref | None, new: Ref | None, samples: int) -> Difference:
    after = SnapshotView(corpus, new)
    before = after.previous() if old is None else SnapshotView(corpus, old)
    if before is None:
        name = after.label.version
        raise UsageError(
            f"No version comes before {name}. Name two snapshots, such as: calve diff {name}/ingest {name}"
        )
    return compare(before, after, max(samples, 0))


def compare(
    old: SnapshotView, new: SnapshotView, samples: int, text: Literal["both", "new", "none"] = "both"
) -> Difference:
    """`text` says whose text the samples may show."""
    before, after = old.columns(), new.columns()
    shared, scores = _shared_columns(old, new)
    tallies = _tallies(old, new, scores, _Sampling(samples))
    groups: Counter[tuple[str, str, str | None, str | None]] = sum((tally.groups for tally in tallies), Counter())
    columns: Counter[str] = sum((tally.columns for tally in tallies), Counter())

    by_source: dict[str, Counter[str]] = defaultdict(Counter)
    by_reason: Counter[tuple[str, str | None, str | None]] = Counter()
    for (kind, source, stage, reason), count in groups.items():
        by_source[source][kind] += count
        by_reason[kind, stage, reason] += count
    ranked = sorted(by_reason.items(), key=lambda item: (-item[1], repr(item[0])))
    may_shrink = any(kind == "removed" for kind, *_ in groups) and has_languages(old) and has_languages(new)
    return Difference(
        old=_side(old),
        new=_side(new),
        total=Counts(**sum(by_source.values(), Counter[str]())),
        sources={source: Counts(**by_source[source]) for source in sorted(by_source)},
        reasons=tuple(
            reason
            for kind in KINDS[:2]
            for reason in [Reason(*key, count, _describe(*key)) for key, count in ranked if key[0] == kind][
                :_MOST_REASONS
            ]
        ),
        rescored_columns=dict(sorted((+columns).items(), key=lambda item: (-item[1], item[0]))),
        added_columns=tuple(name for name in after if name not in shared),
        removed_columns=tuple(name for name in before if name not in shared),
        renamed=sum(tally.renamed for tally in tallies),
        job=tuple(job_changes(old, new)),
        samples=_samples(old, new, tallies, scores, dict.fromkeys(KINDS, slice(samples)), text),
        languages=shrunk(census(old), census(new)) if may_shrink else {},
    )


def list_changes(
    old: SnapshotView, new: SnapshotView, kind: str, only: Mapping[str, str | None], start: int
) -> Listing:
    """The documents behind one of a comparison's counts."""
    scores = _shared_columns(old, new)[1]
    tallies = _tallies(old, new, scores, _Sampling(start + PAGE, only))
    counts = [(key[1], count) for tally in tallies for key, count in tally.groups.items() if key[0] == kind]
    purged = sum(count for source, count in counts if source == "(purged)")
    samples = _samples(old, new, tallies, scores, {kind: slice(start, start + PAGE)}, "both")
    return Listing(sum(count for _, count in counts) - purged, samples.get(kind, ()), purged)


def _shared_columns(old: SnapshotView, new: SnapshotView) -> tuple[list[str], list[str]]:
    """All of them, and those that hold scores."""
    before = old.columns()
    shared = [name for name, column in new.columns().items() if name in before and before[name].type == column.type]
    return shared, [name for name in shared if name not in _NOT_SCORES]


def _side(view: SnapshotView) -> Side:
    if view.delivered:
        return Side(**vars(view.label), documents=view.delivered.documents)
    if view.stages:
        return Side(**vars(view.label), documents=view.stages[-1].result.documents_out)
    counts = (pc.sum(read_file(file.path, ["is_valid"])[0]).as_py() or 0 for file in view.stored().files)
    return Side(**vars(view.label), documents=sum(counts))


def _tallies(old: SnapshotView, new: SnapshotView, scores: Sequence[str], samples: _Sampling) -> list[_Tally]:
    """Most shards hold the same documents in the same order on both sides, and need no join."""
    names = [*_STATE, *scores]
    if old.delivered or new.delivered:
        wholes = Documents(old.stored(), old.delivered), Documents(new.stored(), new.delivered)
        return [_tally(*pair, scores, samples) for pair in paired_rows(*wholes, names)]
    before, after = old.shards(), new.shards()
    changed = [shard for shard in sorted({*before, *after}) if before.get(shard) != after.get(shard)]

    def side_by_side(shard: int) -> _Tally | None:
        files = before.get(shard, ()), after.get(shard, ())
        if len(files[0]) != 1 or [file.rows for file in files[0]] != [file.rows for file in files[1]]:
            return None
        old_rows, new_rows = read_both(files[0][0].path, files[1][0].path, _STATE, scores)
        return _tally(old_rows, new_rows, scores, samples) if old_rows["id"].equals(new_rows["id"]) else None

    tallies = dict(zip(changed, in_parallel(side_by_side, changed), strict=True))

    def rest(view: SnapshotView, shards: Mapping[int, Sequence[ShardFile]]) -> Documents:
        files = (file for shard, tally in tallies.items() if tally is None for file in shards.get(shard, ()))
        return Documents(replace(view.stored(), files=tuple(files)))

    pairs = paired_rows(rest(old, before), rest(new, after), names)
    return [*filter(None, tallies.values()), *(_tally(*pair, scores, samples) for pair in pairs)]


def _tally(old: pa.Table, new: pa.Table, scores: Sequence[str], samples: _Sampling) -> _Tally:
    tally = _Tally()
    was_valid, is_valid = (rows["is_valid"].fill_null(False) for rows in (old, new))
    stayed = pc.and_(was_valid, is_valid)
    rewritten = pc.and_(stayed, _differs(old["content_id"], new["content_id"]))
    same_text = pc.and_not(stayed, rewritten)
    rescored = pc.and_(same_text, False)
    for name in scores:
        if name in new.column_names and not old[name].equals(new[name]):
            differs = pc.and_(same_text, _differs(old[name], new[name]))
            tally.columns[name], rescored = _count(differs), pc.or_(rescored, differs)
    tally.renamed = _count(pc.not_equal(old["id"], new["id"]))

    masks = pc.and_not(is_valid, was_valid), pc.and_not(was_valid, is_valid), rewritten, rescored
    for kind, mask in zip(KINDS, masks, strict=True):
        present, dropped = (old, new) if kind == "removed" else (new, old)
        keys = dropped.select(["filter_stage", "filter_reason"]).append_column("source", present["source"])
        wanted = (pc.is_in(keys[name], pa.array([value], pa.string())) for name, value in samples.only.items())
        positions = pc.indices_nonzero(reduce(pc.and_, wanted, mask))
        if not len(positions):
            continue
        counted = keys.take(positions).group_by(keys.column_names, use_threads=False).aggregate([([], "count_all")])
        for group in counted.to_pylist():
            tally.groups[kind, group["source"], group["filter_stage"], group["filter_reason"]] += group["count_all"]
        # A purged document has no row to show.
        positions = positions.filter(present["shard"].take(positions).is_valid().combine_chunks())
        if samples.count and len(positions):
            first = positions.take(pc.bottom_k_unstable(present["id"].take(positions), samples.count))
            tally.candidates[kind] += zip(as_records(old.take(first)), as_records(new.take(first)), strict=True)
    return tally


def _count(mask: pa.ChunkedArray) -> int:
    return int(pc.sum(mask).as_py() or 0)


def _differs(old: pa.ChunkedArray, new: pa.ChunkedArray) -> pa.ChunkedArray:
    """NULL equals NULL, and NaN equals NaN."""
    if pa.types.is_list(old.type):
        return pa.chunked_array(
            [[repr(a) != repr(b) for a, b in zip(as_values(old), as_values(new), strict=True)]], pa.bool_()
        )
    unequal = pc.not_equal(old, new)
    if pa.types.is_floating(old.type):
        unequal = pc.and_not(unequal, pc.and_(pc.is_nan(old), pc.is_nan(new)))
    return pc.coalesce(unequal, pc.xor(old.is_null(), new.is_null())) if unequal.null_count else unequal


def _samples(
    old: SnapshotView,
    new: SnapshotView,
    tallies: Iterable[_Tally],
    scores: Sequence[str],
    parts: Mapping[str, slice],
    text: str,
) -> dict[str, list[Sample]]:
    chosen = {}
    for kind, part in parts.items():
        candidates = [pair for tally in tallies for pair in tally.candidates.get(kind, ())]
        if candidates:
            chosen[kind] = sorted(candidates, key=lambda pair: pair[kind != "removed"]["id"])[part]

    def picks(in_new: bool) -> dict[str, list[Pick]]:
        return {
            kind: [_pick(kind, *pair, scores) for pair in pairs if (pair[1]["shard"] is not None) == in_new]
            for kind, pairs in chosen.items()
        }

    present = fetch_samples(new, picks(True), text=text != "none")
    gone = fetch_samples(old, picks(False), text=text == "both")
    gone = {kind: [replace(each, version=old.label.version) for each in own] for kind, own in gone.items()}
    if text == "both":
        pairs = zip(present.get("rewritten", ()), chosen.get("rewritten", ()), strict=True)
        edited = in_parallel(lambda each: replace(each[0], edits=_edits(old, new, *each[1])), pairs)
        present |= {"rewritten": edited} if edited else {}
    return {kind: [*present[kind], *gone[kind]] for kind in chosen}


def _pick(kind: str, old: Mapping[str, Any], new: Mapping[str, Any], scores: Sequence[str]) -> Pick:
    row = new if new["shard"] is not None else old
    note, values = None, {}
    if kind in ("added", "removed"):
        dropped = old if kind == "added" else new
        note = _describe(kind, dropped["filter_stage"], dropped["filter_reason"])
    elif kind == "rescored":
        changed = [name for name in scores if repr(old.get(name)) != repr(new.get(name))]
        values = {name: {"old": old[name], "new": new[name]} for name in changed[:_MOST_VALUES]}
    return Pick(row["shard"], row["id"], note, values)


def _describe(kind: str, stage: str | None, reason: str | None) -> str:
    if stage is None:
        return "new document" if kind == "added" else "no longer in the corpus"
    return f"{'was' if kind == 'added' else 'now'} dropped by {stage}: {reason}"


def _edits(old: SnapshotView, new: SnapshotView, old_row: Mapping[str, Any], new_row: Mapping[str, Any]) -> list[str]:
    texts = [
        read_texts(view, row["shard"], [row]).get(row["content_id"], "")
        for view, row in ((old, old_row), (new, new_row))
    ]
    return text_edits(*texts)[:_EDIT_LINES]

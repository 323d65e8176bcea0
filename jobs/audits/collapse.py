"""Finds the losses that come from a failed sync or a supplier's new layout far more often than from a decision."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pyiceberg.table.snapshots import Snapshot

from calve.catalog.counting import amount
from calve.catalog.refs import version_of
from calve.jobs.audits.placing import in_portions
from calve.jobs.engines.pools import EnginePools
from calve.jobs.sources.ingest import listing_of
from calve.jobs.tasks.audit_shards import Values, count_values
from calve.tables import history
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile
from calve.tables.purged import PURGED
from calve.tables.side_tables import definitions_of
from calve.tables.snapshots import files_of
from calve.transforms.api.exchange import rows_in

HANDFUL = 5
"""A first run on fewer documents has nothing to lose, and says nothing about its rules."""
_FEW = 2
_USUAL_FIELDS = ("source_id", "url", "license")

Sources = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class _Size:
    files: int = 0
    records: int = 0
    documents: int = 0
    """With those that a purge keeps out, which have not vanished."""

    def __add__(self, other: "_Size") -> "_Size":
        return _Size(self.files + other.files, self.records + other.records, self.documents + other.documents)


def source_losses(corpus: CorpusTables, published: Snapshot, ingest: Snapshot, pools: EnginePools) -> list[str]:
    """What a run's ingest lacks that the last version's had."""
    before = history.lineage(corpus.documents, published)[0]
    if history.definition_id(before) == history.definition_id(ingest):
        return []
    old, new = ({each["name"]: each for each in job["sources"]} for job in definitions_of(corpus, [before, ingest]))
    was, now = _sizes(corpus, before), _sizes(corpus, ingest)
    version = version_of(corpus.documents.metadata, published.snapshot_id) or "the last version"
    # A new `where` is meant to change which records become documents.
    filtered = {name for name in new if new[name].get("where") != old.get(name, {}).get("where")}
    losses = [
        f"Source '{name}' has {loss} in {version}."
        for name in new
        if name in old and (loss := _shrinkage(was[name], now[name], name in filtered))
    ]
    # The files of different sources are of different sizes, so their numbers do not add up.
    all_was, all_now = (replace(sum(sizes.values(), _Size()), files=0) for sizes in (was, now))
    if not losses and (loss := _shrinkage(all_was, all_now, bool(filtered))):
        losses.append(f"The job's sources have {loss} in {version}.")
    return [*losses, *(f"{each} in {version}." for each in _emptied_columns(corpus, before, ingest, old, new, pools))]


def _sizes(corpus: CorpusTables, ingest: Snapshot) -> dict[str, _Size]:
    sizes: dict[str, _Size] = defaultdict(_Size)
    for (source, _), file in listing_of(corpus, ingest).items():
        unread = sum(count for reason, count in json.loads(file["reasons"]).items() if reason != PURGED)
        sizes[source] += _Size(1, file["records"], file["records"] - unread)
    return sizes


def _shrinkage(was: _Size, now: _Size, is_filtered: bool) -> str | None:
    # Files that were joined into fewer have not vanished.
    units = ["files"] * (now.records < was.records) + ["records" if is_filtered else "documents"]
    for unit in units:
        before, after = getattr(was, unit), getattr(now, unit)
        if before - after > max(_FEW, before / 2):
            return f"lost most {unit}: there {'is' if after == 1 else 'are'} {after:,}, and were {before:,}"
    return None


def _emptied_columns(
    corpus: CorpusTables, before: Snapshot, after: Snapshot, old: Sources, new: Sources, pools: EnginePools
) -> Iterator[str]:
    watched = [
        (name, column)
        for name in new
        if name in old
        for column in (*_USUAL_FIELDS, *old[name].get("columns", ()))
        if _is_mapped(new[name], column) or not _is_mapped(old[name], column)
    ]
    watched += [(name, "text") for name in new if name in old]
    if not watched or history.BLANKED_KEY in history.summary_of(after):
        return
    columns = list(dict.fromkeys(["id", *(column for _, column in watched)]))
    earlier, later = (set(files_of(corpus.documents, each)) for each in (before, after))
    was, now = _values(pools, columns, earlier - later), _values(pools, columns, later - earlier)
    # Files that both have can only clear a suspicion, so most runs need not read them.
    if any(_emptied(watched, was, now)):
        same = _values(pools, columns, earlier & later)
        was, now = was + same, now + same
        yield from _emptied([each for each in watched if was[each[0], "id"] and now[each[0], "id"]], was, now)


def _emptied(watched: Sequence[tuple[str, str]], was: Values, now: Values) -> Iterator[str]:
    for name, column in watched:
        had, added = was[name, column], now[name, "id"] - was[name, "id"]
        # Fewer may have gone with the documents of a removed file.
        if not now[name, column] and had > max(-added, 0):
            yield f"Source '{name}' gives no value for the column '{column}', which had {had:,}"
        elif column not in _USUAL_FIELDS and added >= _FEW and now[name, column] <= had == was[name, "id"]:
            yield f"Source '{name}' has {amount(added, 'more documents')} without '{column}', which every document had"


def _is_mapped(source: Mapping[str, Any], column: str) -> bool:
    return column in (*source, *source.get("fields", ()), *source.get("columns", ()))


def _values(pools: EnginePools, columns: Sequence[str], files: Collection[ShardFile]) -> Values:
    return sum(in_portions(pools, partial(count_values, columns), list(files), rows_in(files)), Values())

"""A few documents to read, fetched without touching the rest of the corpus."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.errors import CalveError
from calve.jobs.explore.view import SnapshotView
from calve.tables.files import ShardFile, open_parquet, reading

EXCERPT = 800
_PLACES = ("source_id", "url", "origin")
_MOST_THREADS = 8
_TEXT_ROWS = 64

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Pick:
    """A document that was chosen, and what there is to say about it."""

    shard: int
    id: str
    note: str | None = None
    values: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Sample:
    id: str
    source: str
    note: str | None
    values: Mapping[str, Any]
    filter_stage: str | None = None
    source_id: str | None = None
    url: str | None = None
    origin: str | None = None
    text: str | None = None
    """The beginning of the text, as it is at the version that was asked about."""
    edits: Sequence[str] = ()


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        return list(pool.map(function, items))


def find_rows(
    files: Sequence[ShardFile], column: str, wanted: Collection[str], names: Sequence[str]
) -> list[dict[str, Any]]:
    """The rows whose `column` is one of `wanted`. Their other columns are read only where there is a match."""
    found = []
    for file in files:
        with reading(file.path), open_parquet(file.path) as parquet:
            for group in range(parquet.num_row_groups):
                keys = parquet.read_row_group(group, [column], use_threads=False)
                matches = pc.is_in(keys[0], pa.array(list(wanted), pa.string()))
                if pc.any(matches).as_py():
                    rest = parquet.read_row_group(group, [name for name in names if name != column], use_threads=False)
                    found += rest.append_column(column, keys[0]).filter(matches).to_pylist()
    return found


def read_texts(view: SnapshotView, shard: int, rows: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """The texts of some rows, by their `content_id`. A row group is decoded only as far as the last that is wanted."""
    wanted = {row["content_id"] for row in rows if row["content_id"]}
    texts: dict[str, str] = {}
    for file in view.content.get(shard, ()):
        with reading(file.path), open_parquet(file.path) as parquet:
            for group in range(parquet.num_row_groups):
                if len(texts) == len(wanted):
                    return texts
                keys = parquet.read_row_group(group, ["content_id"], use_threads=False)[0]
                positions = pc.indices_nonzero(pc.is_in(keys, pa.array(list(wanted), pa.string()))).to_pylist()
                batches = parquet.iter_batches(_TEXT_ROWS, [group], ["text"], use_threads=False)
                start = 0
                while positions:
                    batch = next(batches)[0]
                    here = [at for at in positions if at < start + len(batch)]
                    texts |= {keys[at].as_py(): batch[at - start].as_py() or "" for at in here}
                    positions, start = positions[len(here) :], start + len(batch)
    if missing := wanted - texts.keys():
        raise CalveError(f"The content table has no text {min(missing)} in shard {shard}. Was it edited by hand?")
    return texts


def fetch_samples(
    view: SnapshotView, groups: Mapping[str, Sequence[Pick]], *, text: bool = True
) -> dict[str, list[Sample]]:
    """Without `text`, samples have nothing that a document's author wrote: no text, address or textual value."""
    wanted = defaultdict(set)
    for pick in (pick for picks in groups.values() for pick in picks):
        wanted[pick.shard].add(pick.id)
    shards = view.shards()

    def fetch(shard: int) -> list[dict[str, Any]]:
        rows = find_rows(shards[shard], "id", wanted[shard], ["source", "content_id", "filter_stage", *_PLACES * text])
        texts = read_texts(view, shard, rows) if text else {}
        return [{**row, "text": excerpt(texts.get(row["content_id"]))} for row in rows]

    found = {row["id"]: row for rows in in_parallel(fetch, wanted) for row in rows}

    def sample(pick: Pick) -> Sample:
        row = found[pick.id]
        values = {name: value for name, value in pick.values.items() if text or holds_no_text(value)}
        written: dict[str, Any] = {name: row.get(name) for name in (*_PLACES, "text")}
        return Sample(pick.id, row["source"], pick.note, values, row["filter_stage"], **written)

    return {name: list(map(sample, picks)) for name, picks in groups.items()}


def holds_no_text(value: Any) -> bool:
    if isinstance(value, Mapping | list):
        return all(map(holds_no_text, value.values() if isinstance(value, Mapping) else value))
    return not isinstance(value, str | bytes)


def excerpt(text: str | None) -> str | None:
    return text if text is None or len(text) <= EXCERPT else text[:EXCERPT].rstrip() + "…"

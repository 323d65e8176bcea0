"""Cuts a folder's shuffled documents into shards of even size, holding one shard's sizes at a time."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from calve.jobs.export.fitting import closest_fit
from calve.tables.batching import by_label

# How far past a shard's end to look for documents that fill it exactly.
_LOOKAHEAD = 4096


@dataclass(frozen=True)
class Cut:
    rows: pa.Table
    samples: int
    skip: int = 0
    """When packing: the tokens of the first document that are in the shard before."""


class _Queue:
    def __init__(self, batches: Iterable[pa.Table]) -> None:
        self._batches = iter(batches)
        self._held = next(self._batches)

    def peek(self, size: int, more_rows: int) -> pa.Table:
        """The first rows that add up to `size`, and so many more."""
        while True:
            sizes = self._held["size"].to_numpy()
            wanted = int(np.searchsorted(np.cumsum(sizes), size)) + 1 + more_rows
            more = (
                []
                if wanted <= len(sizes)
                else list(itertools.islice(self._batches, self._held["size"].num_chunks or 1))
            )
            if not more:
                return self._held.slice(0, wanted)
            self._held = pa.concat_tables([self._held, *more])

    def replace(self, count: int, rows: pa.Table) -> None:
        """Puts `rows` in place of the first `count`."""
        self._held = pa.concat_tables([rows, self._held.slice(count)]).combine_chunks()


def shard_count(estimated_bytes: float, shard_size: int, readers: int, samples: int) -> int:
    return readers * max(1, min(int(np.ceil(estimated_bytes / shard_size / readers)), samples // readers))


def whole_documents(
    batches: Iterable[pa.Table], shards: int, documents: int, total: int, largest: Sequence[int]
) -> Iterator[Cut]:
    """`largest` are the greatest sizes, falling. One that is more than a shard's share gets a shard, at the end."""
    limit = total
    for size in largest:
        if size * shards <= total:
            break
        limit, shards, documents, total = size - 1, shards - 1, documents - 1, total - size
    giants: list[pa.Table] = []

    def ordinary() -> Iterator[pa.Table]:
        for rows in batches:
            is_giant = rows["size"].to_numpy() > limit
            giants.extend(rows.take([position]) for position in np.flatnonzero(is_giant))
            yield rows.filter(~is_giant)

    queue = _Queue(ordinary())
    for left in range(shards, 0, -1):
        window = queue.peek(total // left, _LOOKAHEAD)
        sizes = window["size"].to_numpy()
        chosen = closest_fit(sizes, total // left)
        chosen[0] |= not chosen.any()
        chosen[np.flatnonzero(chosen)[documents - left + 1 :]] = False  # Each later shard needs a document.
        queue.replace(len(sizes), window.filter(~chosen))
        documents, total = documents - int(chosen.sum()), total - int(sizes[chosen].sum())
        yield Cut(window.filter(chosen), int(chosen.sum()))
    yield from (Cut(rows, 1) for rows in giants)


def whole_sequences(batches: Iterable[pa.Table], shards: int, sequences: int) -> Iterator[Cut]:
    """For pieces that each have their `sample` already."""
    ends = np.array([sequences * (number + 1) // shards for number in range(shards)])
    parts = by_label((np.searchsorted(ends, rows["sample"].to_numpy(), side="right"), rows) for rows in batches)
    for (_, pieces), samples in zip(parts, np.diff(ends, prepend=0).tolist(), strict=True):
        yield Cut(pa.concat_tables(pieces), samples)


def packed(batches: Iterable[pa.Table], shards: int, sequences: int, length: int) -> Iterator[Cut]:
    """Documents end to end. One that crosses a shard's end is in both shards."""
    queue, skip = _Queue(batches), 0
    for number in range(shards):
        samples = sequences * (number + 1) // shards - sequences * number // shards
        rows = queue.peek(skip + samples * length, 0)
        yield Cut(rows, samples, skip)
        sizes = rows["size"].to_numpy()
        over = int(sizes.sum()) - skip - samples * length
        queue.replace(len(sizes), rows.slice(len(sizes) - (over > 0)))
        skip = int(sizes[-1]) - over if over > 0 else 0

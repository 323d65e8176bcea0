"""DSIR: how much likelier a text's words and pairs of words are in a target than in the rest of the corpus."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from calve.tables.columns import Column
from calve.tables.content import batches
from calve.tables.files import read_file, write_shard_file
from calve.tables.receipts import Receipt
from calve.transforms.api.context import Planner
from calve.transforms.api.exchange import Exchange, Rows, Side, rows_in
from calve.transforms.api.operation import SLICES, Files, Map, Operation, Phases, Shard
from calve.transforms.operations.rows import matches, seen_rows

WEIGHT = Column("importance", "double", "The log of how much likelier the document is in the target than elsewhere.")
NO_TARGET = "`target` must pick some of the documents, but it picks {targets:,} of {total:,}."
_COUNTS = pa.schema([("bucket", pa.int64()), ("inside", pa.int64()), ("outside", pa.int64())])
_SMOOTHING = 1e-8
_MIX = np.uint64(0x9E3779B97F4A7C15)

Numbers = npt.NDArray[np.int64]


@dataclass(frozen=True)
class Importance(Operation):
    target: str
    buckets: int
    min_words: int

    def bind(self, planner: Planner) -> Self:
        target = planner.predicate("target", self.target)
        return replace(self, target=target, reads=("id", "text"), writes=(WEIGHT,), is_global=True, has_one_slice=True)

    def phases(self, shards: Sequence[Shard]) -> Phases:
        counted = yield Map("counts", "count", self._count, shards)
        targets = sum(receipt.documents_seen for receipt in counted.receipts)
        total = sum(receipt.documents_in for receipt in counted.receipts)
        if total and targets in (0, total):
            raise self.error(f"cannot run: {NO_TARGET.format(targets=targets, total=total)}")
        files, groups = counted.files, math.isqrt(len(counted.files))  # So that neither end adds many.
        side = Side(_COUNTS, [partial(_sum, self.buckets, files[at::groups]) for at in range(groups)], "bucket")
        receivers, size = {0: partial(_sum, self.buckets)}, 24 * rows_in(files)
        return (yield Exchange("sums", {"counts": side}, receivers, _COUNTS, size, SLICES)).files

    def _count(self, shard: Shard) -> Receipt:
        """`documents_seen` counts those of the target."""
        rows = read_file(shard.documents.path)
        seen = seen_rows(shard, self.reads, rows)
        is_target = matches(shard, rows, seen, self.target, self.reads)
        sides = [seen.filter(is_target), seen.filter(pc.invert(is_target))]
        counts = [np.zeros(self.buckets, np.int64) for _ in sides]
        for side, total in zip(sides, counts, strict=True):
            for batch in batches(side, shard.content, ["id", "text"]):
                total += np.bincount(_features(batch["text"], self.buckets)[0], minlength=self.buckets)
        table = pa.table([np.arange(self.buckets), *counts], schema=_COUNTS)
        file = write_shard_file(shard.target.work_folder / "counts", shard.documents.shard, _COUNTS, table)
        return Receipt([file], documents_in=seen.num_rows, documents_seen=sides[0].num_rows)

    def apply(self, shard: Shard, seen: pa.Table) -> Iterator[pa.Table]:
        assert shard.slice is not None
        counts = read_file(shard.slice.path)
        inside, outside = (counts[name].to_numpy() for name in ("inside", "outside"))
        ratios = np.log(inside / max(inside.sum(), 1) + _SMOOTHING)
        ratios -= np.log(outside / max(outside.sum(), 1) + _SMOOTHING)
        for batch in batches(seen, shard.content, ["id", "text"]):
            features, owners, lengths = _features(batch["text"], self.buckets)
            # The last digits of a logarithm depend on the maths library.
            weights = np.bincount(owners, ratios.round(9)[features], len(lengths)).round(6)
            yield pa.table({"id": batch["id"], WEIGHT.name: pa.array(weights, "double", mask=lengths < self.min_words)})


def _sum(buckets: int, files: Files = (), counts: pa.Table | None = None) -> Rows:
    sums = np.zeros((2, buckets), np.int64)
    for rows in (read_file(file.path) for file in files) if counts is None else counts.to_batches():
        for name, total in zip(("inside", "outside"), sums, strict=True):
            np.add.at(total, rows["bucket"].to_numpy(), rows[name].to_numpy())
    return [pa.table([np.arange(buckets), *sums], schema=_COUNTS)]


def _features(texts: pa.ChunkedArray, buckets: int) -> tuple[Numbers, Numbers, Numbers]:
    """The bucket and the text of each word and pair, and each text's number of words."""
    from calve.transforms.kernels.words import words_of

    words, ends = words_of(texts)
    lengths = np.diff(ends)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    is_pair = owners[1:] == owners[:-1]
    hashes = np.concatenate([words, (words[:-1] * _MIX + words[1:])[is_pair]])
    return (hashes % np.uint64(buckets)).astype(np.int64), np.concatenate([owners, owners[1:][is_pair]]), lengths

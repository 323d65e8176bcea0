"""DSIR: how much likelier a text's words and pairs of words are in a target than in the rest of the corpus."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from calve.tables.columns import Column

WEIGHT = Column("importance", "double", "The log of how much likelier the document is in the target than elsewhere.")
NO_TARGET = "`target` must pick some of the documents, but it picks {targets:,} of {total:,}."
COUNTS_SCHEMA = pa.schema([("bucket", pa.int64()), ("inside", pa.int64()), ("outside", pa.int64())])
_SMOOTHING = 1e-8
_MIX = np.uint64(0x9E3779B97F4A7C15)

Numbers = npt.NDArray[np.int64]


@dataclass(frozen=True)
class Importance:
    target: str
    buckets: int
    min_words: int


def _features(texts: pa.ChunkedArray, buckets: int) -> tuple[Numbers, Numbers, Numbers]:
    """The bucket and the text of each word and pair, and each text's number of words."""
    from calve.transforms.kernels.words import words_of

    words, ends = words_of(texts)
    lengths = np.diff(ends)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    is_pair = owners[1:] == owners[:-1]
    hashes = np.concatenate([words, (words[:-1] * _MIX + words[1:])[is_pair]])
    return (hashes % np.uint64(buckets)).astype(np.int64), np.concatenate([owners, owners[1:][is_pair]]), lengths


def count_features(texts: pa.ChunkedArray, buckets: int) -> Numbers:
    return np.bincount(_features(texts, buckets)[0], minlength=buckets)


def weigh(texts: pa.ChunkedArray, counts: pa.Table, method: Importance) -> pa.Array:
    """`counts` has a row for each bucket, in order."""
    inside, outside = (counts[name].to_numpy() for name in ("inside", "outside"))
    ratios = np.log(inside / max(inside.sum(), 1) + _SMOOTHING) - np.log(outside / max(outside.sum(), 1) + _SMOOTHING)
    features, owners, lengths = _features(texts, method.buckets)
    # The last digits of a logarithm depend on the maths library.
    weights = np.bincount(owners, ratios.round(9)[features], len(lengths)).round(6)
    return pa.array(weights, pa.float64(), mask=lengths < method.min_words)

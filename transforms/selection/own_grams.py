"""The n-grams that are evidence of a test item, which those of an instruction that many items share are not."""

import numpy as np
import pyarrow as pa

from calve.transforms.kernels.jit import Array
from calve.transforms.kernels.overlap import BenchmarkGrams, grams_of

# The questions on one passage share it too, and it must still be found. They are seldom so many.
_FEW_ITEMS, _MANY_ITEMS = 4, 50
_WHOLE = 1 << 30


def own_grams(texts: pa.Table, ngram: int, min_words: int) -> BenchmarkGrams:
    """Those with `min_words` words that are not common. A text that has none such is one n-gram, unless it is common.

    Each text's are together, in their order.
    """
    grams = grams_of(texts["text"], ngram, min_words)
    if not len(common := _common(texts, grams)):
        return grams
    is_own = grams.words - _words_within(grams, common) >= min_words
    bare = np.setdiff1d(grams.text[common], grams.text[is_own])
    whole = grams_of(texts["text"].take(bare), _WHOLE, min_words)
    whole = whole._replace(text=bare[whole.text])
    shared = _common(texts, whole)
    return BenchmarkGrams(
        *(np.concatenate([some[is_own], np.delete(others, shared)]) for some, others in zip(grams, whole, strict=True))
    )


def _common(texts: pa.Table, grams: BenchmarkGrams) -> Array:
    """The places of the n-grams that most of their benchmark's items have, or many."""
    hashes = np.sort(grams.hash)
    repeated = np.unique(hashes[_FEW_ITEMS:][hashes[_FEW_ITEMS:] == hashes[:-_FEW_ITEMS]])
    if not len(repeated):
        return np.empty(0, np.int64)
    places = np.flatnonzero(repeated.take(np.searchsorted(repeated, grams.hash), mode="clip") == grams.hash)
    places = places[np.argsort(grams.hash[places], kind="stable")]
    benchmarks, items, is_copy = _items_of(texts)
    limits = np.clip(np.bincount(benchmarks, _changes(items) & ~is_copy) / 2, _FEW_ITEMS, _MANY_ITEMS)
    text = grams.text[places]
    begins = _changes(grams.hash[places]) | _changes(benchmarks[text])
    group = np.cumsum(begins) - 1
    holders = np.bincount(group, (begins | _changes(items[text])) & ~is_copy[text])
    return np.sort(places[holders[group] > limits[benchmarks[text]]])


def _items_of(texts: pa.Table) -> tuple[Array, Array, Array]:
    """For each text, the numbers of its benchmark and its item, and whether that item repeats an earlier one."""
    benchmarks, names = (texts[name].combine_chunks().dictionary_encode().indices for name in ("benchmark", "item"))
    begins = _changes(benchmarks.to_numpy()) | _changes(names.to_numpy())
    items, starts = np.cumsum(begins) - 1, np.flatnonzero(begins)
    contents = np.split(texts["text"].combine_chunks().dictionary_encode().indices.to_numpy(), starts[1:])
    first: dict[tuple[int, bytes], int] = {}
    keys = zip(benchmarks.take(starts).to_pylist(), (each.tobytes() for each in contents), strict=True)
    is_copy = np.array([first.setdefault(key, item) != item for item, key in enumerate(keys)])
    return benchmarks.to_numpy(), items, is_copy[items]


def _words_within(grams: BenchmarkGrams, some: Array) -> Array:
    """For each n-gram, how many of its words lie in one of those at the places `some`."""
    firsts = grams.text.astype(np.int64) << 32 | grams.first_word
    starts = np.append(-1, firsts[some])
    lengths = np.minimum(np.append(0, grams.words[some]), np.diff(starts, append=1 << 62))
    earlier = np.cumsum(lengths) - lengths

    def before(words: Array) -> Array:
        last = np.searchsorted(starts, words, "right") - 1
        count: Array = earlier[last] + np.minimum(words - starts[last], lengths[last])
        return count

    return before(firsts + grams.words) - before(firsts)


def _changes(values: Array) -> Array:
    return np.append(True, values[1:] != values[:-1])

"""fastText's prediction, remembering each word's vector.

A text's vector is the mean over its words' character n-grams. The library hashes those afresh at every occurrence of
a word, which made language identification the slowest stage by far. Tests hold this to the library's scores.
"""

import math
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy import uint32, uint64

from calve.transforms.kernels.characters import buffers
from calve.transforms.kernels.fasttext_file import WIDTH, FastTextWeights, read_model
from calve.transforms.kernels.hashing import SEED, extend, span_hash
from calve.transforms.kernels.jit import Array, inline, kernel, step
from calve.transforms.kernels.lanes import LANES, add_lanes, lowest_bit, matching, prefetch

_REMEMBERED_WORDS = 1 << 18
_WORDS_AT_ONCE = _BUCKETS_AT_ONCE = 64
_SMOOTHING = 1e-5  # fastText adds it to each factor of a probability.
_SEPARATORS = sum(1 << byte for byte in b"\0\t\n\v\f\r ")
_OPEN, _CLOSE = map(ord, "<>")


class _Memory(NamedTuple):
    keys: Array
    """Each with its count of vectors beside it."""
    sums: Array
    buckets: Array
    """Scratch."""


class Predictor:
    def __init__(self, path: Path) -> None:
        self._model, self._labels = read_model(path)
        sums = np.zeros((_REMEMBERED_WORDS, WIDTH), np.float32)
        self._memory = _Memory(np.zeros((len(sums), 2), np.int64), sums, np.zeros(_BUCKETS_AT_ONCE, np.uint32))
        self._lock = threading.Lock()

    def __call__(self, texts: pa.Array) -> list[tuple[str | None, float]]:
        data, offsets, _ = buffers(texts)
        data = np.append(data[: offsets[-1]], np.zeros(LANES, np.uint8))
        labels, scores = np.zeros(len(texts), np.int64), np.zeros(len(texts))
        hidden, reach = np.zeros(WIDTH), np.zeros(2 * len(self._labels) - 1)
        words = np.empty((_WORDS_AT_ONCE, 3), np.int64)
        with self._lock:
            _predict(data, offsets, self._model, self._memory, words, hidden, reach, labels, scores)
        return [(self._labels[label], score) for label, score in zip(labels.tolist(), scores.tolist(), strict=True)]


@kernel
def _predict(
    data: Array,
    offsets: Array,
    model: FastTextWeights,
    memory: _Memory,
    words: Array,
    hidden: Array,
    reach: Array,
    labels: Array,
    scores: Array,
) -> None:
    for text in range(len(labels)):
        for axis in range(WIDTH):
            hidden[axis] = model.vectors[model.end_of_line_row, axis]
        count, at, stop = 1, offsets[text], offsets[text + 1]
        while at < stop:
            found, at = _next_words(data, at, stop, memory, words)
            for word in range(found):
                key = words[word, 2]
                slot = uint64(key & (_REMEMBERED_WORDS - 1))
                known, total = memory.keys[slot], memory.sums[slot]
                if known[0] != key:
                    known[0], known[1] = (
                        key,
                        _sum_word(data, words[word, 0], words[word, 1], model, memory.buckets, total),
                    )
                count += known[1]
                add_lanes(total, hidden)
        labels[text] = _likeliest(hidden, count, model, reach)
        scores[text] = reach[labels[text]]


@inline
def _next_words(data: Array, at: int, stop: int, memory: _Memory, words: Array) -> tuple[int, int]:
    """Notes the start, end and key of some words, and has their slots fetched meanwhile: most are not in the cache."""
    found = 0
    while at < stop and found < _WORDS_AT_ONCE:
        start, at = at, _word_end(data, at, stop)
        key = np.int64(span_hash(data, start, at))
        words[found, 0], words[found, 1], words[found, 2] = start, at, key
        slot = key & (_REMEMBERED_WORDS - 1)
        prefetch(memory.keys, 2 * slot)
        prefetch(memory.sums, slot * WIDTH)
        prefetch(memory.sums, slot * WIDTH + WIDTH - 1)
        found, at = found + (at > start), at + 1
    return found, at


@inline
def _word_end(data: Array, at: int, stop: int) -> int:
    while at < stop:
        bits = matching(data, at, 0xFF, 32) | matching(data, at, 0xE0, 0)
        if not bits:
            at += LANES
            continue
        at += lowest_bit(bits)
        if _SEPARATORS >> np.int64(data[uint64(at)]) & 1:
            break
        at += 1
    return min(at, stop)


@step
def _sum_word(data: Array, start: int, stop: int, model: FastTextWeights, buckets: Array, total: Array) -> int:
    """Sums the vectors of the word and of the character n-grams of <word>, and returns how many there were."""
    for axis in range(WIDTH):
        total[axis] = 0
    key = SEED
    for at in range(start, stop):
        key = extend(key, data[uint64(at)])
    low, high = 0, len(model.word_hashes) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if model.word_hashes[middle] < key else (low, middle)
    count = found = 0
    if model.word_hashes[low] == key:
        add_lanes(model.vectors[model.word_rows[low]], total)
        count = 1

    for first in range(start - 1, stop):
        if found + model.longest_ngram > _BUCKETS_AT_ONCE:
            count, found = count + _add_buckets(model, buckets, found, total), 0
        if first >= start and data[first] & 0xC0 == 0x80:
            continue
        at, state = first, uint32(2166136261)
        for characters in range(1, model.longest_ngram + 1):
            while True:
                byte = _OPEN if at < start else _CLOSE if at == stop else np.int8(data[at])
                state = uint32((state ^ uint32(byte)) * uint32(16777619))  # FNV-1a, over signed bytes.
                at += 1
                if at >= stop or data[at] & 0xC0 != 0x80:
                    break
            if characters >= model.shortest_ngram:
                bucket = uint32(state) % uint32(len(model.bucket_rows))
                buckets[uint64(found)] = bucket
                found += model.bucket_bits[bucket >> 3] >> (bucket & 7) & 1 != 0
            if at > stop:
                break
    return count + _add_buckets(model, buckets, found, total)


@inline
def _add_buckets(model: FastTextWeights, buckets: Array, count: int, total: Array) -> int:
    """With no branch between them, the processor fetches their rows side by side."""
    for at in range(count):
        add_lanes(model.vectors[uint64(model.bucket_rows[buckets[at]])], total)
    return count


@step
def _likeliest(hidden: Array, count: int, model: FastTextWeights, reach: Array) -> int:
    """Spreads probability from the root of the label tree into `reach`, and returns the label that got the most."""
    label_count = len(model.children) + 1
    reach[-1] = 1.0
    for inner in range(label_count - 2, -1, -1):
        if reach[label_count + inner] * label_count < 0.5:  # Some label gets the average, so none below here wins.
            reach[model.children[inner, 0]] = reach[model.children[inner, 1]] = 0
            continue
        logit = 0.0
        for axis in range(WIDTH):
            logit += model.node_weights[inner, axis] * hidden[axis]
        right, here = 1 / (1 + math.exp(-logit / count)), reach[label_count + inner]
        reach[model.children[inner, 0]] = here * (1 - right + _SMOOTHING)
        reach[model.children[inner, 1]] = here * (right + _SMOOTHING)
    best = 0
    for label in range(label_count):
        if reach[label] > reach[best]:
            best = label
    return best

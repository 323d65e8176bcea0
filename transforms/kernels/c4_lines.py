"""C4's line rules."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy import uint64

from calve.transforms.kernels.character_classes import DIGIT, SENTENCE_END, SPACE, UNSPACED
from calve.transforms.kernels.characters import (
    ANY_CASE,
    EXACTLY,
    NEWLINE,
    buffers,
    class_table,
    decode,
    encode,
    ends_with_dots,
    has_phrase,
    next_line,
    phrases,
    trim,
)
from calve.transforms.kernels.jit import Array, inline, kernel, step
from calve.transforms.kernels.lanes import LANES, find, lowest_bit, matching, move, skip
from calve.transforms.kernels.tokens import unspaced_word_end

BOILERPLATE = (
    "javascript",
    "terms of use",
    "privacy policy",
    "cookie policy",
    "uses cookies",
    "use of cookies",
    "use cookies",
)
_BOILERPLATE = phrases(*BOILERPLATE)
_CITATIONS = phrases("[edit]", "[citation needed]")
_CITATION_LENGTHS = np.count_nonzero(_CITATIONS, axis=1)
_OPEN, _CLOSE, _QUOTE, _APOSTROPHE = map(ord, "[]\"'")


class Rules(NamedTuple):
    end_punctuation: bool
    min_words: int
    max_word_length: int


def clean_lines(texts: pa.Array | pa.ChunkedArray, rules: Rules) -> tuple[pa.Array, Array]:
    """The cleaned texts, and how many non-blank lines each lost."""
    data, offsets, most = buffers(texts)
    out = np.empty(offsets[-1] - offsets[0], np.uint8)
    out_offsets, removed = np.zeros(len(offsets), np.int64), np.zeros(len(texts), np.int64)
    chars, classes = np.empty(most, np.uint32), np.empty(most, np.uint32)
    _clean(data, offsets, class_table(), chars, classes, rules, out, out_offsets, removed)
    cleaned = pa.Array.from_buffers(pa.large_string(), len(texts), [None, pa.py_buffer(out_offsets), pa.py_buffer(out)])
    return cleaned, removed


@kernel
def _clean(
    data: Array,
    offsets: Array,
    table: Array,
    chars: Array,
    classes: Array,
    rules: Rules,
    out: Array,
    out_offsets: Array,
    removed: Array,
) -> None:
    for row in range(len(removed)):
        length = decode(data, offsets[row], offsets[row + 1], table, chars, classes)
        # Kept lines move to the front of `chars`, which never overtakes the line being read.
        kept = following = 0
        while following < length:
            start = following
            stop, following = next_line(chars, classes, start, length)
            start, stop = trim(classes, start, stop)
            if start == stop:
                continue
            keep = _has_good_words(classes, start, stop, rules)
            if keep:
                stop = _copy_without_citations(chars, classes, start, stop, kept)
                keep = not _has_boilerplate(chars, kept, stop)
                keep &= not rules.end_punctuation or _ends_well(chars, classes, kept, stop)
            if keep:
                chars[stop], classes[stop] = NEWLINE, SPACE
                kept = stop + 1
            else:
                removed[row] += 1
        start, stop = trim(classes, 0, kept)
        out_offsets[row + 1] = encode(chars, start, stop, out, out_offsets[row])


@step
def _has_good_words(classes: Array, start: int, stop: int, rules: Rules) -> bool:
    # A line too short to hold an over-long word is settled as soon as it has enough of them.
    may_stop_early = stop - start <= rules.max_word_length
    words, at = 0, start
    while at < stop and not (may_stop_early and words >= rules.min_words):
        word_start = at
        if classes[uint64(at)] & UNSPACED:
            at = unspaced_word_end(classes, at, 2)
        else:
            at = skip(classes, at, SPACE | UNSPACED, 0)
        if at - word_start > rules.max_word_length:
            return False
        words += 1
        while at < stop and classes[uint64(at)] & SPACE:
            at += 1
    return words >= rules.min_words


@step
def _copy_without_citations(chars: Array, classes: Array, at: int, stop: int, to: int) -> int:
    while at < stop:
        bracket = find(chars, at, stop, EXACTLY, _OPEN)
        cited = _citation_length(chars, classes, bracket, stop) if bracket < stop else 0
        end = bracket if cited else min(bracket + 1, stop)
        if to < at:
            move(chars, at, end, to)
            move(classes, at, end, to)
        to, at = to + end - at, end + cited
    return to


@step
def _citation_length(chars: Array, classes: Array, start: int, stop: int) -> int:
    at = start + 1
    while at < stop and classes[at] & DIGIT:
        at += 1
    if at < stop and chars[at] == _CLOSE:
        return at + 1 - start
    for index in range(len(_CITATIONS)):
        if has_phrase(chars, start, stop, _CITATIONS[index], False):
            return _CITATION_LENGTHS[index]  # type: ignore[no-any-return]
    return 0


@step
def _has_boilerplate(chars: Array, start: int, stop: int) -> bool:
    for index in range(len(_BOILERPLATE)):
        phrase = _BOILERPLATE[index]
        first, second, third = phrase[0] & ANY_CASE, phrase[6] & ANY_CASE, phrase[9] & ANY_CASE
        for at in range(start, stop - 9, LANES):
            # Three letters rule out nearly every place.
            likely = matching(chars, at, ANY_CASE, first) & matching(chars, at + 6, ANY_CASE, second)
            likely &= matching(chars, at + 9, ANY_CASE, third)
            while likely:
                if has_phrase(chars, at + lowest_bit(likely), stop, phrase, True):
                    return True
                likely &= likely - 1
    return False


@inline
def _ends_well(chars: Array, classes: Array, start: int, stop: int) -> bool:
    if start == stop or ends_with_dots(chars, start, stop):
        return False
    return bool(classes[stop - 1] & SENTENCE_END) or chars[stop - 1] in (_QUOTE, _APOSTROPHE)

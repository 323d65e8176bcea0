"""The counts behind readability formulas, by English spelling."""

import numpy as np
import pyarrow as pa
from numpy import uint32

from calve.transforms.kernels.character_classes import LETTER, LINE_BREAK, MARK, SENTENCE_END, SPACE, UPPER
from calve.transforms.kernels.characters import buffers, class_table, decode, fold_table
from calve.transforms.kernels.jit import Array, inline, kernel, step

_COUNTS = np.dtype([(name, np.int64) for name in ("words", "sentences", "syllables", "long_words")])
_VOWELS = tuple(map(ord, "aeiouy"))
_APOSTROPHES = tuple(map(ord, "'’"))
_SOUNDED_ES = tuple(map(ord, "cghsxz"))
_BEFORE_SILENT_LE = tuple(map(ord, "aeiouyl"))
_A, _D, _E, _L, _S, _T, _Z = map(ord, "adelstz")


def count_syllables(texts: pa.Array | pa.ChunkedArray) -> Array:
    data, offsets, most = buffers(texts)
    counts = np.zeros(len(texts), _COUNTS)
    _count(data, offsets, class_table(), fold_table(), np.empty(most, uint32), np.empty(most, uint32), counts)
    return counts


@kernel
def _count(data: Array, offsets: Array, table: Array, folds: Array, chars: Array, classes: Array, out: Array) -> None:
    for text in range(len(out)):
        length = decode(data, offsets[text], offsets[text + 1], table, chars, classes)
        counts, at, letters, gap = out[text], 0, 0, 0
        while at < length:
            if not classes[at] & LETTER:
                gap |= classes[at]
                at += 1
                continue
            # A dot after a single letter is an initial's, and a line that goes on in lower case was only wrapped.
            has_ended = gap & LINE_BREAK or (gap & SENTENCE_END and gap & SPACE and letters > 1)
            begins, start = has_ended and classes[at] & UPPER, at
            while classes[at] & (LETTER | MARK) or (chars[at] in _APOSTROPHES and classes[at + 1] & LETTER):
                chars[at] = folds[chars[at]]
                at += 1
            letters, gap = at - start, 0
            if _A <= chars[start] <= _Z:
                syllables = _syllables(chars, start, at)
                counts.sentences += 1 if begins or not counts.words else 0
                counts.words += 1
                counts.syllables += syllables
                counts.long_words += syllables >= 3


@step
def _syllables(chars: Array, start: int, stop: int) -> int:
    """Groups of vowels, less a silent 'e'."""
    groups = 0
    for at in range(start, stop):
        groups += chars[at] in _VOWELS and (at == start or chars[at - 1] not in _VOWELS)
    return max(groups - (groups > 1 and _has_silent_e(chars, stop)), 1)


@inline
def _has_silent_e(chars: Array, stop: int) -> bool:
    last = chars[stop - 1]
    at = stop - 2 if last in (_S, _D) else stop - 1
    before = chars[at - 1]
    if chars[at] != _E or before in _VOWELS or (before == _L and chars[at - 2] not in _BEFORE_SILENT_LE):
        return False
    return not (last == _D and before in (_T, _D)) and not (last == _S and before in _SOUNDED_ES)

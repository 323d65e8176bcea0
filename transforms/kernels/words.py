"""Words as hashes: runs of letters and digits, without case or accents."""

import numpy as np
import pyarrow as pa
from numpy import uint32, uint64

from calve.transforms.kernels.character_classes import DIGIT, IGNORABLE, LETTER, MARK, NUMERAL, SPACE, UNSPACED
from calve.transforms.kernels.characters import DOT, buffers, class_table, decode, fold_table
from calve.transforms.kernels.hashing import SEED, extend, scramble
from calve.transforms.kernels.jit import Array, inline, kernel, step
from calve.transforms.kernels.operators import NO_SIGNS, operator_at
from calve.transforms.kernels.pieces import in_pieces
from calve.transforms.kernels.tokens import unspaced_word_end

_IN_WORD = LETTER | NUMERAL | MARK
_COMMA, _ZERO = map(ord, ",0")


def words_of(texts: pa.Array | pa.ChunkedArray, digits: bool = True, signs: int = NO_SIGNS) -> tuple[Array, Array]:
    """All the texts' words end to end, and the offsets of each text's. `signs` says which of those are words too."""
    pieces, firsts = in_pieces(texts, b"\n ")
    data, offsets, most = buffers(pieces)
    words, ends = (
        np.empty((offsets[-1] - offsets[0]) // (1 if signs else 2) + len(pieces), uint64),
        np.zeros(len(offsets), np.int64),
    )
    chars, classes = np.empty(most, uint32), np.empty(most, uint32)
    _words(data, offsets, class_table(), fold_table(), chars, classes, digits, signs, words, ends)
    return words[: ends[-1]], ends[np.append(firsts, len(pieces))]


@kernel
def _words(
    data: Array,
    offsets: Array,
    table: Array,
    folds: Array,
    chars: Array,
    classes: Array,
    digits: bool,
    signs: int,
    words: Array,
    ends: Array,
) -> None:
    for text in range(len(offsets) - 1):
        length = decode(data, offsets[text], offsets[text + 1], table, chars, classes)
        ends[text + 1] = ends[text] + hash_words(chars, classes, length, folds, digits, signs, words[ends[text] :])


@step
def hash_words(chars: Array, classes: Array, length: int, folds: Array, digits: bool, signs: int, words: Array) -> int:
    count = at = 0
    while at < length:
        kind = classes[uint64(at)]
        state = SEED
        if not kind & _IN_WORD or kind & IGNORABLE:
            is_sign = signs != NO_SIGNS and not kind & (SPACE | IGNORABLE)
            stop, is_operator = operator_at(chars, classes, at, signs) if is_sign else (at + 1, False)
            if not is_operator:
                at = stop
                continue
            while at < stop:
                state = extend(state, chars[at])
                at += 1
        elif kind & UNSPACED:
            # Single characters: pairs would all shift after an inserted one.
            stop = unspaced_word_end(classes, at, 1)
            while at < stop:
                state = extend(state, chars[at])
                at += 1
        else:
            while kind & (LETTER | DIGIT | IGNORABLE | UNSPACED) == LETTER:  # Most words need no more.
                state, at = extend(state, folds[chars[uint64(at)]]), at + 1
                kind = classes[uint64(at)]
            while kind & (_IN_WORD | IGNORABLE) and not kind & UNSPACED:
                if kind & DIGIT and not digits:
                    state = extend(state, uint64(_ZERO))
                    at = _number_end(chars, classes, at)
                else:
                    if not kind & IGNORABLE:
                        state = extend(state, folds[chars[uint64(at)]])
                    at += 1
                kind = classes[uint64(at)]
        words[uint64(count)] = scramble(state)
        count += 1
        at += classes[uint64(at)] & (SPACE | _IN_WORD) == SPACE
    return count


@inline
def _number_end(chars: Array, classes: Array, at: int) -> int:
    while classes[at] & DIGIT or (chars[at] in (DOT, _COMMA) and classes[at + 1] & DIGIT):
        at += 1
    return at

"""Hashes of lines, in which case, accents and the amount of white space do not count."""

import numpy as np
import pyarrow as pa
from numpy import uint32, uint64

from calve.transforms.kernels.character_classes import IGNORABLE, LETTER, MARK, NUMERAL, SPACE, UNSPACED
from calve.transforms.kernels.characters import buffers, class_table, decode, fold_table
from calve.transforms.kernels.hashing import SEED, extend, scramble
from calve.transforms.kernels.jit import Array, kernel

BLANK, TOO_SHORT = 0, 1


def line_hashes(lines: pa.Array, min_words: int) -> Array:
    """BLANK, TOO_SHORT, or a larger number. Two letters of a script without spaces count as a word."""
    data, offsets, most = buffers(lines)
    out = np.empty(len(lines), uint64)
    _hash(data, offsets, class_table(), fold_table(), np.empty(most, uint32), np.empty(most, uint32), min_words, out)
    return out


@kernel
def _hash(
    data: Array, offsets: Array, table: Array, folds: Array, chars: Array, classes: Array, min_words: int, out: Array
) -> None:
    for line in range(len(out)):
        state, half_words = SEED, 0
        is_filled = in_word = after_space = False
        for at in range(decode(data, offsets[line], offsets[line + 1], table, chars, classes)):
            kind = classes[uint64(at)]
            if kind & SPACE:
                in_word, after_space = False, is_filled
            elif not kind & IGNORABLE:
                state = extend(state, uint64(folds[chars[uint64(at)]]) | uint64(after_space) << uint64(32))
                is_filled, after_space, was_in_word = True, False, in_word
                if not kind & MARK:
                    in_word = kind & (LETTER | NUMERAL) != 0 and not kind & UNSPACED
                    half_words += 1 if kind & UNSPACED else 2 if in_word and not was_in_word else 0
        if half_words < 2 * min_words or not is_filled:
            out[line] = TOO_SHORT if is_filled else BLANK
        else:
            out[line] = scramble(state) | uint64(2)

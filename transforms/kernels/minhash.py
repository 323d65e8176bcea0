"""MinHash signatures over word n-grams, reduced to one hash per LSH band."""

import hashlib

import numpy as np
import pyarrow as pa
from numpy import uint32, uint64

from calve.transforms.kernels.character_classes import DIGIT, IGNORABLE, LETTER, MARK, NUMERAL, UNSPACED
from calve.transforms.kernels.characters import DOT, buffers, class_table, decode, fold_table
from calve.transforms.kernels.hashing import SEED, extend, scramble
from calve.transforms.kernels.jit import Array, inline, kernel, step
from calve.transforms.kernels.tokens import unspaced_word_end

_IN_WORD = LETTER | NUMERAL | MARK
_COMMA, _ZERO = map(ord, ",0")


def band_hashes(
    texts: pa.Array | pa.ChunkedArray, bands: int, rows: int, ngram: int, digits: bool, seed: int
) -> tuple[Array, Array]:
    """A (bands, texts) matrix of hashes, and which texts have enough words to have any."""
    data, offsets, most = buffers(texts)
    # Drawn from a hash function, because numpy does not promise the same random stream in every version.
    drawn = np.frombuffer(hashlib.shake_128(f"calve minhash {seed}".encode()).digest(8 * bands * rows), "<u4")
    multipliers, addends = drawn[0::2] | uint32(1), drawn[1::2].copy()
    out, signed = np.zeros((bands, len(texts)), np.uint64), np.zeros(len(texts), np.bool_)
    tables = class_table(), fold_table()
    scratch = np.empty(most, uint32), np.empty(most, uint32), np.empty(most, uint64), np.empty(most, uint32)
    _sign(data, offsets, tables, scratch, ngram, digits, multipliers, addends, np.empty_like(addends), out, signed)
    return out, signed


@kernel
def _sign(
    data: Array,
    offsets: Array,
    tables: tuple[Array, Array],
    scratch: tuple[Array, Array, Array, Array],
    ngram: int,
    digits: bool,
    multipliers: Array,
    addends: Array,
    signature: Array,
    out: Array,
    signed: Array,
) -> None:
    chars, classes, words, shingles = scratch
    rows = len(signature) // len(out)
    for text in range(len(signed)):
        length = decode(data, offsets[text], offsets[text + 1], tables[0], chars, classes)
        count = _word_hashes(chars, classes, length, tables[1], digits, words) - ngram + 1
        if count < 1:
            continue
        signed[text] = True
        for at in range(count):
            state = SEED
            for offset in range(ngram):
                state = extend(state, words[uint64(at + offset)])
            shingles[at] = scramble(state) >> uint64(32)
        _minima(shingles, count, multipliers, addends, signature)
        for band in range(len(out)):
            state = SEED
            for row in range(band * rows, (band + 1) * rows):
                state = scramble(state ^ uint64(signature[row]))
            out[band, text] = state


@step
def _minima(shingles: Array, count: int, multipliers: Array, addends: Array, signature: Array) -> None:
    # An odd multiplier permutes the 32-bit values, and 32 bits fill twice the vector lanes that 64 would.
    for row in range(len(signature)):
        multiplier, addend, least = multipliers[row], addends[row], uint32(0xFFFFFFFF)
        for at in range(count):
            least = min(least, uint32(shingles[at] * multiplier + addend))
        signature[row] = least


@step
def _word_hashes(chars: Array, classes: Array, length: int, folds: Array, digits: bool, words: Array) -> int:
    count = at = 0
    while at < length:
        kind = classes[uint64(at)]
        if not kind & _IN_WORD or kind & IGNORABLE:
            at += 1
            continue
        state = SEED
        if kind & UNSPACED:
            # Single characters: pairs would all shift after an inserted one.
            stop = unspaced_word_end(classes, at, 1)
            while at < stop:
                state = extend(state, chars[at])
                at += 1
        else:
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
    return count


@inline
def _number_end(chars: Array, classes: Array, at: int) -> int:
    while classes[at] & DIGIT or (chars[at] in (DOT, _COMMA) and classes[at + 1] & DIGIT):
        at += 1
    return at

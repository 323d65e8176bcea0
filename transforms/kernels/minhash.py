"""MinHash signatures over word n-grams, reduced to one hash per LSH band."""

import hashlib

import numpy as np
import pyarrow as pa
from numpy import uint32, uint64

from calve.transforms.kernels.characters import buffers, class_table, decode, fold_table
from calve.transforms.kernels.hashing import SEED, extend, scramble
from calve.transforms.kernels.jit import Array, kernel, step
from calve.transforms.kernels.operators import OPERATORS, PUNCTUATION
from calve.transforms.kernels.pieces import in_pieces
from calve.transforms.kernels.shingles import whole_hashes
from calve.transforms.kernels.words import hash_words


def band_hashes(
    texts: pa.Array | pa.ChunkedArray,
    bands: int,
    rows: int,
    ngram: int,
    digits: bool,
    seed: int,
    punctuation: bool = False,
) -> Array:
    """A (bands, texts) matrix of hashes. A text of fewer words than an n-gram shares them only with the very same."""
    pieces, firsts = in_pieces(texts, b"\n ")
    data, offsets, longest = buffers(pieces)
    firsts = np.append(firsts, len(pieces))
    most = max(longest, np.diff(offsets[firsts]).max(initial=0))
    # Drawn from a hash function, because numpy does not promise the same random stream in every version.
    drawn = np.frombuffer(hashlib.shake_128(f"calve minhash {seed}".encode()).digest(8 * bands * rows), "<u4")
    multipliers, addends = drawn[0::2] | uint32(1), drawn[1::2].copy()
    out, signed = np.zeros((bands, len(texts)), np.uint64), np.zeros(len(texts), np.bool_)
    tables = class_table(), fold_table()
    (chars, classes), (words, states) = np.empty((2, longest), uint32), np.empty((2, most), uint64)
    scratch = chars, classes, words, states, np.empty(most, uint32)
    signature, signs = np.empty_like(addends), PUNCTUATION if punctuation else OPERATORS
    _sign(data, offsets, firsts, tables, scratch, ngram, digits, signs, multipliers, addends, signature, out, signed)
    short = np.flatnonzero(~signed)
    out[:, short] = whole_hashes(texts.take(short))
    return out


@kernel
def _sign(
    data: Array,
    offsets: Array,
    firsts: Array,
    tables: tuple[Array, Array],
    scratch: tuple[Array, Array, Array, Array, Array],
    ngram: int,
    digits: bool,
    signs: int,
    multipliers: Array,
    addends: Array,
    signature: Array,
    out: Array,
    signed: Array,
) -> None:
    chars, classes, words, states, shingles = scratch
    rows = len(signature) // len(out)
    for text in range(len(signed)):
        count = 0
        for piece in range(firsts[text], firsts[text + 1]):
            length = decode(data, offsets[piece], offsets[piece + 1], tables[0], chars, classes)
            count += hash_words(chars, classes, length, tables[1], digits, signs, words[count:])
        count -= ngram - 1
        if count < 1:
            continue
        signed[text] = True
        for at in range(count):
            states[at] = SEED
        for offset in range(ngram):  # The outer loop, so that the inner one takes several shingles at a time.
            for at in range(count):
                states[at] = extend(states[at], words[uint64(at + offset)])
        for at in range(count):
            shingles[at] = scramble(states[at]) >> uint64(32)
        _minima(shingles, count, multipliers, addends, signature)
        # 32 bits would not tell a million texts of one n-gram apart.
        whole = states[0] if count == 1 else SEED
        for band in range(len(out)):
            state = whole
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

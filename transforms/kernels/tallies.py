"""Two small measures of each text: how many characters of a class it has, and a hash of it."""

import numpy as np
import pyarrow as pa
from numpy import uint32, uint64

from calve.transforms.kernels.characters import buffers, class_table, decode
from calve.transforms.kernels.hashing import SEED, extend
from calve.transforms.kernels.jit import Array, kernel


def count_class(texts: pa.Array | pa.ChunkedArray, wanted: int) -> Array:
    data, offsets, most = buffers(texts)
    counts = np.zeros(len(texts), np.int64)
    _count(data, offsets, class_table(), np.empty(most, uint32), np.empty(most, uint32), wanted, counts)
    return counts


def text_hashes(texts: pa.Array | pa.ChunkedArray) -> Array:
    data, offsets, _ = buffers(texts)
    hashes = np.empty(len(texts), uint64)
    _hash(data, offsets, hashes)
    return hashes


@kernel
def _count(data: Array, offsets: Array, table: Array, chars: Array, classes: Array, wanted: int, out: Array) -> None:
    for text in range(len(out)):
        for at in range(decode(data, offsets[text], offsets[text + 1], table, chars, classes)):
            out[text] += classes[at] & wanted != 0


@kernel
def _hash(data: Array, offsets: Array, out: Array) -> None:
    for text in range(len(out)):
        state = SEED
        for at in range(offsets[text], offsets[text + 1]):
            state = extend(state, data[at])
        out[text] = state

"""Cuts very long texts into pieces, since a kernel's scratch is many times as large as the longest that it is given."""

import numpy as np
import pyarrow as pa

from calve.transforms.kernels.characters import buffers
from calve.transforms.kernels.jit import Array

PIECE_BYTES = 4 << 20


def in_pieces(texts: pa.Array | pa.ChunkedArray, ends: bytes) -> tuple[pa.Array, Array]:
    """The pieces, which share the texts' memory, and the position of each text's first.

    A piece ends after the first of the bytes `ends` that the text has soon after PIECE_BYTES, tried in their order.
    """
    data, offsets, _ = buffers(texts)
    cuts = []
    for row in np.flatnonzero(np.diff(offsets) > PIECE_BYTES):
        for start in range(offsets[row] + PIECE_BYTES, offsets[row + 1], PIECE_BYTES):
            ahead = data[start : min(start + PIECE_BYTES, offsets[row + 1]) - 1].tobytes()
            cuts += [start + ahead.index(end) + 1 for end in ends if end in ahead][:1]
    bounds = np.sort(np.concatenate([offsets, np.array(cuts, np.int64)]))
    pieces = pa.Array.from_buffers(pa.large_string(), len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(data)])
    return pieces, np.arange(len(texts)) + np.searchsorted(cuts, offsets[:-1])

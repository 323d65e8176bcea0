"""Finds many short strings in one pass, by a hash that forgets each character after a fixed number of others."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy import uint64

from calve.transforms.kernels.characters import buffers, next_code
from calve.transforms.kernels.jit import Array, inline, kernel

SIZES = (1, 2, 4, 8, 16, 32)
SEVERAL = uint64(2)
_SIEVE_BITS = 20


class Spelling(NamedTuple):
    """What each character counts as: none, one or several others, which are spelt[starts[code] : starts[code + 1]]."""

    starts: Array
    spelt: Array
    spelt_values: Array
    """An odd hash of each."""
    values: Array
    """By code: 0, the value of its one character, or SEVERAL."""


def gram_hash(values: Array) -> int:
    """Of as many characters' values as one of the SIZES."""
    return sum(value << (64 // len(values) * age) for age, value in enumerate(values[::-1].tolist())) % 2**64


def grams_in(texts: pa.Array | pa.ChunkedArray, spelling: Spelling, size: int, hashes: Array) -> tuple[Array, Array]:
    """The rows that have a gram with one of the sorted `hashes`, and which."""
    data, offsets, _ = buffers(texts)
    sieve, room = np.zeros(1 << _SIEVE_BITS - 3, np.uint8), len(offsets)
    top = hashes >> uint64(64 - _SIEVE_BITS)
    np.bitwise_or.at(sieve, top >> uint64(3), (1 << (top & uint64(7))).astype(np.uint8))
    given = data, offsets, spelling.values, spelling.starts, uint64((1 << 64 // size) % 2**64), sieve, hashes
    while True:
        last_row, out = np.full(len(hashes), -1), np.empty((2, room), np.int64)
        if (found := _scan(*given, spelling.spelt_values, last_row, out)) <= room:
            return out[0, :found], out[1, :found]
        room = found


@kernel
def _scan(
    data: Array,
    offsets: Array,
    values: Array,
    starts: Array,
    factor: uint64,
    sieve: Array,
    hashes: Array,
    spelt: Array,
    last_row: Array,
    out: Array,
) -> int:
    found = 0
    for row in range(len(offsets) - 1):
        state, at, stop = uint64(0), offsets[row], offsets[row + 1]
        while at < stop:
            code, at = next_code(data, at, stop)
            value = values[uint64(code)]
            if value != SEVERAL:
                # Arithmetic and not a branch, which would be guessed wrongly at every space.
                state = state * ((factor - uint64(1)) * (value & uint64(1)) + uint64(1)) + value
                if _passes(sieve, state):
                    found = _note(hashes, state, row, last_row, out, found)
                continue
            for place in range(starts[code], starts[code + 1]):
                state = state * factor + spelt[place]
                if _passes(sieve, state):
                    found = _note(hashes, state, row, last_row, out, found)
    return found


@inline
def _passes(sieve: Array, state: uint64) -> bool:
    top = state >> uint64(64 - _SIEVE_BITS)
    return bool(sieve[top >> uint64(3)] >> (top & uint64(7)) & uint64(1))


@inline
def _note(hashes: Array, state: uint64, row: int, last_row: Array, out: Array, found: int) -> int:
    low, high = 0, len(hashes) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if hashes[middle] < state else (low, middle)
    if hashes[low] != state or last_row[low] == row:
        return found
    if found < out.shape[1]:
        out[0, found], out[1, found] = row, low
    last_row[low] = row
    return found + 1

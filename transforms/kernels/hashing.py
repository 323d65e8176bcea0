"""64-bit hashes, and a scratch table of them. Equal hashes are taken for equal values."""

from collections.abc import Iterable
from functools import reduce
from operator import mul

import numpy as np
from numpy import uint64

from calve.transforms.kernels.jit import Array, inline
from calve.transforms.kernels.lanes import LANES, WEIGHTS, weighted_sum

SEED = uint64(0x243F6A8885A308D3)
_ODD = uint64(0x9E3779B97F4A7C15)
_OTHER_ODD = uint64(0xD6E8FEB86659FD93)


@inline
def extend(state: uint64, value: uint64) -> uint64:
    product = (state ^ uint64(value)) * _ODD
    return product ^ (product >> uint64(32))


@inline
def scramble(state: uint64) -> uint64:
    product = extend(state, uint64(0)) * _OTHER_ODD
    return product ^ (product >> uint64(32))


def bytes_hash(values: bytes) -> int:
    """What `extend` gives over bytes, or over an ASCII word's code points, for the constants in kernels."""
    return reduce(_extended, values, int(SEED))


def _extended(state: int, value: int) -> int:
    product = (state ^ value) * int(_ODD) % 2**64
    return product ^ product >> 32


@inline
def span_hash(chars: Array, start: int, stop: int) -> uint64:
    """Far faster than `extend` on each character, which waits for every multiplication."""
    state = uint64(stop - start)
    while stop - start > LANES:
        state, start = extend(state, uint64(weighted_sum(chars, start, LANES))), start + LANES
    return extend(state, uint64(weighted_sum(chars, start, stop - start)))


def span_hashes(words: Iterable[str]) -> Array:
    """What `span_hash` gives for words of up to LANES characters, for the constants in kernels."""
    sums = ((len(word), sum(map(mul, map(ord, word), WEIGHTS)) % 2**64) for word in words)
    return np.array([_extended(length, total) for length, total in sums], uint64)


def new_table(most_keys: int) -> Array:
    return np.empty(4 * most_keys + 8, np.uint64)


@inline
def clear(table: Array, keys: int) -> uint64:
    """Empties as much of the table as `keys` keys need, and returns the mask of that part."""
    size = 8
    while size < 2 * keys:
        size *= 2
    for slot in range(size):
        table[slot] = 0
    return uint64(size - 1)


@inline
def insert(table: Array, mask: uint64, key: uint64) -> tuple[uint64, bool]:
    """The key's slot, and whether it was there before."""
    slot = key & mask
    key |= uint64(1)  # Zero marks an empty slot.
    while table[slot] != key and table[slot] != 0:
        slot = (slot + uint64(1)) & mask
    seen = table[slot] == key
    table[slot] = key
    return slot, seen

"""64-bit hashes, and a scratch table of them. Equal hashes are taken for equal values."""

import numpy as np
from numpy import uint64

from calve.transforms.kernels.jit import Array, inline, step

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
    state = int(SEED)
    for value in values:
        state = (state ^ value) * int(_ODD) % 2**64
        state ^= state >> 32
    return state


@step
def span_hash(chars: Array, start: int, stop: int) -> uint64:
    # A sum of independent terms runs in vector lanes, where a chain would wait for each multiplication.
    total = SEED
    for offset in range(stop - start):
        total += scramble(uint64(chars[uint64(start + offset)]) | uint64(offset + 1) << uint64(21))
    return total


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

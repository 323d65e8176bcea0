"""Sets of 64-bit hashes that are built once and then only asked."""

import numpy as np
from numpy import uint64

from calve.transforms.kernels.hashing import insert
from calve.transforms.kernels.jit import Array, inline, kernel


def hash_set(keys: Array) -> tuple[Array, Array]:
    """The table, and each key's slot in it."""
    table, slots = np.zeros(8 << len(keys).bit_length() >> 1, uint64), np.empty(len(keys), np.int64)
    _fill(table, keys, slots)
    return table, slots


@kernel
def _fill(table: Array, keys: Array, slots: Array) -> None:
    for at in range(len(keys)):
        slots[at] = insert(table, uint64(len(table) - 1), keys[at])[0]


@inline
def slot_of(table: Array, key: uint64) -> int:
    """-1 for a key that is not there."""
    last = len(table) - 1
    slot = np.int64(key & uint64(last))
    while table[slot] != 0:
        if table[slot] == key | uint64(1):
            return int(slot)
        slot = (slot + 1) & last
    return -1

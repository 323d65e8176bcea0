"""Gopher's n-gram measures, as datatrove counts them."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from calve.transforms.kernels.hashing import clear, extend, insert, new_table, scramble
from calve.transforms.kernels.jit import Array, inline, step
from calve.transforms.kernels.tokens import Tokens

LARGEST_TOP_N = 4
LARGEST_N = 10


class GramCounts(NamedTuple):
    starts: Array
    hashes: Array
    slots: Array
    counts: Array
    table: Array
    sieve: Array


def new_grams(most: int) -> GramCounts:
    table = new_table(most)
    return GramCounts(
        np.empty(most, np.int32), np.empty(most, np.uint64), np.empty(most, np.uint64),
        np.empty(len(table), np.int32), table, table.view(np.uint8),
    )  # fmt: skip


@step
def repeated_characters(tokens: Tokens, count: int, grams: GramCounts, out: Array) -> None:
    """Sets out[n] to the characters in the commonest n-gram (n = 2 to 4) or in repeated n-grams (n = 5 to 10).

    An n-gram can repeat only if both of its (n-1)-grams do, so each round looks at the few that the last one left.
    """
    live = max(count - 1, 0)
    for at in range(live):
        grams.starts[at] = at
        grams.hashes[at] = extend(scramble(tokens.hashes[at]), tokens.hashes[at + 1])
    for n in range(2, LARGEST_N + 1):
        live = _sift(grams, live)
        mask = clear(grams.table, live)
        for index in range(live):
            slot, seen = insert(grams.table, mask, grams.hashes[index])
            grams.counts[slot] = grams.counts[slot] * seen + 1
            grams.slots[index] = slot
        repeated = 0
        for index in range(live):
            slot = grams.slots[index]
            to = uint64(repeated)
            grams.starts[to], grams.hashes[to], grams.slots[to] = grams.starts[index], grams.hashes[index], slot
            repeated += grams.counts[slot] > 1

        if count < n:
            out[n] = 0
        elif n <= LARGEST_TOP_N:
            out[n] = _commonest(tokens, grams, repeated, n)
        else:
            out[n] = _later_copies(tokens, grams, repeated, n)

        live = 0
        for index in range(repeated - 1):
            start = grams.starts[index]
            if grams.starts[index + 1] == start + 1:
                grams.starts[live] = start
                grams.hashes[live] = extend(scramble(grams.hashes[index]), tokens.hashes[start + n])
                live += 1


@inline
def _sift(grams: GramCounts, live: int) -> int:
    """Drops most n-grams that occur once. It has no branches, so it is far cheaper than finding them in the table."""
    mask, kept = clear(grams.sieve, 4 * live), uint64(0)
    for index in range(live):
        slot = grams.hashes[index] >> uint64(8) & mask
        grams.sieve[slot] = grams.sieve[slot] << 1 | 1
    for index in range(live):
        key = grams.hashes[index]
        grams.starts[kept], grams.hashes[kept] = grams.starts[index], key
        kept += uint64(grams.sieve[key >> uint64(8) & mask] > 1)
    return np.int64(kept)  # type: ignore[return-value]


@inline
def _length(tokens: Tokens, start: int, n: int) -> int:
    total = 0
    for at in range(start, start + n):
        total += tokens.stops[at] - tokens.starts[at]
    return total


@inline
def _commonest(tokens: Tokens, grams: GramCounts, repeated: int, n: int) -> int:
    """Length with spaces times count. The earliest wins a tie, even at a count of one."""
    best_start, best_count = 0, 1
    for index in range(repeated):
        if grams.counts[grams.slots[index]] > best_count:
            best_start, best_count = grams.starts[index], grams.counts[grams.slots[index]]
    return (_length(tokens, best_start, n) + n - 1) * best_count


@inline
def _later_copies(tokens: Tokens, grams: GramCounts, repeated: int, n: int) -> int:
    """Scans from the left; an n-gram that the scan has met before adds its length and is jumped over."""
    total = resume = 0
    for index in range(repeated):
        start, slot = grams.starts[index], grams.slots[index]
        if start >= resume:
            if grams.counts[slot] == 0:
                total += _length(tokens, start, n)
                resume = start + n
            grams.counts[slot] = 0
    return total

"""Picks documents whose sizes add up to an amount, while keeping to their order as far as that allows."""

import numpy as np
import numpy.typing as npt

from calve.tables.batching import Numbers

Chosen = npt.NDArray[np.bool_]


def first_fit(sizes: Numbers, room: int) -> Chosen:
    """Takes each in turn if it still fits."""
    chosen = np.zeros(len(sizes), bool)
    candidates = np.flatnonzero(sizes <= room)
    while len(candidates):
        ends = np.cumsum(sizes[candidates])
        count = int(np.searchsorted(ends, room, side="right"))
        chosen[candidates[:count]] = True
        room -= int(ends[count - 1])
        candidates = candidates[count:][sizes[candidates[count:]] <= room]
    return chosen


def closest_fit(sizes: Numbers, room: int) -> Chosen:
    """The first fit, and then the one exchange of a chosen for a larger that comes closest to `room`."""
    chosen = first_fit(sizes, room)
    gap = room - int(sizes[chosen].sum())
    inside, outside = np.flatnonzero(chosen), np.flatnonzero(~chosen)
    if gap and len(inside) and len(outside):
        outside = outside[np.argsort(sizes[outside], kind="stable")]
        above = np.searchsorted(sizes[outside], sizes[inside] + gap)
        partners = outside[np.clip([above - 1, above], 0, len(outside) - 1)]
        misses = np.abs(sizes[partners] - sizes[inside] - gap)
        side, best = np.unravel_index(misses.argmin(), misses.shape)
        if misses[side, best] < gap:
            chosen[[inside[best], partners[side, best]]] = False, True
    return chosen

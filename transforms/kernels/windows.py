"""Evenly spaced windows of each text, cut out of its UTF-8."""

import numpy as np
import pyarrow as pa
from numpy import uint64

from calve.transforms.kernels.characters import buffers
from calve.transforms.kernels.jit import Array, inline, kernel, step
from calve.transforms.kernels.lanes import LANES, bit_count, matching

_SPACE = ord(" ")


def windows_of(texts: pa.Array | pa.ChunkedArray, picked: Array, count: int, width: int) -> tuple[pa.Array, Array]:
    """For each picked text, `count` windows of `width` characters, cut back to whole words and joined by spaces.

    A text of up to half as many characters again is taken whole, and the second result says which were.
    """
    data, offsets, _ = buffers(texts)
    out = np.empty(np.minimum(np.diff(offsets)[picked], 6 * count * width).sum(), np.uint8)
    out_offsets, is_whole = np.zeros(len(picked) + 1, np.int64), np.zeros(len(picked), np.bool_)
    _cut(data, offsets, picked, count, width, out, out_offsets, is_whole)
    parts = [None, pa.py_buffer(out_offsets), pa.py_buffer(out)]
    return pa.Array.from_buffers(pa.large_string(), len(picked), parts), is_whole


@kernel
def _cut(
    data: Array, offsets: Array, picked: Array, count: int, width: int, out: Array, out_offsets: Array, is_whole: Array
) -> None:
    for row in range(len(picked)):
        at, end, to = offsets[picked[row]], offsets[picked[row] + 1], out_offsets[row]
        length, passed = _length(data, at, end), 0
        is_whole[row] = length <= 1.5 * count * width
        if is_whole[row]:
            out_offsets[row + 1] = _copy(data, at, end, out, to)
            continue
        for index in range(count):
            first = (2 * index + 1) * length // (2 * count) - width // 2
            start = _after(data, at, end, first - passed)
            at, passed = _after(data, start, end, width), first + width
            start, stop = _whole_words(data, start, at, width)
            to = _copy(data, start, stop, out, to)
            out[to] = _SPACE
            to += 1
        out_offsets[row + 1] = to - 1


@inline
def _characters_in_lanes(data: Array, at: int) -> int:
    return LANES - bit_count(matching(data, at, 0xC0, 0x80))


@step
def _length(data: Array, at: int, stop: int) -> int:
    length = 0
    while at + LANES <= stop:
        length, at = length + _characters_in_lanes(data, at), at + LANES
    for rest in range(at, stop):
        length += data[uint64(rest)] & 0xC0 != 0x80
    return length


@step
def _after(data: Array, at: int, stop: int, characters: int) -> int:
    """Where the next character starts, after so many from `at`."""
    while characters >= LANES and at + LANES <= stop:
        characters, at = characters - _characters_in_lanes(data, at), at + LANES
    while at < stop:
        characters -= data[uint64(at)] & 0xC0 != 0x80
        if characters < 0:
            break
        at += 1
    return at


@inline
def _whole_words(data: Array, start: int, stop: int, width: int) -> tuple[int, int]:
    """From the first space to the last, unless that leaves half or less."""
    first, last = start, stop - 1
    while first < last and data[uint64(first)] != _SPACE:
        first += 1
    while first < last and data[uint64(last)] != _SPACE:
        last -= 1
    return (first, last) if _length(data, first, last) > width // 2 else (start, stop)


@inline
def _copy(data: Array, start: int, stop: int, out: Array, to: int) -> int:
    for offset in range(stop - start):
        out[uint64(to + offset)] = data[uint64(start + offset)]
    return to + stop - start

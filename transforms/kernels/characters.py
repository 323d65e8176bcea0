"""From Arrow's UTF-8 to code points and their classes, and back."""

from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy import uint64

from calve.tables.batching import as_array
from calve.transforms.kernels.character_classes import LINE_BREAK, SPACE
from calve.transforms.kernels.jit import Array, inline, step
from calve.transforms.kernels.lanes import EVERY_LANE, LANES, copy_lanes, find, matching

NEWLINE, RETURN, DOT, ELLIPSIS = map(ord, "\n\r.…")
EXACTLY, ANY_CASE = -1, ~32
"""Masks for comparing characters in lanes. The second is for ASCII letters, against the capital."""
_NOT_ASCII = ~0x7F
TABLE = Path(__file__).with_name("unicode.npz")


@cache
def class_table() -> Array:
    with np.load(TABLE) as table:
        return np.repeat(table["run_classes"], table["run_lengths"])


@cache
def fold_table() -> Array:
    """Each code point in lower case and without accents."""
    folds = np.arange(0x110000, dtype=np.uint32)
    with np.load(TABLE) as table:
        folds[table["fold_from"]] = table["fold_to"]
    return folds


def buffers(texts: pa.Array | pa.ChunkedArray) -> tuple[Array, Array, int]:
    """The bytes, the offsets, and the scratch length that the longest text needs. NULL reads as empty."""
    texts = as_array(texts) if isinstance(texts, pa.ChunkedArray) else texts
    texts = (texts.fill_null("") if texts.null_count else texts).cast(pa.large_string())
    _, offset_buffer, data_buffer = texts.buffers()
    data = np.frombuffer(data_buffer or b"", np.uint8)
    data.flags.writeable = False  # numba would compile again for the other kind.
    offsets = np.frombuffer(offset_buffer, np.int64)[texts.offset : texts.offset + len(texts) + 1].copy()
    return data, offsets, int(np.diff(offsets).max(initial=0)) + 2 * LANES


@step
def decode(data: Array, start: int, stop: int, table: Array, chars: Array, classes: Array) -> int:
    """Fills `chars` and `classes` from valid UTF-8, and adds a space after them so that scans need no end test."""
    at, count = start, 0
    while at < stop:
        if at + LANES <= stop and matching(data, at, _NOT_ASCII, 0) == EVERY_LANE:
            copy_lanes(data, at, chars, count)
            for lane in range(LANES):  # Unsigned indexes spare numba's test for negative ones.
                classes[uint64(count + lane)] = table[data[uint64(at + lane)]]
            at, count = at + LANES, count + LANES
            continue
        end = min(at + LANES, stop)
        while at < end:
            code, at = next_code(data, at, stop)
            chars[uint64(count)], classes[uint64(count)] = code, table[uint64(code)]
            count += 1
    chars[count] = 32
    classes[count] = SPACE
    return count


@inline
def next_code(data: Array, at: int, stop: int) -> tuple[int, int]:
    code, at = np.int64(data[uint64(at)]), at + 1
    if code >= 0xC0:
        more = 1 if code < 0xE0 else 2 if code < 0xF0 else 3
        code &= 0x3F >> more
        for _ in range(more):
            if at < stop:
                code = code << 6 | np.int64(data[uint64(at)] & 0x3F)
                at += 1
    return min(int(code), 0x10FFFF), at


@step
def encode(chars: Array, start: int, stop: int, out: Array, at: int) -> int:
    for block in range(start, stop, LANES):
        if block + LANES <= stop and matching(chars, block, _NOT_ASCII, 0) == EVERY_LANE:
            copy_lanes(chars, block, out, at)
            at += LANES
            continue
        for index in range(block, min(block + LANES, stop)):
            code = chars[uint64(index)]
            if code < 0x80:
                out[uint64(at)] = code
                at += 1
            else:
                more = 1 if code < 0x800 else 2 if code < 0x10000 else 3
                out[at] = (0xFF80 >> more) & 0xFF | code >> (6 * more)
                for place in range(1, more + 1):
                    out[at + place] = 0x80 | (code >> (6 * (more - place))) & 0x3F
                at += more + 1
    return at


@inline
def next_line(chars: Array, classes: Array, start: int, count: int) -> tuple[int, int]:
    """Where the line ends and where the next starts, with line breaks as in `str.splitlines`."""
    stop = find(classes, start, count, LINE_BREAK, LINE_BREAK)
    return stop, stop + (2 if chars[stop] == RETURN and chars[stop + 1] == NEWLINE else 1)


@inline
def trim(classes: Array, start: int, stop: int) -> tuple[int, int]:
    while start < stop and classes[start] & SPACE:
        start += 1
    while stop > start and classes[stop - 1] & SPACE:
        stop -= 1
    return start, stop


@inline
def ascii_lower(code: int) -> int:
    return code + 32 if 65 <= code <= 90 else code + 0


@inline
def ends_with_dots(chars: Array, start: int, stop: int) -> bool:
    return stop - start >= 3 and chars[stop - 1] == DOT and chars[stop - 2] == DOT and chars[stop - 3] == DOT


@inline
def has_phrase(chars: Array, start: int, stop: int, phrase: Array, any_case: bool) -> bool:
    """Whether chars[start:stop] begins with `phrase`, which ends at its first zero."""
    for offset in range(len(phrase)):
        if phrase[offset] == 0:
            break
        if start + offset >= stop:
            return False
        code = chars[start + offset]
        if (ascii_lower(code) if any_case else code) != phrase[offset]:
            return False
    return True


def phrases(*texts: str) -> Array:
    """ASCII phrases as the rows of a matrix, padded with zeros."""
    return np.array([text.encode() for text in texts]).view(np.uint8).reshape(len(texts), -1).copy()

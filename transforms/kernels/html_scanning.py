"""Steps that read HTML as bytes."""

import numpy as np

from calve.transforms.kernels.jit import Array, inline, step
from calve.transforms.kernels.lanes import LANES, find

_SLOTS = 1024
MASK = (1 << 48) - 1
LT, GT, SLASH, BANG, QUESTION, SPACE, _EQUALS, _QUOTE, _APOSTROPHE = map(ord, "<>/!? =\"'")


def _hash(word: str) -> int:
    value = 0
    for byte in word.encode():
        value = (value * 131 + byte) & MASK
    return value


def word_table(meanings: dict[int, str]) -> Array:
    """An open-addressed table of (hash, bits)."""
    table = np.zeros((_SLOTS, 2), np.int64)
    for bit, words in meanings.items():
        for key in map(_hash, words.split()):
            slot = key % _SLOTS
            while table[slot, 0] not in (0, key):
                slot = (slot + 1) % _SLOTS
            table[slot] = key, table[slot, 1] | bit
    return table


def as_bytes(text: bytes) -> Array:
    return np.frombuffer(text, np.uint8)


_SCRIPT, COMMENT_OPEN, _COMMENT_CLOSE, _LAX_CLOSE = map(as_bytes, (b"script", b"<!--", b"-->", b"--!>"))


@inline
def attribute(data: Array, at: int) -> tuple[int, int, int, int]:
    """Returns the place after the next attribute, the hash of its name, and the bounds of its value."""
    while at < len(data) and (data[at] <= SPACE or data[at] == SLASH):
        at += 1
    name = 0
    while at < len(data) and data[at] > SPACE and data[at] not in (GT, SLASH, _EQUALS):
        name = (name * 131 + (data[at] | 32)) & MASK
        at += 1
    if at == len(data) or data[at] != _EQUALS:
        return at, name, at, at
    at += 1
    while at < len(data) and data[at] <= SPACE:
        at += 1
    if at < len(data) and data[at] in (_QUOTE, _APOSTROPHE):
        stop = find_byte(data, at + 1, data[at])
        return min(stop + 1, len(data)), name, at + 1, stop
    start = at
    while at < len(data) and data[at] > SPACE and data[at] != GT:
        at += 1
    return at, name, start, at


@inline
def tag_name(data: Array, at: int) -> tuple[int, int]:
    name = 0
    while at < len(data) and data[at] > SPACE and data[at] != GT and data[at] != SLASH:
        name = (name * 131 + (data[at] | 32)) & MASK
        at += 1
    return at, name


@step
def raw_end(data: Array, at: int, name: int) -> int:
    """Where a script or the like ends. In a script's <!-- -->, a nested <script> takes one end tag for itself."""
    commented = nested = False
    checked = at
    while True:
        at = find_byte(data, at, LT)
        if at >= len(data) - 1:
            break
        while commented and checked < at:
            if is_at(data, checked, _COMMENT_CLOSE):
                commented = nested = False
            checked += 1
        if data[at + 1] == SLASH and tag_name(data[: at + 12], at + 2)[1] == name:
            if not nested:
                return at
            nested = False
        elif is_at(data, at, COMMENT_OPEN):
            commented, checked = True, at
        elif commented and is_at(data, at + 1, _SCRIPT) and tag_name(data[: at + 12], at + 1)[1] == name:
            nested = True
        at += 1
    return len(data)


@step
def past_comment(data: Array, at: int) -> int:
    while at < len(data) and not is_at(data, at, _COMMENT_CLOSE) and not is_at(data, at, _LAX_CLOSE):
        at += 1
    return min(at + 3, len(data))


@inline
def look_up(table: Array, key: int) -> int:
    slot = key & (_SLOTS - 1)
    while table[slot, 0] != 0 and table[slot, 0] != key:
        slot = (slot + 1) & (_SLOTS - 1)
    return int(table[slot, 1])


@inline
def find_byte(data: Array, at: int, byte: int) -> int:
    at = max(at, find(data, at, len(data) - LANES, 0xFF, byte))  # The page has no room after it for whole lanes.
    while at < len(data) and data[np.uint64(at)] != byte:
        at += 1
    return at


@inline
def is_at(data: Array, at: int, phrase: Array) -> bool:
    if at + len(phrase) > len(data):
        return False
    for offset in range(len(phrase)):
        byte = data[at + offset]
        if (byte | 32 if 65 <= byte <= 90 else byte) != phrase[offset]:
            return False
    return True

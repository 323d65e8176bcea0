"""One pass that finds the few places in a text where personal data or a secret could be."""

import numpy as np
import pyarrow as pa
from numpy import uint32, uint64

from calve.transforms.kernels.character_classes import DIGIT
from calve.transforms.kernels.characters import DOT, ascii_lower, buffers, class_table, decode
from calve.transforms.kernels.jit import Array, inline, kernel, step
from calve.transforms.kernels.pii_clue_kinds import ARMOR, AT, COLONS, NUMBER, SETTING, TOKEN

_AT, _COLON, _DASH, _EQUALS, _B = map(ord, "@:-=B")
_SIGN, _TOKEN, _ODD, _GAP, _HEX, _PADDING = (1 << bit for bit in range(6))
_LEAST_DIGITS, _WIDEST_GAP, _SHORTEST_TOKEN = 6, 3, 16
_NAME_ENDINGS = tuple(int.from_bytes(name[-3:]) for name in b"key token secret password passwd pwd".split())


def _roles() -> Array:
    roles, digits, lower = np.zeros(128, np.uint8), b"0123456789", b"abcdefghijklmnopqrstuvwxyz"
    for role, members in {
        _SIGN: b"@:=-" + digits,
        _TOKEN: lower + lower.upper() + digits + b"_-",
        _ODD: lower.upper() + digits,
        _GAP: b" -./()",
        _HEX: b"abcdefABCDEF:" + digits,
        _PADDING: b" \t\"'\\]",
    }.items():
        roles[list(members)] |= role
    return roles


_ROLES = _roles()


def find_clues(texts: pa.Array | pa.ChunkedArray) -> Array:
    """Rows of (which text, kind of clue, start, stop), counted in characters. Clues of one kind never overlap."""
    data, offsets, most = buffers(texts)
    scratch, room = (np.empty(most, uint32), np.empty(most, uint32)), len(data) // 256 + 16
    while True:
        out = np.empty((room, 4), np.int64)
        count = _scan(data, offsets, class_table(), scratch, out)
        if count <= room:
            return out[:count]
        room = count


@kernel
def _scan(data: Array, offsets: Array, table: Array, scratch: tuple[Array, Array], out: Array) -> int:
    chars, classes = scratch
    count = 0
    for text in range(len(offsets) - 1):
        length = decode(data, offsets[text], offsets[text + 1], table, chars, classes)
        count = _signs(chars, classes, length, text, out, count)
        count = _tokens(chars, length, text, out, count)
    return count


@step
def _signs(chars: Array, classes: Array, length: int, text: int, out: Array, count: int) -> int:
    number_end = colons_end = 0
    for at in range(length):
        code = chars[uint64(at)]
        if classes[uint64(at)] & DIGIT:
            if at >= number_end:
                number_end, is_clue = _number(chars, classes, at, length)
                count = _add(out, count, text, NUMBER, at, number_end) if is_clue else count
        elif not _role(code) & _SIGN:
            continue
        elif code == _AT:
            if at > 0 and chars[at - 1] > 32 and chars[at + 1] > 32 and chars[at + 1] != _AT:
                count = _add(out, count, text, AT, at, at + 1)
        elif code == _DASH:
            if chars[at + 1] == _B and at >= 4 and chars[at - 1] == _DASH and chars[at - 4] == _DASH:
                count = _add(out, count, text, ARMOR, at - 4, at + 1)
        else:
            if _follows_secret_name(chars, at):
                count = _add(out, count, text, SETTING, at, at + 1)
            if code == _COLON and at >= colons_end:
                colons_end, is_clue = _colons(chars, at)
                count = _add(out, count, text, COLONS, at, colons_end) if is_clue else count
    return count


@step
def _tokens(chars: Array, length: int, text: int, out: Array, count: int) -> int:
    # A token that is long enough holds every 16th character, so the others are read only around those.
    at = _SHORTEST_TOKEN - 1
    while at < length:
        start = stop = at
        roles = 0
        while _role(chars[uint64(stop)]) & _TOKEN:
            roles |= _role(chars[uint64(stop)])
            stop += 1
        while stop > at and start > 0 and _role(chars[uint64(start - 1)]) & _TOKEN:
            start -= 1
            roles |= _role(chars[uint64(start)])
        if stop - start >= _SHORTEST_TOKEN and roles & _ODD:
            count = _add(out, count, text, TOKEN, start, stop)
        at = stop + _SHORTEST_TOKEN
    return count


@step
def _number(chars: Array, classes: Array, at: int, length: int) -> tuple[int, bool]:
    digits = dots = 0
    end = at
    while at < length and at - end <= _WIDEST_GAP:
        code = chars[at]
        if classes[at] & DIGIT:
            digits, end = digits + 1, at + 1
        elif not (_role(code) & _GAP or code in (0xA0, 0x202F, 0x2212) or 0x2009 <= code <= 0x2013):
            break
        dots += code == DOT
        at += 1
    return end, digits >= _LEAST_DIGITS or (digits >= 4 and dots >= 3)


@step
def _colons(chars: Array, at: int) -> tuple[int, bool]:
    colons, doubled = 0, False
    while _role(chars[at]) & _HEX:
        colons += chars[at] == _COLON
        doubled |= chars[at] == _COLON and chars[at + 1] == _COLON
        at += 1
    return at, doubled or colons >= 5


@step
def _follows_secret_name(chars: Array, at: int) -> bool:
    earliest = max(at - 4, 0)
    while at > earliest and _role(chars[at - 1]) & _PADDING:
        at -= 1
    if at < 3:
        return False
    ending = 0
    for offset in range(3):
        ending = ending << 8 | min(ascii_lower(chars[at - 3 + offset]), 255)
    return ending in _NAME_ENDINGS


@inline
def _role(code: int) -> int:
    return _ROLES[min(code, 127)] + 0  # type: ignore[no-any-return]


@inline
def _add(out: Array, count: int, text: int, clue: int, start: int, stop: int) -> int:
    if count < len(out):
        out[count, 0], out[count, 1], out[count, 2], out[count, 3] = text, clue, start, stop
    return count + 1

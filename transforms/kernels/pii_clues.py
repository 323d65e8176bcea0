"""One pass that finds the few places in a text where personal data or a secret could be."""

from functools import cache

import numpy as np
import pyarrow as pa
from numpy import uint32, uint64

from calve.transforms.kernels.character_classes import DIGIT, IGNORABLE, LETTER, MARK, UNSPACED, UPPER
from calve.transforms.kernels.characters import (
    DOT,
    NEWLINE,
    RETURN,
    ascii_lower,
    buffers,
    class_table,
    decode,
    fold_table,
)
from calve.transforms.kernels.jit import Array, inline, kernel, step
from calve.transforms.kernels.pii_clue_kinds import ARMOR, AT, COLONS, DISGUISE, NUMBER, SETTING, TOKEN, WORD

_AT, _COLON, _DASH, _B, _PERCENT, _AMPERSAND, _BACKSLASH, _HASH, _SEMICOLON = map(ord, "@:-B%&\\#;")
_SIGN, _TOKEN, _ODD, _GAP, _HEX, _PADDING, _VEIL = (1 << bit for bit in range(7))
_LETTER_ESCAPES, _BEFORE_NUMBER = tuple(b"nrt"), tuple(b"(+")
_ESCAPES = tuple(map(int.from_bytes, (b"x2", b"x3", b"x4", b"xa")))
_LONG_ESCAPES = tuple(map(int.from_bytes, (b"u00", b"u20", b"ufe", b"uff")))
_CLOSING, _SLASH, _EN_DASH = tuple(b"])}"), ord("/"), 0x2013
_EQUALS, _PLUS, _TAG_END, _COMMA = map(ord, "=+>,")
_CENTURIES = int.from_bytes(b"19"), int.from_bytes(b"20")
_INDENTS, _BREAKS_BEFORE, _BREAKS_AFTER = tuple(b"\r\t>"), tuple(b"\n\\"), tuple(b"\r\n<\\")
_SPELLED_AT, _SPELLED_DOT = int.from_bytes(b"at"), int.from_bytes(b"dot")
_DIGITS_OF_A_VALUE, _WRAP_REACH, _LONGEST_HOST, _LONGEST_ENTITY = 7, 32, 80, 18
_OTHER_GAPS = 0xA0, 0x202F, 0x2212, 0x3000, 0xFF0D, 0xFF0E
_ALONE, _CAPITALIZED, _FIRST, _PAIR = (1 << bit for bit in range(4))
_SLOTS, _PRIME = 1 << 16, 0x01000193
_LEAST_DIGITS, _WIDEST_GAP, _SHORTEST_TOKEN = 6, 3, 16
_NAME_ENDINGS = tuple(int.from_bytes(name[-3:]) for name in b"key token secret password passwd pwd".split())


def _roles() -> Array:
    roles, digits, lower = np.zeros(128, np.uint8), b"0123456789", b"abcdefghijklmnopqrstuvwxyz"
    for role, members in {
        _SIGN: b"@:=-" + digits,
        _VEIL: b"%&\\\n[({",
        _TOKEN: lower + lower.upper() + digits + b"_-",
        _ODD: lower.upper() + digits,
        _GAP: b" -./()",
        _HEX: b"abcdefABCDEF:" + digits,
        _PADDING: b" \t\"'\\]",
    }.items():
        roles[list(members)] |= role
    return roles


_ROLES = _roles()


@cache
def _word_filter(words: frozenset[str]) -> Array:
    """A Bloom filter, so one other word in ten thousand passes too."""
    slots, folds = np.zeros(_SLOTS, np.uint8), fold_table()

    def add(word: str, role: int) -> None:
        key = 0
        for character in word:
            key = (key ^ int(folds[ord(character)])) * _PRIME & 0xFFFFFFFF
        slots[[key % _SLOTS, key // _SLOTS]] |= role

    for word in words:
        first, _, rest = word.partition(" ")
        add(first, _FIRST if rest else _CAPITALIZED if first.istitle() else _ALONE)
        if rest:
            add(first + rest[0], _PAIR)
    return slots


def find_clues(texts: pa.Array | pa.ChunkedArray, words: frozenset[str] = frozenset()) -> Array:
    """Rows of (which text, kind of clue, start, stop), counted in characters."""
    data, offsets, most = buffers(texts)
    scratch, room = (np.empty(most, uint32), np.empty(most, uint32)), len(data) // 64 + 16
    while True:
        out = np.empty((room, 4), np.int64)
        count = _scan(data, offsets, (class_table(), fold_table(), _word_filter(words)), scratch, out)
        if count <= room:
            return out[:count]
        room = count


@kernel
def _scan(
    data: Array, offsets: Array, tables: tuple[Array, Array, Array], scratch: tuple[Array, Array], out: Array
) -> int:
    (table, folds, words), (chars, classes) = tables, scratch
    count = 0
    for text in range(len(offsets) - 1):
        length = decode(data, offsets[text], offsets[text + 1], table, chars, classes)
        count = _signs(chars, classes, length, text, out, count)
        count = _tokens(chars, length, text, out, count)
        count = _words(chars, classes, length, folds, words, text, out, count)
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
                if 4 <= number_end - at <= 5 and _is_before_a_town(chars, classes, at, number_end, length):
                    count = _add(out, count, text, WORD, at, number_end)
                if _has_odd_digits(chars, at, number_end) or (is_clue and _is_stuck(chars, classes, at, number_end)):
                    count = _add(out, count, text, DISGUISE, at, number_end)
        elif code > 127:
            if _is_odd_form(chars, classes, at):
                count = _add(out, count, text, DISGUISE, at, at + 1)
        elif not _role(code) & (_SIGN | _VEIL):
            continue
        elif _role(code) & _VEIL:
            if _is_wrap(chars, at, length) if code == NEWLINE else _is_encoded(chars, at, length):
                count = _add(out, count, text, DISGUISE, at, at + 1)
        elif code == _AT:
            if _is_broken_address(chars, at, length):
                count = _add(out, count, text, DISGUISE, at, at + 1)
            if at > 0 and chars[at - 1] > 32 and chars[at + 1] > 32 and chars[at + 1] != _AT:
                count = _add(out, count, text, AT, at, at + 1)
        elif code == _DASH:
            if chars[at + 1] == _B and at >= 4 and chars[at - 1] == _DASH and chars[at - 4] == _DASH:
                count = _add(out, count, text, ARMOR, at - 4, at + 1)
        else:
            if _follows_secret_name(chars, at):
                count = _add(out, count, text, SETTING, at, at + 1)
            if code == _EQUALS and chars[_word_stop(chars, at + 1, length)] == _PLUS:  # A space in a link.
                count = _add(out, count, text, DISGUISE, at, at + 1)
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
def _words(
    chars: Array, classes: Array, length: int, folds: Array, words: Array, text: int, out: Array, count: int
) -> int:
    at = 0
    while at < length:
        start, kind = at, classes[uint64(at)]
        at += 1
        if not kind & (LETTER | UNSPACED):
            continue
        key, stop = _mixed(0, folds[uint64(chars[uint64(start)])]), at + 1
        if kind & UNSPACED:
            key = _mixed(key, folds[uint64(chars[uint64(at)])])
        else:
            wanted = LETTER | UPPER if kind & UPPER and classes[uint64(at)] & UPPER else LETTER
            while classes[uint64(at)] & (LETTER | UPPER | UNSPACED) == wanted:
                key = _mixed(key, folds[uint64(chars[uint64(at)])])
                at += 1
            are_initials = at - start == 1
            while are_initials and _joins_initials(chars, classes, at, length):
                key = _mixed(key, folds[uint64(chars[uint64(at + 1)])])
                at += 2
            stop = at
        roles = _word_roles(words, key)
        if roles & _FIRST:
            roles |= _ALONE if _next_roles(chars, classes, stop, length, folds, words, key) & _PAIR else 0
        if roles & (_ALONE | _CAPITALIZED if kind & UPPER else _ALONE):
            count = _add(out, count, text, WORD, start, min(stop, length))
        elif stop - start == 3 and _packed(chars, start, 3) == _SPELLED_DOT:
            count = _add(out, count, text, DISGUISE, start, stop)
    return count


@inline
def _word_roles(words: Array, key: int) -> int:
    return np.int64(words[uint64(key % _SLOTS)] & words[uint64(key // _SLOTS)])  # type: ignore[return-value]


@step
def _next_roles(chars: Array, classes: Array, stop: int, length: int, folds: Array, words: Array, key: int) -> int:
    """Those of the word together with the first letter of the next."""
    for at in range(stop, min(stop + _WIDEST_GAP, length)):
        if classes[at] & LETTER:
            return _word_roles(words, _mixed(key, folds[chars[at]]))
    return 0


@inline
def _joins_initials(chars: Array, classes: Array, at: int, length: int) -> bool:
    """As in D.O.B. and A/C."""
    return bool(at + 1 < length and chars[at] in (DOT, _SLASH) and classes[at + 1] & ~classes[at + 2] & LETTER)


@inline
def _mixed(key: int, code: int) -> int:
    return (key ^ np.int64(code)) * _PRIME & 0xFFFFFFFF  # type: ignore[return-value]


@step
def _packed(chars: Array, start: int, size: int) -> int:
    packed = 0
    for at in range(start, start + size):
        packed = packed << 8 | min(ascii_lower(chars[at]), 255)
    return packed


@step
def _has_odd_digits(chars: Array, start: int, stop: int) -> bool:
    highest = 0
    for at in range(start, stop):
        highest = max(highest, chars[uint64(at)])
    return highest > 127 and highest != _EN_DASH and stop - start > 4


@step
def _is_before_a_town(chars: Array, classes: Array, start: int, stop: int, length: int) -> bool:
    """As the postcode in "12, 10115 Berlin" is. Four digits after a day and a comma are a year."""
    if start < 2 or stop + 1 >= length or chars[stop] != 32 or not classes[stop + 1] & UPPER:
        return False
    is_year = stop - start == 4 and _packed(chars, start, 2) in _CENTURIES
    return not is_year and bool(chars[start - 1] == NEWLINE or (chars[start - 1] == 32 and chars[start - 2] == _COMMA))


@step
def _is_stuck(chars: Array, classes: Array, start: int, stop: int) -> bool:
    start -= start > 0 and chars[start - 1] in _BEFORE_NUMBER
    return stop - start > 8 and bool((classes[stop] | classes[max(start - 1, 0)]) & LETTER)


@step
def _is_odd_form(chars: Array, classes: Array, at: int) -> bool:
    code = chars[at]
    if code == 0xFF20 or 0xFF21 <= code <= 0xFF3A or 0xFF41 <= code <= 0xFF5A:  # Full width.
        return True
    is_invisible = classes[at] & (IGNORABLE | MARK) == IGNORABLE or code in (0x34F, 0x200B) or 0xFE00 <= code <= 0xFE0F
    if is_invisible:  # Some scripts are written with them.
        return bool(32 < chars[at + 1] < 128 or (at > 0 and 32 < chars[at - 1] < 128))
    return bool(code in (0xFF0D, 0xFF0E) and at > 0 and _role(chars[at - 1]) & _role(chars[at + 1]) & _TOKEN)


@step
def _is_encoded(chars: Array, at: int, length: int) -> bool:
    if at + 3 > length:
        return False
    code, first, second = chars[at], chars[at + 1], chars[at + 2]
    if code == _PERCENT:
        return bool(_role(first) & _role(second) & _HEX)
    if code == _BACKSLASH:
        if first in _LETTER_ESCAPES:
            return bool(48 <= second <= 57 or second in _BEFORE_NUMBER)
        return at + 4 <= length and (
            _packed(chars, at + 1, 3) in _LONG_ESCAPES or _packed(chars, at + 1, 2) in _ESCAPES
        )
    if code == _AMPERSAND:
        stop = at + 1
        while stop < at + _LONGEST_ENTITY and _role(chars[stop]) & _TOKEN:
            stop += 1
        return bool(first == _HASH or (stop > at + 2 and chars[stop] == _SEMICOLON))
    return bool(_packed(chars, at + 1, 2) == _SPELLED_AT and chars[at + 3] in _CLOSING)


@step
def _is_wrap(chars: Array, at: int, length: int) -> bool:
    """Whether what stands on both sides of a line end is enough for a number or a token."""
    before, after = _digits_beside(chars, at, -1, length), _digits_beside(chars, at, 1, length)
    if before and after and before + after >= _DIGITS_OF_A_VALUE:
        return True
    end = at - (at > 0 and chars[at - 1] == RETURN)
    if (
        end > 1
        and chars[end - 1] == _EQUALS
        and _word_start(chars, end - 1) < end - 1
        and _role(chars[at + 1]) & _TOKEN
    ):
        return True
    start, stop, odd, digits = _word_start(chars, end), _word_stop(chars, at + 1, length), 0, 0
    for place in range(start, stop):
        odd += _role(chars[place]) & _ODD != 0
        digits += 48 <= chars[place] <= 57
    is_token = stop - start > _SHORTEST_TOKEN + 4 and odd >= _DIGITS_OF_A_VALUE and digits > 0
    return is_token and start < end and stop > at + 1


@step
def _digits_beside(chars: Array, at: int, direction: int, length: int) -> int:
    digits, place = 0, at + direction
    while 0 <= place < length and abs(place - at) <= _WRAP_REACH:
        code = chars[place]
        is_blank_line = code == NEWLINE and 0 < at < place <= at + 2 and _DASH in (chars[at - 1], chars[max(at - 2, 0)])
        if not (_role(code) & (_ODD | _GAP) or code in _INDENTS or is_blank_line):
            break
        digits += 48 <= code <= 57
        place += direction
    return digits


@step
def _word_start(chars: Array, stop: int) -> int:
    """Of a word that may have dots in it."""
    start = stop
    while start > max(stop - _LONGEST_HOST, 0) and (_role(chars[start - 1]) & _TOKEN or chars[start - 1] == DOT):
        start -= 1
    return start


@step
def _word_stop(chars: Array, start: int, length: int) -> int:
    stop = start
    while stop < min(start + _LONGEST_HOST, length) and (_role(chars[stop]) & _TOKEN or chars[stop] == DOT):
        stop += 1
    return stop


@step
def _is_broken_address(chars: Array, at: int, length: int) -> bool:
    """Whether a line end, a space, a tag or an escape may stand within the address around an @."""
    host = at + 1 + (at + 1 < length and chars[at + 1] == 32)
    start, stop, dots = _word_start(chars, at), _word_stop(chars, host, length), 0
    for place in range(host, stop - 1):
        dots += chars[place] == DOT
    after = stop + (stop < length and chars[stop] == 32)
    if start == at:  # Most are handles and decorators.
        return at > 1 and bool(chars[at - 1] == _TAG_END or (dots > 0 and chars[at - 2] not in (32, 9, NEWLINE)))
    if host > at + 1:
        return bool(dots or chars[after] in _BREAKS_AFTER)
    return bool(not dots or chars[after] in _BREAKS_AFTER or (start > 0 and chars[start - 1] in _BREAKS_BEFORE))


@step
def _number(chars: Array, classes: Array, at: int, length: int) -> tuple[int, bool]:
    digits = dots = 0
    end = at
    while at < length and at - end <= _WIDEST_GAP:
        code = chars[at]
        if classes[at] & DIGIT:
            digits, end = digits + 1, at + 1
        elif not (_role(code) & _GAP or code in _OTHER_GAPS or 0x2009 <= code <= 0x2013):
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
    return at >= 3 and _packed(chars, at - 3, 3) in _NAME_ENDINGS


@inline
def _role(code: int) -> int:
    return _ROLES[min(code, 127)] + 0  # type: ignore[no-any-return]


@inline
def _add(out: Array, count: int, text: int, clue: int, start: int, stop: int) -> int:
    if count < len(out):
        out[count, 0], out[count, 1], out[count, 2], out[count, 3] = text, clue, start, stop
    return count + 1

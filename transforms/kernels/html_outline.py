"""Kernels that read HTML as bytes."""

from typing import NamedTuple

import numpy as np

from calve.transforms.kernels import html_vocabulary as vocabulary
from calve.transforms.kernels.jit import Array, inline, kernel, step
from calve.transforms.kernels.lanes import LANES, find

_SLOTS = 4096
_MOST_DEPTH = 1000
_MOST_TAGS = 50_000  # This bounds the cost of any shape that the other checks miss.
_MASK = (1 << 48) - 1
_LT, _GT, _SLASH, _BANG, _QUESTION, _EQUALS, _QUOTE, _APOSTROPHE, _AMPERSAND = map(ord, "<>/!?=\"'&")
_SPACE, _NEWLINE = 32, 10


def _hash(word: str) -> int:
    value = 0
    for byte in word.encode():
        value = (value * 131 + byte) & _MASK
    return value


def _table(meanings: dict[int, str]) -> Array:
    """An open-addressed table of (hash, bits)."""
    table = np.zeros((_SLOTS, 2), np.int64)
    for bit, words in meanings.items():
        for key in map(_hash, words.split()):
            slot = key % _SLOTS
            while table[slot, 0] not in (0, key):
                slot = (slot + 1) % _SLOTS
            table[slot] = key, table[slot, 1] | bit
    return table


_TAGS, _ATTRIBUTES, _WORDS = map(_table, (vocabulary.TAGS, vocabulary.ATTRIBUTES, vocabulary.WORDS))


def _bytes(text: bytes) -> Array:
    return np.frombuffer(text, np.uint8)


_NONE, _DISPLAY, _SCRIPT, _COMMENT_OPEN, _COMMENT_CLOSE = map(
    _bytes, (b"none", b"display:", b"script", b"<!--", b"-->")
)
_LAX_CLOSE = _bytes(b"--!>")
_AMP, _LESS, _GREATER, _NBSP = map(_bytes, (b"&amp;", b"&lt;", b"&gt;", b"&nbsp;"))


class Outline(NamedTuple):
    """A page as arrays. Elements are in document order, so the subtree of `i` is the range from `i` to `end[i]`."""

    parent: Array
    end: Array
    meaning: Array
    inherited: Array  # The meanings of an element's tag and those of its ancestors.
    # One entry a line:
    owner: Array  # The deepest element that holds the whole line.
    cell: Array  # The table cell that it is in, or 0.
    size: Array  # In characters, with those of East Asian scripts counted three times.
    linked: Array  # How much of the size is in links.
    start: Array
    stop: Array
    text: Array


def outline(serialized: bytes) -> Outline:
    """Splits into lines the HTML that a parser wrote, in which every tag is closed and every value is quoted."""
    most = int(np.count_nonzero(_bytes(serialized) == _LT)) + 2
    arrays = np.zeros((13, most), np.int64)
    page = Outline._make([*arrays[:10], np.empty(len(serialized) + most, np.uint8)])
    elements, lines = _outline(_bytes(serialized), page, arrays[10], arrays[11], arrays[12], _TAGS, _ATTRIBUTES, _WORDS)
    return Outline._make([*arrays[:4, :elements], *arrays[4:10, :lines], page.text])


def is_tangled(html: bytes) -> bool:
    """Whether a standard HTML parser might take quadratic time over the page, or overflow its stack."""
    return _is_tangled(_bytes(html), _TAGS, np.zeros(_MOST_DEPTH + 1, np.int64), np.zeros(1 << 16, np.bool_))


@kernel
def _is_tangled(data: Array, tags: Array, stack: Array, seen: Array) -> bool:
    """An end tag counts only if it is in its place, because the parser ignores many that are not."""
    at = count = depth = formatting = reopened = names = listed = foreign = 0
    while True:
        at = _find(data, at, _LT)
        if at >= len(data) - 1:
            return False
        if _is_at(data, at, _COMMENT_OPEN):
            at = _past_comment(data, at + 2)
            continue
        closing = data[at + 1] == _SLASH
        at += 2 if closing else 1
        if at == len(data) or not 97 <= data[at] | 32 <= 122:
            if closing or data[at] in (_BANG, _QUESTION):
                at = _find(data, at, _GT)
            continue
        at, name = _name(data, at)
        key, kind = name, _look_up(tags, name)
        while True:
            names += not seen[key & 0xFFFF]
            seen[key & 0xFFFF] = True
            if at >= len(data) or data[at] == _GT:
                break
            at, key, _, _ = _attribute(data, at)
        change = 0
        if closing:
            if kind & vocabulary.LIST and _look_up(tags, stack[depth]) & vocabulary.ITEM:
                depth -= 1
            change = -1 if depth and stack[depth] == name else 0
        elif foreign:
            change = 0 if data[at - 1] == _SLASH and not kind else 1
        elif kind & vocabulary.RAW:
            at = _raw_end(data, at, name)
        elif not kind & (vocabulary.VOID | vocabulary.FLAT) and not (kind & vocabulary.ITEM and stack[depth] == name):
            change = 0 if kind & vocabulary.FOREIGN and data[at - 1] == _SLASH else 1
        depth += change
        if change > 0:
            stack[depth] = name
        count += 1
        foreign += change if kind & vocabulary.FOREIGN else 0
        formatting += change if kind & vocabulary.FORMATTING else 0
        reopened += formatting  # The parser copies each unclosed <b> or <font> into every later paragraph.
        listed += kind & vocabulary.LISTED != 0 and not closing
        if depth == _MOST_DEPTH or count > _MOST_TAGS or listed > 2000 or names > 3000 or reopened > 100_000 + at // 4:
            return True


@kernel
def _outline(
    data: Array, page: Outline, stack: Array, names: Array, cells: Array, tags: Array, attributes: Array, words: Array
) -> tuple[int, int]:
    at = depth = lines = written = 0
    elements = 1  # Element 0 stands for the page.
    in_line = spaced = False
    shallowest = skipped_from = 0
    while at < len(data):
        if data[at] != _LT:
            stop = _find(data, at, _LT)
            if not skipped_from:
                context = page.inherited[stack[depth]]
                before = written
                written, size, spaced = _copy(data, at, stop, page.text, written, in_line, spaced, context)
                if written > before:
                    if not in_line:
                        page.start[lines], page.cell[lines] = before, cells[depth]
                        lines += 1
                        shallowest = depth
                    page.owner[lines - 1] = stack[shallowest]
                    in_line = True
                    page.stop[lines - 1] = written
                    page.size[lines - 1] += size
                    page.linked[lines - 1] += size if context & vocabulary.LINK else 0
            at = stop
            continue
        if _is_at(data, at, _COMMENT_OPEN):
            at = _past_comment(data, at + 4)
            continue
        if at + 1 == len(data) or data[at + 1] in (_QUESTION, _BANG):
            at = _find(data, at, _GT) + 1
            continue
        closing = data[at + 1] == _SLASH
        at, name = _name(data, at + 1 + closing)
        kind = _look_up(tags, name)
        if closing:
            at += 1
            if depth and names[depth] == name:
                page.end[stack[depth]] = elements
                if skipped_from == depth:
                    skipped_from, kind = 0, 0
                depth -= 1
                shallowest = min(shallowest, depth)
        else:
            at, said, named = _meaning(data, at, attributes, words)
            if kind & vocabulary.RAW and kind & vocabulary.SKIP:
                at = _raw_end(data, at, name)
            if not kind & vocabulary.VOID:
                above = stack[depth]
                # The id of a heading repeats its words, as in "related-work". In manuals, so does a section's.
                if kind & vocabulary.SECTION:
                    named &= ~vocabulary.EXTRA
                said |= 0 if (kind | page.inherited[above]) & vocabulary.HEADING else named
                # The classes of <body> describe the page's layout, and highlighters use names such as "comment".
                if not depth or page.inherited[above] & vocabulary.CODE:
                    said = 0
                kind |= vocabulary.LINK if said & vocabulary.HREF else 0
                page.parent[elements], page.meaning[elements] = above, kind | said
                page.inherited[elements] = page.inherited[above] | kind
                cells[depth + 1] = elements if kind & vocabulary.CELL else cells[depth]
                depth += 1
                stack[depth], names[depth] = elements, name
                elements += 1
                unseen = said & vocabulary.HIDDEN and in_line and not kind & vocabulary.BLOCK
                if not skipped_from and (kind & vocabulary.SKIP or unseen):
                    skipped_from = depth
        if kind & vocabulary.BLOCK and not skipped_from:
            if not page.inherited[stack[depth]] & vocabulary.PRE or kind & (vocabulary.PRE | vocabulary.CELL):
                in_line = spaced = False
            elif in_line and (kind & vocabulary.VOID or page.text[written - 1] != _NEWLINE):
                page.text[written] = _NEWLINE
                written += 1
    for level in range(depth + 1):
        page.end[stack[level]] = elements
    return elements, lines


@inline
def _copy(
    data: Array, at: int, stop: int, out: Array, written: int, in_line: bool, spaced: bool, context: int
) -> tuple[int, int, bool]:
    """Copies a run of text, undoing the serializer's four escapes and, outside <pre>, collapsing white space."""
    size = 0
    while at < stop:
        byte, width = np.int64(data[at]), 1
        if byte == _AMPERSAND:
            if _is_at(data, at, _AMP):
                width = 5
            elif _is_at(data, at, _NBSP):
                byte, width = np.int64(_SPACE), 6
            elif _is_at(data, at, _LESS):
                byte, width = np.int64(_LT), 4
            elif _is_at(data, at, _GREATER):
                byte, width = np.int64(_GT), 4
        at += width
        if byte <= _SPACE and not (context & vocabulary.PRE and byte in (_SPACE, _NEWLINE, 9)):
            spaced = in_line
            continue
        if spaced:
            out[written] = _SPACE
            written += 1
            size += 1
        out[written] = byte
        written += 1
        size += 3 if 0xE3 <= byte <= 0xED else int(byte & 0xC0 != 0x80)
        in_line, spaced = True, False
    return written, size, spaced


@inline
def _meaning(data: Array, at: int, attributes: Array, words: Array) -> tuple[int, int, int]:
    """Reads a tag's attributes. Returns the place after the tag, what all but its id say, and what its id says."""
    said = named = 0
    while at < len(data) and data[at] != _GT:
        at, name, start, stop = _attribute(data, at)
        use = _look_up(attributes, name)
        if use & vocabulary.ID:
            named = _words(data, start, stop, words)
        elif use & vocabulary.NAMES:
            # Forums mark every reply up as a comment on the first post.
            said |= _words(data, start, stop, words) & ~(vocabulary.COMMENTS if use & vocabulary.SCHEMA else 0)
        elif use & vocabulary.HREF:
            said |= vocabulary.HREF
        elif use & vocabulary.HIDES:
            said |= vocabulary.HIDDEN
        elif use & vocabulary.STYLE:
            for place in range(start, stop):
                if _is_at(data, place, _DISPLAY) and (_is_at(data, place + 8, _NONE) or _is_at(data, place + 9, _NONE)):
                    said |= vocabulary.HIDDEN
    return at + 1, said, named


@step
def _words(data: Array, start: int, stop: int, words: Array) -> int:
    said = word = pair = 0
    began = start
    muted = after_lower = False
    for at in range(start, stop + 1):
        byte = data[at] if at < stop else _SPACE
        is_letter = 97 <= byte | 32 <= 122
        if word and (not is_letter or (byte < 97 and after_lower)):
            found = _look_up(words, word) | _look_up(words, pair)
            if at - began <= 2 and (48 <= byte <= 57 or 48 <= data[began - 1] <= 57):
                found = 0  # The "ad" in a hexadecimal id.
            muted = muted or found & vocabulary.STATE != 0
            said |= 0 if muted else found
            word, pair = 0, word
        if is_letter:
            began = began if word else at
            word, pair = (word * 131 + (byte | 32)) & _MASK, (pair * 131 + (byte | 32)) & _MASK
        elif byte <= _SPACE:
            muted, pair = False, 0
        elif byte in (58, 91):  # Utility classes hold selectors and variables after ":" or "[".
            muted = True
        after_lower = byte >= 97
    return said


@inline
def _attribute(data: Array, at: int) -> tuple[int, int, int, int]:
    """Returns the place after the next attribute, the hash of its name, and the bounds of its value."""
    while at < len(data) and (data[at] <= _SPACE or data[at] == _SLASH):
        at += 1
    name = 0
    while at < len(data) and data[at] > _SPACE and data[at] not in (_GT, _SLASH, _EQUALS):
        name = (name * 131 + (data[at] | 32)) & _MASK
        at += 1
    if at == len(data) or data[at] != _EQUALS:
        return at, name, at, at
    at += 1
    while at < len(data) and data[at] <= _SPACE:
        at += 1
    if at < len(data) and data[at] in (_QUOTE, _APOSTROPHE):
        stop = _find(data, at + 1, data[at])
        return min(stop + 1, len(data)), name, at + 1, stop
    start = at
    while at < len(data) and data[at] > _SPACE and data[at] != _GT:
        at += 1
    return at, name, start, at


@inline
def _name(data: Array, at: int) -> tuple[int, int]:
    name = 0
    while at < len(data) and data[at] > _SPACE and data[at] != _GT and data[at] != _SLASH:
        name = (name * 131 + (data[at] | 32)) & _MASK
        at += 1
    return at, name


@step
def _raw_end(data: Array, at: int, name: int) -> int:
    """Where a script or the like ends. In a script's <!-- -->, a nested <script> takes one end tag for itself."""
    commented = nested = False
    checked = at
    while True:
        at = _find(data, at, _LT)
        if at >= len(data) - 1:
            break
        while commented and checked < at:
            if _is_at(data, checked, _COMMENT_CLOSE):
                commented = nested = False
            checked += 1
        if data[at + 1] == _SLASH and _name(data[: at + 12], at + 2)[1] == name:
            if not nested:
                return at
            nested = False
        elif _is_at(data, at, _COMMENT_OPEN):
            commented, checked = True, at
        elif commented and _is_at(data, at + 1, _SCRIPT) and _name(data[: at + 12], at + 1)[1] == name:
            nested = True
        at += 1
    return len(data)


@step
def _past_comment(data: Array, at: int) -> int:
    while at < len(data) and not _is_at(data, at, _COMMENT_CLOSE) and not _is_at(data, at, _LAX_CLOSE):
        at += 1
    return min(at + 3, len(data))


@inline
def _look_up(table: Array, key: int) -> int:
    slot = key & (_SLOTS - 1)
    while table[slot, 0] != 0 and table[slot, 0] != key:
        slot = (slot + 1) & (_SLOTS - 1)
    return int(table[slot, 1])


@inline
def _find(data: Array, at: int, byte: int) -> int:
    at = max(at, find(data, at, len(data) - LANES, 0xFF, byte))  # The page has no room after it for whole lanes.
    while at < len(data) and data[np.uint64(at)] != byte:
        at += 1
    return at


@inline
def _is_at(data: Array, at: int, phrase: Array) -> bool:
    if at + len(phrase) > len(data):
        return False
    for offset in range(len(phrase)):
        byte = data[at + offset]
        if (byte | 32 if 65 <= byte <= 90 else byte) != phrase[offset]:
            return False
    return True

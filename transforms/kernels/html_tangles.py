"""Finds the markup that a parser should not be given, and leaves out what it need not be."""

import numpy as np

from calve.transforms.kernels import html_vocabulary as vocabulary
from calve.transforms.kernels.html_scanning import (
    BANG,
    COMMENT_OPEN,
    GT,
    LT,
    QUESTION,
    SLASH,
    SPACE,
    as_bytes,
    attribute,
    find_byte,
    is_at,
    look_up,
    past_comment,
    raw_end,
    tag_name,
    word_table,
)
from calve.transforms.kernels.jit import Array, inline, kernel

_QUOTE = ord('"')
_MOST_DEPTH = 1000
_MOST_TAGS = 50_000  # This bounds the cost of any shape that the other checks miss.
_TAGS, _ATTRIBUTES = word_table(vocabulary.TAGS), word_table(vocabulary.ATTRIBUTES)
_TEX, _JSON_LD, _DATA, _SVG, _NO_COMMENT, _GAP = map(
    as_bytes, (b"math/tex", b"application/ld", b"data:", b"svg", b"<!>", b" ")
)


def slimmed(html: bytes, most_tags: int = _MOST_TAGS) -> bytes | None:
    """The page without the scripts, styles, drawings, comments and attributes that extraction does not read.

    None if a standard HTML parser might take quadratic time over the page, or overflow its stack.
    """
    out, stack = np.empty(len(html) + 8, np.uint8), np.zeros(_MOST_DEPTH + 1, np.int64)
    size = _slim(as_bytes(html), out, _TAGS, _ATTRIBUTES, stack, np.zeros(1 << 16, np.bool_), most_tags)
    return None if size < 0 else out[:size].tobytes()


@kernel
def _slim(data: Array, out: Array, tags: Array, attributes: Array, stack: Array, seen: Array, most_tags: int) -> int:
    """An end tag counts only if it is in its place, because the parser ignores many that are not."""
    at = count = depth = formatting = reopened = names = listed = foreign = 0
    copied = written = drawing = 0
    block_end = -1
    while True:
        at = find_byte(data, at, LT)
        if at >= len(data) - 1:
            return _copy(data, copied, len(data), out, written)
        if is_at(data, at, COMMENT_OPEN):
            written = _copy(_NO_COMMENT, 0, len(_NO_COMMENT), out, _copy(data, copied, at, out, written))
            at = copied = past_comment(data, at + 2)
            continue
        closing = data[at + 1] == SLASH
        at += 2 if closing else 1
        if at == len(data) or not 97 <= data[at] | 32 <= 122:
            if closing or data[at] in (BANG, QUESTION):
                at = find_byte(data, at, GT)
            continue
        opens = at
        at, name = tag_name(data, at)
        key, kind, is_read = name, look_up(tags, name), False
        is_block = kind & (vocabulary.BLOCK | vocabulary.VOID | vocabulary.PRE) == vocabulary.BLOCK
        if is_block and copied <= block_end and _is_blank(data, block_end, opens - 1 - closing):
            written, copied = _copy(data, copied, block_end, out, written), opens - 1 - closing
        while True:
            names += not seen[key & 0xFFFF]
            seen[key & 0xFFFF] = True
            if at >= len(data) or data[at] == GT:
                break
            before = at
            at, key, start, stop = attribute(data, at)
            use = look_up(attributes, key)
            is_read |= use & vocabulary.TYPE != 0 and (is_at(data, start, _TEX) or is_at(data, start, _JSON_LD))
            if use & vocabulary.LEADS and stop - start > 1 and data[start] < 128 and data[start - 1] == _QUOTE:
                written, copied = _copy(data, copied, start + 1, out, written), stop
            elif key and stop > start and (not use or (use & vocabulary.SOURCE and is_at(data, start, _DATA))):
                written = _copy(_GAP, 0, 1, out, _copy(data, copied, before, out, written))
                copied = at
        change, block_end = 0, at + 1 if is_block else -1
        if closing:
            if kind & vocabulary.LIST and look_up(tags, stack[depth]) & vocabulary.ITEM:
                depth -= 1
            change = -1 if depth and stack[depth] == name else 0
        elif foreign:
            change = 0 if data[at - 1] == SLASH and not kind else 1
        elif kind & vocabulary.RAW:
            before, at = at, raw_end(data, at, name)
            if kind & vocabulary.SKIP and not is_read:
                written, copied = _copy(data, copied, min(before + 1, at), out, written), at
        elif not kind & (vocabulary.VOID | vocabulary.FLAT) and not (kind & vocabulary.ITEM and stack[depth] == name):
            change = 0 if kind & vocabulary.FOREIGN and data[at - 1] == SLASH else 1
        depth += change
        if change > 0:
            stack[depth] = name
        # A drawing is left empty, unless it has tags of HTML, at which the parser would end it.
        if change > 0 and not foreign and kind & vocabulary.FOREIGN and is_at(data, opens, _SVG) and at < len(data):
            written, copied = _copy(data, copied, at + 1, out, written), at + 1
            drawing = written
        elif change < 0 and drawing and foreign == 1 and kind & vocabulary.FOREIGN and copied <= opens - 2:
            written, copied, drawing = drawing, opens - 2, 0
        elif kind:
            drawing = 0
        count += 1
        foreign += change if kind & vocabulary.FOREIGN else 0
        formatting += change if kind & vocabulary.FORMATTING else 0
        reopened += formatting  # The parser copies each unclosed <b> or <font> into every later paragraph.
        listed += kind & vocabulary.LISTED != 0 and not closing
        if depth == _MOST_DEPTH or count > most_tags or listed > 2000 or names > 3000 or reopened > 100_000 + at // 4:
            return -1


@inline
def _is_blank(data: Array, at: int, stop: int) -> bool:
    while at < stop and data[at] <= SPACE:
        at += 1
    return at == stop


@inline
def _copy(data: Array, start: int, stop: int, out: Array, written: int) -> int:
    for offset in range(stop - start):
        out[np.uint64(written + offset)] = data[np.uint64(start + offset)]
    return written + stop - start

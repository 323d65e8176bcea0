"""Finds the markup that a parser should not be given."""

import numpy as np

from calve.transforms.kernels import html_vocabulary as vocabulary
from calve.transforms.kernels.html_scanning import (
    BANG,
    COMMENT_OPEN,
    GT,
    LT,
    QUESTION,
    SLASH,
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
from calve.transforms.kernels.jit import Array, kernel

_MOST_DEPTH = 1000
_MOST_TAGS = 50_000  # This bounds the cost of any shape that the other checks miss.
_TAGS = word_table(vocabulary.TAGS)


def is_tangled(html: bytes) -> bool:
    """Whether a standard HTML parser might take quadratic time over the page, or overflow its stack."""
    return _is_tangled(as_bytes(html), _TAGS, np.zeros(_MOST_DEPTH + 1, np.int64), np.zeros(1 << 16, np.bool_))


@kernel
def _is_tangled(data: Array, tags: Array, stack: Array, seen: Array) -> bool:
    """An end tag counts only if it is in its place, because the parser ignores many that are not."""
    at = count = depth = formatting = reopened = names = listed = foreign = 0
    while True:
        at = find_byte(data, at, LT)
        if at >= len(data) - 1:
            return False
        if is_at(data, at, COMMENT_OPEN):
            at = past_comment(data, at + 2)
            continue
        closing = data[at + 1] == SLASH
        at += 2 if closing else 1
        if at == len(data) or not 97 <= data[at] | 32 <= 122:
            if closing or data[at] in (BANG, QUESTION):
                at = find_byte(data, at, GT)
            continue
        at, name = tag_name(data, at)
        key, kind = name, look_up(tags, name)
        while True:
            names += not seen[key & 0xFFFF]
            seen[key & 0xFFFF] = True
            if at >= len(data) or data[at] == GT:
                break
            at, key, _, _ = attribute(data, at)
        change = 0
        if closing:
            if kind & vocabulary.LIST and look_up(tags, stack[depth]) & vocabulary.ITEM:
                depth -= 1
            change = -1 if depth and stack[depth] == name else 0
        elif foreign:
            change = 0 if data[at - 1] == SLASH and not kind else 1
        elif kind & vocabulary.RAW:
            at = raw_end(data, at, name)
        elif not kind & (vocabulary.VOID | vocabulary.FLAT) and not (kind & vocabulary.ITEM and stack[depth] == name):
            change = 0 if kind & vocabulary.FOREIGN and data[at - 1] == SLASH else 1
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

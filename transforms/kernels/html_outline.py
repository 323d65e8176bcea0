"""Splits a page into elements, lines and runs of text."""

from typing import NamedTuple

import numpy as np

from calve.transforms.kernels import html_vocabulary as vocabulary
from calve.transforms.kernels.html_meanings import TABLES, meaning
from calve.transforms.kernels.html_scanning import (
    BANG,
    COMMENT_OPEN,
    GT,
    LT,
    QUESTION,
    SLASH,
    SPACE,
    as_bytes,
    find_byte,
    is_at,
    look_up,
    past_comment,
    raw_end,
    tag_name,
)
from calve.transforms.kernels.html_vocabulary import (
    BLOCK,
    CELL,
    CODE,
    FORMULA,
    FRACTION,
    GUTTER,
    HIDDEN,
    IMAGE,
    LOWERED,
    NOTE,
    PART,
    PRE,
    RAISED,
    SPACED,
    STRUCK,
    TICK_BOX,
    VOID,
)
from calve.transforms.kernels.jit import Array, inline, kernel

OBJECTS = FORMULA | IMAGE | TICK_BOX
"""These have no text of their own. Each stands in its line as one byte, a placeholder."""
SPELLED = OBJECTS | RAISED | LOWERED | STRUCK | FRACTION | PART | NOTE | GUTTER | CODE | HIDDEN | vocabulary.SYMBOLS
_INHERITED = PRE | SPACED | CODE | vocabulary.LINK | vocabulary.HREF | vocabulary.FRAGMENT
_INLINE_ONLY = RAISED | LOWERED | FRACTION | NOTE | vocabulary.SYMBOLS
_MOST_NESTED_RUNS = 12
_FORMULA_SIZE = 10
_LONGEST_LABEL = 5
_LETTER_A, _ZERO, _NINE, _QUOTE, _PARENTHESIS = map(ord, 'A09"(')
_END_OF_LINK = as_bytes(b"</a>")
_PLACEHOLDER, _TAB, _NEWLINE, _AMPERSAND = 1, 9, 10, 38
_AMP, _LESS, _GREATER, _NBSP, _SPAN = map(as_bytes, (b"&amp;", b"&lt;", b"&gt;", b"&nbsp;", b"<span"))


class Outline(NamedTuple):
    """A page as arrays. Elements are in document order, so the subtree of `i` is the range from `i` to `end[i]`."""

    parent: Array
    end: Array
    meaning: Array
    named: Array  # What its id says, apart from that.
    inherited: Array  # The meanings of an element's tag and those of its ancestors.
    family: Array  # A hash of its first class, or 0.
    spelled: Array  # The nearest element, from itself upwards, that changes how its text is written, or 0.
    opens: Array  # Where it begins in `markup`.
    closes: Array
    first_line: Array  # A block's lines are the range from this to `end_line`.
    end_line: Array
    # One entry a line:
    owner: Array  # The deepest element that holds the whole line.
    size: Array  # In characters, with those of East Asian scripts counted three times.
    linked: Array  # How much of the size is in links.
    start: Array
    stop: Array
    first_run: Array
    runs: Array
    # One entry for each place in a line at which `spelled` changes:
    run_start: Array
    run_element: Array
    text: Array
    markup: Array


def outline(markup: bytes) -> Outline:
    """Reads HTML as a parser writes it, in which every tag is closed and every value is quoted."""
    most = int(np.count_nonzero(as_bytes(markup) == LT)) + 2
    arrays = np.zeros((20, most), np.int64)
    page = Outline._make([*arrays, np.empty(len(markup) + most, np.uint8), as_bytes(markup)])
    elements, lines, runs = _outline(page, np.zeros((most, 3), np.int64), TABLES)
    return Outline._make([*arrays[:11, :elements], *arrays[11:18, :lines], *arrays[18:, :runs], page.text, page.markup])


_ELEMENT, _NAME, _NESTED = range(3)


@kernel
def _outline(page: Outline, stack: Array, tables: Array) -> tuple[int, int, int]:
    data = page.markup
    at = depth = lines = runs = written = 0
    elements = 1  # Element 0 stands for the page.
    in_line = spaced = False
    shallowest = skipped_from = unseen_from = spelled = gutter_row = 0
    while at < len(data):
        before, was_spaced, size, kind, level = written, spaced, 0, 0, depth
        writer = stack[depth, _ELEMENT]
        if data[at] != LT:
            stop = find_byte(data, at, LT)
            if not skipped_from:
                context = page.inherited[writer]
                written, size, spaced = _copy(data, at, stop, page.text, written, in_line, spaced, context)
            at = stop
        elif is_at(data, at, COMMENT_OPEN):
            at = past_comment(data, at + 4)
        elif at + 1 == len(data) or data[at + 1] in (QUESTION, BANG):
            at = find_byte(data, at, GT) + 1
        elif data[at + 1] == SLASH:
            at, name = tag_name(data, at + 2)
            at, kind = at + 1, look_up(tables[0], name)
            if depth and stack[depth, _NAME] == name:
                page.end[writer], page.closes[writer], page.end_line[writer] = elements, at, lines
                kind |= page.meaning[writer] & PRE
                # A highlighter may part its lines by a style sheet alone.
                if page.meaning[writer] & vocabulary.LINE and page.inherited[writer] & PRE and is_at(data, at, _SPAN):
                    kind |= BLOCK
                if skipped_from == depth:
                    skipped_from, kind = 0, 0
                unseen_from = 0 if unseen_from == depth else unseen_from
                depth -= 1
                shallowest = min(shallowest, depth)
        else:
            opens, above = at, writer
            at, name = tag_name(data, at + 1)
            kind = look_up(tables[0], name)
            at, said, named, family = meaning(data, at, kind, tables)
            if kind & vocabulary.RAW and kind & vocabulary.SKIP:
                at = raw_end(data, at, name)
            context = page.inherited[above]
            if said & vocabulary.FRAGMENT and not in_line and not context & (PRE | CODE):
                said |= NOTE if _labels_what_follows(data, at) else 0
            # The classes of <body> describe the page's layout.
            said = _believed(kind, said, context, page.meaning[above], in_line and not spaced) if depth else kind
            if said & CELL and said & GUTTER:
                gutter_row = above
            elif said & CELL and said & vocabulary.CODE_CELL and gutter_row == above:
                said |= PRE | CODE
            kind |= said & _INHERITED
            if not kind & VOID or said & (OBJECTS | vocabulary.CONTROL):
                writer, elements = elements, elements + 1
                page.parent[writer], page.end[writer], page.meaning[writer] = above, elements, said
                page.inherited[writer], page.family[writer] = context | kind, family
                page.opens[writer], page.closes[writer] = opens, at
                page.first_line[writer] = page.end_line[writer] = lines
                # The id of a heading repeats its words, as in "related-work".
                page.named[writer] = named if depth and not (context | kind) & (vocabulary.HEADING | PRE | CODE) else 0
                is_spelled = said & SPELLED & ~((HIDDEN | CODE) if kind & BLOCK else 0) != 0
                is_spelled &= stack[depth, _NESTED] < _MOST_NESTED_RUNS or said & OBJECTS != 0
                page.spelled[writer] = writer if is_spelled else page.spelled[above]
                if said & OBJECTS and not skipped_from:
                    if kind & BLOCK and not context & PRE:
                        in_line = spaced = was_spaced = False
                    if spaced:
                        page.text[written] = SPACE
                        written += 1
                    page.text[written] = _PLACEHOLDER
                    written, size, spaced = written + 1, _FORMULA_SIZE if said & FORMULA else 0, False
                if not kind & VOID:
                    depth += 1
                    stack[depth, _ELEMENT], stack[depth, _NAME] = writer, name
                    stack[depth, _NESTED] = stack[depth - 1, _NESTED] + is_spelled
                    if not skipped_from and said & (vocabulary.SKIP | OBJECTS):
                        skipped_from = depth
                    if not unseen_from and said & HIDDEN and in_line and not kind & BLOCK:
                        unseen_from = depth
        if written > before:
            if not in_line:
                page.start[lines], page.first_run[lines] = before, runs
                lines, shallowest, spelled, in_line = lines + 1, level, 0, True
            if page.spelled[writer] != spelled:
                spelled = page.spelled[writer]
                page.run_start[runs], page.run_element[runs] = before + was_spaced, spelled
                page.runs[lines - 1] += 1
                runs += 1
            page.owner[lines - 1], page.stop[lines - 1] = stack[shallowest, _ELEMENT], written
            if not unseen_from:
                page.size[lines - 1] += size
                page.linked[lines - 1] += size if page.inherited[writer] & vocabulary.LINK else 0
        if kind & BLOCK and not skipped_from and not unseen_from:
            if not page.inherited[stack[depth, _ELEMENT]] & PRE or kind & (PRE | CELL):
                in_line = spaced = False
            elif in_line and (kind & VOID or page.text[written - 1] != _NEWLINE):
                page.text[written] = _NEWLINE
                written += 1
                page.stop[lines - 1] = written
    for level in range(depth + 1):
        writer = stack[level, _ELEMENT]
        page.end[writer], page.closes[writer], page.end_line[writer] = elements, len(data), lines
    return elements, lines, runs


@inline
def _labels_what_follows(data: Array, at: int) -> bool:
    """Whether the link whose content begins here is a few characters that touch the next word, as a note's are."""
    stop = find_byte(data, at, LT)
    after = stop + len(_END_OF_LINK)
    if not (0 < stop - at <= _LONGEST_LABEL and is_at(data, stop, _END_OF_LINK) and after + 1 < len(data)):
        return False
    if data[after] == LT:
        return bool(data[after + 1] != SLASH)
    return bool(data[after] >= _LETTER_A or _ZERO <= data[after] <= _NINE or data[after] in (_QUOTE, _PARENTHESIS))


@inline
def _believed(kind: int, said: int, context: int, above: int, joins_text: bool) -> int:
    """An element's meaning: that of its tag, and as much of what its attributes say as can be true in its place."""
    if (context | kind) & (PRE | CODE):  # Highlighters use names such as "comment".
        said &= ~(vocabulary.FURNITURE | vocabulary.COMMENTS | _INLINE_ONLY)
    if kind & BLOCK:
        said &= ~_INLINE_ONLY
        said |= PRE | CODE if said & (PRE | SPACED) and said & vocabulary.MONOSPACE else 0
    else:
        said = said & ~PRE | (SPACED if said & PRE else 0) | (HIDDEN if said & vocabulary.TINY else 0)
        said |= NOTE if said & vocabulary.FRAGMENT and joins_text and not context & PRE else 0
        said |= LOWERED if said & vocabulary.INDEX and joins_text else 0
        said |= PART if above & FRACTION else 0
    if context & PRE:
        said &= ~PRE
    if kind & (PRE | CODE | vocabulary.TABLE):
        said &= ~GUTTER
    said |= vocabulary.LINK if said & vocabulary.HREF else 0
    said |= FORMULA if kind & vocabulary.RAW and said & vocabulary.SCRIPTED_TEX else 0
    if not (kind & vocabulary.CONTROL and kind & VOID):
        said &= ~TICK_BOX
    if kind & IMAGE and not (said & vocabulary.TEX or (said & vocabulary.ALT and context & CELL)):
        kind &= ~IMAGE
    return kind | said


@inline
def _copy(
    data: Array, at: int, stop: int, out: Array, written: int, in_line: bool, spaced: bool, context: int
) -> tuple[int, int, bool]:
    """Copies a run of text, undoing the serializer's four escapes and, outside <pre>, collapsing white space."""
    size = 0
    while at < stop:
        byte, width = np.int64(data[at]), 1
        if byte == _AMPERSAND:
            if is_at(data, at, _AMP):
                width = 5
            elif is_at(data, at, _NBSP):
                byte, width = np.int64(SPACE), 6
            elif is_at(data, at, _LESS):
                byte, width = np.int64(LT), 4
            elif is_at(data, at, _GREATER):
                byte, width = np.int64(GT), 4
        at += width
        if byte <= SPACE:
            is_kept = context & (PRE | SPACED) or (context & CODE and width > 1)
            if not (is_kept and byte in (SPACE, _NEWLINE, _TAB)):
                spaced = in_line
                continue
        if spaced:
            out[written] = SPACE
            written += 1
            size += 1
        out[written] = byte
        written += 1
        size += 3 if 0xE3 <= byte <= 0xED else int(byte & 0xC0 != 0x80)
        in_line, spaced = True, False
    return written, size, spaced

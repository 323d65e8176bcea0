"""Writes the lines of all pages, with a blank line wherever a paragraph, a table or a block of code ends."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from statistics import median
from typing import NamedTuple

from calve.transforms import notation
from calve.transforms.readers.pdf_pages.geometry import ITEM_NUMBER, SENTENCE_END, Line, overlap

_NUMBERED = re.compile(f"{ITEM_NUMBER} ")


class _Placed(NamedTuple):
    line: Line
    drop: float
    """The way down from the baseline before it. Negative at the top of a column or a page."""
    separator: str


def written(pages: Sequence[list[Line]], spacing: float) -> Iterator[str]:
    items: list[float] = []
    after_code = False
    for is_fixed, group in groupby(_placed(pages, spacing), lambda each: each.line.kind == "fixed width"):
        run = list(group)
        if is_fixed and _is_code(run):
            yield "\n\n" * bool(run[0].separator) + notation.code_block("".join(_code(run)))
            after_code = True
            continue
        for line, _, separator in run:
            yield "\n\n" if after_code else separator
            after_code = False
            # The left edges of the items that are still open.
            while items and line.left < items[-1] + 0.5 * line.size:
                items.pop()
            if line.kind == "item":
                items = items if items and line.left < items[-1] + 6 * line.size else []
                label, _, text = line.text.partition(" ")
                yield notation.list_item(text, label, len(items))
                items.append(line.left)
            else:
                yield notation.inline_code(line.text) if is_fixed else line.text


def _placed(pages: Sequence[list[Line]], spacing: float) -> Iterator[_Placed]:
    before: Line | None = None
    room, after_item = 0.0, False
    for lines in pages:
        for index, line in enumerate(lines):
            drop = line.baseline - before.baseline if before and index else -math.inf
            separator = _separator(before, line, drop, room, spacing) if before else ""
            # A sentence can wrap before a number too.
            is_set_in = before and line.left > before.left + 2 and SENTENCE_END.search(before.text[-2:])
            is_free = separator != "\n" or room > 5 * line.size or after_item or is_set_in
            is_item = is_free and line.kind == "text" and _NUMBERED.match(line.text)
            yield _Placed(replace(line, kind="item") if is_item else line, drop, separator)
            after_item = bool(is_item) or line.kind == "item"
            near = lines[max(0, index - 4) : index + 5]
            room = max(other.right for other in near if other is line or overlap(line, other)) - line.right
            before = line


def _separator(before: Line, line: Line, drop: float, room: float, spacing: float) -> str:
    """`room` is the width that `before` left unused."""
    if "row" in (before.kind, line.kind):
        return "\n" if before.kind == line.kind and not (line.begins_table and drop > 0) else "\n\n"
    size = max(before.size, line.size)
    if abs(drop) < 0.5 * size:
        return " "
    if drop > 1.25 * spacing * size or abs(before.size - line.size) > 0.15 * size:
        return "\n\n"
    words = line.text
    next_word = (line.right - line.left) * (len(words.split(maxsplit=1)[0]) + 1) / len(words)
    stopped_short = room > next_word + 2 * size
    if line.kind == "item":
        return "\n"
    if drop < 0:  # A new column or page, where no gap can show.
        return "\n\n" if stopped_short and not words[0].islower() else "\n"
    indented = 0.8 * size < line.left - before.left < 6 * size and not words[0].islower() and before.kind != "item"
    return "\n\n" if (stopped_short or indented) and SENTENCE_END.search(before.text[-2:]) else "\n"


def _is_code(run: list[_Placed]) -> bool:
    """One line that runs on from the line before it is the end of a sentence, such as a web address."""
    return len(run) > 1 or run[0].separator != "\n"


def _code(run: list[_Placed]) -> Iterator[str]:
    advance = max(median((each.line.right - each.line.left) / len(each.line.text) for each in run), 1.0)
    step = min((each.drop for each in run[1:] if each.drop > 0.8 * each.line.size), default=math.inf)
    step = min(step, 1.6 * run[0].line.size)
    columns: list[list[_Placed]] = []
    for each in run:
        if not columns or each.drop < 0:
            columns.append([])
        columns[-1].append(each)
    margin = min(each.line.left for each in columns[0])
    for column in columns:
        own = min(each.line.left for each in column)
        margin = margin if 0 <= own - margin < 20 * advance else own
        for line, drop, _ in column:
            yield "\n\n" if drop > 1.6 * step else "\n"
            yield " " * min(round((line.left - margin) / advance), 200) + line.text

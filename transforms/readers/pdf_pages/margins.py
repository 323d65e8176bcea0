"""The numbers that a manuscript, a pleading or a listing has in its margin, and the marks of footnotes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from calve.transforms import notation
from calve.transforms.readers.pdf_pages.geometry import Line, Page, level, overlap, wraps

_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_NOTE = re.compile(
    rf"([{_RAISED}]{{1,3}})(?![{_RAISED}]|[A-Z][a-z]?\b(?<!\bA))\s*"  # But not an isotope.
    r"|(\d{1,3})\.?(?:\s+|$|(?=[A-Z][a-z]))"
)
_MARK = re.compile(rf"(?<=\S)(?<![{_RAISED}⁻⁺])[{_RAISED}]{{1,3}}(?![{_RAISED}⁻⁺])")
_TAKES_A_POWER = re.compile(r"(?:(?<![\d.])\d{1,2}|(?<![^\W\d])(?:[^\W\d]|[kcdmμµn]m|ft|in|yd|mi|sin|cos|tan))$")
_MOST_NUMBERS = 400


def without_line_numbers(pages: Sequence[Page]) -> list[Page]:
    """Numbers that count up beside running text on one page show where the other pages have theirs."""
    found = [list(_counting_columns(page.lines)) for page in pages]
    places = {
        round(column[-1].right / 10) + slack
        for page, columns in zip(pages, found, strict=True)
        for column in columns
        if _is_beside_running_text(column, page.lines)
        for slack in (-1, 0, 1)
    }
    kept = []
    for page, columns in zip(pages, found, strict=True):
        gone = {number for column in columns if round(column[-1].right / 10) in places for number in column}
        kept.append(replace(page, lines=[line for line in page.lines if line not in gone]) if gone else page)
    return kept


def _counting_columns(lines: list[Line]) -> Iterator[list[Line]]:
    numbers = [line for line in lines if line.text.isdecimal() and len(line.text) < 6]
    stacks: list[list[Line]] = []
    for number in sorted(numbers if len(numbers) <= _MOST_NUMBERS else (), key=lambda line: line.left):
        if stacks and number.left < stacks[-1][0].right + 0.5 * number.size:
            stacks[-1].append(number)
        else:
            stacks.append([number])
    for stack in stacks:
        stack.sort(key=lambda line: line.baseline)
        columns, step = [stack[:1]], 0
        for above, number in pairwise(stack):
            rise = int(number.text) - int(above.text)
            if rise not in ((step,) if len(columns[-1]) > 1 else (1, 5, 10)):
                columns.append([])
            columns[-1].append(number)
            step = rise
        yield from (column for column in columns if len(column) > 1 and _stands_alone(column, lines))


def _stands_alone(column: list[Line], lines: list[Line]) -> bool:
    """A table's column has a heading over it, and text runs under the numbers of headings."""
    widest, own = column[-1], set(column)
    top, bottom = column[0].baseline - 2 * widest.size, widest.baseline
    others = (line for line in lines if top < line.baseline < bottom and line not in own and line.kind != "askew")
    return not any(overlap(line, widest) and line.kind != "fixed width" for line in others)


def _is_beside_running_text(column: list[Line], lines: list[Line]) -> bool:
    first, last = column[0], column[-1]
    beside = [line for line in lines if first.baseline - first.size < line.baseline < last.baseline + last.size]
    if len(column) < 3 or not (text := [line for line in beside if not line.text.isdecimal()]):
        return False
    is_code = all(line.kind == "fixed width" and line.left > last.right for line in text)
    if is_code and len({round(line.left) for line in text}) > 1 and len(text) <= 1.2 * len(column):
        return True
    long = sorted((line for line in text if len(line.text) >= 25), key=lambda line: (line.left // 150, line.baseline))
    # Beside a table's first column there are other short cells.
    if len(beside) - len(long) > 1.6 * len(column) + 0.3 * len(long) or len(long) < 2:
        return False
    return sum(wraps(*pair) for pair in pairwise(long)) >= 0.25 * len(long) and not _are_entries(column, long)


def _are_entries(column: list[Line], long: list[Line]) -> bool:
    """In a list of numbered paragraphs, the numbers are as far apart as the paragraphs are long."""
    steps = [below.baseline - above.baseline for above, below in pairwise(column)]
    unnumbered = sum(not any(level(line, number) for number in column) for line in long[:_MOST_NUMBERS])
    is_by_ones = int(column[1].text) - int(column[0].text) == 1
    return is_by_ones and unnumbered > 0.3 * len(long) and (max(steps) > 1.2 * min(steps) or len(column) < 20)


def with_footnote_marks(lines: list[Line], body_size: float) -> list[Line]:
    """A raised number is a mark if a note in smaller type under the body begins with it, and it is the only such."""
    foot = max((line.baseline for line in lines if line.size >= 0.95 * body_size and len(line.text) > 3), default=0.0)
    notes = {
        _level(start[1] or start[2]): (line, start.end())
        for line in reversed(lines)
        if (start := _NOTE.match(line.text)) and (line.baseline > foot or start[1]) and line.kind == "text"
    }
    marks = [
        (line, mark)
        for line in (lines if notes else ())
        for mark in _MARK.finditer(line.text)
        if (note := notes.get(_level(mark[0])))
        and line.baseline < note[0].baseline
        and not _TAKES_A_POWER.search(line.text, max(mark.start() - 4, 0), mark.start())
    ]
    counts = Counter(mark[0] for _, mark in marks)
    marks = [(line, mark) for line, mark in marks if counts[mark[0]] == 1]
    texts: dict[Line, str] = {}
    for line, mark in reversed(marks):
        text = texts.get(line, line.text)
        texts[line] = text[: mark.start()] + notation.footnote_mark(_level(mark[0])) + text[mark.end() :]
    for _, mark in marks:
        line, end = notes[_level(mark[0])]
        texts[line] = f"{notation.footnote_mark(_level(mark[0]))} {texts.get(line, line.text)[end:]}".rstrip()
    return [replace(line, text=texts[line], parts=()) if line in texts else line for line in lines]


def _level(digits: str) -> str:
    return unicodedata.normalize("NFKC", digits)

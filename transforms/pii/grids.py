"""Finds the column under a heading, in a table within a text: Markdown, CSV, or cells between tabs or spaces."""

import re
from collections.abc import Iterator
from functools import cache

from calve.transforms.pii.windows import Range

_ENDS_HEADING = re.compile(r"""[\w .#'’/()*"]{0,24}(?:[|\t,;]|\r?\n|  )""")
_SEPARATOR = re.compile(r"[|\t]|[,;](?=\S)")
"""Prose has a space after its commas."""
_ALIGNED, _ALIGNED_CELL = re.compile(r"(?<=\S)  (?= *+\S)"), re.compile(r"\S++(?: \S++)*+")
_RULE = re.compile(r"[-=_ \r]{3,}")
_HEADING = re.compile(r"(?:[^\d()=]|\d(?!\d\d)|\([^()]*\))*")
_LONGEST_HEADER = 600
_PADDING = ' \r*"'


def cells_below(text: str, start: int, stop: int, *, may_be_first: bool) -> Iterator[tuple[Range, Range]]:
    """The heading that holds this stretch, with each cell under it."""
    if not _ENDS_HEADING.match(text, stop):
        return
    begin = text.rfind("\n", max(start - _LONGEST_HEADER, 0), start) + 1
    end = text.find("\n", stop, begin + _LONGEST_HEADER)
    if end < 0 or not (sign := _SEPARATOR.search(text, begin, end) or _ALIGNED.search(text, begin, end)):
        return
    header = _cells(text, begin, end, sign[0])
    above = text[max(begin - _LONGEST_HEADER, 0) : max(begin - 1, 0)].rpartition("\n")[2]
    is_row = len(_cells(above, 0, len(above), sign[0])) == len(header)
    if is_row or not all(_HEADING.fullmatch(text, *heading) for heading in header):
        return
    if not may_be_first and not text[begin:start].strip(f"|{_PADDING}"):
        return
    for column, heading in enumerate(header):
        while heading[0] <= start and stop <= heading[1] and end < len(text):
            begin, end = end + 1, text.find("\n", end + 1) % (len(text) + 1)
            if _RULE.fullmatch(text, begin, end):
                continue
            if len(cells := _cells(text, begin, end, sign[0])) != len(header):
                return
            yield heading, cells[column]


def _cells(text: str, start: int, stop: int, sign: str) -> list[Range]:
    if sign.startswith(" "):
        return [cell.span() for cell in _ALIGNED_CELL.finditer(text, start, stop)]
    cells = []
    while start <= stop and (cell := _cell(sign).match(text, start, stop)):
        first = cell.end() - len(cell[0].lstrip(_PADDING))
        cells.append((first, first + len(cell[0].strip(_PADDING))))
        start = cell.end() + 1
    return cells


@cache
def _cell(sign: str) -> re.Pattern[str]:
    return re.compile(rf'(?: ?"[^"]*+")*+[^{sign}]*+')

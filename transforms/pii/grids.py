"""Finds the column under a heading, in a table that stands in a text: Markdown, CSV or cells between tabs."""

import re
from collections.abc import Iterator
from functools import cache

from calve.transforms.pii.windows import Range

_ENDS_HEADING = re.compile(r"""[\w .#'’/()*"]{0,24}(?:[|\t,;]|\r?\n)""")
_LONGEST_HEADER = 600
_PADDING = ' \r*"'


def cells_below(text: str, start: int, stop: int) -> Iterator[tuple[Range, int, int]]:
    """The heading that holds this stretch, with the start and the stop of each cell under it."""
    if not _ENDS_HEADING.match(text, stop):
        return
    begin = text.rfind("\n", max(start - _LONGEST_HEADER, 0), start) + 1
    end = text.find("\n", stop, begin + _LONGEST_HEADER)
    # Prose has a space after its commas.
    sign = end > 0 and re.search(r"[|\t]|[,;](?=\S)", text[begin:end])
    if not sign or (
        begin and _has_columns(text[max(begin - _LONGEST_HEADER, 0) : begin - 1], text[begin:end], sign[0])
    ):
        return
    header = _cells(text, begin, end, sign[0])
    for column, heading in enumerate(header):
        while heading[0] <= start and stop <= heading[1] and end < len(text):
            begin, end = end + 1, text.find("\n", end + 1) % (len(text) + 1)
            if len(cells := _cells(text, begin, end, sign[0])) != len(header):
                return
            yield heading, *cells[column]


def _has_columns(before: str, line: str, sign: str) -> bool:
    """Whether the line before is a row of the same table, so that this one is no header."""
    above = before.rpartition("\n")[2]
    return len(_cells(above, 0, len(above), sign)) == len(_cells(line, 0, len(line), sign))


def _cells(text: str, start: int, stop: int, sign: str) -> list[Range]:
    cells = []
    while start <= stop and (cell := _cell(sign).match(text, start, stop)):
        first = cell.end() - len(cell[0].lstrip(_PADDING))
        cells.append((first, first + len(cell[0].strip(_PADDING))))
        start = cell.end() + 1
    return cells


@cache
def _cell(sign: str) -> re.Pattern[str]:
    return re.compile(rf'(?: ?"[^"]*+")*+[^{sign}]*+')

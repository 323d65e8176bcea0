"""Puts columns of running text in reading order, where the file does not draw them so."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise

from calve.transforms.readers.pdf_pages.geometry import Line, wraps

_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_MOST_COLUMNS = 8
_SLACK = 2.0


def by_columns(lines: list[Line]) -> list[Line]:
    margin = min((line.left for line in lines), default=0.0)
    edges = Counter(round(line.left) for line in lines if len(line.text) >= 16 and line.left > margin + 7 * line.size)
    for edge in sorted(edge for edge, count in edges.most_common(_MOST_COLUMNS) if count >= 3):
        for band in list(_bands(lines, edge - _SLACK)):
            lines = _reordered(lines, band, edge - _SLACK)
    return lines


def _bands(lines: list[Line], gutter: float) -> Iterator[set[Line]]:
    """The stretches down the page in which no line crosses the gutter."""
    downward = sorted((line for line in lines if line.kind != "askew"), key=lambda line: line.baseline)
    for crosses, group in groupby(downward, lambda line: line.left < gutter < line.right):
        if not crosses and len(band := set(group)) >= 6:
            yield band


def _reordered(lines: list[Line], band: set[Line], gutter: float) -> list[Line]:
    drawn = [line for line in lines if line in band]
    first, second = ([line for line in drawn if (line.left > gutter) == side] for side in (False, True))
    if sum(bool(_RIGHT_TO_LEFT.search(line.text)) for line in drawn) > len(drawn) / 2:
        first, second = second, first
    turns = sum((one.left > gutter) != (other.left > gutter) for one, other in pairwise(drawn))
    # A table of wrapped cells also goes to and fro, but only once for each of its rows.
    is_shuffled = turns > 1.2 * min(len(first), len(second)) or drawn == second + first
    if not (is_shuffled and _is_running_text(first) and _is_running_text(second)):
        return lines
    start = lines.index(drawn[0])
    return [*lines[:start], *first, *second, *(line for line in lines[start:] if line not in band)]


def _is_running_text(lines: list[Line]) -> bool:
    if len(lines) < 3:
        return False
    widths = sorted(line.right - line.left for line in lines)
    is_filled = widths[len(widths) // 3] > 0.7 * widths[len(widths) * 4 // 5]
    return is_filled and sum(wraps(*pair) for pair in pairwise(lines)) >= 0.4 * (len(lines) - 1)

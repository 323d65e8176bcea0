"""Tables whose rules mark out their cells."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from calve.transforms import notation
from calve.transforms.readers.pdf_pages.geometry import Grid, Line, Ruling, level, wraps

NUMBER = re.compile(r"[^\w]{0,3}\d[\d\W]*")
_TOUCH = 2.5
_MOST_RULES = 400  # Each way. More are a chart's.
_LONGEST_CELL = 20  # In lines. A longer one is a column of a page in a frame.


def find_grids(across: list[Ruling], down: list[Ruling]) -> list[Grid]:
    across, down = _joined(across), [rule for rule in _joined(down) if rule.end - rule.start > 3 * _TOUCH]
    if not (0 < len(across) <= _MOST_RULES and 0 < len(down) <= _MOST_RULES):
        return []
    (y, left, right), (x, top, bottom) = np.array(across).T[:, :, None], np.array(down).T
    touches = (x > left - _TOUCH) & (x < right + _TOUCH) & (y > top - _TOUCH) & (y < bottom + _TOUCH)
    grids = []
    while touches.any():
        rows = np.arange(len(across)) == touches.any(axis=1).argmax()
        while (grown := touches[:, touches[rows].any(axis=0)].any(axis=1)).sum() > rows.sum():
            rows = grown
        own = np.flatnonzero(touches[rows].any(axis=0))
        grid = Grid([across[at] for at in np.flatnonzero(rows)], [down[at] for at in own])
        touches[rows] = False
        if len(_edges(grid.down, grid.across)) > 2 < len(_edges(grid.across, grid.down)):
            grids.append(grid)
    return grids


def _joined(rules: list[Ruling]) -> list[Ruling]:
    """A rule is often drawn a cell at a time, or twice."""
    aligned: list[Ruling] = []
    for rule in sorted(rules):
        aligned.append(rule._replace(at=aligned[-1].at) if aligned and rule.at - aligned[-1].at < _TOUCH else rule)
    found: list[Ruling] = []
    for rule in sorted(aligned):
        if found and found[-1].at == rule.at and rule.start < found[-1].end + _TOUCH:
            found[-1] = found[-1]._replace(end=max(rule.end, found[-1].end))
        else:
            found.append(rule)
    return found


def _edges(rules: list[Ruling], crossing: list[Ruling]) -> list[float]:
    """A table may be open at its sides, where the crossing rules end."""
    edges = sorted({rule.at for rule in rules})
    start, end = min(rule.start for rule in crossing), max(rule.end for rule in crossing)
    return [start] * (start < edges[0] - 3 * _TOUCH) + edges + [end] * (end > edges[-1] + 3 * _TOUCH)


def with_ruled_tables(lines: list[Line], grids: list[Grid]) -> list[Line]:
    for grid in grids:
        xs, ys = _edges(grid.down, grid.across), _edges(grid.across, grid.down)
        inside = [line for line in lines if xs[0] < _centre(line) < xs[-1] and ys[0] < _middle(line) < ys[-1]]
        cells: defaultdict[int, defaultdict[int, list[Line]]] = defaultdict(lambda: defaultdict(list))
        for line in inside:
            row = _first_of_span(ys, _middle(line), grid.across, _centre(line))
            cells[row][_first_of_span(xs, _centre(line), grid.down, _middle(line))].append(line)
        if any(len(row) > 1 for row in cells.values()) and not any(map(_is_passage, _all(cells.values()))):
            is_ruled_throughout = len(ys) > 4
            rows = [each for at in sorted(cells) for each in _rows(cells[at], xs, is_ruled_throughout)]
            rows[0] = replace(rows[0], begins_table=True)
            start, gone = lines.index(inside[0]), set(inside)
            lines = [*lines[:start], *rows, *(line for line in lines[start:] if line not in gone)]
    return lines


def _all(rows: Iterable[dict[int, list[Line]]]) -> Iterator[list[Line]]:
    return (cell for row in rows for cell in row.values())


def _is_passage(cell: list[Line]) -> bool:
    return len(cell) > _LONGEST_CELL and sum(map(wraps, cell, cell[1:])) > len(cell) / 4


def _centre(line: Line) -> float:
    return (line.left + line.right) / 2


def _middle(line: Line) -> float:
    return line.baseline - 0.3 * line.size


def _first_of_span(edges: list[float], place: float, rules: list[Ruling], along: float) -> int:
    """The row or column that begins at the last rule before a place. `along` is the place's other coordinate."""
    for at in reversed(range(bisect_right(rules, place, key=lambda rule: rule.at))):
        if rules[at].start < along < rules[at].end:
            return bisect_left(edges, rules[at].at)
    return 0


def _rows(cells: dict[int, list[Line]], xs: list[float], is_ruled_throughout: bool) -> Iterator[Line]:
    """Between two rules there is one row of wrapped cells, or there are several rows with no rule between them."""
    placed = sorted(((line, at) for at, cell in cells.items() for line in cell), key=lambda each: each[0].baseline)
    levels: list[list[tuple[Line, int]]] = []
    for line, at in placed:
        if levels and level(levels[-1][0][0], line):
            levels[-1].append((line, at))
        else:
            levels.append([(line, at)])
    tall = [cell for cell in cells.values() if not level(cell[0], cell[-1])]
    has_numbers = any(sum(bool(NUMBER.fullmatch(line.text)) for line in cell) > 1 for cell in tall)
    is_wrapped = any(any(map(wraps, cell, cell[1:])) for cell in tall)
    is_lined_up = sum(len({at for _, at in row if cells[at] in tall}) > 1 for row in levels) > 1
    has_names = any(_names_rows(cell, is_first=cell is cells[min(cells)]) for cell in tall)
    is_several = is_lined_up and (
        has_names or len(levels) > 3 if has_numbers else not (is_ruled_throughout or is_wrapped or len(levels) < 3)
    )
    for row in levels if is_several else [[(line, at) for at, cell in cells.items() for line in cell]]:
        texts: list[list[Line]] = [[] for _ in xs]
        for line, at in row:
            texts[at].append(line)
        # The space within a double rule is no column.
        texts = [cell for cell, (x0, x1) in zip(texts, pairwise(xs), strict=False) if cell or x1 - x0 > 2 * _TOUCH]
        first = min((line for line, _ in row), key=lambda line: line.baseline)
        yield replace(first, text=notation.table_row(map(cell_text, texts)), left=xs[0], right=xs[-1], kind="row")


def _names_rows(cell: list[Line], *, is_first: bool) -> bool:
    """Whether its lines are a column of labels, and neither one phrase nor a value over its error."""
    if not is_first and all(NUMBER.fullmatch(line.text) for line in cell):
        return False
    return cell[0].text[0].islower() or not all(line.text[0].islower() or line.text[0] == "(" for line in cell[1:])


def cell_text(lines: Iterable[Line]) -> str:
    texts = (notation.inline_code(line.text) if line.kind == "fixed width" else line.text for line in lines)
    return "".join(text if re.search(r"\w-$", text[-2:]) else f"{text} " for text in texts)

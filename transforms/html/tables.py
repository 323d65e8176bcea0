"""Tells the rows that hold data from those that only lay a page out, and writes them."""

from collections.abc import Callable, Iterator
from itertools import groupby

import numpy as np

from calve.transforms import notation
from calve.transforms.html.parsing import tag_of
from calve.transforms.html.tree import having, holding, lines_in, means, raw_text, totals, under
from calve.transforms.kernels.html_outline import Outline
from calve.transforms.kernels.html_vocabulary import CELL, HEADER_CELL, HIDDEN, PRE, SETTINGS, TABLE
from calve.transforms.kernels.jit import Array

# The most characters in a cell of several lines.
_UNDER_HEADINGS, _WITHOUT_HEADINGS = 2000, 300


def data_rows(page: Outline) -> Array:
    """For each element, whether it is a row that can be written as one line."""
    count, cells = len(page.end), np.flatnonzero(means(page, CELL))
    is_data = np.zeros(count, np.bool_)
    if not len(cells):
        return is_data
    rows = page.parent[cells]
    tables = _tables_of(page, rows)
    has_headings = np.bincount(tables, means(page, HEADER_CELL)[cells])[tables] > 0
    has_columns = np.bincount(tables, np.bincount(rows)[rows] > 1)[tables] > 0
    is_long = totals(page, page.size)[cells] > np.where(has_headings, _UNDER_HEADINGS, _WITHOUT_HEADINGS)
    is_layout = ~has_columns | (is_long & (page.end_line[cells] - page.first_line[cells] > 1))
    is_layout |= ~has_headings & having(page, TABLE)[cells]
    is_code = lines_in(page, PRE) & lines_in(page, CELL)
    is_layout |= ~has_headings & holding(page, cells, is_code)
    for line in np.flatnonzero(is_code).tolist():
        is_code[line] = "\n" in raw_text(page, line).strip()
    is_layout |= holding(page, cells, is_code)
    is_data[rows] = True
    is_data[rows[is_layout]] = False
    is_data[0] = False
    found: Array = is_data & ~under(page, is_data)[page.parent]
    return found


def row_texts(page: Outline, chosen: Array, cell_text: Callable[[int], str]) -> Iterator[tuple[int, str]]:
    """Each row of data in the tables that have a chosen line, and its text."""
    cells = np.flatnonzero(means(page, CELL))
    if not len(cells):
        return
    is_data, rows = data_rows(page), page.parent[cells]
    tables = _tables_of(page, rows)
    shown = holding(page, tables, chosen) & ~means(page, HIDDEN)[cells]
    shown &= ~means(page, HIDDEN)[rows] | holding(page, rows, chosen)
    # Where one cell was chosen from among several with text, the table only lays the page out.
    taken, written = (np.bincount(tables, holding(page, cells, lines) & shown) for lines in (chosen, page.size > 0))
    shown &= ~((taken == 1) & (written > 1))[tables]
    cells, rows, tables = cells[shown], rows[shown], tables[shown]
    # A span ends with its group of rows.
    groups = page.parent[rows]
    order = np.argsort(groups, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        by_row = groupby(cells[group].tolist(), key=page.parent.item)
        lines = notation.table_rows(
            [_cell(page, cell, cell_text(cell) if is_data[row] else "") for cell in its_cells]
            for row, its_cells in by_row
        )
        yield from (
            (row, line) for row, line in zip(np.unique(rows[group]).tolist(), lines, strict=True) if is_data[row]
        )


def _tables_of(page: Outline, rows: Array) -> Array:
    above = page.parent[rows]
    return np.where(page.meaning[above] & TABLE, above, page.parent[above])


def _cell(page: Outline, cell: int, text: str) -> notation.Cell:
    if not page.meaning[cell] & SETTINGS:
        return notation.Cell(text)
    attributes = tag_of(page, cell)[1]
    spans = (attributes.get(name, "").strip()[:9] for name in ("colspan", "rowspan"))
    columns, rows = (int(span) if span.isdecimal() else 1 for span in spans)
    return notation.Cell(text, columns, rows or len(page.end))

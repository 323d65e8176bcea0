"""Questions about all of an outline's elements or lines at once."""

import numpy as np

from calve.transforms.kernels.html_outline import Outline
from calve.transforms.kernels.html_tree import add_upwards, climb_to, mark_downwards, mark_upwards
from calve.transforms.kernels.html_vocabulary import BLOCK
from calve.transforms.kernels.jit import Array


def means(page: Outline, meanings: int) -> Array:
    found: Array = page.meaning & meanings != 0
    return found


def totals(page: Outline, of_lines: Array) -> Array:
    """For each element, the sum over the lines in it."""
    found = np.bincount(page.owner, of_lines, len(page.end)).astype(np.float64, copy=False)
    add_upwards(page.parent, found)
    return found


def under(page: Outline, elements: Array) -> Array:
    """For each element, whether it is one of these or is in one."""
    found = elements.copy()
    mark_downwards(page.parent, found)
    return found


def within(page: Outline, elements: Array) -> Array:
    """For each line, whether it is in one of these elements."""
    found: Array = under(page, elements)[page.owner]
    return found


def holding(page: Outline, blocks: Array, lines: Array) -> Array:
    """For each of these blocks, whether it has one of these lines."""
    running = np.zeros(len(lines) + 1, np.int64)
    lines.cumsum(out=running[1:])
    found: Array = running[page.end_line[blocks]] > running[page.first_line[blocks]]
    return found


def having(page: Outline, meanings: int) -> Array:
    """For each element, whether it or one in it has one of these meanings."""
    found = means(page, meanings)
    mark_upwards(page.parent, found)
    return found


def lines_in(page: Outline, tags: int) -> Array:
    found: Array = page.inherited[page.owner] & tags != 0
    return found


def blocks_of(page: Outline) -> Array:
    """For each line, the block that it is in."""
    blocks = page.owner.copy()
    climb_to(page.parent, page.meaning, BLOCK, blocks)
    return blocks


def raw_text(page: Outline, line: int) -> str:
    return str(page.text.data[page.start[line] : page.stop[line]], "utf-8", "replace")

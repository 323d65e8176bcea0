"""Questions about all of an outline's elements or lines at once."""

import numpy as np

from calve.transforms.kernels.html_outline import Outline
from calve.transforms.kernels.html_vocabulary import BLOCK
from calve.transforms.kernels.jit import Array


def means(page: Outline, meanings: int) -> Array:
    found: Array = page.meaning & meanings != 0
    return found


def totals(page: Outline, of_lines: Array) -> Array:
    """For each element, the sum over the lines in it."""
    return subtree_totals(page, np.bincount(page.owner, of_lines, len(page.end)))


def subtree_totals(page: Outline, of_elements: Array) -> Array:
    running = np.concatenate(([0], np.cumsum(of_elements)))
    found: Array = running[page.end] - running[:-1]
    return found


def under(page: Outline, elements: Array) -> Array:
    """For each element, whether it is one of these or is in one."""
    starts, size = np.flatnonzero(elements), len(page.end) + 1
    found: Array = np.cumsum(np.bincount(starts, minlength=size) - np.bincount(page.end[starts], minlength=size)) > 0
    return found[:-1]


def within(page: Outline, elements: Array) -> Array:
    """For each line, whether it is in one of these elements."""
    found: Array = under(page, elements)[page.owner]
    return found


def holding(page: Outline, blocks: Array, lines: Array) -> Array:
    """For each of these blocks, whether it has one of these lines."""
    running = np.concatenate(([0], np.cumsum(lines)))
    found: Array = running[page.end_line[blocks]] > running[page.first_line[blocks]]
    return found


def having(page: Outline, meanings: int) -> Array:
    """For each element, whether it or one in it has one of these meanings."""
    found: Array = subtree_totals(page, means(page, meanings)) > 0
    return found


def lines_in(page: Outline, tags: int) -> Array:
    found: Array = page.inherited[page.owner] & tags != 0
    return found


def blocks_of(page: Outline) -> Array:
    """For each line, the block that it is in, looking through a few inline elements."""
    blocks = page.owner
    for _ in range(4):
        blocks = np.where(page.meaning[blocks] & BLOCK, blocks, page.parent[blocks])
    return blocks


def raw_text(page: Outline, line: int) -> str:
    return str(page.text.data[page.start[line] : page.stop[line]], "utf-8", "replace")

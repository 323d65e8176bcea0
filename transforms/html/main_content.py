"""Chooses the lines of a page that are its main content."""

import numpy as np

from calve.transforms.kernels.html_outline import Outline
from calve.transforms.kernels.html_vocabulary import BODY, CELL, CHROME, COMMENTS, EXTRA, HEADING, HIDDEN, MAIN, PRE
from calve.transforms.kernels.jit import Array

_SENTENCE = 60  # A shorter line may as well be a label, and counts for less.
_ARTICLE = 500  # With less text than this beside them, the comments are the page.


def main_lines(page: Outline) -> Array:
    """Sets boilerplate aside by its markup, then takes the element with the most prose and the least else."""
    is_link = page.linked > 0.6 * page.size
    plain = page.size - page.linked
    prose = np.where(is_link, 0, np.where(plain >= _SENTENCE, plain, 0.3 * plain))
    held = _totals(page, prose)

    # An element that holds most of the page is a wrapper, whatever its name.
    aside = _within(page, _means(page, CHROME | EXTRA | HIDDEN) & (held <= 0.5 * held[0]))
    comments = _within(page, _means(page, COMMENTS) & (held < 0.95 * held[0]))
    if prose[~aside & ~comments].sum() > _ARTICLE:
        aside |= comments

    good = _totals(page, prose * ~aside)
    bad = _totals(page, np.where(aside, 0.2 * page.size, 0.5 * np.where(is_link, page.linked, page.size - prose)))
    score = good / (good + bad + good[0] + 1)
    score *= np.where(_means(page, BODY), 1.15, np.where(_means(page, MAIN), 1.05, 1))
    best = len(score) - 1 - np.argmax(score[::-1])

    may_link = page.inherited[page.owner] & (HEADING | PRE | CELL) != 0
    chosen: Array = (page.owner >= best) & (page.owner < page.end[best]) & ~aside & (~is_link | may_link)
    return chosen


def _means(page: Outline, meanings: int) -> Array:
    found: Array = page.meaning & meanings != 0
    return found


def _totals(page: Outline, of_lines: Array) -> Array:
    """For each element, the sum over the lines in it."""
    running = np.concatenate(([0], np.cumsum(np.bincount(page.owner, of_lines, len(page.end)))))
    totals: Array = running[page.end] - running[:-1]
    return totals


def _within(page: Outline, elements: Array) -> Array:
    """For each line, whether it is in one of these elements."""
    starts, size = np.flatnonzero(elements), len(page.end) + 1
    depth = np.cumsum(np.bincount(starts, minlength=size) - np.bincount(page.end[starts], minlength=size))
    inside: Array = depth[page.owner] > 0
    return inside

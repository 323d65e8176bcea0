"""Chooses the lines of a page that are its main content."""

import numpy as np

from calve.transforms.kernels.html_outline import Outline
from calve.transforms.kernels.html_vocabulary import (
    BODY,
    CELL,
    CHROME,
    COMMENTS,
    EXTRA,
    HEADING,
    HIDDEN,
    MAIN,
    PRE,
    TITLE,
)
from calve.transforms.kernels.jit import Array

# Sizes, in characters.
_HEADLINE = 30
_SENTENCE = 60
_ARTICLE = 500


def main_lines(page: Outline) -> Array:
    chosen, aside = _choose(page, page.linked)
    # On an index, whose links far outweigh its prose, the headlines are the content.
    is_link = _is_link(page, page.linked)
    headlines = is_link & (page.size >= _HEADLINE) & ~aside
    if page.size[headlines].sum() > 2 * page.size[chosen & ~is_link].sum():
        chosen, _ = _choose(page, page.linked * ~headlines)
    return chosen


def menu_links(page: Outline) -> Array:
    """The short lines that are links, in what tags and class names call a menu, a sidebar or a footer."""
    found: Array = _within(page, _means(page, CHROME)) & _is_link(page, page.linked) & (page.size < _SENTENCE)
    return found


def _choose(page: Outline, linked: Array) -> tuple[Array, Array]:
    """Takes the element with the most prose and the least else. Returns its lines, and the page's boilerplate."""
    is_link, plain = _is_link(page, linked), page.size - linked
    prose = np.where(is_link, 0, np.where(plain >= _SENTENCE, plain, 0.3 * plain))  # A short line may be a label.
    aside = _boilerplate(page, prose)

    good = _totals(page, prose * ~aside)
    bad = _totals(page, np.where(aside, 0.2 * page.size, 0.4 * np.where(is_link, linked, page.size - prose)))
    score = good / (good + bad + good[0] + 1)  # Half the F1 of taking the element, were all prose wanted.
    score *= np.where(_means(page, BODY), 1.2, np.where(_means(page, MAIN), 1.05, 1))
    best = len(score) - 1 - np.argmax(score[::-1])

    inside = (page.owner >= best) & (page.owner < page.end[best]) & bool(good[0])
    may_link = page.inherited[page.owner] & (HEADING | PRE | CELL) != 0
    return inside & ~aside & (~is_link | may_link), aside


def _boilerplate(page: Outline, prose: Array) -> Array:
    """The lines that tags and class names mark as no part of the content."""
    held, total = _totals(page, prose), prose.sum()
    # An element that holds much of the page is a wrapper, whatever its name. But an empty page is all footer.
    landmarks = np.concatenate(([0], np.cumsum(_means(page, MAIN | BODY | TITLE))))
    may_wrap = (held > _ARTICLE) | (landmarks[page.end] > landmarks[:-1]) | ~_means(page, CHROME | HIDDEN)
    wraps = may_wrap & (held > np.where(_means(page, HIDDEN), 0.7, 0.4) * total)
    aside = _within(page, _means(page, CHROME | EXTRA | HIDDEN) & ~wraps)
    if total > 2 * _ARTICLE and prose[~aside].sum() < 0.2 * total:  # The names mislead, so only the tags count.
        by_tag = page.inherited[page.owner] & CHROME != 0
        aside &= by_tag | _within(page, _means(page, HIDDEN) & ~wraps)
    # With little text beside them, the comments are the page.
    comments = _within(page, _means(page, COMMENTS) & (held < 0.95 * total))
    return aside | comments if prose[~aside & ~comments].sum() > _ARTICLE else aside


def _is_link(page: Outline, linked: Array) -> Array:
    found: Array = linked > 0.75 * page.size
    return found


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

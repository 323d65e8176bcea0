"""Finds what a page's tags and names mark as no part of its content, as far as they can be believed."""

import re

import numpy as np

from calve.transforms.html.parsing import tag_of
from calve.transforms.html.tables import data_rows
from calve.transforms.html.tree import having, lines_in, means, raw_text, totals, under, within
from calve.transforms.kernels.html_outline import Outline
from calve.transforms.kernels.html_vocabulary import (
    AMBIGUOUS,
    ASIDE,
    BLOCK,
    BODY,
    CAPTION,
    CELL,
    CHROME,
    COMMENTS,
    CONTROL,
    EXTRA,
    FRAGMENT,
    FURNITURE,
    HEADING,
    HIDDEN,
    HREF,
    MAIN,
    NOTICE,
    OF_LINKS,
    PANEL,
    SECTION,
    TITLE,
)
from calve.transforms.kernels.jit import Array

# Sizes, in characters.
HEADLINE = 20
SENTENCE = 60
ARTICLE = 500
_TEASER = 700
_TOO_MUCH_FOR_LINKS = 300


def is_link(page: Outline) -> Array:
    found: Array = page.linked > 0.75 * page.size
    return found


def shown_lines(page: Outline) -> Array:
    """What is hidden but holds most of the page is taken to be shown by a script."""
    held = totals(page, page.size - page.linked)
    found: Array = ~within(page, _is_hidden(page) & (held <= 0.7 * held[0]))
    return found


def with_likely_meanings(page: Outline) -> Outline:
    """Takes its name's meaning from each element that has the name for another reason."""
    named = np.where(means(page, SECTION), page.named & ~(EXTRA | AMBIGUOUS), page.named)
    for element in np.flatnonzero((named & FURNITURE != 0) & (page.end_line - page.first_line > 1)).tolist():
        named[element] &= ~FURNITURE if _is_named_after_heading(page, element) else -1
    meaning: Array = page.meaning | named
    meaning[~_is_hidden(page)] &= ~HIDDEN
    meaning[means(page, ASIDE) & means(page, NOTICE) & (meaning & (EXTRA | AMBIGUOUS) == 0)] &= ~CHROME
    meaning[having(page, HEADING)] &= ~CAPTION
    plain = page.size - page.linked
    is_prose = totals(page, plain * (plain >= SENTENCE)) >= _TOO_MUCH_FOR_LINKS
    is_prose &= totals(page, page.linked) < 0.1 * totals(page, page.size)
    meaning[is_prose & (meaning & OF_LINKS != 0) & (page.inherited & CHROME == 0)] &= ~FURNITURE
    # A column or a row is named after its data.
    is_plain = page.end_line - page.first_line <= np.bincount(page.parent, means(page, CELL), len(meaning))
    meaning[under(page, data_rows(page) & is_plain)] &= ~(FURNITURE | COMMENTS)
    return page._replace(meaning=meaning)


def furniture(page: Outline, prose: Array, *, keep_comments: bool) -> Array:
    """For each line, whether it is marked so."""
    held, total = totals(page, prose), prose.sum()
    # An element that holds much of the page is a wrapper, whatever its name. But an empty page is all footer.
    may_wrap = (held > ARTICLE) | having(page, MAIN | BODY | TITLE) | ~means(page, CHROME | HIDDEN)
    wraps = may_wrap & (held > np.where(means(page, HIDDEN), 0.7, 0.4) * total)
    aside = within(page, means(page, FURNITURE | HIDDEN) & ~wraps)
    if total > 2 * ARTICLE and prose[~aside].sum() < 0.2 * total:  # The names mislead, so only the tags count.
        aside &= lines_in(page, CHROME) | within(page, means(page, HIDDEN) & ~wraps)
    if keep_comments:
        return aside
    # With little text beside them, the comments are the page.
    is_all = means(page, COMMENTS) & (held >= 0.95 * total)
    is_like_it = np.isin(page.family, page.family[is_all & (page.family != 0)])
    comments = within(page, means(page, COMMENTS) & ~is_all & ~is_like_it)
    return aside | comments if prose[~aside & ~comments].sum() > ARTICLE else aside


def teasers(page: Outline, prose: Array) -> Array:
    """The lines of a row of cards after an article, each of which has a headline that leads to another page."""
    is_heading = lines_in(page, HEADING) & lines_in(page, HREF) & ~lines_in(page, FRAGMENT)
    is_card = means(page, BLOCK) & (totals(page, is_heading & (page.size >= HEADLINE)) == 1)
    is_card &= (totals(page, page.size) < _TEASER) & (page.end_line - page.first_line > 1) & ~means(page, CELL)
    found = within(page, is_card & (np.bincount(page.parent, is_card, len(is_card))[page.parent] > 1))
    if not found.any():
        return found
    rest = prose * ~found
    has_article = largest_body(page, rest) >= 2 * ARTICLE
    found &= has_article & (np.cumsum(rest) > 0.7 * rest.sum()) & ~within(page, means(page, BODY))
    return found


def largest_body(page: Outline, prose: Array) -> float:
    """The most prose in paragraphs that are side by side."""
    return float(np.bincount(page.parent[page.owner], prose * (prose >= SENTENCE)).max(initial=0))


def amid_prose(page: Outline, paragraphs: Array) -> Array:
    """For each element, whether it is named as furniture but is plain prose between these lines."""
    between = np.flatnonzero(paragraphs)
    if not len(between):
        return np.zeros(len(page.end), np.bool_)
    size, linked = totals(page, page.size), totals(page, page.linked)
    sentences = totals(page, page.size * ((page.size >= SENTENCE) | ends_sentence(page)))
    found: Array = means(page, CHROME | AMBIGUOUS) & (page.first_line > between[0]) & (page.end_line <= between[-1])
    found &= (sentences > 0.6 * size) & (linked <= np.where(means(page, AMBIGUOUS), 0, 0.1) * size)
    found &= (page.inherited & CHROME == 0) | means(page, ASIDE)
    found &= ~(means(page, AMBIGUOUS) & having(page, CONTROL))
    return found


def ends_sentence(page: Outline) -> Array:
    last = page.text[page.stop - 1]
    found: Array = (last == ord(".")) | (last == ord("!")) | (last == ord("?"))
    return found


def _is_hidden(page: Outline) -> Array:
    """A tab or a folded answer is there to be read."""
    found: Array = means(page, HIDDEN) & ~(means(page, PANEL) & means(page, BLOCK) & ~means(page, FURNITURE))
    return found


def _is_named_after_heading(page: Outline, element: int) -> bool:
    lines = slice(page.first_line[element], page.end_line[element])
    if not page.inherited[page.owner[lines.start]] & HEADING or page.linked[lines].sum() > 0.3 * page.size[lines].sum():
        return False
    name, heading = tag_of(page, element)[1].get("id", ""), raw_text(page, lines.start)
    return re.findall("[a-z]+", name.lower()) == re.findall("[a-z]+", heading.lower())

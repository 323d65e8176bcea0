"""Finds what a page's tags and names mark as no part of its content, as far as they can be believed."""

import re

import numpy as np

from calve.transforms.html.parsing import tag_of
from calve.transforms.html.tables import data_rows
from calve.transforms.html.tree import blocks_of, having, lines_in, means, raw_text, totals, under, within
from calve.transforms.kernels.html_outline import Outline
from calve.transforms.kernels.html_tree import climb_to, mark_upwards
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
    ITEM,
    MAIN,
    NOTE,
    NOTICE,
    OF_LINKS,
    PANEL,
    POST,
    PRE,
    SECTION,
    TABLE,
    TITLE,
)
from calve.transforms.kernels.jit import Array

# Sizes, in characters.
HEADLINE = 20
SENTENCE = 60
ARTICLE = 500
_TEASER, _BOX = 700, 400
_TOO_MUCH_FOR_LINKS = 300
_COPYRIGHT = re.compile(r"^\W*©|© ?\d{4}|all rights reserved", re.IGNORECASE)
_COOKIES = re.compile(
    "cookie|çerez|eväste|kakor|informasjonskaps|ciastecz|kolačić|piškot|slapuk|sīkdat|küpsis|süti|galetes|куки|бисквитк"
    "|колачић|クッキー|쿠키|คุกกี้|कुकी|কুকি|کوکی|تعريف الارتباط|עוגיות",
    re.IGNORECASE,
)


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
    marked = np.flatnonzero((named & FURNITURE != 0) & (page.end_line - page.first_line > 1))
    for element in marked[lines_in(page, HEADING)[page.first_line[marked]]].tolist():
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
    if ((meaning & (FURNITURE | COMMENTS) != 0) & (page.inherited & TABLE != 0)).any():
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
    if is_all.any():
        is_all |= np.isin(page.family, page.family[is_all]) & (page.family != 0)
    comments = within(page, means(page, COMMENTS) & ~is_all)
    return aside | comments if prose[~aside & ~comments].sum() > ARTICLE else aside


def teasers(page: Outline, prose: Array, least: int) -> Array:
    """The lines of a row of cards after an article of at least this size, each with a headline that leads elsewhere."""
    is_headline = lines_in(page, HEADING) & _leads_away(page) & (page.size >= HEADLINE)
    is_card = _are_small_blocks(page, _TEASER) & (totals(page, is_headline) == 1)
    if np.count_nonzero(is_card) < 2:
        return np.zeros(len(prose), np.bool_)
    # An entry of a list in the article may be as short, but then its like are longer.
    is_long = means(page, BLOCK) & (totals(page, prose) >= _TEASER) & (page.family != 0)
    kin = page.family + page.parent
    is_card[is_card] = ~np.isin(kin[is_card], kin[is_long])
    found = within(page, is_card & (np.bincount(page.parent, is_card, len(is_card))[page.parent] > 1))
    if not found.any():
        return found
    rest = prose * ~found
    found &= (largest_body(page, rest) >= least) & (np.cumsum(rest) > 0.7 * rest.sum())
    return found & ~within(page, means(page, BODY))


def trailers(page: Outline, prose: Array, aside: Array) -> Array:
    """The lines after an article that are no part of it. `prose` is that of the chosen lines."""
    paragraphs = np.flatnonzero(prose >= SENTENCE)
    is_box = _are_small_blocks(page, _BOX) & (totals(page, is_link(page) & _leads_away(page)) > 0)
    is_box &= (totals(page, prose >= SENTENCE) <= 1) & ~having(page, TABLE | PRE | TITLE | ITEM | SECTION)
    found = within(page, is_box & (page.inherited & ITEM == 0))
    rest = np.cumsum(prose * ~found)
    found &= rest > 0.95 * rest[-1]
    # Once the article's own paragraphs are over, the first furniture ends it.
    containers = page.parent[blocks_of(page)[paragraphs]]
    held = np.bincount(containers, prose[paragraphs], len(page.end))
    if held.max() > 0.5 * held.sum():
        is_body = (held[containers] >= 2 * ARTICLE) | (page.family[containers] == page.family[np.argmax(held)])
        end = page.end_line[containers[is_body]].max()
        found[end:] |= np.cumsum((aside & ~within(page, means(page, HIDDEN | CAPTION)))[end:]) > 0
    found |= _copyright_lines(page, prose, _BOX)
    return found & ~lines_in(page, PRE | CELL)


def notices(page: Outline, prose: Array) -> Array:
    """The lines of the site's own notices, under any name. `prose` is that of the chosen lines.

    They stand before or after the element that holds the paragraphs, and say less than it does.
    """
    held = np.bincount(page.parent[blocks_of(page)], prose * (prose >= SENTENCE), len(page.end))
    body = int(np.argmax(held))
    is_outside = ~lines_in(page, PRE | ITEM) & (held[body] > 0)
    is_outside[page.first_line[body] : page.end_line[body]] = False
    if not (prose * is_outside).any():
        return np.zeros(len(prose), np.bool_)
    is_outside &= ~within(page, means(page, MAIN | BODY | POST) & (totals(page, ~is_outside) > 0))
    found = _cookie_notices(page, prose, is_outside, min(prose.sum() / 2, _TEASER))
    found |= _copyright_lines(page, prose * ~found, 2 * SENTENCE) & is_outside
    return found


def _cookie_notices(page: Outline, prose: Array, is_outside: Array, most: float) -> Array:
    """Such a notice has something to press, and speaks of cookies where the rest of the text does not."""
    held = totals(page, prose)
    is_box = means(page, BLOCK) & (held > 0) & (held < most) & (totals(page, ~is_outside) == 0) & ~having(page, TITLE)
    lines = np.flatnonzero(within(page, is_box & having(page, CONTROL | HREF)) & (prose > 0))
    if not len(lines := lines[[_mentions_cookies(page, line) for line in lines.tolist()]]):
        return np.zeros(len(prose), np.bool_)
    has_button = under(page, is_box) & means(page, CONTROL | HREF)
    has_button[has_button] = [_is_button(page, each) for each in np.flatnonzero(has_button).tolist()]
    mark_upwards(page.parent, has_button)
    boxes = page.owner[lines]
    climb_to(page.parent, (is_box & has_button).astype(np.int64), 1, boxes)
    is_notice = is_box & np.isin(np.arange(len(is_box)), boxes)
    # One of a row of like blocks is a post or a card.
    kin = page.family + page.parent
    found = within(page, is_notice & ~np.isin(kin, kin[~is_notice & (held > 0) & (page.family != 0)]))
    rest = np.flatnonzero(((prose > 0) | lines_in(page, TITLE)) & ~found).tolist()
    return found & (not any(_mentions_cookies(page, line) for line in rest))


def _mentions_cookies(page: Outline, line: int) -> bool:
    return bool(_COOKIES.search(raw_text(page, line)))


def _is_button(page: Outline, element: int) -> bool:
    """So is a link to "#" or "javascript:". Parsing may keep only the first character of an address."""
    if page.meaning[element] & HREF:
        return tag_of(page, element)[1].get("href", "")[:1] in "#j" and not page.meaning[element] & NOTE
    return bool(page.meaning[element] & CONTROL)


def _copyright_lines(page: Outline, prose: Array, most: int) -> Array:
    found = np.zeros(len(prose), np.bool_)
    for line in np.flatnonzero((prose > 0) & (page.size < most) & ~lines_in(page, PRE | CELL))[-3:].tolist():
        found[line] = bool(_COPYRIGHT.search(raw_text(page, line)))
    return found


def largest_body(page: Outline, prose: Array) -> float:
    """The most prose in paragraphs that are side by side."""
    return float(np.bincount(page.parent[blocks_of(page)], prose * (prose >= SENTENCE)).max(initial=0))


def amid_prose(page: Outline, paragraphs: Array) -> Array:
    """For each element, whether it is named as furniture but is plain prose between these lines."""
    between = np.flatnonzero(paragraphs)
    if not len(between):
        return np.zeros(len(page.end), np.bool_)
    found: Array = means(page, CHROME | AMBIGUOUS) & (page.first_line > between[0]) & (page.end_line <= between[-1])
    if not found.any():
        return found
    size, linked = totals(page, page.size), totals(page, page.linked)
    sentences = totals(page, page.size * ((page.size >= SENTENCE) | ends_sentence(page)))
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
    if page.linked[lines].sum() > 0.3 * page.size[lines].sum():
        return False
    name, heading = tag_of(page, element)[1].get("id", ""), raw_text(page, lines.start)
    return re.findall("[a-z]+", name.lower()) == re.findall("[a-z]+", heading.lower())


def _leads_away(page: Outline) -> Array:
    found: Array = lines_in(page, HREF) & ~lines_in(page, FRAGMENT)
    return found


def _are_small_blocks(page: Outline, most: int) -> Array:
    """Those of several lines, outside tables."""
    found: Array = means(page, BLOCK) & (page.end_line - page.first_line > 1) & (page.inherited & TABLE == 0)
    found &= totals(page, page.size) < most
    return found

"""Chooses the lines of a page that are its main content."""

import numpy as np

from calve.transforms.html.furniture import (
    ARTICLE,
    HEADLINE,
    SENTENCE,
    amid_prose,
    ends_sentence,
    furniture,
    is_link,
    largest_body,
    notices,
    teasers,
    trailers,
    with_likely_meanings,
)
from calve.transforms.html.linked_data import Kind
from calve.transforms.html.threads import post_lines
from calve.transforms.html.tree import having, lines_in, means, totals, within
from calve.transforms.kernels.html_outline import Outline
from calve.transforms.kernels.html_vocabulary import (
    AMBIGUOUS,
    BLOCK,
    BODY,
    CELL,
    CHROME,
    HEADING,
    HREF,
    MAIN,
    PRE,
    QUESTION,
    TITLE,
)
from calve.transforms.kernels.jit import Array

_FEW_WORDS = 5
_PARAGRAPH, _SHORT_ARTICLE = 150, 300


def main_lines(page: Outline, kind: Kind = None) -> Array:
    # Words between its links and a full stop at its end make a line a sentence.
    is_sentence = ends_sentence(page) & (page.size - page.linked >= _FEW_WORDS)
    page = page._replace(linked=np.where(is_sentence, np.minimum(page.linked, 3 * page.size // 4), page.linked))
    page = with_likely_meanings(page)
    chosen, aside = _choose(page, kind, is_index=False)
    # On an index, whose links far outweigh its prose, the headlines are the content.
    headlines = is_link(page) & (page.size >= HEADLINE) & ~aside
    text = page.size[chosen & ~is_link(page)].sum()
    if page.size[headlines].sum() > 1.5 * text and (kind != "article" or text < _SHORT_ARTICLE):
        chosen, _ = _choose(page._replace(linked=page.linked * ~headlines), kind, is_index=True)
    return chosen


def _choose(page: Outline, kind: Kind, *, is_index: bool) -> tuple[Array, Array]:
    """Returns the lines of the content, and those of the page's furniture."""
    plain = page.size - page.linked
    prose = np.where(is_link(page), 0, np.where(plain >= SENTENCE, plain, 0.3 * plain))  # A short line may be a label.
    aside = furniture(page, prose, keep_comments=kind == "discussion")
    least = _SHORT_ARTICLE if kind == "article" else 2 * ARTICLE
    has_article = largest_body(page, prose * ~aside) >= least
    cards = teasers(page, prose * ~aside, least) if has_article and not is_index else np.zeros_like(aside)
    readable = _readable(page, has_article) & ~cards
    chosen = _best_element(page, prose, aside | cards) & readable & ~aside
    chosen &= ~notices(page, prose * chosen)
    if (posts := post_lines(page, prose * ~aside, chosen)) is not None:
        chosen = (posts & readable & ~aside) | (chosen & ((prose >= _PARAGRAPH) | lines_in(page, TITLE)))
    elif has_article and not is_index and kind != "discussion":
        chosen &= ~trailers(page, prose * chosen, aside | cards)
    if (mistaken := amid_prose(page, chosen & (prose >= SENTENCE))).any():
        believed = page._replace(meaning=np.where(mistaken, page.meaning & ~(CHROME | AMBIGUOUS), page.meaning))
        chosen |= within(page, mistaken) & readable & ~furniture(believed, prose, keep_comments=kind == "discussion")
    if chosen.any() and len(above := np.flatnonzero(lines_in(page, TITLE)[: np.argmax(chosen)])):
        lead = slice(above[-1] + 1, np.argmax(chosen))  # An answer is no use without its question.
        chosen[lead] = (within(page, means(page, QUESTION)) & ~is_link(page) & ~aside)[lead]
    titles = np.flatnonzero(chosen & lines_in(page, TITLE))
    if len(titles) and (prose * chosen)[: titles[0]].sum() < 0.1 * prose[chosen].sum():
        chosen[: titles[0]] = False
    return chosen, aside


def _readable(page: Outline, has_article: bool) -> Array:
    """The lines that are not links, or are there to be read all the same."""
    asks = (page.text[page.stop - 1] == ord("?")) & ~lines_in(page, HREF)  # A button that unfolds an answer.
    found: Array = ~is_link(page) | lines_in(page, HEADING | PRE | CELL) | asks
    if not has_article:  # The page may be made of cards, each of which is one link.
        found |= within(page, means(page, HREF) & having(page, BLOCK) & (page.end_line - page.first_line > 1))
    return found


def _best_element(page: Outline, prose: Array, aside: Array) -> Array:
    """The lines of the element with the most prose and the least else."""
    wanted, in_main = prose * ~aside, lines_in(page, MAIN)
    if wanted[in_main].sum() > 0.3 * wanted.sum():
        wanted[~in_main] *= 0.3
    good = totals(page, wanted)
    bad = totals(page, np.where(aside, 0.2 * page.size, 0.3 * np.where(is_link(page), page.linked, page.size - prose)))
    score = good / (good + bad + good[0] + 1)  # Half the F1 of taking the element, were all prose wanted.
    score *= np.where(means(page, BODY), 1.2, np.where(means(page, MAIN), 1.05, 1))
    best = len(score) - 1 - np.argmax(score[::-1])
    inside: Array = (page.owner >= best) & (page.owner < page.end[best]) & bool(good[0])
    return inside

"""Finds the posts of a forum's thread, or a question and its answers."""

import numpy as np

from calve.transforms.html.tree import means, totals, under, within
from calve.transforms.kernels.html_outline import Outline
from calve.transforms.kernels.html_vocabulary import BLOCK, BODY, POST
from calve.transforms.kernels.jit import Array

_MOST_FAMILIES = 20


def post_lines(page: Outline, prose: Array, chosen: Array) -> Array | None:
    """The lines of elements that share the name of a post, and hold most of the chosen prose with the least else."""
    posts = np.flatnonzero(means(page, POST | BODY))
    posts = posts[(page.meaning[posts] & BLOCK != 0) & (page.family[posts] != 0) & (totals(page, prose)[posts] > 0)]
    if len(set(page.family[posts].tolist())) == len(posts):
        return None
    _, family = np.unique(page.family[posts], return_inverse=True)
    covers = np.bincount(family, totals(page, prose * chosen)[posts]) * (np.bincount(family) > 1)
    wanted, best, least = prose[chosen].sum(), None, np.inf
    for each in np.argsort(-covers, kind="stable")[:_MOST_FAMILIES]:
        if covers[each] <= 0.6 * wanted:
            break
        members = np.zeros(len(page.end), np.bool_)
        members[posts[family == each]] = True
        lines = within(page, members)
        share = prose[lines & chosen].sum() / wanted
        are_apart = np.count_nonzero(members & ~under(page, members)[page.parent]) > 1
        if are_apart and share > 0.6 and (cost := page.size[lines].sum() / share**3) < least:
            best, least = lines, cost
    return best

"""All that a page shows, for texts of which no part may be lost."""

import re

import numpy as np

from calve.transforms.html.furniture import SENTENCE, is_link, shown_lines
from calve.transforms.html.tree import raw_text, within
from calve.transforms.kernels.html_outline import Outline
from calve.transforms.kernels.html_vocabulary import CHROME
from calve.transforms.kernels.jit import Array

_CITES = re.compile(r"\d|§| v\.? ")


def lines_but_menus(page: Outline) -> Array:
    is_menu = within(page, (page.meaning | page.named) & CHROME != 0) & is_link(page) & (page.size < SENTENCE)
    for at in np.flatnonzero(is_menu).tolist():  # A footnote may be nothing but a link to what it cites.
        is_menu[at] = not _CITES.search(raw_text(page, at))
    found: Array = shown_lines(page) & ~is_menu
    return found

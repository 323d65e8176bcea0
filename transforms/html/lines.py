"""An outline's lines as plain text."""

import numpy as np

from calve.transforms.kernels.html_outline import Outline
from calve.transforms.kernels.html_vocabulary import PRE
from calve.transforms.kernels.jit import Array

_PARAGRAPH = 100
_INVISIBLE = "\u200b\u200c\u200d\u2060\ufeff"


def as_text(page: Outline, chosen: Array, *, keep_repeats: bool = False) -> str:
    """A line for each paragraph or table row, with tabs between cells. <pre> keeps its own layout."""
    is_code = page.inherited[page.owner] & PRE != 0
    fills_cell = (page.cell > 0) & (np.bincount(page.cell)[page.cell] == 1) & ~is_code
    rows = np.where(fills_cell, page.parent[page.cell], 0)
    data, parts, last_row, seen = page.text.data, [], 0, set()
    for start, stop, row, code in zip(
        *(a[chosen].tolist() for a in (page.start, page.stop, rows, is_code)), strict=True
    ):
        line = str(data[start:stop], "utf-8", "replace")
        # Carousels and layouts for phones repeat paragraphs.
        if len(line) >= _PARAGRAPH and not (code or row or keep_repeats):
            if line in seen:
                continue
            seen.add(line)
        if line.strip().strip(_INVISIBLE):
            parts += ["\t" if row and row == last_row else "\n", line.rstrip().lstrip("\n") if code else line.strip()]
            last_row = row
    return "".join(parts[1:])

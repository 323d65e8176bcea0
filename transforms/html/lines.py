"""An outline's lines as plain text."""

import numpy as np

from calve.transforms.kernels.html_outline import Outline
from calve.transforms.kernels.html_vocabulary import PRE
from calve.transforms.kernels.jit import Array

_INVISIBLE = "\u200b\u200c\u200d\u2060\ufeff"


def as_text(page: Outline, chosen: Array) -> str:
    """One paragraph a line. A table row of short cells is one line too, and <pre> keeps its own layout."""
    is_code = page.inherited[page.owner] & PRE != 0
    fills_cell = (page.cell > 0) & (np.bincount(page.cell)[page.cell] == 1) & ~is_code
    rows = np.where(fills_cell, page.parent[page.cell], 0)
    data, parts, last_row = page.text.data, [], 0
    for start, stop, row, code in zip(
        *(a[chosen].tolist() for a in (page.start, page.stop, rows, is_code)), strict=True
    ):
        line = str(data[start:stop], "utf-8", "replace")
        if line.strip().strip(_INVISIBLE):
            parts += [" " if row and row == last_row else "\n", line.rstrip().lstrip("\n") if code else line.strip()]
            last_row = row
    return "".join(parts[1:])

"""An outline's lines as plain text."""

import io
import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np

from calve.transforms import notation
from calve.transforms.html.lists import item_labels, labelled
from calve.transforms.html.spelling import Style, line_text
from calve.transforms.html.tables import row_texts
from calve.transforms.kernels.html_outline import Outline
from calve.transforms.kernels.html_vocabulary import CELL, CODE, PRE, SPOKEN
from calve.transforms.kernels.jit import Array

_PARAGRAPH = 100
_BATCH = 10_000
_NOTHING = re.compile(r"[\s\u200b\u200c\u200d\u2060\ufeff]*(?:\[[x ]\]\s*)?")
_SIGN_OF_CODE = re.compile(r"[a-z]\((?!s\))|[={}]|\w\[|\w_\w|</|^\s*(?:[$#]|>>>) | --?[a-z]")
_LINE_NUMBERS = re.compile(r"\s*\d+(?:\s*\n\s*\d+)+\s*")


def as_text(page: Outline, chosen: Array, *, keep_repeats: bool = False, keep_struck: bool = False) -> bytes:
    """A line for each paragraph, list item or row. It is UTF-8 because one emoji makes a str four times as large."""
    out = io.BytesIO()
    seen: set[int] = set()
    for (block, is_row), group in groupby(_parts(page, chosen, Style(keep_struck)), key=itemgetter(1, 2)):
        texts = map(itemgetter(0), group)
        for text in _preformatted(page, block, texts) if block else texts:
            # Carousels and layouts for phones repeat paragraphs.
            if len(text) >= _PARAGRAPH and not (block or is_row or keep_repeats):
                if hash(text) in seen:
                    continue
                seen.add(hash(text))
            out.write((text if text.startswith("```") else notation.with_tick_boxes(text)).encode())
            out.write(b"\n")
    out.truncate(max(out.tell() - 1, 0))
    return out.getvalue()


def _parts(page: Outline, chosen: Array, style: Style) -> Iterator[tuple[str, int, bool]]:
    """Each line's text, the block of preformatted text that it is part of or 0, and whether it is a row."""
    labels, in_cell = item_labels(page, chosen), style._replace(is_cell=True)

    def cell_text(cell: int) -> str:
        lines = range(page.first_line[cell], page.end_line[cell])
        texts = {line: line_text(page, line, in_cell).strip() for line in lines if chosen[line]}
        if not any(texts.values()):
            said = (line for line in lines if chosen[line] or page.meaning[page.owner[line]] & SPOKEN)
            texts = {line: line_text(page, line, in_cell._replace(takes_alt=True)).strip() for line in said}
        return " ".join(labelled(text, *labels[line]) if line in labels else text for line, text in texts.items())

    rows, wanted = {}, chosen.copy()
    for row, text in row_texts(page, chosen, cell_text):
        wanted[page.first_line[row] : page.end_line[row]] = False
        if not _NOTHING.fullmatch(text):
            rows[int(page.first_line[row])] = text
    wanted[list(rows)] = True
    data, lines = page.text.data, np.flatnonzero(wanted)
    for some in np.split(lines, range(_BATCH, len(lines), _BATCH)):
        columns = (some, page.start[some], page.stop[some], page.runs[some], page.inherited[page.owner[some]])
        for line, start, stop, runs, context in zip(*(column.tolist() for column in columns), strict=True):
            if line in rows:
                yield rows.pop(line), 0, True
                continue
            text = line_text(page, line, style) if runs else str(data[start:stop], "utf-8", "replace")
            if not context & PRE:
                text = text.rstrip() if context & CODE else text.strip()
                if not _NOTHING.fullmatch(text):
                    yield labelled(text, *labels[line]) if line in labels else text, 0, False
            elif not (context & CELL and _is_gutter(page, line, text)):
                if line in labels:
                    yield labels[line][0], 0, False
                yield text, _block_of(page, line), False


def _is_gutter(page: Outline, line: int, text: str) -> bool:
    """Whether it is a column of numbers with code in the next cell."""
    return bool(_LINE_NUMBERS.fullmatch(text) and (page.inherited[page.owner[line + 1 : line + 2]] & PRE).any())


def _block_of(page: Outline, line: int) -> int:
    """An element that stands for the block. A viewer of files gives each line of code its own row of a table."""
    element = int(page.owner[line])
    if not page.inherited[element] & CELL:
        return element
    top = element
    while not page.meaning[top] & PRE:
        top = int(page.parent[top])
    return int(page.parent[page.parent[top]]) if page.meaning[top] & CELL else top


def _preformatted(page: Outline, block: int, texts: Iterator[str]) -> list[str]:
    """Laws, letters and poems are set in <pre> too."""
    text = "\n".join(text.rstrip().lstrip("\n") for text in texts).rstrip()
    if _NOTHING.fullmatch(text):
        return []
    is_code = (page.inherited[block : page.end[block]] & CODE).any() or _looks_like_code(text)
    return [notation.code_block(text) if is_code else text]


def _looks_like_code(text: str) -> bool:
    sample = [line for line in text[:4000].split("\n") if line.strip()]
    return 4 * sum(bool(_SIGN_OF_CODE.search(line)) for line in sample) >= len(sample)

"""One line of an outline as text, with what its markup says spelled out in calve's notation."""

import re
from typing import NamedTuple

from calve.transforms import notation
from calve.transforms.fonts import signs_of
from calve.transforms.html.formulas import formula_text
from calve.transforms.html.parsing import tag_of
from calve.transforms.html.tree import raw_text
from calve.transforms.kernels.html_outline import OBJECTS, Outline
from calve.transforms.kernels.html_vocabulary import (
    CODE,
    FORMULA,
    FRACTION,
    GUTTER,
    HIDDEN,
    HREF,
    IMAGE,
    LOWERED,
    NOTE,
    PRE,
    RAISED,
    SPACED,
    SPOKEN,
    STRUCK,
    SYMBOLS,
    TICK_BOX,
)

_LABEL = re.compile(r"\s*\(?(\d{1,4}[a-z]?|[a-z]|[ivx]{2,5})\)?\s*")
_START_OF_NOTE = re.compile(r"\[(\d{1,4}[a-z]?|[a-z]|[ivx]{2,5})\](?=[\w\"“‘(])")
_LINE_NUMBERS = re.compile(r"[\d\s.:|]*")
_PERMALINK = re.compile(r"\s*[¶#↩][\ufe0e\ufe0f]?\s*")
_SMALL_PRINT = re.compile(r"[^\W\d]{3} [^\W\d]{2,20} \W?[^\W\d]{2}|https?://")
_LONGEST_ALT = 60
_APART = "\2"  # A space if a digit comes before it. An outline's text has no control characters.


class Style(NamedTuple):
    keeps_struck: bool = False
    is_cell: bool = False  # A column of data may well be of line numbers.
    takes_alt: bool = False  # For a cell that shows only an icon.


class _Piece(NamedTuple):
    element: int  # 0 for plain text.
    text: str
    unmarked: str = ""


def line_text(page: Outline, line: int, style: Style) -> str:
    first, count = int(page.first_run[line]), int(page.runs[line])
    if not count:
        return raw_text(page, line)
    elements = [0, *page.run_element[first : first + count].tolist()]
    bounds = [int(page.start[line]), *page.run_start[first : first + count].tolist(), int(page.stop[line])]
    stack: list[tuple[int, list[_Piece]]] = [(0, [])]

    def close() -> None:
        element, pieces = stack.pop()
        before = stack[-1][1][-1].text[-1:] if stack[-1][1] else ""
        unmarked = "".join(piece.text for piece in pieces)
        stack[-1][1].append(_Piece(element, _spelled(page, line, element, pieces, before, style), unmarked))

    for at, element in enumerate(elements):
        while not stack[-1][0] <= element < page.end[stack[-1][0]]:
            close()
        opened, above = [], element
        while above != stack[-1][0]:
            opened.append(above)
            above = int(page.spelled[page.parent[above]])
        stack += [(each, []) for each in reversed(opened)]
        text = str(page.text.data[bounds[at] : bounds[at + 1]], "utf-8", "replace")
        if page.meaning[element] & OBJECTS:
            text = _object(page, line, first + at - 1, style) + text[1:]
        stack[-1][1].append(_Piece(0, text))
    while len(stack) > 1:
        close()
    text = "".join(piece.text for piece in stack[0][1])
    if _APART in text:
        text = re.sub(rf"(?<=\d){_APART}", " ", text).replace(_APART, "")
    if page.inherited[page.owner[line]] & (PRE | SPACED):
        return text
    if note := _START_OF_NOTE.match(text):
        text = f"{note[0]} {text[note.end() :]}"
    return re.sub(r"  (?<=\S  ) *", " ", notation.with_fractions(text))


def _spelled(page: Outline, line: int, element: int, pieces: list[_Piece], before: str, style: Style) -> str:
    meaning, text = int(page.meaning[element]), "".join(piece.text for piece in pieces)
    in_code = page.inherited[page.owner[line]] & PRE
    nothing = "\n" * text.endswith("\n") if in_code else " " * text.endswith(" ")
    if meaning & OBJECTS:
        return text
    if meaning & SYMBOLS:
        text = text.translate(signs_of("symbol"))
    if meaning & HIDDEN and element > page.owner[line]:  # Whether a whole line is seen is not decided here.
        if style.takes_alt and meaning & SPOKEN:
            return text
        # MathML is hidden where a picture or styled text shows it.
        shown = (piece.text for piece in pieces if page.meaning[piece.element] & FORMULA)
        return "".join(shown).rstrip() + nothing
    if meaning & STRUCK:
        return notation.struck(text) if style.keeps_struck else nothing
    if meaning & GUTTER and not style.is_cell and _LINE_NUMBERS.fullmatch(text) and text.strip():
        return nothing
    if meaning & (NOTE | RAISED) and (label := _LABEL.fullmatch(text)) and _is_mark(page, element):
        is_in_brackets = not meaning & RAISED and before in tuple("[(,;–-#§")
        return text if is_in_brackets else text.replace(text.strip(), notation.footnote_mark(label[1]))
    if meaning & NOTE and _PERMALINK.fullmatch(text):
        return nothing
    if meaning & FRACTION:
        return _fraction(pieces) or text
    if meaning & (RAISED | LOWERED) and _SMALL_PRINT.search(text):
        return text
    if meaning & RAISED:
        return notation.superscript(text)
    if meaning & LOWERED:
        return notation.subscript(text)
    return notation.inline_code(text) if meaning & CODE and not in_code else text


def _is_mark(page: Outline, element: int) -> bool:
    """Whether it is named as a footnote's mark, holds a link, or is the first thing in one."""
    above = page.parent[element]
    is_first = above + 1 == element and page.markup[page.opens[element] - 1] == ord(">")
    if page.meaning[element] & NOTE or (is_first and page.meaning[above] & (HREF | NOTE)):
        return True
    return bool((page.meaning[element : page.end[element]] & HREF).any())


def _fraction(pieces: list[_Piece]) -> str:
    """Of an element that holds a numerator and a denominator, and before them perhaps a whole number."""
    shown = [piece for piece in pieces if piece.text.strip(" /⁄∕")]
    if len(shown) not in (2, 3) or not all(piece.element and re.search(r"\w", piece.text) for piece in shown[-2:]):
        return ""
    whole = shown[0].text if len(shown) == 3 else ""
    above, below = (piece.unmarked.strip(" /⁄∕") for piece in shown[-2:])
    return (
        f"{whole}{_APART}{notation.fraction(above, below)}{' ' * ''.join(piece.text for piece in pieces).endswith(' ')}"
    )


def _object(page: Outline, line: int, run: int, style: Style) -> str:
    element = int(page.run_element[run])
    if page.meaning[element] & TICK_BOX:
        return notation.tick_box("checked" in tag_of(page, element)[1]) + " "
    if formula := _formula(page, element):
        return "" if _is_shown_again(page, line, run) else formula
    alt = tag_of(page, element)[1].get("alt", "") if style.takes_alt else ""
    return f"{alt} " if 0 < len(alt) <= _LONGEST_ALT else ""


def _formula(page: Outline, element: int) -> str:
    return formula_text(page.markup[page.opens[element] : page.closes[element]].tobytes())


def _is_shown_again(page: Outline, line: int, run: int) -> bool:
    """Whether the same formula follows at once in other markup, as a picture or a script does after MathML."""
    for later in range(run + 1, min(run + 3, page.first_run[line] + page.runs[line])):
        one, other = int(page.run_element[run]), int(page.run_element[later])
        if page.meaning[other] & (FORMULA | IMAGE) and page.run_start[later] - page.run_start[run] <= len("\1 "):
            return tag_of(page, one)[0] != tag_of(page, other)[0] and bool(_formula(page, other))
    return False

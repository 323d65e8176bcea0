"""All that a page says, for texts of which no part may be lost. Only the links of its menus are left out."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from calve.transforms.html.lines import as_text
from calve.transforms.html.main_content import menu_links
from calve.transforms.html.parsing import TOKEN, parse

_EMPTY_CELL = "\ufdd0"  # A noncharacter, which holds the cell's place.
_STRUCK = ("del", "s", "strike")
_LINE_THROUGH = re.compile(r"text-decoration(?:-line)?:[\w\s-]{0,40}line-through", re.I)
_TICK_BOX = re.compile(r"""\stype\s*=\s*["']?(?:checkbox|radio)\b""", re.I)
_TICKED = re.compile(r"""(?:^|[\s"'])checked(?:[\s=/]|$)""", re.I)
_ATTRIBUTE = re.compile(r"""\s(start|value|type)\s*=\s*["']?(\w{1,6})\b|(list-style(?:-type)?):\s*([\w-]+)""", re.I)
_STYLES = {"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A", "none": "none"}
_STYLES |= {"lower-roman": "i", "upper-roman": "I"}
_NOTHING_IN_CELL = re.compile(r"(?:\s|&nbsp;|&#160;|</?(?:p|br|span|font)\b[^<>]{0,200}>){0,20}</?t[dhr]\b", re.I)
_OWN_LABEL = re.compile(r"(?:\s|<[^<>]{0,200}>){0,20}(?:\(\w{1,5}\)|\w{1,3}[.)](?:\s|&nbsp;|<)|\d+\.\d|§)")
_CITES = re.compile(r"\d|§| v\.? ")
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


@dataclass
class _List:
    style: str
    number: int


def whole_page(html: bytes) -> str:
    page = parse(TOKEN.sub(_spelling_out(), html.decode()).encode())
    is_menu = menu_links(page)
    for at in np.flatnonzero(is_menu):  # A footnote may be nothing but a link to what it cites.
        is_menu[at] = not _CITES.search(str(page.text.data[page.start[at] : page.stop[at]], "utf-8", "replace"))
    return as_text(page, ~is_menu, keep_repeats=True).replace(_EMPTY_CELL, "")


def _spelling_out() -> Callable[[re.Match[str]], str]:
    """Writes into the text what only the markup says: items' numbers, and what is struck, raised, ticked or empty."""
    lists: list[_List] = []
    struck_spans: list[bool] = []

    def rewrite(token: re.Match[str]) -> str:
        name, is_end = (token[3] or "").lower(), bool(token[2])
        if name in _STRUCK:
            return "~~"
        if name == "span" and not is_end:
            struck_spans.append(bool(_LINE_THROUGH.search(token[4])))
            return token[0] + "~~" * struck_spans[-1]
        if name == "span" and struck_spans:
            return "~~" * struck_spans.pop() + token[0]
        if name == "input" and _TICK_BOX.search(token[4]):
            return "[x] " if _TICKED.search(token[4]) else "[ ] "
        if name == "sup":
            return "}" if is_end else "^{"
        if name in ("td", "th") and not is_end and _NOTHING_IN_CELL.match(token.string, token.end()):
            return token[0] + _EMPTY_CELL
        if name in ("ol", "ul") and is_end:
            del lists[-1:]
        if is_end or name not in ("ol", "ul", "li"):
            return token[0]
        said = {(key or style)[:10].lower(): one or other for key, one, style, other in _ATTRIBUTE.findall(token[4])}
        start = said.get("value" if name == "li" else "start", "")
        if name != "li":
            style = _STYLES.get(said.get("list-style", ""), said.get("type", "1")) if name == "ol" else "none"
            lists.append(_List(style, int(start) if start.isdecimal() else 1))
        elif lists and lists[-1].style != "none":
            number = int(start) if start.isdecimal() else lists[-1].number
            lists[-1].number = number + 1
            if not _OWN_LABEL.match(token.string, token.end()):
                return f"{token[0]}{_label(number, lists[-1].style)}. "
        return token[0]

    return rewrite


def _label(number: int, style: str) -> str:
    if style not in ("a", "A", "i", "I") or not 0 < number < 4000:
        return str(number)
    label = ""
    if style in "aA":
        while number:
            number, letter = divmod(number - 1, 26)
            label = chr(ord("a") + letter) + label
    else:
        for letters, value in _ROMAN.items():
            label, number = label + letters * (number // value), number % value
    return label.upper() if style.isupper() else label

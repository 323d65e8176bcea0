"""How every reader writes what a document shows by layout alone. docs/text.md states it for users."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Literal, NamedTuple

Script = Literal["level", "raised", "lowered"]
BULLET = "•"
TEX_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "{}%&#$_"}
    | {"\\": "\\backslash ", "−": "-", "\xa0": " "}
    | dict.fromkeys("\u2061\u2062\u2063\u2064\u200b", "")
)
_BOX = re.compile("[☐❏❐❑❒☑☒🗹]")
_WIDEST_SPAN = 100  # A few bytes can ask for any number of empty cells, in every row that follows.
_DEEPEST_ITEM = 8
_ORDINAL = re.compile(r"st|nd|rd|th|[eè]re?|re|[eè]me|nde?", re.I)
_READS_AS_RAISED = re.compile(r"[®©™℠°ºª*†‡§¶′″'’.,;:$€£¥%\s]+|TM|SM|\[.*\]|[.,]\d\d", re.S)
# No curly brackets, for which C4's rules drop a whole document.
_LEVEL, _RAISED, _LOWERED = "0123456789+-=()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁼⁽⁾", "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎"
_RAISE, _LOWER = (str.maketrans(f"{_LEVEL}−–", small + small[11] * 2) for small in (_RAISED, _LOWERED))
_TO_LEVEL = str.maketrans(_RAISED + _LOWERED, _LEVEL * 2)
_SMALL_RUN = re.compile(f"([{_RAISED}ⁱⁿ]+)|([{_LOWERED}]+)|(?<=\\d)(?=[¼-¾⅐-⅞])")
_SET_FRACTION = re.compile(r"([⁰¹²³⁴-⁹](?<![⁰¹²³⁴-⁹⁻].)[⁰¹²³⁴-⁹]*+) ?(?:[/⁄∕] ?([₀-₉]+)|⁄([0-9]+))")
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


class Cell(NamedTuple):
    text: str
    columns: int = 1
    rows: int = 1


def superscript(text: str) -> str:
    """Give it a whole raised run, not its pieces. The endings of ordinals and signs such as ® need no mark."""
    core = text.strip()
    if not core or _ORDINAL.fullmatch(core) or _READS_AS_RAISED.fullmatch(core):
        return text
    return _small(text, _RAISE, "^")


def subscript(text: str) -> str:
    return _small(text, _LOWER, "_")


def from_runs(runs: Iterable[tuple[Script, str]]) -> str:
    """A word processor's runs, which may part a superscript anywhere."""
    writers = {"level": with_tick_boxes, "raised": superscript, "lowered": subscript}
    joined = ((script, "".join(text for _, text in alike)) for script, alike in groupby(runs, itemgetter(0)))
    return with_fractions("".join(writers[script](text) for script, text in joined))


def footnote_mark(label: str) -> str:
    """The mark in the text. The note itself begins with the same mark and a space."""
    core = label.strip()
    return label if core.startswith("[") else _around(label, "[", "]")


def fraction(numerator: str, denominator: str, *, after: str = "") -> str:
    """`after` is the text before it, so that it does not join a whole number there."""
    parts = (part.strip() for part in (numerator, denominator))
    written = "/".join(part if re.fullmatch(r"[\w.,]*", part) else f"({part})" for part in parts)
    return f" {written}" if after[-1:].isdigit() else written


def with_fractions(text: str) -> str:
    """Rewrites as a fraction each superscript that a slash and a subscript follow."""

    def rewrite(found: re.Match[str]) -> str:
        above, below = (part.translate(_TO_LEVEL) for part in (found[1], found[2] or found[3]))
        return fraction(above, below, after=text[found.start() - 1 : found.start()])

    return text if text.isascii() else _SET_FRACTION.sub(rewrite, text)


def without_small_digits(text: str) -> str:
    """Spells out what Unicode's compatibility forms would flatten into another number: 10⁶, and 1½."""

    def rewrite(run: re.Match[str]) -> str:
        return f"{'^' if run[1] else '_'}({run[0].translate(_TO_LEVEL)})" if run[0] else " "

    return _SMALL_RUN.sub(rewrite, with_fractions(text))


def formula(tex: str, *, display: bool = False) -> str:
    """TeX on one line, between dollar signs."""
    above, _, last = tex.rpartition("\n")  # A comment would swallow the lines joined to it.
    tex = " ".join([*re.sub(r"(?<!\\)%.*", "", above).split(), *last.split()])
    if styled := re.fullmatch(r"\{\\(?:display|text)style (.*)\}", tex):  # MediaWiki wraps every formula so.
        tex = styled[1].strip()
    mark = "$$" if display else "$"
    return f"{mark}{tex}{' ' * tex.endswith(chr(92))}{mark}" if tex else ""


def struck(text: str) -> str:
    """Only where nothing may be lost. Otherwise struck text is left out."""
    return _around(text, "~~", "~~")


def tick_box(ticked: bool) -> str:
    return "[x]" if ticked else "[ ]"


def with_tick_boxes(text: str) -> str:
    return text if text.isascii() else _BOX.sub(lambda box: tick_box(box[0] in "☑☒🗹"), text)


def numeral(number: int, style: str = "1") -> str:
    """The styles are HTML's: 1, a, A, i and I."""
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


def list_item(text: str, label: str = BULLET, depth: int = 0) -> str:
    """The label is as the document shows it, such as `3.` or `(a)`. An outermost list has depth 0."""
    return f"{'  ' * min(depth, _DEEPEST_ITEM)}{label} {text}" if label else text


def table_row(cells: Iterable[str]) -> str:
    """One text for each column. Do not strip the result: a tab at its start is an empty cell."""
    return "\t".join(" ".join(cell.split()) for cell in cells).rstrip("\t")


def table_rows(rows: Iterable[Iterable[Cell]]) -> Iterator[str]:
    """A line for each row, empty if the row is. A row lists only the cells that begin in it, as in HTML."""
    taken_until: dict[int, int] = {}
    for number, row in enumerate(rows):
        texts: list[str] = []
        for cell in row:
            while taken_until.get(len(texts), 0) > number:
                texts.append("")
            first = len(texts)
            texts += [cell.text, *[""] * (min(cell.columns, _WIDEST_SPAN - first) - 1)]
            if cell.rows > 1 and first < _WIDEST_SPAN:
                taken_until |= dict.fromkeys(range(first, len(texts)), number + cell.rows)
        yield table_row(texts)


def code_block(code: str) -> str:
    code = code.rstrip().lstrip("\n")
    fence = "`" * (_most_backticks(code) + 1 if "```" in code else 3)
    return f"{fence}\n{code}\n{fence}" if code else ""


def inline_code(code: str) -> str:
    """Backticks only where an index could be taken for a footnote's mark."""
    return _around(code, "`", "`") if "[" in code and "`" not in code else code


def _small(text: str, table: dict[int, int], sign: str) -> str:
    core = text.strip()
    if all(ord(character) in table for character in core):
        return text.translate(table)
    return _around(text, f"{sign}(", ")")


def _most_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _around(text: str, opening: str, closing: str) -> str:
    """White space at either end stays outside the marks."""
    core = text.strip()
    return text.replace(core, f"{opening}{core}{closing}", 1) if core else text

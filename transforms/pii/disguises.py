"""Reads a passage as a person would see it, and leads from that view back to the text."""

import html
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any
from urllib.parse import unquote

from calve.transforms.pii.patterns import TOKEN_PREFIXES

_ENCODED = re.compile(
    r"&(?:amp;)*(?:#\d{1,7};?|#[xX][\da-fA-F]{1,6};?|[A-Za-z]{2,16};)"
    r"|%(?:25)*[0-7][\da-fA-F]|%[C-Fc-f][\da-fA-F](?:%[89ABab][\da-fA-F]){1,3}"
    r"|\\(?:[nrt@_.]|u[\da-fA-F]{4}|x[\da-fA-F]{2})"
    r"|=(?<=[\w@.-]=)\r?\n|<(?:/?(?:span|wbr|b|i|em|strong)\b[^<>]{0,60}|!--[^<>]{0,40}--)>"
    r"|[\xa0\xad\u034f\u061c\u180e\u2000-\u2013\u202a-\u202f\u2060-\u2069\u2212\u3000\ufe00-\ufe0f\ufeff\uff01-\uff5e]"
    r"|[^\D0-9]"
)
_INVISIBLE_MARKS = re.compile("[\u034f\ufe00-\ufe0f]")
_DASHES = "\u2010\u2011\u2012\u2013\u2212"
_LINE_END = r"[ \t]{0,4}\r?\n[ \t>]{0,12}"
_COMMON_SUFFIX = r"(?:com|org|net|edu|gov)\b"
_HOST = rf"[\w-]{{1,63}}(?:\.[\w-]{{1,63}}){{0,3}}\.(?:{_COMMON_SUFFIX}|[a-z]{{2}}\b)(?!\.?[\w(])"
_NO_NAME = r"(?<!\b(?:\w+ing|\w{3,}ed|us|me|it|is|are|was|you|him|her|them|out|more|here|look|available|online))"
_LAYOUT = {
    "@": [
        r" ?[\[({](?i:at)[\])}] ?",
        rf"{_NO_NAME} at (?!the |a )(?=[\w-]{{1,63}}(?: dot [\w-]{{1,63}}){{0,3}} dot {_COMMON_SUFFIX})",
        rf"(?<=[a-z][._][a-z]{{2,30}}|[a-z]{{2}}\d{{1,4}}|(?i:mail):\s{{0,2}}\w{{1,30}})(?: @ ?|@ )(?={_HOST})",
    ],
    ".": [r" ?[\[({](?i:dot)[\])}] ?", r" dot (?=\w)", rf"(?<=\w@[\w.-]{{1,63}})(?: \. ?|\. )(?={_COMMON_SUFFIX})"],
    "": [
        # In a number. Court papers are often double-spaced.
        rf"(?<=\d[-/]|\d{{3}}\.\d{{3,4}}\.)(?:{_LINE_END}){{1,2}}(?=\d)|(?<=(?<!\d)\d{{2,4}}){_LINE_END}(?=[-.]\d\d)",
        rf"(?<=\d{{3}}[-) ]{{1,2}}\d{{2,3}}-\d{{1,3}}){_LINE_END}(?=\d{{1,3}}\b)",
        rf"(?<=(?i:\b(?:ip|address|host|from)|:) \d{{2,3}}\.\d{{1,3}}\.(?:\d{{1,3}}\.)?){_LINE_END}(?=\d)",
        # After an @, and before one.
        rf"(?<=\w@[\w.-]{{0,63}}){_LINE_END}(?=[a-z\d.])|(?<=\w){_LINE_END}(?=@{_HOST})",
        rf"(?<=[a-z\d][-_]|\s[a-z]{{1,30}}\.[a-z]{{3,30}}(?<!\.{_COMMON_SUFFIX})|(?::|\b(?:to|at|e-?mail))\s[a-z]{{1,30}}"
        rf"{_NO_NAME}\.){_LINE_END}(?=[a-z\d][\w.-]{{0,40}}@\w)",
        rf"(?<=[a-z\d]){_LINE_END}(?=[._-][a-z][\w.-]{{0,40}}@\w)",
        rf"(?<=\b(?:{TOKEN_PREFIXES})[\w.-]{{0,99}}){_LINE_END}(?=[\w-])",
    ],
    " ": [
        rf"(?<=[\dA-Z)]){_LINE_END}(?=[\d(]|[A-Z\d]{{4}}\b)",
        r"(?<=[?&]\w{1,30}=[^\s&]{0,120}[^\s&=])\+",
        r"(?<=\p{Ll}|IBAN)(?=[A-Z]{2}\d{12})",
        r"(?<=(?<![\p{L}\d])\p{L}{2,40})(?!(?<=(?:\b|\p{Ll}|IBAN)[A-Z]{2})\d{12})(?=[+(]?\d(?:[-. ()]{0,2}\d){8})",
        r"(?<=\d(?:[-. ()]{0,2}\d){8})(?=\p{L}{2,40}(?![\p{L}\d]))",
    ],
}
"""What stands in the view, and for what: a sign that is spelled out, a line end in a value, or a missing space."""
_MAY_BE_LAYOUT = re.compile(
    r"[ \t]{0,4}[\r\n]| ?[\[({ ](?i:at|dot)(?=\W)| ?[@+]| \.|\. (?=[a-z])|[(\d](?<=[^\W\d].)|(?<=\d)(?=[^\W\d])"
    r"|[A-Z](?=[A-Z]\d{12})"
)
"""Spares most places those slower tests."""

Edit = tuple[int, int, str]


@dataclass(frozen=True)
class TextView:
    text: str
    changes: tuple[tuple[int, int, int, int], ...]
    """In order: a start and a stop in this text, and the same in the one that it was made from."""
    source: "TextView | None" = None

    @property
    def differs(self) -> bool:
        return bool(self.changes or (self.source and self.source.differs))

    def original(self, start: int, stop: int) -> tuple[int, int]:
        """The least stretch of the passage that holds this one."""
        if at := bisect_right(self.changes, start, key=lambda change: change[0]):
            _, end, old_start, old_end = self.changes[at - 1]
            start = old_start if start < end else old_end + start - end
        if at := bisect_left(self.changes, stop, key=lambda change: change[0]):
            _, end, _, old_end = self.changes[at - 1]
            stop = old_end + max(stop - end, 0)
        return self.source.original(start, stop) if self.source else (start, stop)


def view_of(passage: str) -> TextView:
    return rejoined(decoded(passage))


def decoded(passage: str) -> TextView:
    """With each character as itself."""
    return _substituted(passage, ((*match.span(), _character(match[0])) for match in _ENCODED.finditer(passage)))


def rejoined(view: TextView) -> TextView:
    """With each value in one piece, and apart from its neighbours."""
    return _substituted(view.text, _layout_edits(view.text), view)


def unwrapped(view: TextView) -> TextView:
    """Another reading, for lines that were cut at a fixed width: a line end in a sentence's number is no space."""
    cuts = _cut_in_a_number().finditer(view.text)
    return _substituted(view.text, ((cut.start(), cut.end(), "") for cut in cuts), view)


@cache
def _cut_in_a_number() -> Any:
    import regex

    part = r"[\dA-Z ()./+-]"
    return regex.compile(
        rf"\r?\n(?<=(?:\p{{Ll}}|[A-Z]{{2}}|:) {part}{{0,36}}[\dA-Z(./+]\r?\n)"
        rf"(?={part}{{0,12}}\d{part}{{0,36}}?(?:[ ,.;] ?\p{{Ll}}|[,;]|\.\s|\.?\Z))"
    )


def _layout_edits(text: str) -> Iterator[Edit]:
    done = 0
    for place in _MAY_BE_LAYOUT.finditer(text):
        if place.start() >= done and (match := _layout().match(text, place.start())):
            done = match.end()
            yield place.start(), done, list(_LAYOUT)[match.lastindex - 1]


@cache
def _layout() -> Any:
    import regex

    return regex.compile("|".join(f"({'|'.join(expressions)})" for expressions in _LAYOUT.values()))


def _substituted(text: str, edits: Iterable[Edit], source: TextView | None = None) -> TextView:
    parts: list[str] = []
    changes, shift, done = [], 0, 0
    for start, stop, new in edits:
        if new != text[start:stop]:
            changes.append((start + shift, start + shift + len(new), start, stop))
            parts += text[done:start], new
            shift, done = shift + len(new) - (stop - start), stop
    return TextView("".join([*parts, text[done:]]), tuple(changes), source)


@lru_cache(maxsize=4096)
def _character(code: str) -> str:
    if code[0] == "&":
        code = html.unescape(re.sub("^&(?:amp;)+(?=.)", "&", code))
    elif code[0] == "%":
        code = unquote(re.sub("^%(?:25)+(?=..)", "%", code))
    elif code[0] == "\\":
        code = chr(int(code[2:], 16)) if code[2:] else {"n": "\n", "r": "\r", "t": "\t"}.get(code[1], code[1])
    elif code[0] in "=<":  # A mail program's line end, or a tag within a word.
        return ""
    return "".join(map(_plain, code))


def _plain(character: str) -> str:
    category = unicodedata.category(character)
    if category in ("Cf", "Cs") or _INVISIBLE_MARKS.match(character):
        return ""
    if category == "Nd":
        return str(int(character))
    return "-" if character in _DASHES else unicodedata.normalize("NFKC", character)

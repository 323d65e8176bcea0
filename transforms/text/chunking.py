"""Cuts a text into pieces of bounded size, at the strongest break that does not make a piece too small."""

import re
from collections.abc import Callable, Iterator

_HEADING = (
    r"#{1,6}[ \t]|\\(?:part|chapter|(?:sub){0,2}section)\b|§|={2,6} ?\w"
    r"|(?i:chapter|section|article|part|title|appendix|schedule|exhibit)[ \t]{1,3}(?:\d|[IVXLC]{1,8}\b|[A-Z]\b)"
    r"|(?:\d{1,3}(?:\.\d{1,3}){0,3}\.?|[IVXLC]{1,8}\.)[ \t]{1,8}[A-Z][^\n.]{0,80}\.?\r?\n"
)
_SECTION = re.compile(rf"\n(?=#{{1,6}}[ \t])|\n[ \t\r]{{0,80}}\n(?=[ \t]{{0,80}}(?:{_HEADING}))")
# Each break, and how full a piece must be before it may end there.
_BREAKS = (
    (_SECTION, 0.25),
    (re.compile(r"\n[ \t\r]{0,80}\n"), 0.25),
    (re.compile(r"[.!?:;。！？][\"'”’)]?[ \t\r]{0,8}\n"), 0.5),
    (re.compile(r"[^\W_]{2}[.!?][\"'”’)]?[ \t]{1,8}(?=[^a-z\d\s])|[。！？।؟]"), 0.5),
    (re.compile(r"\n"), 0.5),
    (re.compile(r"\s"), 0.5),
)
_LOOK_AHEAD = 200
_NEXT_START = re.compile(r"\s*\n|[ \t]*")
_CHARS_PER_TOKEN = 5


def chunks(text: str, size: int, count_tokens: Callable[[str], int] | None = None) -> Iterator[str]:
    """Pieces of at most `size` characters, or tokens. Only white space between them is lost.

    A single character may be more tokens than a tiny size, and is then a piece all the same.
    """
    start = 0
    while start < len(text):
        reach = _token_reach(text, start, size, count_tokens) if count_tokens else size
        stop = _end_of_piece(text, start, reach)
        while len(piece := text[start:stop].rstrip()) > 1 and count_tokens and count_tokens(piece) > size:
            stop = _end_of_piece(text, start, len(piece) * 9 // 10)
        if piece:
            yield piece
        start = _next_start(text, stop, reach)


def _next_start(text: str, stop: int, reach: int) -> int:
    """Past blank lines, or past the spaces in the middle of a line. Indentation stays."""
    gap = _NEXT_START.match(text, stop, stop + reach)
    assert gap is not None
    return stop if text[stop - 1] == "\n" and "\n" not in gap[0] else gap.end()


def _token_reach(text: str, start: int, size: int, count_tokens: Callable[[str], int]) -> int:
    """About how many characters make `size` tokens here."""
    reach = size * _CHARS_PER_TOKEN
    while (tokens := count_tokens(text[start : start + reach])) <= size:
        if start + reach >= len(text):
            return reach
        reach *= 2
    return max(min(reach, len(text) - start) * size // tokens, 1)


def _end_of_piece(text: str, start: int, reach: int) -> int:
    limit = start + reach
    if limit >= len(text):
        return len(text)
    for pattern, least in _BREAKS:
        found = pattern.finditer(text, start + int(reach * least), limit + _LOOK_AHEAD)
        ends = [match.end() for match in found if match.start() + len(match[0].rstrip()) <= limit]
        if ends:
            return ends[-1]
    return limit

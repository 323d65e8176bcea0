"""Takes out of a text what a mail program, a court's printer or a wrong decoding has put among its words."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

from calve.transforms.dedup.fingerprints import without_page_numbers

NUMBERED_LINES = r"(?m)(?:^[ \t]*\d{1,4}(?:[ \t].*)?\s*\n){3}"
"""For RE2. Three lines in a row that begin with a number, as any text has whose lines may be counted off."""
_LINE_NUMBER = re.compile(r"^[ \t]{0,200}(\d{1,4})(?!\S)", re.MULTILINE)
_QUOTING = re.compile(r"^(?:[ \t]{0,8}>)+", re.MULTILINE)
_NOTES_AND_PAGES = re.compile(r"\[(?:\^|\*{1,3}|FN ?)?\d{1,4}\]|(?<!\S)\*{1,3}\d{1,4}(?!\S)")
_MARKDOWN = re.compile(r"\[(?=[^\[\]]{1,300}\]\()|\]\([^()\s]{1,2000}\)|\*\*|^#{1,6} ", re.MULTILINE)
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]')


def readings(text: str) -> Iterator[str]:
    """The text, and what is left without each kind of addition and without all. The original may have had one kind."""
    removals: list[Callable[[str], str]] = [
        *(partial(marks.sub, "") for marks in (_QUOTING, _NOTES_AND_PAGES, _MARKDOWN)),
        partial(without_page_numbers, also_in_lines=True),
        without_line_numbers,
        _decoded_again,
    ]
    bare = text
    for remove in removals:
        bare = remove(bare)
    return iter(dict.fromkeys([text, *(remove(text) for remove in removals), bare]))


def without_line_numbers(text: str) -> str:
    """Only if most lines are counted off, since a line may also begin with a sum."""
    numbers = list(map(int, _LINE_NUMBER.findall(text)))
    counted = sum(second == first + 1 for first, second in pairwise(numbers))
    is_numbered = 2 * counted > max(len(numbers), sum(map(bool, map(str.strip, text.splitlines()))), 4)
    return _LINE_NUMBER.sub("", text) if is_numbered else text


def unescaped(text: str) -> str:
    """Of JSON that may be broken."""
    return _ESCAPES.sub(lambda escape: json.loads(f'"{escape[0]}"').encode(errors="replace").decode(), text)


def _decoded_again(text: str) -> str:
    from ftfy import fix_encoding

    return "\n".join(line if line.isascii() else fix_encoding(line) for line in text.split("\n"))

"""Takes out of a text what an encoding, markup, a mail program or a court's printer has put among its words."""

import html
import json
import quopri
import re
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import accumulate, pairwise

from calve.transforms.dedup.fingerprints import without_page_numbers
from calve.transforms.text.garbling import WESTERN

_GARBLED = f"[Â-ô]{WESTERN}"
"""A character of UTF-8 that was read as Western European."""
SIGN_OF_LAYOUT = (
    rf"(?m)^[ \t>¶]*(?:\S*:)?\d{{1,5}}\b|[ \t]\d{{1,5}}[ \t\r]*$|=\r?$|\\[nu]|</|<[bB][rR]|&#?\w+;|{_GARBLED}"
)
"""For RE2. It takes several of these to part most runs of a text's words."""
LEAST_SIGNS = 3
_SIGNS_IN_MARGIN = re.compile(r"^(?:[ \t]{0,8}[>+#¶])+", re.MULTILINE)
_NUMBER_IN_LEFT_MARGIN = re.compile(r"^[ \t]{0,200}(?:\S{0,200}:)?(\d{1,5})(?:[.:)](?!\d)|(?!\S))")
_NUMBER_IN_RIGHT_MARGIN = re.compile(r"(?<!\S)(\d{1,5})[ \t\r]{0,200}$")
# A court's only. Another line with a page's number may hold the name that tells two forms apart.
_STAMP = re.compile(r"^[ \t\f]{0,200}Case:? \d.{0,200}\bPage \d{1,5} of \d{1,5}\b.{0,100}$", re.MULTILINE)
_NOTES_AND_PAGES = re.compile(r"\[(?:\^|\*{1,3}|FN ?)?\d{1,4}\]|(?<!\S)\*{1,3}\d{1,4}(?!\S)")
_MARKDOWN = re.compile(r"\[(?=[^\[\]]{1,300}\]\()|\]\([^()\s]{1,2000}\)|\*\*")
_END_TAG = re.compile(r"</[a-z][\w:-]{0,40}>|<br\b", re.IGNORECASE)
# Without a `=`, what stands between angle brackets may be a name or an address.
_TAG = re.compile(r"<[/?]?[a-z][\w:-]{0,40}(?:\s(?=[^<>]{0,1000}=)[^<>]{0,2000})?\s?/?>", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,32};")
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]')
_SOFT_BREAK = re.compile(r"^.{60,76}=\r?\n", re.MULTILINE)


def readings(text: str) -> Iterator[str]:
    """The text, what is left without each kind of addition, and without ever more. The original may have had some."""
    removals = (*_LAYOUT, _decoded_again, *_MARKS)
    ever_barer = list(accumulate(removals, lambda left, remove: remove(left), initial=text))
    unstamped = _STAMP.sub("", ever_barer[len(_LAYOUT)])
    return iter(dict.fromkeys([*ever_barer, *(remove(text) for remove in removals), unstamped]))


def without_layout(text: str) -> str:
    """Without escapes, tags and what stands in the margins. None of those tells one document from another."""
    return reduce(lambda left, remove: remove(left), _LAYOUT, text)


def with_words_restored(text: str) -> str:
    """Without its layout, and decoded again if it is garbled, which in most scripts leaves no word as it was."""
    bare = without_layout(text)
    return _decoded_again(bare) if len(re.findall(_GARBLED, bare)) >= LEAST_SIGNS else bare


def unescaped(text: str) -> str:
    """Of JSON that may be broken."""
    return _ESCAPES.sub(lambda escape: json.loads(f'"{escape[0]}"').encode(errors="replace").decode(), text)


def _decoded(text: str) -> str:
    """JSON has no line end of its own in a string, and quoted-printable ends its full lines in `=`."""
    if text.count("\\n") + text.count("\\u") > text.count("\n"):
        return unescaped(text)
    return quopri.decodestring(text.encode()).decode(errors="replace") if _SOFT_BREAK.search(text) else text


def _without_markup(text: str) -> str:
    text = _TAG.sub("\n", text) if _END_TAG.search(text) else text
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def _without_counting(margin: re.Pattern[str], text: str) -> str:
    """Only numbers that count lines or paragraphs off, since a line may also begin or end with a sum."""
    lines = text.split("\n")
    found = [(at, number) for at, line in enumerate(lines) if (number := margin.search(line))]
    counting, steps = dict[int, re.Match[str]](), 0
    for (above, first), (below, second) in pairwise(found):
        is_step = int(second[1]) - int(first[1]) in (1, below - above)
        if is_step or int(second[1]) == 1:  # A new page begins again.
            counting |= {above: first, below: second}
        steps += is_step
    if steps < LEAST_SIGNS - 1:
        return text
    for at, number in counting.items():
        lines[at] = lines[at][: number.start()] + lines[at][number.end() :]
    return "\n".join(lines)


def _decoded_again(text: str) -> str:
    from ftfy import fix_encoding

    return "\n".join(line if line.isascii() else fix_encoding(line) for line in text.split("\n"))


_LAYOUT: tuple[Callable[[str], str], ...] = (
    _decoded,
    _without_markup,
    partial(_SIGNS_IN_MARGIN.sub, ""),
    partial(_without_counting, _NUMBER_IN_LEFT_MARGIN),
    partial(_without_counting, _NUMBER_IN_RIGHT_MARGIN),
)
_MARKS: tuple[Callable[[str], str], ...] = (
    partial(without_page_numbers, also_in_lines=True),
    partial(_MARKDOWN.sub, ""),
    partial(_NOTES_AND_PAGES.sub, ""),
)

"""Finds SPDX tags and Creative Commons marks, and fills in `license` where only the text grants one."""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from calve.transforms.api.function import stage

VERSION = 2
_CLUE = r"(?i)spdx-license-identifier|creative\s?commons|\bcc[\s\x{a0}_–-]?(?:by|0|zero)"
_GAP = r"[\s,_–‑-]{0,3}"
_ID = r"\({0,4}[A-Za-z0-9][A-Za-z0-9.+:-]{0,80}\){0,4}"
_SPDX = re.compile(rf"(?i:SPDX-License-Identifier):[ \t]{{0,8}}({_ID}(?: (?i:AND|OR|WITH) {_ID}){{0,20}})")
_ELEMENTS = {"NC": rf"nc\b|non{_GAP}commercial", "ND": rf"nd\b|no{_GAP}deriv", "SA": rf"sa\b|share{_GAP}alike"}
_ELEMENT = rf"(?:nc|nd|sa)\b|non{_GAP}commercial|no{_GAP}deriv(?:s|atives?(?: works)?)|share{_GAP}alike"
_BY = re.compile(
    rf"(?:creativecommons\.org/licenses/by|(?-i:\bCC{_GAP}BY)|\bcc-by|creative\scommons(?:\slicen[sc]e)?{_GAP}"
    rf"(?:attribution|(?-i:BY)))(?![a-z])(?P<elements>(?:{_GAP}(?:{_ELEMENT})){{0,3}})"
    rf"(?:(?:\slicen[sc]e)?[\s,/_-]{{0,3}}(?:v|version\s)?(?P<version>[1-4]\.[015]))?",
    re.IGNORECASE,
)
_PUBLIC_DOMAIN = {
    "CC0-1.0": re.compile(
        r"(?i:creativecommons\.org/publicdomain/zero|creative\scommons\szero|\bcc0[\s-]1\.0)|\bCC0\b"
    ),
    "CC-PDM-1.0": re.compile(r"(?i)creativecommons\.org/publicdomain/mark"),
}
_NEARBY = 150
_CREDIT = re.compile(
    r"(?i)\b(?:photo\w*|foto\w*|images?|pictures?|figures?|illustrations?|icons?|logo|maps?|music|videos?|credits?"
    r"|flickr|wikimedia|courtesy)\b"
)
_GRANT = re.compile(
    r"(?i)(?:\b(?:this|these|text|contents?|materials?|dies\w+|inhalte?|ce|cette|est[ae])\b"
    r"|^\W*(?:licen[sc]ed|released|published|distributed|available)\b).*\b(?:under|unter|sous|bajo|sob)\b"
)
_TALK = re.compile(r"(?i)\b(?:not|never|if|should|many|most|some (?!rights)|often|usually)\b|\?")
_SENTENCE_END = re.compile(r"[.!?]\s")


@stage(
    reads=["text", "license"],
    writes={"license_marks": ("list<string>", "The licences that the text names, as SPDX ids."), "license": "string"},
)
def license_marks(batch: pa.Table) -> dict[str, Any]:
    marks: list[list[str]] = [[] for _ in range(batch.num_rows)]
    granted: list[str | None] = [None] * batch.num_rows
    for at in pc.indices_nonzero(pc.match_substring_regex(batch["text"], _CLUE)).to_pylist():
        named = set(_marks(batch["text"][at].as_py()))
        found = {mark for mark, _ in named}
        # "CC BY" beside a link to CC-BY-4.0 is one licence.
        versioned = {mark.rpartition("-")[0] for mark in found if re.fullmatch(r"CC-.*-\d\.\d", mark)}
        marks[at] = sorted(found - versioned)
        # The other marks then count too, since they can only narrow what is allowed.
        granted[at] = _all_of(marks[at]) if any(is_grant for _, is_grant in named) else None
    return {
        "license_marks": pa.array(marks, pa.list_(pa.string())),
        "license": pc.coalesce(batch["license"], pa.array(granted, batch["license"].type)),
    }


def _marks(text: str) -> Iterator[tuple[str, bool]]:
    """Each licence that the text names, and whether it names it as its own."""
    for match in _SPDX.finditer(text):
        expression = re.sub(r"(?i) (and|or|with) ", lambda word: word[0].upper(), match[1]).rstrip(".:-")
        yield expression.rstrip(")") if "(" not in expression else expression, True
    text = _SPDX.sub("", text)
    for match in _BY.finditer(text):
        elements = [name for name, pattern in _ELEMENTS.items() if re.search(pattern, match["elements"], re.IGNORECASE)]
        yield "-".join(filter(None, ["CC-BY", *elements, match["version"]])), _is_grant(match)
    for name, pattern in _PUBLIC_DOMAIN.items():
        yield from ((name, _is_grant(match)) for match in pattern.finditer(text))


def _is_grant(mark: re.Match[str]) -> bool:
    """A mark that stands alone or follows "licensed under", and is no picture's credit and no talk about licences."""
    line = mark.string[max(mark.start() - _NEARBY, 0) : mark.start()].rpartition("\n")[2]
    before = _SENTENCE_END.split(line)[-1]
    after = _SENTENCE_END.split(mark.string[mark.end() : mark.end() + _NEARBY].partition("\n")[0])[0]
    if _CREDIT.search(line) or _CREDIT.search(after) or _TALK.search(before):
        return False
    return bool(_GRANT.search(before)) or (len(before.split()) <= 2 and len(after.split()) <= 3)


def _all_of(marks: list[str]) -> str | None:
    return " AND ".join(f"({mark})" if " OR " in mark and len(marks) > 1 else mark for mark in marks) or None

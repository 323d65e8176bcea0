"""Finds the lines that a printer or a publisher added to a text, judging by that text alone.

A line that might be the author's own stays. So does a bare number, which may be that of a paragraph or a footnote.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from operator import xor
from statistics import median
from typing import Literal

Kind = Literal["page_number", "running_header", "navigation", "publisher_notice"]
_Found = Iterator[tuple[int, Kind]]

_LONGEST_HEADER, _LONGEST_LINE = 160, 1000
_SMALLEST_PAGE = 200
"""In characters. Numbers that come faster are a list."""
_MANY_PAGES = 10
_EDGE_LINES = 8
_LONGEST_MENU_ITEM = 6
"""In words."""

_PAGE = re.compile(
    r"(?:\b(?:page|seite|p[aá]gina|strona|sida)\s+|^[-–—]\s*(?=\d+\s*[-–—]$))(?P<number>\d{1,5})\b"
    r"(?P<total>\s*(?:of|/|von|de|di|sur|van|z|av)\s*\d{1,5}\b)?(?:\s+page\s?id\s?#?:?\s?\d+)?",
    re.IGNORECASE,
)
_FILING_STAMP = re.compile(r"Source: [^a-z]+, [^,]{2,20}, \d{1,2}/\d{1,2}/\d{4}")
_FENCE = re.compile(r"```+\w*")
_WORD = re.compile(r"[^\W_]")
_LOWER_CASE_WORD = re.compile(r"(?:^| )(?!(?:of|and|the|vs) )[a-z]{2,}(?: |$)")
_INTRODUCES = re.compile(r"[:,\"“]$")
_NUMBERED = re.compile(r"\[?\d{1,3}[\].]?\s|Footnote \d")
_GOES_ON = re.compile(r"[^\W\d_]{2,}[ ,]")

_LINK = re.compile(r"\[([^\[\]]*)\]\([^()\s]*\)")
_STEP = re.compile(r"[«‹<←\s]*(?:prev|previous|next)(?: (?:page|section|document))?[»›>→\s]*", re.IGNORECASE)
_JUMP = re.compile(r"skip to (?:main )?(?:content|navigation)|back to top|print this page", re.IGNORECASE)

_THIS_COPY = r"this (?:(?:online|electronic|web|html|pdf) )?(?:file|copy|page|printout|version|text)"
_NAMELESS = r"(?-i:[^A-Z\d]*)"
"""A name, a defined term or a figure shows that a sentence is about the matter itself."""
_SURE_NOTICE = re.compile(
    rf"{_THIS_COPY}\b{_NAMELESS}\b(?:unofficial|not (?:an?|the|for|be used for) official)\b{_NAMELESS}"
    r"|(?:this is )?(?:not an official|an unofficial) (?:copy|version|text)\W*"
    rf"|(?:{_THIS_COPY} (?:was|is) )?downloaded from (?:https?://|www\.)\S+(?: on [\w ,:/.-]{{6,30}})?"
    r"|no claim to orig(?:inal|\.) u\.s\. gov(?:ernment|t\.) works\W*",
    re.IGNORECASE,
)
_SIDE_NOTICE = re.compile(
    r"(?:end of document\s+)?(?:portions )?(?:copyright|©|\(c\))[ ©]*\d{4}\b.{0,100}|all rights reserved\W*"
    rf"|use of {_THIS_COPY} is subject to .*|see .{{1,60}} for more information\W*"
    rf"|{_THIS_COPY} (?:is|was) (?:provided|generated|published|digiti[sz]ed|downloaded) (?:by|from) .{{1,80}}",
    re.IGNORECASE,
)
"""An author may write these too, so they go only with a sure notice."""
_AUTHORS_WORDS = re.compile(
    r"\b(?:shall|must|hereby|agrees?|unless|until|we|i|our|court|clerk|judge|party|parties|plaintiffs?|defendants?"
    r"|exhibit|evidence|contract|agreement|translation|prevails?|governs?|controls?|authentic"
    r"|binds?|binding|waives?)\b|[\"“”]",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[a-z0-9)]{2}\.)\s+(?=[A-Z©])")


def boilerplate_lines(lines: Sequence[str]) -> dict[int, Kind]:
    """The kind of each such line, by its place in `lines`."""
    in_code = accumulate((bool(_FENCE.fullmatch(line)) for line in lines), xor)
    places = [at for at, (line, is_code) in enumerate(zip(lines, in_code, strict=True)) if line.strip() and not is_code]
    filled = [lines[at].strip() for at in places]
    found = dict(_navigation(filled)) | dict(_stamps(filled))
    found |= _page_lines(filled, set(found))
    found |= _notices(filled, places)
    return {places[at]: kind for at, kind in sorted(found.items())}


def _navigation(lines: Sequence[str]) -> _Found:
    for at, line in enumerate(lines):
        if len(line) > _LONGEST_LINE:
            continue
        if "](" in line:
            labels = _LINK.findall(line)
            is_bar = not _WORD.search(_LINK.sub("", line)) and any(map(_STEP.fullmatch, labels))
            is_bar = is_bar and not any(re.search(r"\d| v\.? ", label) for label in labels)
        else:
            is_bar = "|" in line.strip("|") and all(map(_STEP.fullmatch, line.split("|")))
        if (is_bar or _JUMP.fullmatch(line)) and not _is_in_a_sentence(lines, at):
            yield at, "navigation"


def _is_in_a_sentence(lines: Sequence[str], at: int) -> bool:
    before, after = lines[at - 1] if at else "", lines[at + 1] if at + 1 < len(lines) else ""
    is_unfinished = before[-1:].islower() and before.count(" ") >= _LONGEST_MENU_ITEM
    return bool(lines[at][0].islower() or after[:1].islower() or is_unfinished or _INTRODUCES.search(before[-1:]))


def _stamps(lines: Sequence[str]) -> _Found:
    """What a service prints on each page of a filing. The first stays, since it says which filing this is."""
    # The source of a table looks the same, but is not the last line of the last page.
    if lines and len(lines[-1]) <= _LONGEST_HEADER and _FILING_STAMP.fullmatch(lines[-1]):
        copies = [at for at, line in enumerate(lines) if line == lines[-1]]
        yield from ((at, "running_header") for at in copies[1:])


def _page_lines(lines: Sequence[str], furniture: set[int]) -> _Found:
    """Lines that are the same but for a page number, which goes up by one with a page of text between them."""
    groups: defaultdict[tuple[str, str, bool], list[tuple[int, int]]] = defaultdict(list)
    for at, line in enumerate(lines):
        if len(line) <= _LONGEST_HEADER and (page := _PAGE.search(line)):
            before, after = (" ".join(side.split()) for side in (line[: page.start()], line[page.end() :]))
            groups[before, after, bool(page["total"])].append((at, int(page["number"])))
    starts = list(accumulate(map(len, lines), initial=0))

    def breaks_a_sentence(at: int) -> bool:
        following = next((each for each in range(at + 1, len(lines)) if each not in furniture), None)
        return following is not None and lines[following][0].islower() and bool(_GOES_ON.match(lines[following]))

    def frames_pages(places: Sequence[int]) -> bool:
        """A printer's lines begin the first page or end the last, or have the same line beside them on each."""
        outside = (range(places[0]), range(places[-1] + 1, len(lines)))
        beside = ([lines[at + side] for at in places if 0 <= at + side < len(lines)] for side in (-1, 1))
        return any(map(furniture.issuperset, outside)) or any(len(set(each)) == 1 < len(each) for each in beside)

    for (before, after, has_total), group in groups.items():
        sizes = {
            (one, other): size
            for (one, number), (other, following) in pairwise(group)
            if following == number + 1 and (size := starts[other] - starts[one + 1]) >= _SMALLEST_PAGE
        }
        in_step = {at for pair in sizes for at in pair}
        # "Page 3" and "- 3 -" may be headings, but sections differ in length, and never begin inside a sentence.
        are_even = len(in_step) >= _MANY_PAGES and max(sizes.values()) <= 1.5 * median(sizes.values())
        if not (has_total or are_even or (len(in_step) > 2 and any(map(breaks_a_sentence, in_step)))):
            continue
        if not _WORD.search(before + after):
            # An author may head the remarks on another paper's pages with "Page 1 of 3".
            if are_even or any(map(breaks_a_sentence, in_step)) or frames_pages([at for at, _ in group]):
                yield from ((at, "page_number") for at in in_step)
        # Words after the number may be the page's own first line, and those before it may be a sentence about the page.
        elif has_total and not after and not _LOWER_CASE_WORD.search(before):
            yield from ((at, "running_header") for at in sorted(in_step)[1:])


def _notices(lines: Sequence[str], places: Sequence[int]) -> _Found:
    """Near the top or the bottom: neighbouring lines of nothing but notices, of which one is surely a publisher's."""
    count = len(lines)
    near_edge = sorted({*range(min(_EDGE_LINES, count)), *range(max(count - _EDGE_LINES, 0), count)})
    sureness = {at: is_sure for at in near_edge if (is_sure := _is_sure_notice(lines[at])) is not None}
    for _, numbered in groupby(enumerate(sureness), key=lambda pair: places[pair[1]] - pair[0]):
        run = [at for _, at in numbered]
        before = lines[run[0] - 1] if run[0] else ""
        after = lines[run[-1] + 1] if run[-1] + 1 < count else ""
        # A footnote or a clause may go on to say where its author found something.
        is_authors = _INTRODUCES.search(before[-1:]) or (
            _NUMBERED.match(before) and places[run[0]] == places[run[0] - 1] + 1
        )
        if any(sureness[at] for at in run) and not is_authors and not after[:1].islower():
            yield from ((at, "publisher_notice") for at in run)


def _is_sure_notice(line: str) -> bool | None:
    """None if any sentence of the line is no notice."""
    if len(line) > _LONGEST_LINE:
        return None
    line = " ".join(_LINK.sub(r"\1", line).removeprefix("* ").split())
    if line[:1].islower() or _AUTHORS_WORDS.search(line):
        return None
    sentences = _SENTENCE_END.split(line)
    if not all(_SURE_NOTICE.fullmatch(each) or _SIDE_NOTICE.fullmatch(each) for each in sentences):
        return None
    return any(map(_SURE_NOTICE.fullmatch, sentences))

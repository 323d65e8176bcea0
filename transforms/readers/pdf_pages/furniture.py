"""Finds running headers, footers and page numbers, from their place on the page and their repetition."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from calve.transforms.readers.pdf_pages.geometry import Line, Page


@dataclass(frozen=True, eq=False)
class _Row:
    """The lines on one baseline, as seen from the top edge of a page or from its bottom edge."""

    lines: list[Line]
    text: str
    page: int
    distance: float
    size: float
    set_apart: bool
    """Whether a gap, or smaller type, parts it from the next row inwards."""
    in_margin: bool
    """Whether it is within an inch of the edge, or follows such a row without a gap."""
    is_spread: bool
    """Whether it has a wide gap, as between a running title and a page number."""


_MOST_ROWS = 6
_EDGE_SHARE = 0.22
_SAME_PLACE = 2.0
_BARE_MARGIN = 54.0  # Word processors put headers half an inch in, and bodies 2 cm or more.
_USUAL_MARGIN = 72.0

_ROMAN = r"(?=[ivxlc])c{0,3}(?:xc|xl|l?x{0,3})(?:ix|iv|v?i{0,3})"
_NUMBER = re.compile(rf"(?<!\d)\d{{1,9}}(?!\d)|\b{_ROMAN}\b")
_PAGE_WORD = r"(?:\b(?:page|pg|p|seite|p[aá]gina|p[aá]g|sida|side|sivu|strona|стр|страница)\.?|第)"
_LABEL = re.compile(
    rf"(?!.*[$€£¥%§¶])[\W_]*(?:{_PAGE_WORD} ?)?(?:[a-z]-)?(?P<number>{_NUMBER.pattern})(?: ?[页頁])?"
    r"(?: ?(?:/|of|von|de|di|sur|van|av|из) ?\d+| ?\(\d+\))?[\W_]*"
)
_NAMED_NUMBER = re.compile(rf"{_PAGE_WORD} ?(\d{{1,9}})\b")
_HEADING = re.compile(
    r"(?:article|section|chapter|part|clause|exhibit|schedule|annex|appendix|question|table|figure|\bcount|\brule"
    r"|\bclaim|\bno\.|[§¶$€£¥]) ?$"
)
_SENTENCE_END = re.compile(r"(?<!\binc)(?<!\bltd)(?<!\bcorp)(?<!\bco)(?<!\bet al)[.,:;!?。][\"'”’)]?$")


def line_spacing(pages: Sequence[Page]) -> float:
    """The usual way from one baseline to the next within a paragraph, in font sizes."""
    steps = ((below.baseline - above.baseline) / below.size for page in pages for above, below in pairwise(page.lines))
    counts = Counter(round(step, 1) for step in steps if 0.9 < step < 2.6)
    return min((step for step, count in counts.items() if count >= 0.15 * counts.total()), default=1.2)


def usual_size(pages: Sequence[Page]) -> float:
    sizes: Counter[float] = Counter()
    for line in (line for page in pages for line in page.lines):
        sizes[round(line.size, 1)] += len(line.text)
    return max(sizes, key=sizes.__getitem__, default=0.0)


def without_furniture(pages: Sequence[Page]) -> list[list[Line]]:
    body_size = usual_size(pages)
    side_margin = min((line.left for page in pages for line in page.lines), default=0.0)
    bare_margin = min(_BARE_MARGIN, 0.75 * side_margin)
    spacing = line_spacing(pages)
    # Some programs mark a whole document as an artifact.
    tagged = sum(len(line.text) * (-1 if line.is_artifact else 1) for page in pages for line in page.lines) > 0

    furniture: set[Line] = set()
    for top in (True, False):
        edges = [_edge_rows(page, number, top, spacing) for number, page in enumerate(pages, 1)]
        repeats = _repeats([row for rows in edges for row in rows], body_size)
        repeats = {row: sure for row, sure in repeats.items() if not _may_be_body(row, top, body_size, bare_margin)}
        peeled = [_peel(rows, repeats, len(page.lines)) for rows, page in zip(edges, pages, strict=True)]
        found = [row for rows in peeled for row in rows]
        rest = [rows[len(gone) :] for rows, gone in zip(edges, peeled, strict=True)]
        # How near to the edge any paragraph comes.
        reach = min((row.distance for rows in rest for row in rows if not row.set_apart), default=0.0)
        places = {(round(row.distance), round(row.size)) for row in found}
        for rows, gone in zip(edges, peeled, strict=True):
            if rows and not gone and rows[0].set_apart and rows[0].size <= 1.1 * body_size:
                row = rows[0]
                # On the first page, what stands alone above the body is a title or a letterhead.
                outside = row.page > 1 and row.distance < reach - row.size
                like_others = (round(row.distance), round(row.size)) in places
                small_header = top and row.size < 0.95 * body_size
                placed = outside and (row.distance < bare_margin or like_others or small_header)
                if (_names_its_page(row) or placed) and not _may_be_body(row, top, body_size, bare_margin):
                    found.append(row)
        furniture.update(line for row in found for line in row.lines)
        furniture.update(line for rows in edges for row in rows for line in row.lines if line.is_artifact and tagged)
    return [[line for line in page.lines if line not in furniture] for page in pages]


def _edge_rows(page: Page, number: int, top: bool, spacing: float) -> list[_Row]:
    """The rows that are near enough to the edge to be furniture, outermost first."""
    groups: list[list[Line]] = []
    for line in sorted(page.lines, key=lambda line: line.baseline, reverse=not top):
        if groups and abs(line.baseline - groups[-1][0].baseline) < 0.4 * line.size:
            groups[-1].append(line)
        elif len(groups) > _MOST_ROWS:
            break
        else:
            groups.append([line])
    rows: list[_Row] = []
    for lines, inner in zip(groups[:_MOST_ROWS], [*groups[1:], None], strict=False):
        baseline, size = lines[0].baseline, lines[0].size
        distance = baseline if top else page.height - baseline
        if distance > _EDGE_SHARE * page.height:
            break
        text = " ".join(word for line in sorted(lines, key=lambda line: line.left) for word in line.text.split())
        apart = (
            inner is None
            or abs(inner[0].baseline - baseline) > 1.25 * min(spacing, 1.4) * max(size, inner[0].size)
            or size < 0.9 * inner[0].size
        )
        # In double-spaced text, a line is no more apart than any other.
        if inner and abs(abs(inner[0].baseline - baseline) / size - spacing) < 0.06:
            apart = False
        in_margin = distance < _USUAL_MARGIN or bool(rows and rows[-1].in_margin and not rows[-1].set_apart)
        width = max(line.right for line in lines) - min(line.left for line in lines)
        is_spread = width > size * (0.6 * len(text) + 4)
        rows.append(_Row(lines, text[:500].casefold(), number, distance, size, apart, in_margin, is_spread))
    return rows


def _may_be_body(row: _Row, top: bool, body_size: float, bare_margin: float) -> bool:
    """Recurring in one place is not enough: in a file of orders on one form, so do the holding and the signature."""
    if row.distance < bare_margin:
        return False
    if _LABEL.fullmatch(row.text):
        return top and not row.in_margin and bool(re.fullmatch(r"\W*[IVXLC]+\W*|\d+\.", row.lines[0].text.strip()))
    if _SENTENCE_END.search(row.text):
        return True
    has_folio = (row.is_spread and re.search(r"^\d+ | \d+$", row.text)) or _ends_in_page_label(row)
    return not (row.in_margin or has_folio or (top and row.size < 0.95 * body_size))


def _repeats(rows: Sequence[_Row], body_size: float) -> dict[_Row, bool]:
    """The rows that recur in their place on other pages, each with whether that alone makes it furniture."""
    found: dict[_Row, bool] = {}
    for place in _places(rows):
        groups: defaultdict[tuple[str, Hashable], list[_Row]] = defaultdict(list)
        for row in place:
            for key in set(_signatures(row, body_size)):
                groups[key].append(row)
        here: dict[_Row, bool] = {}
        for (kind, value), group in groups.items():
            count = len({row.page for row in group})
            # Footnotes and headings begin with a number that may keep step with the pages, but do not end with one.
            fewest = 2 if value == 0 else 3
            if kind == "folio" and (count < fewest or not any(row.text[-1].isdigit() for row in group)):
                continue
            for row in group if count > 1 else ():
                sure = kind in ("same", "label") or (kind == "counting" and count > 3)
                here[row] = here.get(row, False) or sure
        # Where the body begins or ends, a few rows repeat by chance. Furniture has its place nearly to itself.
        if len(here) > 0.4 * len(place):
            found |= here
    return found


def _places(rows: Sequence[_Row]) -> list[list[_Row]]:
    places: list[list[_Row]] = []
    for row in sorted(rows, key=lambda row: row.distance):
        if places and row.distance - places[-1][0].distance <= _SAME_PLACE:
            places[-1].append(row)
        else:
            places.append([row])
    return places


def _signatures(row: _Row, body_size: float) -> Iterator[tuple[str, Hashable]]:
    """Rows that share one are the same text, but for a number that goes up with the page."""
    text = row.text
    yield "same", text
    if label := _LABEL.fullmatch(text):
        yield "label", _value(label["number"]) - row.page
    if row.size > 1.1 * body_size and not _NAMED_NUMBER.search(text):
        return
    for number in _NUMBER.finditer(text):
        before, after, offset = text[: number.start()], text[number.end() :], _value(number[0]) - row.page
        if _HEADING.search(before[-12:]) or (not before and after.startswith((". ", ") "))):
            continue
        yield "counting", (before, after, offset)
        if (not before and after.startswith(" ")) or (not after and before.endswith(" ")):
            yield "folio", offset


def _value(number: str) -> int:
    if number.isdecimal():
        return int(number)
    values = [{"i": 1, "v": 5, "x": 10, "l": 50, "c": 100}[letter] for letter in number]
    return sum(-value if value < following else value for value, following in pairwise([*values, 0]))


def _peel(rows: list[_Row], repeats: dict[_Row, bool], lines_on_page: int) -> list[_Row]:
    """Furniture is repeated rows, from the edge inwards to a gap."""
    run = list(takewhile(repeats.__contains__, rows))
    end = max((index for index, row in enumerate(run, 1) if row.set_apart), default=0)
    # A header may touch the body. But a long run of repeats with no gap is a form or a copied page.
    touching = run[end:]
    if len(touching) <= 2 and len(run) < min(lines_on_page, _MOST_ROWS):
        end += len(list(takewhile(repeats.__getitem__, touching)))
    return run[:end]


def _names_its_page(row: _Row) -> bool:
    if label := _LABEL.fullmatch(row.text):
        return _value(label["number"]) == row.page or bool(_NAMED_NUMBER.search(row.text))
    named = _NAMED_NUMBER.search(row.text)
    return bool(named and int(named[1]) == row.page and _ends_in_page_label(row))


def _ends_in_page_label(row: _Row) -> bool:
    # "Lease | Page 2 of 2" is a footer, and "as shown on page 2" is not.
    named = _NAMED_NUMBER.search(row.text)
    ends_row = named and _LABEL.fullmatch(row.text[named.start() :]) and not row.text.endswith(".")
    written = " ".join(line.text for line in row.lines)
    return bool(ends_row and not re.search(r"[a-z] page", written))

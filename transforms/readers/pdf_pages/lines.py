"""Joins characters into lines, and writes what is raised, lowered or set as a fraction."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from calve.transforms import notation
from calve.transforms.readers.pdf_pages.annotations import FormValue
from calve.transforms.readers.pdf_pages.drawing import Drawing, Paint
from calve.transforms.readers.pdf_pages.geometry import Array, Grid, Line, Ruling
from calve.transforms.readers.pdf_pages.glyphs import HYPHEN_MARKS, SPACE, Glyphs
from calve.transforms.readers.pdf_pages.visibility import paints_of

_WIDE_GAP = 0.9  # In font sizes, as are the lengths below.
_GAP_BETWEEN_NUMBERS = 0.55
_LONGEST_SCRIPT = 24
_LONGEST_TIGHT_ROW = 80
_LONGEST_FRACTION = 24  # In spans.
_TIDY = str.maketrans(dict.fromkeys(HYPHEN_MARKS, "-") | {"\0": "", "\r": "", "\n": "", "\t": " "})
_FIGURES = [ord(figure) for figure in "0123456789-−"]
_SPACES = re.compile("  +")


@dataclass(slots=True)
class _Span:
    """Characters of one text object that follow each other without a wide gap."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    before: str | None
    """The white space that PDFium has before it. None if a character was taken out there."""
    paint: Paint | None = None
    is_askew: bool = False
    is_fixed_width: bool = False
    begins_cell: bool = False


def read_lines(
    letters: list[str], glyphs: Glyphs, drawing: Drawing, grids: list[Grid], answers: Sequence[FormValue]
) -> list[Line]:
    answered: defaultdict[int, list[_Span]] = defaultdict(list)
    for answer in sorted(answers, key=lambda answer: (round(answer.box[3] / 5), answer.box[0])):
        at, span = _placed(answer, glyphs)
        answered[at].append(span)
    spans = list(_spans(letters, glyphs, drawing, grids, answered))
    spans = _with_fractions(spans, sorted(drawing.across)) if drawing.across else spans
    return [_with_parts(line, group) for group in _groups(spans) if (line := _line(group)).text]


def _placed(answer: FormValue, glyphs: Glyphs) -> tuple[int, _Span]:
    """Before which character an answer goes: beside its label, or else after the text above it."""
    left, top, right, bottom = answer.box
    span = _Span(answer.text, left, right, min(top + 10, bottom), 10.0, " ")
    centre = glyphs.centre
    distance = np.where(centre < left, left - centre, np.maximum(centre - right, 0))
    if (beside := np.flatnonzero((glyphs.middle > top) & (glyphs.middle < min(bottom, top + 24)))).size:
        at = int(beside[distance[beside].argmin()])
        return at + int(centre[at] < left), replace(span, baseline=glyphs.baseline[at], size=glyphs.size[at])
    if not (above := np.flatnonzero(glyphs.middle <= top)).size:
        return 0, span
    at = int(above[(top - glyphs.middle[above] + distance[above]).argmin()])
    while at + 1 < len(glyphs) and abs(glyphs.baseline[at + 1] - glyphs.baseline[at]) < 0.5 * glyphs.size[at]:
        at += 1
    return at + 1, span


def _spans(
    letters: list[str], glyphs: Glyphs, drawing: Drawing, grids: list[Grid], answered: dict[int, list[_Span]]
) -> Iterator[_Span]:
    if len(glyphs):
        gap = np.maximum(glyphs.left[1:] - glyphs.right[:-1], glyphs.left[:-1] - glyphs.right[1:])
        begins_cell = np.append(False, _crosses(glyphs, grids))
        is_taken_out = np.array([not letter for letter in letters] if "" in letters else np.zeros(len(letters), bool))
        is_taken_out[glyphs.index] = False
        follows_hole = np.diff(np.cumsum(is_taken_out)[glyphs.index], prepend=0) > 0
        begins = np.append(True, (glyphs.drawn[1:] != glyphs.drawn[:-1]) | (gap > _WIDE_GAP * glyphs.size[1:]))
        is_figure = np.isin(glyphs.code, _FIGURES) & ~glyphs.is_fixed_width
        begins_cell[1:] |= is_figure[1:] & is_figure[:-1] & (gap > _GAP_BETWEEN_NUMBERS * glyphs.size[1:])
        begins |= begins_cell | follows_hole
        begins[[at for at in answered if at < len(glyphs)]] = True
        starts = np.flatnonzero(begins)
        firsts, lasts = glyphs.index[starts], glyphs.index[np.append(starts[1:], len(glyphs)) - 1]
        paints, own = paints_of(glyphs, drawing)
        extents = np.minimum.reduceat(glyphs.left, starts), np.maximum.reduceat(glyphs.right, starts)
        shared = glyphs.baseline, glyphs.size, follows_hole, own, glyphs.is_askew, glyphs.is_fixed_width, begins_cell
        columns = (column.tolist() for column in (starts, firsts, lasts, *extents, *(each[starts] for each in shared)))
        end = 0
        for start, first, last, left, right, baseline, size, hole, paint, *flags in zip(*columns, strict=True):
            before = "\n" if end and letters[end - 1] in tuple(HYPHEN_MARKS) else "".join(letters[end:first])
            yield from answered.get(start, ())
            white = " " if start in answered else None if hole else before
            yield _Span("".join(letters[first : last + 1]), left, right, baseline, size, white, paints[paint], *flags)
            end = last + 1
    yield from answered.get(len(glyphs), ())


def _crosses(glyphs: Glyphs, grids: list[Grid]) -> Array:
    """For each character but the first, whether a table's rule runs between it and the one before."""
    crosses, centre, y = np.zeros(len(glyphs) - 1, bool), glyphs.centre, glyphs.middle[1:]
    for rule in (rule for grid in grids for rule in grid.down):
        crosses |= (centre[:-1] < rule.at) & (centre[1:] > rule.at) & (y > rule.start) & (y < rule.end)
    return crosses


def _with_fractions(spans: list[_Span], bars: list[Ruling]) -> list[_Span]:
    found: list[_Span] = []
    at = 0
    while at < len(spans):
        span, place = spans[at], len(found)
        nearest = bisect_left(bars, (span.baseline,))
        for bar in bars[nearest : nearest + _LONGEST_FRACTION]:
            if bar.at < span.baseline + 0.8 * span.size and _is_within(span, bar):
                following = spans[at : at + _LONGEST_FRACTION]
                # PDFium may put the rest of the line, such as an equation's number, before the fraction.
                later = sum(each.left > bar.end and abs(each.baseline - bar.at) < each.size for each in found[-4:])
                if fraction := _fraction(following, bar, found[-5 : len(found) - later][-1:]):
                    span, at, place = fraction[0], at + fraction[1] - 1, place - later
                    break
        found.insert(place, span)
        at += 1
    return found


def _is_within(span: _Span, bar: Ruling) -> bool:
    slack = 0.25 * span.size
    is_near = abs(span.baseline - bar.at) < 1.1 * span.size + 4
    return is_near and bar.start - slack < span.left and span.right < bar.end + slack


def _fraction(spans: list[_Span], bar: Ruling, earlier: list[_Span]) -> tuple[_Span, int] | None:
    """The fraction that the spans begin with, and how many of them it takes."""
    count = next((at for at, span in enumerate(spans) if not _is_within(span, bar)), len(spans))
    above, below = ([span for span in spans[:count] if (span.baseline > bar.at) == side] for side in (False, True))
    if not below or spans[: len(above)] != above:
        return None
    size = max(span.size for span in spans[:count])
    if bar.end - bar.start - max(part[-1].right - part[0].left for part in (above, below)) > size:
        return None
    # An underlined number over a total has no text level with its rule.
    for beside in (*earlier, *spans[count : count + 1]):
        is_near = max(bar.start - beside.right, beside.left - bar.end) < beside.size
        if is_near and 0.12 * beside.size < beside.baseline - bar.at < 0.45 * beside.size:
            text = notation.fraction(_written(above), _written(below), after=earlier[0].text if earlier else "")
            return _Span(text, bar.start, bar.end, beside.baseline, beside.size, None, spans[0].paint), count
    return None


def _groups(spans: list[_Span]) -> Iterator[list[_Span]]:
    group: list[_Span] = []
    for span in spans:
        if not group:
            group, base, left, right = [span], span, span.left, span.right
            continue
        size, drop = max(span.size, base.size), abs(span.baseline - base.baseline)
        gap, is_unbroken = max(span.left - right, left - span.right), "\n" not in (span.before or "")
        if span.is_askew or base.is_askew:
            joins = span.is_askew == base.is_askew and is_unbroken and gap < 2 * size
        else:
            # PDFium knows a large initial, and writing that runs downwards.
            is_level = drop < 0.6 * size or (is_unbroken and span.before == "" and drop < 1.2 * size)
            joins = is_level and gap <= _WIDE_GAP * size and not span.begins_cell
        if not joins:
            yield group
            group, base, left, right = [], span, span.left, span.right
        elif not _shift(span, base):
            base = span
        group.append(span)
        left, right = min(left, span.left), max(right, span.right)
    if group:
        yield group


def _shift(span: _Span, base: _Span) -> int:
    """1 for a superscript of the base, and -1 for a subscript."""
    rise = (base.baseline - span.baseline) / base.size
    if abs(rise) < 0.07 or span.is_askew or len(span.text) > _LONGEST_SCRIPT or not span.paint:
        return 0
    if span.paint.is_invisible:  # OCR guesses sizes and baselines word by word.
        return 0
    if 0.45 * base.size < span.size < 0.9 * base.size:
        is_tucked_in = base.left < span.left < base.right - 0.3 * base.size  # As in LaTeX's logo.
        return 1 if rise > 0.18 and not is_tucked_in else -1 if rise < 0 else 0
    touches = abs(span.left - base.right) < SPACE * base.size and abs(span.size - base.size) <= 0.1 * base.size
    return int(np.sign(rise)) if touches and 0.2 < abs(rise) < 0.6 and span.text.lstrip("-−").isdigit() else 0


def _with_parts(line: Line, spans: list[_Span]) -> Line:
    if len(spans) == 1 or len(line.text) > _LONGEST_TIGHT_ROW or line.kind != "text":
        return line
    cuts = [at for at, (one, other) in enumerate(pairwise(spans), 1) if other.left - one.right > 0.2 * line.size]
    parts = (_line(spans[start:end]) for start, end in pairwise([0, *cuts, len(spans)]))
    return replace(line, parts=tuple(part for part in parts if part.text)) if cuts else line


def _line(spans: list[_Span]) -> Line:
    main = max(spans, key=lambda span: len(span.text) * span.size**3) if len(spans) > 1 else spans[0]
    main = max(spans, key=lambda span: len(span.text)) if len(main.text) == 1 and main.size > 20 else main
    is_fixed = all(span.is_fixed_width for span in spans)
    text = _SPACES.sub(" ", _written(spans, marks_code=not is_fixed).translate(_TIDY)).strip()
    if not text.isascii():
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        text = notation.with_tick_boxes(notation.with_fractions(text))
    is_artifact = all(span.paint and span.paint.is_artifact for span in spans)
    left, right = min(span.left for span in spans), max(span.right for span in spans)
    line = Line(text, left, right, main.baseline, main.size, is_artifact)
    return replace(line, kind="askew" if main.is_askew else "fixed width") if main.is_askew or is_fixed else line


def _written(spans: list[_Span], *, marks_code: bool = False, depth: int = 0) -> str:
    if len(spans) == 1:
        return spans[0].text
    # A note's number or an isotope's comes before what it is raised against.
    base = next((span for span in spans[1:4] if _shift(spans[0], span) and span.size > 1.1 * spans[0].size), spans[0])
    runs: list[tuple[int, list[_Span]]] = []
    for span in spans:
        shift = _shift(span, base) if depth < 3 else 0
        base = base if shift else span
        if runs and runs[-1][0] == shift and (shift or runs[-1][1][-1].is_fixed_width == span.is_fixed_width):
            runs[-1][1].append(span)
        else:
            runs.append((shift, [span]))
    pieces, last = [], None
    for shift, run in runs:
        if shift:
            text = (notation.superscript if shift > 0 else notation.subscript)(_written(run, depth=depth + 1))
        else:
            text = run[0].text + "".join(_space(one, other) + other.text for one, other in pairwise(run))
            text = notation.inline_code(text) if marks_code and run[0].is_fixed_width else text
        pieces += [_space(last, run[0]) if last else "", text]
        last = run[-1] if not last or not shift or run[-1].right > last.right else last
    return "".join(pieces)


def _space(before: _Span, span: _Span) -> str:
    size = max(before.size, span.size)
    is_level = abs(before.baseline - span.baseline) < 0.07 * size or span.is_askew
    if span.before is not None and "\n" not in span.before and is_level:
        return span.before
    return " " if max(span.left - before.right, before.left - span.right) > SPACE * size else ""

"""Runs each recognizer on the windows around its clues, and scores what it finds by the words before it."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calve.transforms.kernels.jit import Array
from calve.transforms.kernels.pii_clue_kinds import NUMBER
from calve.transforms.pii.kinds import WEAK_SCORE, Detector

CONTEXT_REACH, CONTEXT_GAIN, LEAST_WITH_CONTEXT = 40, 0.35, 0.5
_GATE_REACH = 32
_LONGEST_CORE = 2048
"""Some of Presidio's expressions take more than linear time, so none gets a long text at once."""
_LONGEST_SCAN, _SCAN_MARGIN = 1 << 20, 1 << 10
"""A scan takes eight bytes for each character of its longest text."""
_SPACES = re.compile("[\xa0\u2009\u202f\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_UNSPACED_PHONE_LABEL = re.compile("电话|電話|手机|手機|携帯|전화")
_WORDS = re.compile(r"\w(?:.*\w)?[\u0300-\u036f]*", re.DOTALL)
_BESIDE_A_NUMBER = re.compile(r"_(?!\d)|_(?<!\d_)")
"""As in a file's name, or on the line of a form."""
_DASHES = re.compile("[\u2010-\u2013\u2212]")

Range = tuple[int, int]
Place = tuple[int, int, int]
"""Which text, and a start and a stop in it."""


class Span(NamedTuple):
    start: int
    stop: int
    kind: str


class Clues:
    def __init__(self, texts: Sequence[str], words: frozenset[str], encoded: pa.Array | None = None) -> None:
        from calve.transforms.kernels.pii_clues import find_clues

        encoded, parts, first = _as_array(texts) if encoded is None else encoded, [], 0
        for row in [*(row for row, text in enumerate(texts) if len(text) > _LONGEST_SCAN), len(texts)]:
            parts.append(find_clues(encoded[first:row], words) + np.array([first, 0, 0, 0]))
            parts += _in_stretches(row, texts[row], words) if row < len(texts) else ()
            first = row + 1
        self._found = np.concatenate(parts)
        self.kinds = set(self._found[:, 1].tolist())

    def of(self, kind: int, chosen: pa.BooleanArray | None = None) -> Iterator[Place]:
        found = self._found[self._found[:, 1] == kind]
        found = found if chosen is None else found[chosen.to_numpy(zero_copy_only=False)]
        return zip(*found.T[[0, 2, 3]].tolist(), strict=True)


def _in_stretches(row: int, text: str, words: frozenset[str]) -> Iterator[Array]:
    from calve.transforms.kernels.pii_clues import find_clues

    for start in range(0, len(text), _LONGEST_SCAN):
        offset, stop = max(start - _SCAN_MARGIN, 0), start + _LONGEST_SCAN
        found = find_clues(_as_array([text[offset : stop + _SCAN_MARGIN]]), words) + np.array([row, 0, offset, offset])
        # A clue belongs to the stretch in which it starts, and to the next too if the margin may have cut it.
        yield found[(found[:, 2] < stop) & ((found[:, 2] >= start) | (found[:, 3] > start + _SCAN_MARGIN // 2))]


def by_row(places: Iterable[Place]) -> dict[int, list[Range]]:
    rows: dict[int, list[Range]] = defaultdict(list)
    for row, start, stop in places:
        rows[row].append((start, stop))
    return rows


def _as_array(texts: Sequence[str]) -> pa.Array:
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeError:  # JSON can spell half a surrogate pair.
        return pa.array([text.encode(errors="replace").decode() for text in texts], pa.large_string())


def detected_spans(
    texts: Sequence[str], clues: Clues, detectors: Sequence[Detector], score: float
) -> dict[int, list[Span]]:
    """For each text that has any. They may overlap."""

    @cache
    def windows(clue: int, before: int) -> pa.Array:
        cuts = (texts[row][max(start - before, 0) : stop + _GATE_REACH] for row, start, stop in clues.of(clue))
        return _as_array([_plain(cut, clue) for cut in cuts])

    found: dict[int, list[Span]] = defaultdict(list)
    for detector in detectors:
        places: Iterable[Place] = ()
        if detector.clue is None:
            places = ((row, 0, len(text)) for row, text in enumerate(texts))
        elif detector.clue in clues.kinds:
            gate = "" if detector.layout and score <= WEAK_SCORE else detector.gate
            reach = max(detector.before, CONTEXT_REACH)
            places = clues.of(detector.clue, pc.match_substring_regex(windows(detector.clue, reach), gate))
        for row, likely in by_row(places).items():
            if detector.layout:
                likely = _uncovered(likely, found.get(row, ()), detector.kind)
                likely = [clue for clue in likely if score <= WEAK_SCORE or _is_supported(texts[row], *clue, detector)]
            if spans := list(_detect(texts[row], likely, detector, score)):
                found[row] += spans
    return found


def _uncovered(clues: Sequence[Range], spans: Iterable[Span], kind: str) -> list[Range]:
    known = [(-1, -1), *sorted((span.start, span.stop) for span in spans if span.kind == kind)]
    return [(start, stop) for start, stop in clues if known[bisect_right(known, (start + 1,)) - 1][1] < stop]


def _detect(text: str, clues: Sequence[Range], detector: Detector, least: float) -> Iterator[Span]:
    for start, stop in cores(clues, detector.after):
        offset = max(start - detector.before, 0)
        for first, last, score in detector.recognize(_plain(text[offset : stop + detector.after], detector.clue)):
            first, last = first + offset, last + offset
            # A match away from the clue may have been cut by the window's edge. If it is real, it has its own clue.
            if last >= start and first <= stop + 8 and _is_enough(score, least, text, first, last, detector):
                yield Span(first, last, detector.kind)


def cores(clues: Iterable[Range], gap: int) -> Iterator[Range]:
    """Joins clues whose windows would overlap, and cuts long ones."""
    joined: list[Range] = []
    for start, stop in clues:
        if joined and start - joined[-1][1] <= gap and stop - joined[-1][0] <= _LONGEST_CORE:
            start = joined.pop()[0]
        joined.append((start, stop))
    for start, stop in joined:
        yield from ((at, min(at + _LONGEST_CORE, stop)) for at in range(start, stop, _LONGEST_CORE))


def _plain(window: str, clue: int | None) -> str:
    """Expressions find the ends of words by spaces, and know only ASCII's hyphen. Positions stay as they are."""
    if clue == NUMBER and "_" in window:
        window = _BESIDE_A_NUMBER.sub(" ", window)
    if window.isascii():
        return window
    return _DASHES.sub("-", _SPACES.sub(" ", _UNSPACED_PHONE_LABEL.sub(" ☎", window)))


def _is_enough(score: float, least: float, text: str, start: int, stop: int, detector: Detector) -> bool:
    supported = min(max(round(score + CONTEXT_GAIN, 6), LEAST_WITH_CONTEXT), 1.0)
    return score >= least or (supported >= least and _is_supported(text, start, stop, detector))


def _is_supported(text: str, start: int, stop: int, detector: Detector) -> bool:
    if detector.layout and detector.layout.search(_plain(text[max(start - 3, 0) : stop + 1], detector.clue)):
        return True
    return bool(detector.context and detector.context.search(text, max(start - CONTEXT_REACH, 0), start))


def outside(spans: Iterable[Span], others: Sequence[Span], text: str) -> Iterator[Span]:
    """The words of the spans that are in none of the others, which must be in order and apart."""
    stops = [other.stop for other in others]
    for start, stop, kind in spans:
        at = bisect_right(stops, start)
        while start < stop:
            end = min(others[at].start, stop) if at < len(others) else stop
            if words := _WORDS.search(text, start, end):
                yield Span(*words.span(), kind)
            start = others[at].stop if at < len(others) else stop
            at += 1


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that overlap made one. It has the kind of the first, or of the longest of the first."""
    result: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.stop)):
        if result and span.start < result[-1].stop:
            result[-1] = result[-1]._replace(stop=max(span.stop, result[-1].stop))
        else:
            result.append(span)
    return result

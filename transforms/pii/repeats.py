"""Finds a value again where its record repeats it without the label that gave it away."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from calve.transforms.pii.kinds import ACCOUNT, ADDRESS, BIRTH_DATE, LICENSE, NATIONAL_ID, PASSPORT, PHONE, SECRET
from calve.transforms.pii.pieces import Piece
from calve.transforms.pii.windows import Span, merged

_KINDS = frozenset({ACCOUNT, ADDRESS, BIRTH_DATE, LICENSE, NATIONAL_ID, PASSPORT, PHONE, SECRET})
_SHORTEST = 6
_MOST_VALUES = 1000
"""Each costs one more reading of the record."""
_WORDS = re.compile(r"[^\W\d]+(?:[ -][^\W\d]+)*")
"""A password such as "secret" is also an everyday word."""
_GOES_ON_BEFORE, _GOES_ON_AFTER = re.compile(r"(?:[A-Za-z\d]|\d[.,])\Z"), re.compile(r"[A-Za-z\d]|[.,]\d")


def with_repeats(pieces: Sequence[Piece], found: Mapping[Piece, Sequence[Span]]) -> dict[Piece, list[Span]]:
    """The spans of those pieces of one record that have any."""
    values = {
        value: kind
        for piece in pieces
        for start, stop, kind in found.get(piece, ())
        if kind in _KINDS and len(value := piece.text[start:stop]) >= _SHORTEST and not _WORDS.fullmatch(value)
    }
    values = dict(islice(values.items(), _MOST_VALUES))
    spans = {piece: merged([*found.get(piece, ()), *_repeats(piece.text, values)]) for piece in dict.fromkeys(pieces)}
    return {piece: own for piece, own in spans.items() if own}


def _repeats(text: str, values: Mapping[str, str]) -> Iterator[Span]:
    for value, kind in values.items():
        stop = 0
        while (start := text.find(value, stop)) >= 0:
            stop = start + len(value)
            if not (_GOES_ON_BEFORE.search(text, max(start - 2, 0), start) or _GOES_ON_AFTER.match(text, stop)):
                yield Span(start, stop, kind)

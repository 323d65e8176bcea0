"""Gathers what patterns, labels, the user's recognizers and a model find in texts, less what is to be left alone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from calve.transforms.hub import ModelFiles
from calve.transforms.kernels.pii_clue_kinds import DISGUISE, WORD
from calve.transforms.pii.custom import Recognizer, custom_spans
from calve.transforms.pii.disguises import decoded, rejoined, unwrapped
from calve.transforms.pii.kinds import (
    CARD,
    DEFAULT_KINDS,
    DETECTORS,
    EMAIL,
    IBAN,
    IP,
    MODEL_KINDS,
    PATTERN_SCORE,
    SECRET,
    Detector,
    other_detectors,
)
from calve.transforms.pii.labels import clue_words, labelled_spans
from calve.transforms.pii.lookalikes import is_lookalike, is_plainly_no_identifier
from calve.transforms.pii.names import name_spans
from calve.transforms.pii.pieces import Piece
from calve.transforms.pii.values import AllowList, is_public_address
from calve.transforms.pii.windows import Clues, Span, by_row, cores, detected_spans, merged, outside

_VIEW_REACH, _LABEL_REACH = 160, 48


@dataclass(frozen=True)
class Search:
    kinds: Sequence[str] = DEFAULT_KINDS
    model: ModelFiles | None = None
    score: float = 0.5
    private_ips: bool = True
    spare_lookalikes: bool = True
    allow: Sequence[str] = ()
    recognizers: Sequence[Recognizer] = ()

    def spans(self, texts: pa.Array | pa.ChunkedArray) -> dict[int, list[Span]]:
        """For each text that has any: in order, and without overlaps."""
        return self.spans_in([Piece("", text or "") for text in texts.to_pylist()])

    def spans_in(self, pieces: Sequence[Piece], encoded: pa.Array | None = None) -> dict[int, list[Span]]:
        """The same for texts that each follow a lead. Positions count from the start of the text.

        A caller that has the pieces as an array saves the time to encode them.
        """
        texts = [lead + text for lead, text in pieces]
        clues, allowed = Clues(texts, clue_words(), encoded), AllowList(self.allow)
        found = self._as_written(texts, clues)
        for row, span in list(self._in_disguise(texts, clues, found)):
            found[row].append(span)
        result = {}
        for row in range(len(texts)) if self.model else found:
            text, spans, skip = texts[row], found[row], len(pieces[row].lead)
            if self.model:
                # A model often takes part of an email address for a name.
                names = name_spans(text, self.model, self.kinds, self.score)
                spans += self._real(outside(names, merged(spans), text), text)
            spans = merged(
                Span(max(start - skip, 0), stop - skip, kind)
                for start, stop, kind in spans
                if stop > skip and not allowed.allows(kind, text[start:stop])
            )
            if spans:
                result[row] = spans
        return result

    def _as_written(self, texts: Sequence[str], clues: Clues) -> dict[int, list[Span]]:
        found: dict[int, list[Span]] = defaultdict(list)
        for recognizer in self.recognizers:
            for row, span in custom_spans(recognizer, texts):
                found[row].append(span)
        detected = detected_spans(texts, clues, self._detectors(), self.score)
        labelled = labelled_spans(texts, clues.of(WORD), self.kinds) if self.score <= PATTERN_SCORE else {}
        for row in sorted({*detected, *labelled}):
            text = texts[row]
            spans = self._real(detected.get(row, ()), text)
            if spans := [*self._deciding(labelled.get(row, ()), text, spans), *spans]:
                # In scheme://user:password@host.com, what looks like an email address is not one.
                passwords = {span.stop for span in spans if span.kind == SECRET}
                found[row] += [s for s in spans if s.kind != EMAIL or text.find("@", s.start) not in passwords]
        return found

    def _deciding(self, labelled: Iterable[Span], text: str, detected: Sequence[Span]) -> list[Span]:
        """A label decides the kind of a value, unless the value has a checksum or an @ to show."""
        certain = {span[:2] for span in detected if span.kind in (CARD, IBAN, EMAIL)}
        return [
            span
            for span in labelled
            if span[:2] not in certain and not (self.spare_lookalikes and is_plainly_no_identifier(text, *span))
        ]

    def _in_disguise(
        self, texts: Sequence[str], clues: Clues, known: Mapping[int, Sequence[Span]]
    ) -> Iterator[tuple[int, Span]]:
        """Searches a view of the passage around each disguise."""
        places, views = [], []
        for row, disguises in by_row(clues.of(DISGUISE)).items():
            for start, stop in cores(sorted(disguises), _VIEW_REACH):
                offset = max(start - _VIEW_REACH, 0)
                places.append((row, offset, start - _LABEL_REACH, stop + _LABEL_REACH))
                views.append(decoded(texts[row][offset : stop + _VIEW_REACH]))
        for at in by_row(Clues([view.text for view in views], clue_words()).of(DISGUISE)):
            if (other := unwrapped(views[at])).changes:
                places.append(places[at])
                views.append(other)
            views[at] = rejoined(views[at])
        plain = [view.text if view.differs else "" for view in views]
        ends = {row: {span.stop: span for span in spans} for row, spans in known.items()}
        for at, spans in self._as_written(plain, Clues(plain, clue_words())).items():
            row, offset, least, most = places[at]
            for span in spans:
                start, stop = (offset + place for place in views[at].original(span.start, span.stop))
                # Further off, the passage's edge may have cut off a word that spares the value.
                if stop > least and start < most and not _joins_strangers(texts[row], start, stop, ends.get(row, {})):
                    yield row, Span(start, stop, span.kind)

    def _detectors(self) -> list[Detector]:
        others = [kind for kind in self.kinds if kind not in (*DEFAULT_KINDS, *MODEL_KINDS)]
        return [
            *(detector for detector in DETECTORS if detector.kind in self.kinds),
            *(other_detectors()[kind] for kind in others if kind in other_detectors()),
        ]

    def _real(self, spans: Iterable[Span], text: str) -> list[Span]:
        return [
            Span(start, stop, kind)
            for start, stop, kind in spans
            if not (self.spare_lookalikes and is_lookalike(kind, text, start, stop))
            and (self.private_ips or kind != IP or is_public_address(text[start:stop]))
        ]


def _joins_strangers(text: str, start: int, stop: int, known: Mapping[int, Span]) -> bool:
    """Whether a view made one value of a column of numbers, or of a whole value and the start of the next line."""
    first, *others = re.split(r"\n\s*", text[start:stop])
    if len(others) != 1:
        return bool(others)
    head = first.rstrip(" \t\r.")
    if start + len(head) not in known:
        return False
    is_cut_short = re.search(r"-\d{1,3}\Z", head) or re.match(r"\W*\d{3}", others[0])
    return len(re.findall(r"\w", head)) >= 10 or not is_cut_short

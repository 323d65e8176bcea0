"""Gathers what patterns, the user's recognizers and a model find in texts, less what is to be left alone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from calve.transforms.hub import ModelFiles
from calve.transforms.pii.custom import Recognizer, custom_spans
from calve.transforms.pii.kinds import DEFAULT_KINDS, DETECTORS, IP, MODEL_KINDS, Detector, other_detectors
from calve.transforms.pii.lookalikes import is_lookalike
from calve.transforms.pii.names import name_spans
from calve.transforms.pii.pieces import Piece
from calve.transforms.pii.values import AllowList, is_public_address
from calve.transforms.pii.windows import Span, find_spans, merged, outside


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
        found, allowed = find_spans(texts, self._detectors(), self.score), AllowList(self.allow)
        own: dict[int, list[Span]] = defaultdict(list)
        for recognizer in self.recognizers:
            for row, span in custom_spans(recognizer, texts.fill_null("").to_pylist()):
                own[row].append(span)
        result = {}
        for row in range(len(texts)) if self.model else found.keys() | own.keys():
            text = texts[row].as_py() or ""
            spans = [*own[row], *self._real(found.get(row, []), text)]
            if self.model:
                # A model often takes part of an email address for a name.
                names = name_spans(text, self.model, self.kinds, self.score)
                spans += self._real(outside(names, merged(spans), text), text)
            if spans := merged(span for span in spans if not allowed.allows(span.kind, text[span.start : span.stop])):
                result[row] = spans
        return result

    def spans_in(self, pieces: Sequence[Piece]) -> dict[int, list[Span]]:
        """The same for texts that each follow a lead. Positions count from the start of the text."""
        joined = [lead + text for lead, text in pieces]
        try:
            texts = pa.array(joined, pa.large_string())
        except UnicodeError:  # JSON can spell half a surrogate pair.
            texts = pa.array([text.encode(errors="replace").decode() for text in joined], pa.large_string())
        result = {}
        for row, spans in self.spans(texts).items():
            skip = len(pieces[row].lead)
            if own := [Span(max(start - skip, 0), stop - skip, kind) for start, stop, kind in spans if stop > skip]:
                result[row] = own
        return result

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

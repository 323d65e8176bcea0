"""Finds personal data and secrets, counts them by kind, and takes them out of the text or drops the document."""

import importlib.util
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from annotated_types import Interval

from calve.catalog.errors import UsageError, suggestion
from calve.transforms.contract import Prepared, stage
from calve.transforms.extras import require
from calve.transforms.option_marks import Mark
from calve.transforms.pii.custom import Kind, Recognizer, checked, custom_spans, entries
from calve.transforms.pii.find import Span, find_spans, merged
from calve.transforms.pii.kinds import DEFAULT_KINDS, DETECTORS, IP, other_detectors
from calve.transforms.pii.lookalikes import is_lookalike
from calve.transforms.pii.values import AllowList, is_public_address, pseudonym

VERSION = 1
SHORTEST_KEY = 8
Mode = Literal["redact", "pseudonymize", "drop", "count"]


@stage(reads=["text"], writes={"pii_count": ("long", "Values that `pii` found, of all its kinds.")})
def pii(
    batch: pa.Table,
    *,
    mode: Mode | None = None,
    key: Annotated[str | None, Mark.SECRET] = None,
    kinds: list[Kind] | None = None,
    score: Annotated[float, Interval(gt=0, le=1)] = 0.5,
    private_ips: bool = True,
    spare_lookalikes: bool = True,
    allow: Annotated[list[str] | Path | None, Mark.PRIVATE] = None,
    recognizers: Annotated[list[Recognizer] | None, Mark.PRIVATE] = None,
) -> dict[str, Any]:
    mode, texts = _mode(mode, key), batch["text"]
    counts = {kind: np.zeros(len(texts), np.int64) for kind in _all_kinds(kinds, recognizers)}
    found = spans_in(texts, kinds, score, private_ips, spare_lookalikes, allow, recognizers)
    for row, spans in found.items():
        for span in spans:
            counts[span.kind][row] += 1
    total = sum(counts.values())
    result: dict[str, Any] = {"pii_count": total, **{_column(kind): column for kind, column in counts.items()}}
    if mode == "drop":
        result["filter_reason"] = pc.if_else(total > 0, "pii", None)
    elif mode != "count":
        key = key if mode == "pseudonymize" else None
        changed = pa.array([_rewritten(texts[row].as_py(), found[row], key) for row in sorted(found)], texts.type)
        result["text"] = pc.replace_with_mask(texts.combine_chunks(), pa.array(total > 0), changed)
    return result


def prepare(
    mode: Mode | None,
    key: str | None,
    kinds: list[str] | None,
    allow: list[str] | Path | None,
    recognizers: list[Recognizer] | None,
) -> Prepared:
    if importlib.util.find_spec("presidio_analyzer") is None:  # Importing it would take over a second.
        require("presidio_analyzer", extra="pii", purpose="The pii stage")
    mode = _mode(mode, key)
    if mode == "pseudonymize" and len(key or "") < SHORTEST_KEY:
        raise UsageError(
            f'Pseudonyms need a `key` of at least {SHORTEST_KEY} characters, as in key: "${{PII_KEY}}". '
            "Make one with `openssl rand -hex 32`, and keep it."
        )
    recognizers = [checked(recognizer) for recognizer in recognizers or []]
    own = [recognizer["kind"] for recognizer in recognizers]
    for kind in kinds or []:
        if kind not in (*DEFAULT_KINDS, *own) and kind not in other_detectors():
            begun = [known for known in DEFAULT_KINDS if kind in known.split("_")]
            hint = suggestion(begun[0] if begun else kind, [*DEFAULT_KINDS, *other_detectors()])
            raise UsageError(f"There is no kind '{kind}'. {hint}")
    if not (every := _all_kinds(kinds, recognizers)):
        raise UsageError("`kinds` is empty, so the stage would find nothing. Name some, or leave the option out.")
    if "COUNT" in every:
        raise UsageError("A kind cannot be named COUNT: pii_count is the total. Choose another name.")
    writes: dict[str, Any] = {_column(kind): ("long", f"Values of the kind {kind} that `pii` found.") for kind in every}
    if mode != "count":
        writes["filter_reason" if mode == "drop" else "text"] = "string"
    return Prepared(writes=writes, options={"allow": entries(allow or []), "recognizers": recognizers})


def spans_in(
    texts: pa.Array | pa.ChunkedArray,
    kinds: Collection[str] | None = None,
    score: float = 0.5,
    private_ips: bool = True,
    spare_lookalikes: bool = True,
    allow: Sequence[str] | Path | None = None,
    recognizers: Sequence[Recognizer] | None = None,
) -> dict[int, list[Span]]:
    """What the stage acts on, for each text that has any: in order, and without overlaps."""
    kinds = DEFAULT_KINDS if kinds is None else kinds
    detectors = [detector for detector in DETECTORS if detector.kind in kinds]
    others = [kind for kind in kinds if kind not in DEFAULT_KINDS]
    detectors += [other_detectors()[kind] for kind in others if kind in other_detectors()]
    own: dict[int, list[Span]] = defaultdict(list)
    for recognizer in recognizers or []:
        for row, span in custom_spans(recognizer, texts.fill_null("").to_pylist()):
            own[row].append(span)
    found, allowed = find_spans(texts, detectors, score), AllowList(entries(allow or []))
    result = {}
    for row in found.keys() | own.keys():
        text = texts[row].as_py()
        built_in = [
            Span(start, stop, kind)
            for start, stop, kind in found.get(row, [])
            if not (spare_lookalikes and is_lookalike(kind, text, start, stop))
            and (private_ips or kind != IP or is_public_address(text[start:stop]))
        ]
        spans = [*own[row], *built_in]
        if spans := merged(span for span in spans if not allowed.allows(span.kind, text[span.start : span.stop])):
            result[row] = spans
    return result


def _mode(mode: Mode | None, key: str | None) -> Mode:
    return mode or ("redact" if key is None else "pseudonymize")


def _all_kinds(kinds: Sequence[str] | None, recognizers: Sequence[Recognizer] | None) -> list[str]:
    own = [recognizer["kind"] for recognizer in recognizers or []]
    return list(dict.fromkeys([*(DEFAULT_KINDS if kinds is None else kinds), *own]))


def _column(kind: str) -> str:
    return f"pii_{kind.lower()}"


def _rewritten(text: str, spans: Sequence[Span], key: str | None) -> str:
    pieces: list[str] = []
    done = 0
    for start, stop, kind in spans:
        pieces += text[done:start], f"<{kind}>" if key is None else pseudonym(kind, text[start:stop], key)
        done = stop
    return "".join([*pieces, text[done:]])

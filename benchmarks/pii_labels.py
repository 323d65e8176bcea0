"""Precision and recall of `pii` on labelled texts, by kind, beside Presidio's engine with the same model or none."""

import argparse
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa
from common import print_table
from peer_presidio import engine, spans_of

from calve.transforms.hub import find_model
from calve.transforms.pii.kinds import DEFAULT_KINDS, LOCATION, PERSON
from calve.transforms.pii.search import Search
from calve.transforms.pii.windows import Span
from calve.transforms.readers.records import read_records

LABELS = {"US_SSN": "NATIONAL_ID", "GPE": LOCATION, "US_DRIVER_LICENSE": "LICENSE_NUMBER"}


def scores(found: Iterable[Sequence[Span]], truth: Iterable[Sequence[Span]], kinds: Sequence[str]) -> list[str]:
    """A span is right if it overlaps a labelled one of its kind, and a label is found if spans cover half of it."""
    counts: Counter[tuple[str, str]] = Counter()
    for spans, labels in zip(found, truth, strict=True):
        for span in spans:
            # The labels do not mark the places within an address, so a place there is right too.
            right = {span.kind, "STREET_ADDRESS"} if span.kind == LOCATION else {span.kind}
            counts[span.kind, "spans"] += 1
            counts[span.kind, "right"] += any(
                a < span.stop and span.start < b and kind in right for a, b, kind in labels
            )
        for start, stop, kind in labels:
            covered = {at for span in spans if span.kind == kind for at in range(span.start, span.stop)}
            counts[kind, "labels"] += 1
            counts[kind, "found"] += 2 * len(covered.intersection(range(start, stop))) >= stop - start

    def share(kind: str, part: str, whole: str) -> str:
        return f"{counts[kind, part] / counts[kind, whole]:.3f}" if counts[kind, whole] else "-"

    return [f"{share(kind, 'right', 'spans')} / {share(kind, 'found', 'labels')}" for kind in kinds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path, help="presidio-research's synthetic data set, as JSON Lines")
    parser.add_argument("--model", help="as for the stage")
    parser.add_argument("--texts", type=int, help="use only this many")
    options = parser.parse_args()
    records = [record.fields for record in read_records(options.labelled)][: options.texts]
    texts = [record["full_text"] for record in records]
    truth = [
        [
            Span(s["start_position"], s["end_position"], LABELS.get(s["entity_type"], s["entity_type"]))
            for s in r["spans"]
        ]
        for r in records
    ]
    model = find_model(options.model, Path()) if options.model else None
    search = Search([*DEFAULT_KINDS, *((PERSON, LOCATION) if model else ())], model)
    labels = Counter(span.kind for spans in truth for span in spans)
    kinds = [kind for kind in search.kinds if kind in labels]
    search.spans(pa.array(texts[:20]))
    started = time.process_time()
    ours = search.spans(pa.array(texts))
    speed = sum(len(text.encode()) for text in texts) / 1e3 / (time.process_time() - started)
    analyzer = engine(model.path if model else None)
    theirs = [spans_of(analyzer, text) for text in texts]
    columns = [scores([ours.get(row, []) for row in range(len(texts))], truth, kinds)]
    columns += [
        scores([[s for s, score in row if score >= least] for row in theirs], truth, kinds) for least in (0.5, 0.4)
    ]
    print(f"Precision / recall on {len(texts)} texts. calve reads {speed:.1f} KB per CPU-second.\n")
    print_table(
        ["Kind", "Labels", "calve", "Presidio, score 0.5", "Presidio, score 0.4"],
        zip(kinds, map(labels.get, kinds), *columns, strict=True),
    )


if __name__ == "__main__":
    main()

"""How many of the spans that Presidio finds in whole texts `pii` finds in its windows, and how much faster it is."""

import os
import time
from collections.abc import Mapping, Sequence

import pyarrow as pa
from common import arguments, machine, megabytes, print_table, real_texts
from peer_presidio import engine, other_national_ids, spans_of

from calve.transforms.pii.kinds import DEFAULT_KINDS, PHONE
from calve.transforms.pii.search import Search
from calve.transforms.pii.windows import Span
from calve.transforms.stages.pii import pii


def hits(expected: Sequence[tuple[int, Span]], found: Mapping[int, Sequence[Span]]) -> int:
    """A span is found if one of calve's overlaps it: the two may differ by a bracket, or by a URL before an address."""
    return sum(any(a < span.stop and span.start < b for a, b, _ in found.get(row, [])) for row, span in expected)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--every", type=int, default=1, help="use only every Nth text")
    options = parser.parse_args()
    texts = real_texts(options.data)[:: options.every]
    batch, size = pa.table({"text": texts}), megabytes(texts)
    analyzer, national = engine(), other_national_ids()
    pii(batch.slice(0, 500))
    started = time.process_time()
    pii(batch)
    ours = size / (time.process_time() - started)
    started = time.process_time()
    theirs = [spans_of(analyzer, text) for text in texts]
    peer = size / (time.process_time() - started)
    scored = [(row, *found) for row, text in enumerate(texts) for found in theirs[row] + spans_of(national, text)]

    groups = {kind: [(row, s) for row, s, score in scored if s.kind == kind and score >= 0.5] for kind in DEFAULT_KINDS}
    groups = {kind: spans for kind, spans in groups.items() if spans}
    groups["All"] = [span for spans in groups.values() for span in spans]
    everything, default = Search(spare_lookalikes=False).spans(batch["text"]), Search().spans(batch["text"])
    rows = [(kind, len(spans), hits(spans, everything), hits(spans, default)) for kind, spans in groups.items()]
    phones = [(row, span) for row, span, _ in scored if span.kind == PHONE]
    rows.append(("Phones at 0.4; calve at 0.5", len(phones), hits(phones, everything), hits(phones, default)))
    lower = [
        hits(phones, Search([PHONE], score=0.4, spare_lookalikes=spare).spans(batch["text"])) for spare in (False, True)
    ]
    rows.append(("Phones, both at 0.4", len(phones), lower[0], lower[1]))
    print(f"{len(texts)} texts, {size:.1f} MB; {machine()}, load {os.getloadavg()[0]:.1f}\n")
    print_table(["Kind", "Presidio", "Found", "Found and not spared as a lookalike"], rows)
    print(f"MB per CPU-second: calve {ours:.1f}, Presidio {peer:.3f}; {ours / peer:.0f} times as fast")


if __name__ == "__main__":
    main()

"""Fails a run whose sources are damaged, or hold more bad records than they allow.

It fails as soon as that is sure. What was read to its end by then has a receipt, whatever the source allows.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow.compute as pc

from calve.catalog.counting import amount
from calve.catalog.errors import CalveError
from calve.catalog.quoting import field_name, quoted
from calve.jobs.sources.plan import PlannedSource
from calve.jobs.tasks.ingest import Allowance
from calve.tables.files import read_file
from calve.tables.receipts import Receipt
from calve.transforms.readers.raw import DAMAGED_FILE

_ALLOWED_COUNT, _ALLOWED_SHARE = 100, 0.05
_LISTED = 5
_MAY_QUOTE = ("invalid_value", "invalid_utf8", "damaged_pdf", "damaged_epub", "damaged_warc_record")


def allowance_of(source: PlannedSource) -> Allowance:
    """A share of the records is no limit until they have all been counted."""
    most = source.max_bad_records
    is_known = most is not None and (isinstance(most, int) or most == 0) and not source.salvage
    return Allowance(source.salvage, (most or 0) if is_known else math.inf)


def bad_record_check(sources: Sequence[PlannedSource]) -> Callable[[int, Receipt], None]:
    """For the receipts of the ingest tasks of these sources, in any order."""
    tasks = Counter(source.name for source in sources)
    done: dict[str, dict[int, Receipt]] = defaultdict(dict)
    bad: dict[str, Counter[str]] = defaultdict(Counter)

    def check(at: int, receipt: Receipt) -> None:
        source, name = sources[at], sources[at].name
        done[name][at] = receipt
        for tally in receipt.records:
            bad[name].update(tally["dropped"])
        is_whole = len(done[name]) == tasks[name] and not receipt.is_partial
        if not source.salvage and (is_whole or allowance_of(source).is_exceeded(bad[name])):
            _judge(source, [done[name][each] for each in sorted(done[name])], bad[name], is_whole)

    return check


def _judge(source: PlannedSource, receipts: Sequence[Receipt], bad: Counter[str], is_whole: bool) -> None:
    tallies = [tally for receipt in receipts for tally in receipt.records]
    salvage = "give --salvage or the source `salvage: true`"
    if bad[DAMAGED_FILE]:
        rows = _first_rows(receipts, DAMAGED_FILE)
        shown = quoted if source.options.plugins else str  # A plug-in's words may quote a document.
        lines = [f"Cannot read {row['origin'].rpartition(':')[0]} {shown(_detail(row))}." for row in rows]
        more = [f"And {amount(bad[DAMAGED_FILE] - len(rows), 'more files')}."] if bad[DAMAGED_FILE] > len(rows) else []
        advice = f"Mend source '{source.name}', or to keep all that could be read, {salvage}."
        unread = [] if is_whole else ["The rest of the source was not read."]
        raise CalveError("\n".join([*lines, *more, *unread, advice]))
    count = sum(tally["records"] for tally in tallies)
    allowed = source.max_bad_records
    if allowed is None:
        allowed = max(_ALLOWED_COUNT, int(_ALLOWED_SHARE * count))
    elif isinstance(allowed, float):
        allowed = int(allowed * count)
    if bad.total() > allowed:
        reason = bad.most_common(1)[0][0]
        reasons = ", ".join(f"{name} {number:,}" for name, number in bad.most_common())
        examples = [f"  {row['origin']}: {reason}: {_detail(row)}" for row in _first_rows(receipts, reason)]
        total = amount(bad.total(), "bad records")
        read = f"{count:,}" if is_whole else f"the {count:,} read so far"
        summary = f"Source '{source.name}' has {total} of {read} ({reasons}), and allows {allowed:,}."
        advice = f"Check its `fields`, raise its `max_bad_records`, or to allow any number, {salvage}."
        raise CalveError("\n".join([summary, *examples, advice]))


def _first_rows(receipts: Sequence[Receipt], reason: str) -> list[dict[str, Any]]:
    def rows() -> Iterator[dict[str, Any]]:
        for file in (file for receipt in receipts if reason in receipt.dropped for file in receipt.files):
            table = read_file(file.path, ["origin", "filter_reason", "metadata"])
            yield from table.filter(pc.equal(table["filter_reason"], reason)).slice(0, _LISTED).to_pylist()

    return [row for _, row in zip(range(_LISTED), rows(), strict=False)]


def _detail(row: dict[str, Any]) -> str:
    metadata = json.loads(row["metadata"])
    if row["filter_reason"] in ("missing_text", "text_not_a_string", "invalid_chat") or "error" not in metadata:
        return f"its fields are {', '.join(map(field_name, list(metadata)[:20])) or 'none'}"
    # These are in another library's words.
    return quoted(metadata["error"]) if row["filter_reason"] in _MAY_QUOTE else str(metadata["error"])

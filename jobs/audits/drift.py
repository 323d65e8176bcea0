"""Finds the signals whose distribution in a source has moved between two snapshots.

New documents are compared with the source as it was, so that a small bad crawl is not lost among the good ones.
Documents that both snapshots keep are compared with themselves, which shows a change in how they are measured.

Drift is the largest difference between two samples in the share that lies at or below any value (Kolmogorov and
Smirnov's distance), or for text in the share of any label. It counts when it is over the limit, and is also more than
chance gives samples of these sizes: P(distance > d) <= 2 exp(-2 d^2 nm / (n + m)), with Bonferroni's correction.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.quoting import quoted
from calve.jobs.audits.plan import VERDICT
from calve.jobs.tasks.audit_shards import Samples

FALSE_ALARMS = 0.001
"""The most that an audit fails, over all its sources and signals, on documents drawn from an unchanged source."""


@dataclass(frozen=True)
class Drift:
    source: str
    is_new: bool
    documents: int
    signal: str
    distance: float
    how: str


@dataclass(frozen=True)
class Shift:
    distance: float
    how: str
    sizes: tuple[int, int]
    labels: int = 1

    def is_beyond_chance(self, tests: int) -> bool:
        n, m = self.sizes
        return self.distance > math.sqrt(math.log(2 * tests * self.labels / FALSE_ALARMS) * (n + m) / (2 * n * m))


def measure_drift(samples: Iterable[tuple[str, int, Samples]], signals: Sequence[str], limit: float) -> list[Drift]:
    """By source, and then the largest first."""
    found = [
        (Drift(name, is_new, documents, signal, shift.distance, shift.how), shift)
        for name, is_new, documents, old, new in _comparisons(samples)
        for signal in signals
        if is_new or signal != VERDICT
        for shift in _shifts(old, new, signal)
    ]
    drifts = [drift for drift, shift in found if shift.distance > limit and shift.is_beyond_chance(len(found))]
    return sorted(drifts, key=lambda drift: (drift.source, not drift.is_new, -drift.distance))


def _comparisons(samples: Iterable[tuple[str, int, Samples]]) -> Iterator[tuple[str, bool, int, pa.Table, pa.Table]]:
    for name, count, (was, now, added) in samples:
        yield name, True, count, was, added
        was, now = was.filter(was["is_valid"]), now.filter(now["is_valid"])
        was, now = was.filter(pc.is_in(was["id"], now["id"])), now.filter(pc.is_in(now["id"], was["id"]))
        yield name, False, 0, was, now


def _shifts(old: pa.Table, new: pa.Table, signal: str) -> Iterator[Shift]:
    values = [rows[signal].filter(_is_known(rows[signal])) for rows in (old, new)]
    if all(map(len, values)):
        is_ordered = not (pa.types.is_string(values[0].type) or pa.types.is_boolean(values[0].type))
        yield ordered_shift(*(each.to_numpy() for each in values)) if is_ordered else label_shift(*values)
    # A dropped document lacks the later signals, but a kept one that lacks them is news.
    known = [_is_known(rows[signal].filter(rows["is_valid"])) for rows in (old, new)]
    if all(map(len, known)):
        was, now = (1 - pc.sum(each).as_py() / len(each) for each in known)
        yield Shift(abs(now - was), f"missing in {was:.0%} -> {now:.0%}", (len(known[0]), len(known[1])))


def _is_known(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.invert(pc.is_null(values, nan_is_null=True))


def ordered_shift(old: np.ndarray[Any, Any], new: np.ndarray[Any, Any]) -> Shift:
    old, new = np.sort(old), np.sort(new)
    points = np.unique(np.concatenate([old, new]))
    was, now = (np.searchsorted(values, points, side="right") / len(values) for values in (old, new))
    at = int(np.argmax(abs(now - was)))
    point = f"{points[at]:.4g}" if points.dtype.kind == "f" else quoted(points[at])
    if now[at] > was[at]:
        how = f"at most {point} in {was[at]:.0%} -> {now[at]:.0%}"
    else:
        how = f"above {point} in {1 - was[at]:.0%} -> {1 - now[at]:.0%}"
    return Shift(float(abs(now[at] - was[at])), how, (len(old), len(new)))


def label_shift(old: pa.ChunkedArray, new: pa.ChunkedArray) -> Shift:
    was, now = (
        {each["values"]: each["counts"] / len(values) for each in pc.value_counts(values).to_pylist()}
        for values in (old, new)
    )
    gains = {label: now.get(label, 0) - was.get(label, 0) for label in sorted({*was, *now})}
    label = max(gains, key=lambda each: (round(abs(gains[each]), 9), gains[each]))
    how = f"{quoted(repr(str(label)[:40]))} in {was.get(label, 0):.0%} -> {now.get(label, 0):.0%}"
    return Shift(abs(gains[label]), how, (len(old), len(new)), len(gains))

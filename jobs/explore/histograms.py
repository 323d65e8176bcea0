"""How a signal is spread, over a range that shows both the documents and the threshold."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

from calve.jobs.explore.trial_database import TrialDatabase
from calve.sql.conditions import Threshold

_BINS = 40
_TAILS = [0.005, 0.5, 0.995]
_MARGIN = 0.25
"""Of the range, beyond a threshold: room to loosen it."""
_SKEW = 12
"""A count is drawn on a logarithmic axis if the range is this many times its median."""
_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Bin:
    number: int
    documents: int
    mean: float


@dataclass(frozen=True)
class Histogram:
    measure: str
    low: float
    high: float
    scale: str
    """`linear`, `log` for large counts, or `steps` for small ones, each of which has a bin."""
    is_whole: bool
    bin_count: int
    bins: Sequence[Bin]
    """Those that are not empty. The first and the last also hold what lies beyond them."""
    threshold: Threshold | None

    @property
    def shift(self) -> float:
        """Among steps, a threshold runs beside its value, on the side that leaves the value where it belongs."""
        if self.scale != "steps" or self.threshold is None or self.threshold.value % 1:
            return 0
        return -0.5 if self.threshold.operator in ("<", ">=") else 0.5

    @property
    def threshold_position(self) -> float:
        """From 0 to 1."""
        ends = self.low, self.high, (self.threshold.value + self.shift if self.threshold else self.low)
        low, high, at = (math.log1p(end) if self.scale == "log" else end for end in ends)
        return (at - low) / (high - low)

    def drops(self, value: float) -> bool:
        return self.threshold is not None and bool(_OPERATORS[self.threshold.operator](value, self.threshold.value))


def histogram(
    database: TrialDatabase, rows: str, column: str, measure: str, bound: Threshold | None
) -> Histogram | None:
    """None if `column`, which is SQL over the table `rows`, has no finite value."""
    values = f"(SELECT x FROM (SELECT TRY_CAST({column} AS DOUBLE) AS x FROM {rows}) WHERE abs(x) < 1e150)"
    ((quantiles, is_whole),) = database.rows(f"SELECT quantile_disc(x, {_TAILS}), bool_and(x = floor(x)) FROM {values}")
    if quantiles is None or (bound and not abs(bound.value) < 1e150):
        return None
    low, high, scale = _axis(quantiles, bound.value if bound else None, is_whole)
    count = round(high - low) if scale == "steps" else _BINS
    scaled = "ln(1 + greatest({}, 0))" if scale == "log" else "({})::DOUBLE"
    at, start, stop = (scaled.format(each) for each in ("x", repr(low), repr(high)))
    number = f"least(greatest(floor(({at} - {start}) / ({stop} - {start}) * {count}), 0), {count - 1})::INTEGER"
    found = database.rows(f"SELECT {number}, count(*), avg(x) FROM {values} GROUP BY 1 ORDER BY 1")
    bins = [Bin(number, documents, float(f"{mean:.9g}")) for number, documents, mean in found]
    return Histogram(measure, low, high, scale, is_whole, count, bins, bound)


def _axis(quantiles: Sequence[float], mark: float | None, is_whole: bool) -> tuple[float, float, str]:
    least, median, most = quantiles
    low, high = (least, most) if mark is None else (min(least, mark), max(most, mark))
    if is_whole and low >= 0 and high > max(_SKEW * median, _BINS):
        return math.floor(low / 2), high * 2, "log"
    margin = _MARGIN * (high - low) or abs(high) / 2 or 1
    if mark is not None or low == high:
        around = low if mark is None else mark
        floor, ceiling = 0 if low >= 0 else -math.inf, 1 if low >= 0 and high <= 1 and not is_whole else math.inf
        low, high = max(min(low, around - margin), floor), min(max(high, around + margin), ceiling)
    if is_whole and high - low < _BINS:
        return math.floor(low) - 0.5, max(math.ceil(high), math.floor(low) + 4) + 0.5, "steps"
    return low, high, "linear"

"""Places an ablation's curves and intervals in drawings of 100 by 100."""

from dataclasses import dataclass

from calve.jobs.evidence.results import Ablation, Estimate

_LEFT_OUT = 1
"""The first point is far above the others, and would press them together."""


@dataclass(frozen=True)
class Curves:
    low: float
    high: float
    lines: list[str]
    """Each arm's points, as SVG writes them."""


def curves_of(ablation: Ablation, name: str) -> Curves:
    curves = [arm.curves[name][_LEFT_OUT:] for arm in ablation.arms]
    low, high = min(map(min, curves)), max(map(max, curves))

    def point(at: int, value: float) -> str:
        return f"{100 * at / (len(curves[0]) - 1):.1f},{96 - 92 * (value - low) / (high - low or 1):.1f}"

    return Curves(low, high, [" ".join(point(*each) for each in enumerate(curve)) for curve in curves])


def span_of(ablation: Ablation, estimate: Estimate) -> list[float]:
    """Its low end, mean and high end. Nought is in the middle, and all of an ablation's have one scale."""
    every = [one for each in ablation.comparisons for one in (each.difference, *each.differences.values())]
    reach = max(max(abs(each.low), abs(each.high)) for each in every) or 1
    return [round(50 + 48 * value / reach, 2) for value in (estimate.low, estimate.mean, estimate.high)]

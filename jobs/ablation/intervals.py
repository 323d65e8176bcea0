"""Student's t over the seeds. Two arms share each seed's weights and draw, so they are compared seed by seed."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from calve.jobs.evidence.results import Estimate

_ERROR, _POWER = 0.05, 0.8


def estimate(values: Sequence[float], comparisons: int = 1) -> Estimate:
    """Of so many `comparisons`, all hold together with 95%, by Bonferroni's bound."""
    mean, margin = float(np.mean(values)), _critical(len(values), comparisons) * _standard_error(values)
    return Estimate(mean, mean - margin, mean + margin)


def differences(first: Sequence[float], second: Sequence[float]) -> list[float]:
    return [other - one for one, other in zip(first, second, strict=True)]


def detectable(first: Sequence[float], second: Sequence[float], comparisons: int = 1) -> float:
    """Arms with the same runs have no spread between them. Then it is what the spread of the seeds would hide."""
    error = _standard_error(differences(first, second)) or _standard_error(first) * 2**0.5
    return (_critical(len(first), comparisons) + float(stdtrit(len(first) - 1, _POWER))) * error


def _critical(count: int, comparisons: int) -> float:
    return float(stdtrit(count - 1, 1 - _ERROR / comparisons / 2))


def _standard_error(values: Sequence[float]) -> float:
    return float(np.std(values, ddof=1) / len(values) ** 0.5)

"""What all the models that `calve train` makes have in common."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

RECORD = "training.json"
POSITIVE, NEGATIVE = "positive", "negative"
SIGNIFICANCE = 0.01
"""The share of models that learned nothing and still pass as better than chance."""
Floats = npt.NDArray[np.float64]


@dataclass(frozen=True)
class Examples:
    texts: Sequence[str]
    targets: Floats
    """Scores, or 1 for a positive and 0 for a negative."""
    is_score: bool

    def picked(self, mask: npt.NDArray[np.bool_]) -> "Examples":
        return Examples([self.texts[at] for at in np.flatnonzero(mask).tolist()], self.targets[mask], self.is_score)


def p_value(examples: Examples, predicted: Floats) -> float:
    """The chance that guesses would rank the examples as well. For two labels, this is Mann and Whitney's test."""
    from scipy.stats import kendalltau

    if np.ptp(examples.targets) == 0 or np.ptp(predicted) == 0:
        return 1.0
    return float(kendalltau(examples.targets, predicted, alternative="greater").pvalue)


def figures(examples: Examples, predicted: Floats) -> dict[str, float | None]:
    """None for a figure that these examples leave undefined."""
    from scipy.stats import rankdata

    truth = examples.targets
    if examples.is_score:
        is_varied = truth.std() > 0 and predicted.std() > 0
        return {
            "rmse": float(np.sqrt(np.mean((predicted - truth) ** 2))),
            "pearson": float(np.corrcoef(predicted, truth)[0, 1]) if is_varied else None,
            "spearman": float(np.corrcoef(rankdata(predicted), rankdata(truth))[0, 1]) if is_varied else None,
        }
    actual, called = truth > 0, predicted >= 0.5
    positives, hits = int(actual.sum()), int((actual & called).sum())
    pairs, rank_sum = positives * (len(truth) - positives), rankdata(predicted)[actual].sum()
    return {
        "auc": float((rank_sum - positives * (positives + 1) / 2) / pairs) if pairs else None,
        "accuracy": float((actual == called).mean()),
        "precision": hits / int(called.sum()) if called.any() else None,
        "recall": hits / positives if positives else None,
    }

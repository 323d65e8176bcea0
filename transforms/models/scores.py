"""Turns a classifier's logits into a document's score."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from calve.catalog.errors import UsageError, suggestion
from calve.transforms.api.models import Output
from calve.transforms.models.torch_model import Transformer

Combine = Literal["mean", "max"]


@dataclass(frozen=True)
class Scoring:
    labels: tuple[str, ...]
    activation: Literal["none", "sigmoid", "softmax"]
    chosen: int | None
    """The label that is scored. With none, it is the likeliest."""
    combine: Combine

    def __call__(self, output: Output) -> tuple[float | None, str | None]:
        """The score and the likeliest label. Neither, for a text without tokens."""
        if not output.value:
            return None, None
        values: Any = np.array([window["logits"] for window in output.value])
        if self.activation == "sigmoid":
            values = np.exp(-np.logaddexp(0, -values))
        elif self.activation == "softmax":
            values = np.exp(values - np.logaddexp.reduce(values, axis=1, keepdims=True))
        weights = [window["tokens"] for window in output.value]
        whole = values.max(axis=0) if self.combine == "max" else np.average(values, axis=0, weights=weights)
        best = int(whole.argmax())
        return float(whole[best if self.chosen is None else self.chosen]), self.labels[best]


def scoring_of(model: Transformer, label: str | None, combine: Combine) -> Scoring:
    config = model.files.read_json("config.json")
    named = config.get("id2label") or {str(at): f"LABEL_{at}" for at in range(config.get("num_labels", 2))}
    labels = tuple(str(named[str(at)]) for at in range(len(named)))
    if label is not None and label not in labels:
        raise UsageError(f"'{model.name}' has no label '{label}'. {suggestion(label, labels)}")
    chosen = labels.index(label) if label is not None else len(labels) - 1 if len(labels) <= 2 else None
    problem = config.get("problem_type")
    if problem == "multi_label_classification":
        return Scoring(labels, "sigmoid", chosen, combine)
    return Scoring(labels, "none" if problem == "regression" or len(labels) == 1 else "softmax", chosen, combine)

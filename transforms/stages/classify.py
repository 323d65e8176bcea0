"""Scores each text with a Hugging Face classifier or regressor."""

from functools import partial
from typing import Any

from calve.tables.columns import Column
from calve.transforms.api.context import Context
from calve.transforms.api.models import Output
from calve.transforms.models import transformer
from calve.transforms.models.inference import Inference
from calve.transforms.models.scores import Combine, Scoring, scoring_of
from calve.transforms.models.transformer import Count, Length, find_transformer

VERSION = 1
settings = transformer.settings


def classify(
    context: Context,
    *,
    model: str,
    label: str | None = None,
    max_tokens: Length | None = None,
    windows: Count = 1,
    combine: Combine = "mean",
) -> Inference:
    found = find_transformer(model, context, "classify", max_tokens, windows)
    scoring = scoring_of(found, label, combine)
    chosen = "its likeliest label" if scoring.chosen is None else f"the label {scoring.labels[scoring.chosen]}"
    meaning = "The value" if scoring.activation == "none" else f"The probability of {chosen}"
    writes = [Column(f"{context.column}_score", "double", f"{meaning}, by {found.name}.")]
    if len(scoring.labels) > 1:
        writes.append(Column(f"{context.column}_label", "string", f"The likeliest label, by {found.name}."))
    return Inference(found, writes=tuple(writes), rows=partial(_rows, scoring, [column.name for column in writes]))


def _rows(scoring: Scoring, names: list[str], output: Output) -> list[dict[str, Any]]:
    return [dict(zip(names, scoring(output), strict=False))]

"""How likely the worst part of a text is to be toxic."""

from functools import partial
from typing import Any

from calve.tables.columns import Column
from calve.transforms.api.context import Context
from calve.transforms.api.models import Output
from calve.transforms.models import transformer
from calve.transforms.models.inference import Inference
from calve.transforms.models.scores import Scoring, scoring_of
from calve.transforms.models.torch_model import ALL_WINDOWS
from calve.transforms.models.transformer import Count, Length, find_transformer

VERSION = 2
settings = transformer.settings


def toxicity(
    context: Context,
    *,
    model: str = "unitary/toxic-bert",
    label: str = "toxic",
    max_tokens: Length | None = None,
    windows: Count | None = None,
) -> Inference:
    found = find_transformer(model, context, "classify", max_tokens, windows or ALL_WINDOWS)
    column = Column("toxicity", "double", "The probability that the text is toxic, in the worst window that was read.")
    return Inference(found, writes=(column,), rows=partial(_rows, scoring_of(found, label, "max")))


def _rows(scoring: Scoring, output: Output) -> list[dict[str, Any]]:
    return [{"toxicity": scoring(output)[0]}]

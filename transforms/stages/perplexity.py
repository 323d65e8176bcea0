"""How surprising a text is to a causal language model."""

import math
from functools import partial
from typing import Any

from calve.tables.columns import Column
from calve.transforms.api.context import Context
from calve.transforms.api.models import Output
from calve.transforms.models import transformer
from calve.transforms.models.inference import Inference
from calve.transforms.models.transformer import Count, Length, find_transformer

VERSION = 1
settings = transformer.settings


def perplexity(
    context: Context, *, model: str = "openai-community/gpt2", max_tokens: Length | None = None, windows: Count = 1
) -> Inference:
    found = find_transformer(model, context, "perplexity", max_tokens, windows)
    column = Column(context.column, "double", f"Perplexity under {found.name}. NULL for a text of under two tokens.")
    return Inference(found, writes=(column,), rows=partial(_rows, column.name))


def _rows(column: str, output: Output) -> list[dict[str, Any]]:
    # A window's first token is given, not predicted.
    predicted = sum(window["tokens"] - 1 for window in output.value)
    return [{column: math.exp(sum(window["loss"] for window in output.value) / predicted) if predicted else None}]

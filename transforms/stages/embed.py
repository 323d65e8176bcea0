"""Each text's embedding, as a column."""

from typing import Any

from calve.tables.columns import Column
from calve.transforms.api.context import Context
from calve.transforms.api.models import Output
from calve.transforms.models import transformer
from calve.transforms.models.inference import Inference
from calve.transforms.models.transformer import Count, Length, find_transformer

VERSION = 1
DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
settings = transformer.settings


def embed(
    context: Context,
    *,
    model: str = DEFAULT_MODEL,
    prefix: str = "",
    max_tokens: Length | None = None,
    windows: Count = 1,
) -> Inference:
    found = find_transformer(model, context, "embed", max_tokens, windows, prefix)
    return Inference(
        found, writes=(Column("embedding", "list<float>", "The text's embedding, of length 1."),), rows=_rows
    )


def _rows(output: Output) -> list[dict[str, Any]]:
    return [{"embedding": output.vector}]

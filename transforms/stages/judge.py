"""Has a language model answer a rubric about each document, in typed columns."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from calve.catalog.errors import UsageError
from calve.tables.columns import Column
from calve.transforms.api.context import Context
from calve.transforms.api.models import Output
from calve.transforms.models import llm
from calve.transforms.models.backends import find_backend
from calve.transforms.models.inference import Inference
from calve.transforms.models.llm import Address, Key, Llm, Sampling, Temperature
from calve.transforms.models.prompts import read_prompt
from calve.transforms.models.rubric import as_columns, column_type, read_schema
from calve.transforms.models.transformer import Count

VERSION = 1
settings = llm.settings
_EDUCATIONAL = {
    "properties": {
        "reason": {"type": "string", "maxLength": 300, "description": "Why the model gave its grade."},
        "score": {"type": "integer", "minimum": 0, "maximum": 5, "description": "Educational value, 0 to 5."},
    }
}


def judge(
    context: Context,
    *,
    model: str,
    prompt: str = "educational",
    schema: dict[str, Any] | Path | None = None,
    server: Address = None,
    api_key: Key = None,
    max_tokens: Count = 512,
    temperature: Temperature = 0,
    seed: int = 0,
    enable_thinking: bool | None = None,
) -> Inference:
    if schema is None and prompt != "educational":
        raise UsageError("A prompt of your own needs a `schema`, whose properties become the columns.")
    rubric = read_schema(_EDUCATIONAL if schema is None else schema)
    template, backend = read_prompt(prompt, context.job_folder), find_backend(context, model, server, api_key)
    writes = tuple(
        Column(f"{context.column}_{name}", column_type(described) or "string", _meaning(described))
        for name, described in rubric["properties"].items()
    )
    asked = Llm(backend, template, Sampling(max_tokens, temperature, 1, rubric, enable_thinking), seed)
    return Inference(asked, writes=writes, rows=partial(_rows, rubric, [column.name for column in writes]))


def _meaning(described: Any) -> str:
    given = described.get("description", "") if isinstance(described, dict) else ""
    return f"{given} Model-labelled.".strip()


def _rows(schema: Mapping[str, Any], names: Sequence[str], output: Output) -> list[dict[str, Any]]:
    return [dict(zip(names, as_columns(output.value, schema), strict=True))]

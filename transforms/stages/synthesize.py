"""Has a language model write new documents from each document."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Interval

from calve.catalog.storage import fingerprint
from calve.tables.columns import Column
from calve.transforms.dedup import FILTER_REASON
from calve.transforms.derived import SYNTHETIC_MODEL
from calve.transforms.models import llm
from calve.transforms.models.backends import find_backend
from calve.transforms.models.contract import Context, Inference, Output
from calve.transforms.models.llm import Address, Key, Llm, Sampling, Temperature
from calve.transforms.models.prompts import read_prompt
from calve.transforms.models.transformer import Count, Length

VERSION = 1
settings = llm.settings
_WRITES = (
    Column("text", "string"),
    Column("text_format", "string"),
    FILTER_REASON,
    Column(SYNTHETIC_MODEL, "string", "The model that wrote the text. NULL for an original."),
    Column("synthetic_prompt", "string", "The prompt's name, and the start of a hash of its template."),
    Column("synthetic_seed", "long", "The seed that the text was sampled with."),
)


def synthesize(
    context: Context,
    *,
    model: str,
    prompt: str = "rephrase",
    count: Annotated[int, Interval(ge=1, le=1000)] = 1,
    chunk_size: Length = 4000,
    keep_cut_off: bool = False,
    server: Address = None,
    api_key: Key = None,
    max_tokens: Count = 2048,
    temperature: Temperature = 0.7,
    top_p: Annotated[float, Interval(gt=0, le=1)] = 0.95,
    seed: int = 0,
) -> Inference:
    template, backend = read_prompt(prompt, context.job_folder), find_backend(context, model, server, api_key)
    asked = Llm(backend, template, Sampling(max_tokens, temperature, top_p, None), seed, count, chunk_size)
    shared = {
        "text_format": "text",
        SYNTHETIC_MODEL: backend.name,
        "synthetic_prompt": f"{Path(prompt).stem}@{fingerprint(template)[:8]}",
    }
    return Inference(asked, _WRITES, partial(_rows, shared, keep_cut_off), adds_rows=True)


def _rows(shared: dict[str, str], keep_cut_off: bool, output: Output) -> list[dict[str, Any]]:
    def reason(generation: dict[str, Any]) -> str | None:
        return "cut_off" if generation["cut_off"] and not keep_cut_off else None if generation["text"] else "empty"

    return [
        {**shared, "text": each["text"], "synthetic_seed": each["seed"], "filter_reason": reason(each)}
        for each in output.value
    ]

"""Has a language model write new documents from each document."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Interval

from calve.catalog.storage import fingerprint
from calve.tables.columns import Column
from calve.tables.derived_ids import SYNTHETIC_MODEL
from calve.transforms.api.context import Context
from calve.transforms.api.models import Fields, Output
from calve.transforms.dedup.methods import FILTER_REASON
from calve.transforms.models import llm
from calve.transforms.models.backends import find_backend
from calve.transforms.models.inference import Inference
from calve.transforms.models.llm import Address, Key, Llm, Sampling, Temperature
from calve.transforms.models.prompts import read_prompt
from calve.transforms.models.reasoning import TAG, answer_in, lacks_opening
from calve.transforms.models.transformer import Count, Length

VERSION = 2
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
    enable_thinking: bool | None = None,
) -> Inference:
    template, backend = read_prompt(prompt, context.job_folder), find_backend(context, model, server, api_key)
    sampling = Sampling(max_tokens, temperature, top_p, None, enable_thinking)
    asked = Llm(backend, template, sampling, seed, count, chunk_size)
    shared = {
        "text_format": "text",
        SYNTHETIC_MODEL: backend.name,
        "synthetic_prompt": f"{Path(prompt).stem}@{fingerprint(template)[:8]}",
    }
    rows, review = partial(_rows, shared, keep_cut_off), partial(_without_reasoning, template)
    return Inference(asked, writes=_WRITES, rows=rows, review=review, adds_rows=True)


def _without_reasoning(template: str, outputs: Sequence[Output], fields: Fields) -> list[Output]:
    """A generation's text becomes None where no answer can be told from the reasoning."""
    tagged = {each.key: each.value for each in outputs if any(TAG.search(own["text"]) for own in each.value)}
    answers, starts_inside = {}, False
    for item in fields(list(tagged)):
        source = "\n".join([*map(str, item.fields.values()), template])
        for at, generation in enumerate(tagged[item.key]):
            if TAG.search(text := generation["text"]) and not generation.get("parsed"):
                answers[item.key, at] = answer_in(text, source)
                starts_inside |= lacks_opening(text, source)

    def answer(key: str, at: int, generation: dict[str, Any]) -> str | None:
        text = answers.get((key, at), generation["text"])
        # If a model that writes no opening tag is cut off in its reasoning, only its other answers give that away.
        return None if starts_inside and generation["cut_off"] and text == generation["text"] else text

    return [
        replace(each, value=[{**own, "text": answer(each.key, at, own)} for at, own in enumerate(each.value)])
        for each in outputs
    ]


def _rows(shared: dict[str, str], keep_cut_off: bool, output: Output) -> list[dict[str, Any]]:
    def reason(generation: dict[str, Any]) -> str | None:
        if generation["cut_off"] and not (keep_cut_off and generation["text"]):
            return "cut_off"
        return None if generation["text"] else "reasoning" if generation["text"] is None else "empty"

    return [
        {**shared, "text": each["text"] or "", "synthetic_seed": each["seed"], "filter_reason": reason(each)}
        for each in output.value
    ]

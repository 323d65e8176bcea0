"""vLLM's engine, in the worker's own process. Tests hold every argument here to vLLM's source."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from calve.catalog.errors import CalveError
from calve.transforms.extras import require
from calve.transforms.hub import ModelFiles
from calve.transforms.models.contract import Hardware, ModelBroken, Settings, describe_error
from calve.transforms.models.devices import device_name
from calve.transforms.models.llm import Answer, Complete, Request, Sampling

_MEMORY_SHARE = 0.9
_GUESSED_TOKENS = 4
_BATCHES_IN_A_WAVE = 8
"""A wave's last answers leave the GPU partly idle, and a failure loses a wave."""


@dataclass(frozen=True)
class Vllm:
    files: ModelFiles
    runs_on = "vllm"

    @property
    def name(self) -> str:
        return self.files.name

    @property
    def revision(self) -> str:
        return self.files.revision

    def device(self, hardware: Hardware) -> str:
        return device_name(hardware)

    def choices(self, given: Settings) -> Mapping[str, Sequence[Any]]:
        return {
            "batch_size": (256, 64, 1024),
            "batch_tokens": (16384, 4096, 32768),
            "prefix_caching": (True, False),
            "speculation": ("none", "ngram", *(["draft_model"] if given.get("draft_model") else [])),
        }

    def load(self, hardware: Hardware, settings: Settings, sampling: Sampling) -> Complete:
        os.environ["VLLM_NO_USAGE_STATS"] = "1"
        # Naming the device has started CUDA in this process, and CUDA does not survive a fork.
        os.environ["VLLM_WORKER_MULTIPROC_METHOD"] = "spawn"
        vllm = require("vllm", extra="vllm", purpose="A language model without a `server`")
        try:
            engine = vllm.LLM(**engine_arguments(self.files, hardware, settings))
        except Exception as error:
            raise CalveError(f"vLLM cannot start '{self.name}': {describe_error(error)}") from error
        return partial(_complete, engine, sampling, _BATCHES_IN_A_WAVE * settings["batch_size"])


def engine_arguments(files: ModelFiles, hardware: Hardware, settings: Settings) -> dict[str, Any]:
    speculation: dict[str, Any] | None = None
    # A saved profile may name a draft model's method for a job that has no draft model.
    if settings["speculation"] == "draft_model" and settings.get("draft_model"):
        speculation = {"method": "draft_model", "model": str(settings["draft_model"].here())}
    elif settings["speculation"] == "ngram":
        speculation = {"method": "ngram", "prompt_lookup_max": _GUESSED_TOKENS}
    return {
        "model": str(files.here()),
        "tensor_parallel_size": max(1, int(hardware.gpus)),
        "gpu_memory_utilization": _MEMORY_SHARE * min(1, hardware.gpus or 1),
        "generation_config": "vllm",  # Or the model's own file would add sampling options that no job shows.
        "max_num_seqs": settings["batch_size"],
        "max_num_batched_tokens": max(settings["batch_tokens"], settings["batch_size"]),
        "enable_prefix_caching": settings["prefix_caching"],
        "speculative_config": speculation and {**speculation, "num_speculative_tokens": _GUESSED_TOKENS},
        **({"max_model_len": settings["context_tokens"]} if settings.get("context_tokens") else {}),
    }


def _complete(engine: Any, sampling: Sampling, wave: int, requests: Iterable[Request]) -> Iterator[Sequence[Answer]]:
    from vllm.sampling_params import SamplingParams, StructuredOutputsParams

    def parameters(request: Request) -> Any:
        return SamplingParams(
            max_tokens=sampling.max_tokens,
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            seed=request.seed,
            structured_outputs=StructuredOutputsParams(json=dict(sampling.schema)) if sampling.schema else None,
        )

    tokenizer, room, waiting = engine.get_tokenizer(), engine.model_config.max_model_len, iter(requests)
    while group := list(itertools.islice(waiting, wave)):
        fitting = []
        for request in group:
            chat = [{"role": "user", "content": request.prompt}]
            tokens = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=True, return_dict=False)
            if len(tokens) < room:
                fitting.append((request, {"prompt_token_ids": tokens}))
            else:
                yield [
                    Answer(request.id, error=f"The prompt has {len(tokens):,} tokens, and the model reads {room:,}.")
                ]
        if fitting:
            results = _generate(engine, [prompt for _, prompt in fitting], [parameters(each) for each, _ in fitting])
            yield [
                Answer(request.id, result.outputs[0].text, result.outputs[0].finish_reason == "length")
                for (request, _), result in zip(fitting, results, strict=True)
            ]


def _generate(engine: Any, prompts: Sequence[Any], parameters: Sequence[Any]) -> Any:
    """vLLM sorts the results by their request ids, which follow the prompts' order."""
    from vllm.v1.engine.exceptions import EngineDeadError

    try:
        return engine.generate(prompts, parameters, use_tqdm=False)
    except EngineDeadError as error:
        raise ModelBroken(describe_error(error)) from error

"""vLLM's engine, in the worker's own process. Tests hold every argument here to vLLM's source."""

import itertools
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from calve.catalog.errors import CalveError
from calve.transforms.api.models import Hardware, ModelBroken, Settings, describe_error
from calve.transforms.extras import require
from calve.transforms.hub import ModelFiles
from calve.transforms.models.devices import device_name
from calve.transforms.models.llm import Answer, Complete, Request, Sampling, answer_to
from calve.transforms.models.reasoning import TAG, open_tag

_MEMORY_SHARE = 0.9
_GUESSED_TOKENS = 4
_BATCHES_IN_A_WAVE = 8
"""A wave's last answers leave the GPU partly idle, and a failure loses a wave."""
_FITS_THE_MEMORY = -1
_RAISED = re.compile(r"^[\w.]*(?:Error|Exception)\b.*", re.MULTILINE)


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
        log = _ErrorLog()
        vllm = require("vllm", extra="vllm", purpose="A language model without a `server`")
        try:
            engine = vllm.LLM(**engine_arguments(self.files, hardware, settings))
        except Exception as error:
            raise CalveError(f"vLLM cannot start '{self.name}': {log.cause_of(error)}") from error
        return partial(_complete, engine, log, sampling, _BATCHES_IN_A_WAVE * settings["batch_size"])


class _ErrorLog:
    """vLLM's engine is another process, which tells its errors only to a log that a cluster hides.

    The files have no names, so that what an error quotes ends with this process.
    """

    def __init__(self) -> None:
        self._errors, self._settings = (tempfile.TemporaryFile("w+", errors="replace") for _ in range(2))  # noqa: SIM115
        errors, settings = (f"/proc/{os.getpid()}/fd/{file.fileno()}" for file in (self._errors, self._settings))
        handlers = {
            "shown": {"class": "logging.StreamHandler"},
            "kept": {"class": "logging.FileHandler", "filename": errors, "level": "ERROR"},
        }
        logger = {"handlers": list(handlers), "level": os.environ.get("VLLM_LOGGING_LEVEL", "INFO").upper()}
        loggers = {"vllm": {**logger, "propagate": False}}
        config = {"version": 1, "disable_existing_loggers": False, "handlers": handlers, "loggers": loggers}
        json.dump(config, self._settings)
        self._settings.flush()
        is_unset = os.environ.get("VLLM_LOGGING_CONFIG_PATH", "/proc/").startswith("/proc/")
        if is_unset and os.environ.get("VLLM_CONFIGURE_LOGGING") != "0" and os.path.exists(settings):
            os.environ["VLLM_LOGGING_CONFIG_PATH"] = settings

    def cause_of(self, error: Exception) -> str:
        """The root comes first: each process that a failure passes through adds an error of its own."""
        logged = list(dict.fromkeys(line[:500] for line in _RAISED.findall(self._errors.read())))
        return " Then: ".join(logged[:3]) or describe_error(error)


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
        "max_model_len": settings.get("context_tokens") or _FITS_THE_MEMORY,
    }


def _complete(
    engine: Any, log: _ErrorLog, sampling: Sampling, wave: int, requests: Iterable[Request]
) -> Iterator[Sequence[Answer]]:
    from vllm.sampling_params import SamplingParams, StructuredOutputsParams

    def parameters(request: Request) -> Any:
        return SamplingParams(
            max_tokens=sampling.max_tokens,
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            seed=request.seed,
            skip_special_tokens=not special,  # Some models' tags for reasoning are special tokens.
            structured_outputs=StructuredOutputsParams(json=dict(sampling.schema)) if sampling.schema else None,
        )

    tokenizer, room, waiting = engine.get_tokenizer(), engine.model_config.max_model_len, iter(requests)

    def templated(prompt: str, *, tokenize: bool) -> Any:
        chat, options = [{"role": "user", "content": prompt}], sampling.template_options
        return tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, tokenize=tokenize, return_dict=False, **options
        )

    # A schema is enforced from the first token on, which leaves no room for reasoning.
    opening = "" if sampling.schema else open_tag(templated("Hello.", tokenize=False))
    # Not every kind of tokenizer lists them. One that does not keeps them out of the text.
    special = [each.content for each in getattr(tokenizer, "added_tokens_decoder", {}).values() if each.special]
    while group := list(itertools.islice(waiting, wave)):
        fitting = []
        for request in group:
            if len(tokens := templated(request.prompt, tokenize=True)) < room:
                fitting.append((request, {"prompt_token_ids": tokens}))
            else:
                why = f"The prompt has {len(tokens):,} tokens, and the model reads {room:,}."
                yield [Answer(request.id, error=why, is_lasting=True)]
        if fitting:
            prompts, options = [prompt for _, prompt in fitting], [parameters(request) for request, _ in fitting]
            outputs = [result.outputs[0] for result in _generate(engine, log, prompts, options)]
            yield [
                answer_to(request, opening + _with_only_tags(special, output.text), output.finish_reason)
                for (request, _), output in zip(fitting, outputs, strict=True)
            ]


def _with_only_tags(special: Sequence[str], text: str) -> str:
    """Without the special tokens that are no part of a tag for reasoning."""
    if not (found := [re.escape(token) for token in special if token in text]):
        return text
    return re.sub(f"(?P<tag>{TAG.pattern})|{'|'.join(found)}", lambda match: match["tag"] or "", text)


def _generate(engine: Any, log: _ErrorLog, prompts: Sequence[Any], parameters: Sequence[Any]) -> Any:
    """vLLM sorts the results by their request ids, which follow the prompts' order."""
    from vllm.v1.engine.exceptions import EngineDeadError

    try:
        return engine.generate(prompts, parameters, use_tqdm=False)
    except EngineDeadError as error:
        raise ModelBroken(log.cause_of(error)) from error

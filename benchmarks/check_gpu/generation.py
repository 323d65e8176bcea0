"""Starts vLLM as a stage does, and has it answer."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.check_gpu import seeded
from benchmarks.check_gpu.scorers import Finding, Scale
from calve.transforms.api.models import Hardware
from calve.transforms.models.llm import Request, Sampling
from calve.transforms.models.vllm_engine import Vllm

_TOKENS = 64


def check(hardware: Hardware, scale: Scale, folder: Path) -> Iterator[Finding]:
    backend = Vllm(seeded.saved_model("generate", folder, scale.layers)[1])
    defaults = {name: values[0] for name, values in backend.choices({}).items()}
    # Half of the GPU, since this process holds some of it.
    complete = backend.load(Hardware(hardware.threads, hardware.gpus / 2), defaults, Sampling(_TOKENS, 1, 1, None))
    prompts = (" ".join(filter(str.isalnum, text[:800].split())) for text in seeded.texts(scale.timed // 4))
    requests = [Request((str(at), 0), prompt, at) for at, prompt in enumerate(prompts)]
    began = time.perf_counter()
    answers = [answer for some in complete(requests) for answer in some]
    rate = len(answers) / (time.perf_counter() - began)
    error = next((f". The first error: {answer.error}" for answer in answers if answer.error), "")
    is_whole = sorted(answer.id for answer in answers) == sorted(request.id for request in requests)
    line = f"vLLM gave {len(answers):,} answers of up to {_TOKENS} tokens, {rate:,.1f} a second{error}"
    yield line, is_whole and not error and any(answer.text for answer in answers)

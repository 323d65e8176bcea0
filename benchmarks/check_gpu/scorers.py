"""Holds calve's runners to the CPU's values, times them, and runs them out of memory."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.check_gpu import plain, seeded
from calve.transforms.api.models import Hardware, Item, Output, Runner
from calve.transforms.models.torch_model import Task, Transformer

Finding = tuple[str, bool | None]
"""A line to print, and whether it passed. None if nothing is demanded of it."""
MAX_TOKENS = {"classify": 512, "embed": 256, "perplexity": 1024}
_TIMES_THE_LOOP, _MOST_IDLE = 1.5, 0.05
_DRIFT_IN_FLOAT32, _DRIFT_IN_HALF = 0.001, 0.1
"""As in `calve tune`: a share of how much the values differ between documents."""
_SPARE_BYTES = 128 << 20


@dataclass(frozen=True)
class Scale:
    layers: int | None
    compared: int
    timed: int


def check(task: Task, hardware: Hardware, scale: Scale, folder: Path) -> Iterator[Finding]:
    model, files = seeded.saved_model(task, folder, scale.layers)
    spec = Transformer(files, task, MAX_TOKENS[task], 1, "mean" if task == "embed" else None)
    texts = seeded.texts(max(scale.compared, scale.timed // (4 if task == "perplexity" else 1)))
    expected = plain.loop(model, spec, texts[: scale.compared])
    defaults = {name: values[0] for name, values in spec.choices(hardware, {}).items()}

    def compared(what: str, found: np.ndarray, precision: str) -> Finding:
        drift = np.linalg.norm(found[: len(expected)] - expected) / np.linalg.norm(expected - expected.mean(0))
        most = _DRIFT_IN_FLOAT32 if precision == "float32" else _DRIFT_IN_HALF
        return f"{what}: drifts {drift:.1e} from transformers on the CPU (at most {most})", bool(drift <= most)

    for precision in dict.fromkeys(["float32", defaults["precision"]]):
        runner = spec.load(hardware, defaults | {"precision": precision})
        yield compared(precision, _values(runner, texts[: scale.compared]), precision)

    model.to("cuda" if hardware.gpus else "cpu", getattr(torch, precision))
    if hardware.gpus:  # The first call of each kernel loads it.
        plain.loop(model, spec, texts[:256])
        _values(runner, texts[:256])
    theirs = len(texts) / _seconds(lambda: plain.loop(model, spec, texts))
    ours = len(texts) / _seconds(lambda: _values(runner, texts))
    speed = f"{ours:,.1f} documents a second, {ours / theirs:.2f} times a batched loop's {theirs:,.1f}"
    yield f"{speed} (target on a GPU: {_TIMES_THE_LOOP})", ours >= _TIMES_THE_LOOP * theirs if hardware.gpus else None
    idle = _idle_share(lambda: _values(runner, texts), hardware)
    idling = f"{'the GPU' if hardware.gpus else 'torch'} idles {idle:.1%} of the time"
    yield f"{idling} (target on a GPU: under {_MOST_IDLE:.0%})", idle < _MOST_IDLE if hardware.gpus else None

    if task == "classify":
        asked = 1 << 22
        runner = spec.load(hardware, defaults | {"batch_tokens": asked})
        with _short_of_memory(runner._model, hardware):
            found = _values(runner, texts[:512])
        yield f"out of memory: batches shrank to {runner._limits.tokens:,} tokens", runner._limits.tokens < asked
        yield compared("after that", found, precision)


def _values(runner: Runner, texts: Sequence[str]) -> np.ndarray:
    items = (Item(str(at), {"text": text}) for at, text in enumerate(texts))
    outputs = {int(output.key): output for some in runner(items) for output in some}
    return np.array([_numbers(outputs[at]) for at in range(len(texts))])


def _numbers(output: Output) -> Any:
    if output.error:
        raise RuntimeError(f"Document {output.key} failed: {output.error}")
    if output.vector is not None:
        return output.vector
    (window,) = output.value
    return window["logits"] if "logits" in window else [window["loss"] / (window["tokens"] - 1)]


def _seconds(work: Callable[[], object]) -> float:
    """Both sides copy their results to the host, so the GPU's work is over when they return."""
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _idle_share(work: Callable[[], object], hardware: Hardware) -> float:
    """The share of the time in which torch's profiler saw nothing run on the device."""
    kind = "CUDA" if hardware.gpus else "CPU"
    with torch.profiler.profile(activities=[getattr(torch.profiler.ProfilerActivity, kind)]) as profile:
        seconds = _seconds(work)
    events = (each for each in profile.events() if each.device_type.name == kind)
    spans = sorted((each.time_range.start, each.time_range.end) for each in events)
    if not spans:
        raise RuntimeError(f"torch's profiler recorded nothing on {kind}.")
    busy = reached = 0.0
    for start, end in spans:
        busy, reached = busy + max(0, end - max(start, reached)), max(reached, end)
    return 1 - busy / 1e6 / seconds


@contextmanager
def _short_of_memory(model: Any, hardware: Hardware) -> Iterator[None]:
    """The allocator's own error. A CPU's memory cannot be capped safely, so there a batch asks for more than exists."""

    def grasp(module: Any, arguments: Any, given: Any) -> None:
        torch.empty((1 << 58) * (len(given["input_ids"]) > 2))

    if not hardware.gpus:
        with model.register_forward_pre_hook(grasp, with_kwargs=True):
            yield
        return
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + _SPARE_BYTES) / total)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)

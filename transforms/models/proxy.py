"""Trains a proxy model, which is a small decoder from scratch, and measures it on held-out texts."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from calve.catalog.errors import CalveError

Tokens = npt.NDArray[Any]
UNSCORED = -100
"""The label that torch's losses pass over."""
CURVE_POINTS = 8
_WARM_UP = 0.1


@dataclass(frozen=True)
class Preset:
    """A model's size, and how it is trained. All of it decides a run's result."""

    layers: int
    width: int
    heads: int
    vocabulary: int
    """Of the tokenizer that is learned for it, unless one is given."""
    context: int
    batch: int
    learning_rate: float
    initial_spread: float
    tokens: int
    scored_bytes: int
    """At most so much of each evaluation set is scored."""

    @property
    def steps(self) -> int:
        return self.tokens // (self.batch * self.context)


@dataclass(frozen=True)
class Windows:
    """Rows of a model's input, each position with the token that follows it or `UNSCORED`."""

    inputs: Tokens
    labels: Tokens
    bytes: int
    """Of the text that the labels spell."""


@dataclass(frozen=True)
class Exam:
    whole: Windows
    glance: Windows
    """A part of it, which is cheap enough to score again and again for a curve."""


@dataclass(frozen=True)
class Trained:
    parameters: int
    bits_per_byte: dict[str, float]
    curves: dict[str, list[float]]
    training_seconds: float


def new_model(preset: Preset, vocab_size: int) -> Any:
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=vocab_size,
        hidden_size=preset.width,
        intermediate_size=preset.width * 5 // 2,
        num_hidden_layers=preset.layers,
        num_attention_heads=preset.heads,
        max_position_embeddings=preset.context,
        initializer_range=preset.initial_spread,
        tie_word_embeddings=True,
        use_cache=False,
    )
    return transformers.LlamaForCausalLM(config)


def batches_of(sequences: Tokens, preset: Preset) -> Tokens:
    """By step. Each row of a batch reads on through its own stretch of the export, as each rank of a large run does."""
    stretch = len(sequences) // preset.batch
    stretches = sequences[: stretch * preset.batch].reshape(preset.batch, stretch, preset.context)
    return stretches[:, : preset.steps].swapaxes(0, 1)


def train_proxy(
    sequences: Tokens,
    exams: Mapping[str, Exam],
    preset: Preset,
    vocab_size: int,
    seed: int,
    device: str,
    advance: Callable[[int], None],
) -> Trained:
    import torch

    torch.manual_seed(seed)
    model, steps = new_model(preset, vocab_size).to(device), preset.steps
    weights = list(model.parameters())
    optimizer = torch.optim.AdamW(weights, preset.learning_rate, betas=(0.9, 0.95), weight_decay=0.1, fused=True)
    # Down to nothing, so that the last few documents do not sway the result.
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (steps * _WARM_UP), (steps - step) / (steps * (1 - _WARM_UP)), 1)
    )
    curves: dict[str, list[float]] = {name: [] for name in exams}
    seconds = 0.0
    for part in np.array_split(batches_of(sequences, preset), CURVE_POINTS):
        began = time.perf_counter()
        for rows in part:
            batch = torch.from_numpy(rows.astype(np.int64)).to(device)
            with _precision(device):
                loss = model(input_ids=batch, labels=batch).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            advance(rows.size)
        if not math.isfinite(loss.item()):
            raise CalveError("Training diverged, so nothing can be compared. Try another --seed.")
        seconds += time.perf_counter() - began
        for name, exam in exams.items():
            curves[name].append(bits_per_byte(model, exam.glance, preset, device))
    scores = {name: bits_per_byte(model, exam.whole, preset, device) for name, exam in exams.items()}
    return Trained(sum(each.numel() for each in weights), scores, curves, seconds)


def bits_per_byte(model: Any, windows: Windows, preset: Preset, device: str) -> float:
    import torch

    nats, rows = 0.0, max(preset.batch, 4096 // preset.context)
    with torch.inference_mode(), _precision(device):
        for start in range(0, len(windows.inputs), rows):
            inputs, labels = (
                torch.from_numpy(each[start : start + rows].astype(np.int64)).to(device)
                for each in (windows.inputs, windows.labels)
            )
            logits = model(input_ids=inputs).logits.flatten(0, 1).float()
            nats += torch.nn.functional.cross_entropy(logits, labels.flatten(), reduction="sum").item()
    return nats / math.log(2) / windows.bytes


def _precision(device: str) -> Any:
    import torch

    is_able = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device, torch.bfloat16, enabled=is_able)

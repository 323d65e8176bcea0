"""A Hugging Face classifier, causal model or encoder, as a model stage describes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from calve.transforms.api.models import Hardware, Runner, Settings
from calve.transforms.hub import ModelFiles
from calve.transforms.models.devices import device_name, has_bfloat16

VERSION = 1
"""Stored outputs are filed under it. Raise it whenever the same text would get another."""
ALL_WINDOWS = 2**31
Task = Literal["classify", "perplexity", "embed"]
_OVERFLOW_IN_FLOAT16 = ("gemma2", "gemma3", "gemma3_text", "glm4", "shieldgemma2")
"""vLLM refuses float16 for these, whatever their weights are saved in."""


@dataclass(frozen=True)
class Transformer:
    files: ModelFiles
    task: Task
    max_tokens: int
    windows: int
    pooling: str | None = None
    prefix: str = ""
    by_sentence: bool = False
    """Whether an embedding is the mean of the sentences'."""
    reads = ("text",)
    runs_on = "torch"

    @property
    def name(self) -> str:
        return self.files.name

    def identity(self) -> Mapping[str, Any]:
        reading = {"max_tokens": self.max_tokens, "windows": self.windows}
        reading |= {"by_sentence": True} if self.by_sentence else {}
        pooling = {"pooling": self.pooling, "prefix": self.prefix} if self.task == "embed" else {}
        return {"task": self.task, "version": VERSION, "revision": self.files.revision, **reading, **pooling}

    def device(self, hardware: Hardware) -> str:
        return device_name(hardware)

    def choices(self, hardware: Hardware, given: Settings) -> Mapping[str, Sequence[Any]]:
        if not hardware.gpus:
            return {"precision": ("float32", "bfloat16", "int8"), "batch_tokens": (1024, 512, 2048, 4096)}
        # A causal model's scores take a vocabulary's worth of memory for each token.
        unit = 2048 if self.task == "perplexity" else 8192
        return {"precision": self._gpu_precisions(), "batch_tokens": (4 * unit, unit, 2 * unit, 8 * unit, 16 * unit)}

    def _gpu_precisions(self) -> tuple[str, ...]:
        """A model that was trained in bfloat16 may hold values beyond float16's range."""
        config = self.files.read_json("config.json")
        saved_in = config.get("dtype") or config.get("torch_dtype")
        if saved_in == "bfloat16" or config.get("model_type") in _OVERFLOW_IN_FLOAT16:
            return ("bfloat16",) if has_bfloat16() else ("float32",)
        return "float16", "bfloat16"

    def load(self, hardware: Hardware, settings: Settings) -> Runner:
        from calve.transforms.models.torch_runner import TorchRunner

        return TorchRunner(self, hardware, settings)

"""Runs a `Transformer`. Each text is cut into windows of tokens, and its output is made of theirs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers

from calve.catalog.errors import CalveError
from calve.transforms.models.batching import Failure, Limits, Window, in_batches, prepared_ahead
from calve.transforms.models.contract import Hardware, Item, Output, Settings, describe_error
from calve.transforms.models.devices import on_gpu
from calve.transforms.models.int8 import quantise
from calve.transforms.models.torch_model import Transformer

_CLASSES = {
    "classify": "AutoModelForSequenceClassification",
    "perplexity": "AutoModelForCausalLM",
    "embed": "AutoModel",
}
_CHARACTERS_PER_TOKEN = 8
_SORTED_TOGETHER = {"cpu": 512, "cuda": 8192}


class TorchRunner:
    def __init__(self, spec: Transformer, hardware: Hardware, settings: Settings) -> None:
        torch.set_num_threads(hardware.threads)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._spec, self._device = spec, "cuda" if hardware.gpus else "cpu"
        precision, folder = settings["precision"], spec.files.here()
        if precision == "int8" and self._device == "cuda":
            raise CalveError("precision: int8 is for CPUs. On a GPU, use float16 or bfloat16.")
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
            dtype = torch.float32 if precision == "int8" else getattr(torch, precision)
            model, about = getattr(transformers, _CLASSES[spec.task]).from_pretrained(
                folder, dtype=dtype, output_loading_info=True
            )
        except Exception as error:
            raise CalveError(f"Cannot load '{spec.name}': {describe_error(error)}") from error
        if lacking := sorted(key for key in about["missing_keys"] if "pooler" not in key or spec.task != "embed"):
            raise CalveError(f"'{spec.name}' has no weights for {lacking[0]}, so its scores would be random.")
        if precision == "int8":
            quantise(model)
        model.config.get_text_config().use_cache = False  # Only generation reads the keys and values again.
        if hardware.gpus:
            with on_gpu():
                # A build of torch that lacks this card's kernels fails only when one runs.
                torch.ones(1, device=self._device).sum().item()
                model.to(self._device)
        self._model = model.eval()
        self._pad = getattr(model.config, "pad_token_id", None)
        # A causal classifier finds each text's last token by the padding, so without a pad token it takes no batches.
        is_single = self._pad is None and spec.task == "classify"
        self._limits = Limits(settings["batch_tokens"], 1 if is_single else settings.get("batch_size") or 2**31)

    def __call__(self, items: Iterable[Item]) -> Iterator[Sequence[Output]]:
        for keys, windows in prepared_ahead(items, self._tokenise, _SORTED_TOGETHER[self._device]):
            results: list[dict[int, Any]] = [{} for _ in keys]
            yield [self._output(key, [], []) for key, own in zip(keys, windows, strict=True) if not own]
            for batch in in_batches((each for own in windows for each in own), self._forward, self._limits):
                finished = []
                for window, result in batch:
                    own, found = windows[window.document], results[window.document]
                    found[window.place] = result
                    if len(found) == len(own):
                        finished.append(self._output(keys[window.document], own, [found[each.place] for each in own]))
                yield finished

    def _tokenise(self, items: list[Item]) -> tuple[list[str], list[list[Window]]]:
        least = 2 if self._spec.task == "perplexity" else 1
        windows = [
            [Window(number, place, ids) for place, ids in enumerate(self._windows(text)) if len(ids) >= least]
            for number, item in enumerate(items)
            for text in [self._spec.prefix + (item.fields["text"] or "")]
        ]
        return [item.key for item in items], windows

    def _windows(self, text: str) -> list[list[int]]:
        """Tokenises no more of a long text than it takes to fill the windows and begin another."""
        spec = self._spec
        reach = (spec.windows * spec.max_tokens + 64) * _CHARACTERS_PER_TOKEN
        while True:
            cut = self._tokenizer(
                text[:reach], truncation=True, max_length=spec.max_tokens, return_overflowing_tokens=True
            )["input_ids"]
            found: list[list[int]] = cut if cut and isinstance(cut[0], list) else [cut]
            # The last word may be cut short, so its tokens must lie well beyond the windows.
            if reach >= len(text) or sum(map(len, found[spec.windows :])) > 32:
                return found[: spec.windows]
            reach *= 4

    def _forward(self, batch: Sequence[Window]) -> Sequence[Any]:
        lengths = np.array([len(window.tokens) for window in batch])
        is_token = np.arange(lengths.max()) < lengths[:, None]
        padded = np.full(is_token.shape, self._pad or 0, np.int64)
        padded[is_token] = np.concatenate([window.tokens for window in batch])
        ids, mask = (torch.from_numpy(each).to(self._device) for each in (padded, is_token.astype(np.int64)))
        with torch.inference_mode():
            result = self._model(input_ids=ids, attention_mask=mask)
            if self._spec.task == "classify":
                values = result.logits
            elif self._spec.task == "perplexity":
                loss = torch.nn.functional.cross_entropy
                values = torch.stack(
                    [
                        loss(result.logits[at, : n - 1].float(), ids[at, 1:n], reduction="sum")
                        for at, n in enumerate(lengths)
                    ]
                )
            else:
                values = _pooled(result.last_hidden_state.float(), mask, self._spec.pooling)
            return list(values.float().cpu().numpy())

    def _output(self, key: str, windows: Sequence[Window], results: Sequence[Any]) -> Output:
        if failure := next((each for each in results if isinstance(each, Failure)), None):
            return Output(key, error=failure.message)
        if not np.isfinite(results).all():
            return Output(key, error="The model gave a value that is not finite. Try precision: bfloat16 or float32.")
        tokens = [len(window.tokens) for window in windows]
        if self._spec.task != "embed":
            name = "logits" if self._spec.task == "classify" else "loss"
            return Output(key, [{"tokens": n, name: each.tolist()} for n, each in zip(tokens, results, strict=True)])
        if not windows:
            return Output(key)
        mean = np.average(results, axis=0, weights=tokens)
        return Output(key, vector=(mean / (np.linalg.norm(mean) or 1)).astype(np.float32))


def _pooled(states: Any, mask: Any, pooling: str | None) -> Any:
    if pooling == "cls":
        return states[:, 0]
    if pooling == "lasttoken":
        return states[torch.arange(len(states)), mask.sum(1) - 1]
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)

"""Runs a `Transformer`. Each text is cut into windows of tokens, and its output is made of theirs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import transformers

from calve.catalog.errors import CalveError
from calve.transforms.api.models import Hardware, Item, Output, Settings, describe_error
from calve.transforms.models.batching import BatchLimits, Failure, Window, in_batches, prepared_ahead
from calve.transforms.models.devices import on_gpu
from calve.transforms.models.int8 import quantise
from calve.transforms.models.sentences import sentences_of

if TYPE_CHECKING:
    from calve.transforms.models.torch_model import Transformer

_CLASSES = {
    "classify": "AutoModelForSequenceClassification",
    "perplexity": "AutoModelForCausalLM",
    "embed": "AutoModel",
}
_CHARACTERS_PER_TOKEN = 8
_SORTED_TOGETHER = {"cpu": 1 << 18, "cuda": 1 << 24}
"""Characters. A text is finished only with its shortest window, so this also bounds the work that a death loses."""
_LEAST_SIZE = 1 << 11


@dataclass(frozen=True)
class _Group:
    keys: Sequence[str]
    windows: Sequence[Window]
    """All different, so that boilerplate is read once."""
    places: Sequence[Sequence[int]]
    """For each text, the positions of its windows."""
    weights: Sequence[Sequence[float]]
    """And how much each counts in its embedding."""


class TorchRunner:
    def __init__(self, spec: "Transformer", hardware: Hardware, settings: Settings) -> None:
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
        self._limits = BatchLimits(settings["batch_tokens"], 1 if is_single else settings.get("batch_size") or 2**31)
        self._reach = (spec.windows * spec.max_tokens + 64) * _CHARACTERS_PER_TOKEN

    def __call__(self, items: Iterable[Item]) -> Iterator[Sequence[Output]]:
        for group in prepared_ahead(items, self._tokenise, self._size, _SORTED_TOGETHER[self._device]):
            readers: list[list[int]] = [[] for _ in group.windows]
            for text, places in enumerate(group.places):
                for place in places:
                    readers[place].append(text)
            results: dict[int, Any] = {}
            lacking = [len(places) for places in group.places]
            yield [self._output(group, text, results) for text, count in enumerate(lacking) if not count]
            for batch in in_batches(group.windows, self._forward, self._limits):
                results.update(batch)
                finished = []
                for text in (text for place, _ in batch for text in readers[place]):
                    lacking[text] -= 1
                    if not lacking[text]:
                        finished.append(self._output(group, text, results))
                yield finished

    def _size(self, item: Item) -> int:
        return max(_LEAST_SIZE, min(len(item.fields["text"] or ""), self._reach))

    def _tokenise(self, items: list[Item]) -> _Group:
        spec, least = self._spec, 2 if self._spec.task == "perplexity" else 1
        texts = (item.fields["text"] or "" for item in items)
        parts = [sentences_of(text) if spec.by_sentence else [text] for text in texts]
        cut = iter(self._windows([spec.prefix + part for own in parts for part in own], self._reach))
        known: dict[bytes, int] = {}
        places, weights = [], []
        for own in parts:
            found = [(part, ids, len(windows)) for part in own for windows in [next(cut)] for ids in windows]
            found = [each for each in found if len(each[1]) >= least]
            places.append([known.setdefault(np.array(ids, np.int32).tobytes(), len(known)) for _, ids, _ in found])
            # By tokens, links and citations would outweigh the prose around them.
            weights.append([len(part) / count if spec.by_sentence else len(ids) for part, ids, count in found])
        return _Group([item.key for item in items], [np.frombuffer(each, np.int32) for each in known], places, weights)

    def _windows(self, texts: Sequence[str], reach: int) -> list[list[list[int]]]:
        """Tokenises no more of a long text than it takes to fill the windows and begin another."""
        if not texts:
            return []
        spec = self._spec
        cut = self._tokenizer(
            [text[:reach] for text in texts],
            truncation=True,
            max_length=spec.max_tokens,
            return_overflowing_tokens=True,
            return_attention_mask=False,
            return_token_type_ids=False,
        )
        found: list[list[list[int]]] = [[] for _ in texts]
        for at, ids in zip(cut.get("overflow_to_sample_mapping", range(len(texts))), cut["input_ids"], strict=True):
            found[at].append(ids)
        # The last word may be cut short, so its tokens must lie well beyond the windows.
        short = [
            at for at, own in enumerate(found) if reach < len(texts[at]) and sum(map(len, own[spec.windows :])) <= 32
        ]
        for at, own in zip(short, self._windows([texts[at] for at in short], 4 * reach), strict=True):
            found[at] = own
        return [own[: spec.windows] for own in found]

    def _forward(self, batch: Sequence[Window]) -> Sequence[Any]:
        lengths = np.array([len(window) for window in batch])
        is_token = np.arange(lengths.max()) < lengths[:, None]
        padded = np.full(is_token.shape, self._pad or 0, np.int64)
        padded[is_token] = np.concatenate(batch)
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

    def _output(self, group: _Group, text: int, found: Mapping[int, Any]) -> Output:
        key, results = group.keys[text], [found[place] for place in group.places[text]]
        if failure := next((each for each in results if isinstance(each, Failure)), None):
            return Output(key, error=failure.message)
        if not np.isfinite(results).all():
            return Output(key, error="The model gave a value that is not finite. Try precision: bfloat16 or float32.")
        if self._spec.task != "embed":
            name = "logits" if self._spec.task == "classify" else "loss"
            tokens = (len(group.windows[place]) for place in group.places[text])
            return Output(key, [{"tokens": n, name: each.tolist()} for n, each in zip(tokens, results, strict=True)])
        if not results:
            return Output(key)
        vectors = np.array(results, np.float64)
        mean = np.average(_unit(vectors) if self._spec.by_sentence else vectors, axis=0, weights=group.weights[text])
        return Output(key, vector=_unit(mean).astype(np.float32))


def _unit(vectors: Any) -> Any:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def _pooled(states: Any, mask: Any, pooling: str | None) -> Any:
    if pooling == "cls":
        return states[:, 0]
    if pooling == "lasttoken":
        return states[torch.arange(len(states)), mask.sum(1) - 1]
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)

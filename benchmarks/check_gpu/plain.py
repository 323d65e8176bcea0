"""The loop that a user of transformers would write: batches in the texts' order, padded to their longest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from benchmarks.check_gpu.seeded import tokenizer
from calve.transforms.models.torch_model import Transformer

_BATCH = {"classify": 32, "embed": 32, "perplexity": 8}


@torch.inference_mode()
def loop(model: Any, spec: Transformer, texts: Sequence[str]) -> np.ndarray:
    """A row for each text: its logits, its unit vector, or its mean loss."""
    found, size = [], _BATCH[spec.task]
    for start in range(0, len(texts), size):
        given = tokenizer()(
            texts[start : start + size], truncation=True, max_length=spec.max_tokens, padding=True, return_tensors="pt"
        ).to(model.device)
        ids, mask = given["input_ids"], given["attention_mask"]
        result = model(input_ids=ids, attention_mask=mask)
        if spec.task == "classify":
            values = result.logits
        elif spec.task == "embed":
            values = torch.nn.functional.normalize((result.last_hidden_state.float() * mask[..., None]).sum(1))
        else:
            logits, following = result.logits[:, :-1].flatten(0, 1).float(), ids[:, 1:].flatten()
            losses = torch.nn.functional.cross_entropy(logits, following, reduction="none").view(len(ids), -1)
            values = (losses * mask[:, 1:]).sum(1, keepdim=True) / mask[:, 1:].sum(1, keepdim=True)
        found.append(values.float().cpu().numpy())
    return np.concatenate(found)

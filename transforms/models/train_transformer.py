"""Fine-tunes a small encoder as a classifier or a regressor."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from calve.transforms.models.torch_model import Transformer
from calve.transforms.models.trained import NEGATIVE, POSITIVE, Examples

_BATCH = 8
_ENCODER_RATE, _HEAD_RATE = 5e-5, 1e-3
_WARM_UP = 0.1


def train_transformer(
    examples: Examples, folder: Path, base: Transformer, epochs: int, seed: int, advance: Callable[[int], None]
) -> dict[str, Any]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(seed)
    device, labels = (
        "cuda" if torch.cuda.is_available() else "cpu",
        ["score"] if examples.is_score else [NEGATIVE, POSITIVE],
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(base.files.here(), model_max_length=base.max_tokens)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        base.files.here(),
        id2label=dict(enumerate(labels)),
        label2id={label: at for at, label in enumerate(labels)},
        problem_type="regression" if examples.is_score else "single_label_classification",
        ignore_mismatched_sizes=True,
        dtype=torch.float32,
    ).to(device)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model.config.pad_token_id = tokenizer.pad_token_id
    last = [each for each in model.modules() if isinstance(each, torch.nn.Linear)][-1]
    # Scores are learned on a scale of about one, and the last layer is stretched afterwards.
    is_stretched = examples.is_score and last.bias is not None
    middle, spread = (examples.targets.mean(), examples.targets.std()) if is_stretched else (0, 1)
    targets = torch.tensor(
        (examples.targets - middle) / spread, dtype=torch.float32 if examples.is_score else torch.long
    )

    encoder = {id(each) for each in model.base_model.parameters()}
    groups = [
        {"params": [each for each in model.parameters() if (id(each) in encoder) == is_encoder], "lr": rate}
        for is_encoder, rate in ((True, _ENCODER_RATE), (False, _HEAD_RATE))
    ]
    optimizer, steps = torch.optim.AdamW(groups), epochs * math.ceil(len(targets) / _BATCH)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, int(_WARM_UP * steps), steps)
    generator = np.random.default_rng(seed)
    model.train()
    for _ in range(epochs):
        for picked in np.array_split(generator.permutation(len(targets)), steps // epochs):
            batch = tokenizer([examples.texts[at] for at in picked], truncation=True, padding=True, return_tensors="pt")
            model(**batch.to(device), labels=targets[picked].to(device)).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            advance(len(picked))
    if is_stretched:
        with torch.no_grad():
            last.weight *= float(spread)
            last.bias.mul_(float(spread)).add_(float(middle))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return {"base": base.name, "base_revision": base.files.revision, "epochs": epochs, "max_tokens": base.max_tokens}

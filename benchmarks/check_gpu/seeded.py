"""Texts, a tokenizer and models of real architectures with seeded weights, all made without a network."""

import random
from functools import cache
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

from benchmarks.check_gpu import ROOT
from calve.transforms.hub import ModelFiles

NAMES = {"classify": "BERT-base", "embed": "MiniLM-L6", "perplexity": "GPT-2", "generate": "SmolLM2-135M"}
_MINI = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
_SMOL = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "num_attention_heads": 9}
_END = "<|endoftext|>"
_ARCHITECTURES = {
    "classify": ("BertForSequenceClassification", {}),
    "embed": ("BertModel", _MINI),
    "perplexity": ("GPT2LMHeadModel", {}),
    "generate": ("LlamaForCausalLM", {**_SMOL, "num_key_value_heads": 3, "tie_word_embeddings": True}),
}


@cache
def _manual() -> str:
    return " ".join(word for page in sorted(ROOT.glob("docs/*.md")) for word in page.read_text("utf-8").split())


def texts(count: int) -> list[str]:
    """Stretches of calve's manual, of about the lengths of web pages. Each is numbered, so no two are read alike."""
    generator = random.Random(0)
    sizes = [300, 40, *(int(generator.lognormvariate(7.4, 1)) for _ in range(count))]  # So that any sample has padding.
    starts = (generator.randrange(len(_manual())) for _ in range(count))
    return [f"{number} {_manual()[start : start + sizes[number]]}" for number, start in enumerate(starts)]


@cache
def tokenizer() -> Any:
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator([_manual()], vocab_size=8000, special_tokens=[_END], show_progress=False)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(trained.to_str()),
        eos_token=_END,
        pad_token=_END,
        chat_template="{% for message in messages %}{{ message.content }}\n{% endfor %}",
    )


def saved_model(task: str, folder: Path, layers: int | None) -> tuple[Any, ModelFiles]:
    name, options = _ARCHITECTURES[task]
    options = options | ({"num_hidden_layers": layers} if layers else {})
    if task == "generate":  # It must not write a token that the tokenizer lacks.
        options |= {"vocab_size": len(tokenizer()), "bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**options)).eval()
    model.save_pretrained(folder / task)
    tokenizer().save_pretrained(folder / task)
    return model, ModelFiles(folder / task, "seeded")

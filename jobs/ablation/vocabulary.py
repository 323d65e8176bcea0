"""The one tokenizer of an ablation. It is learned, since a usual one would take most of a small model's time."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from calve.jobs.ablation.arms import Arm
from calve.jobs.ablation.sampling import Sampler, draw_sample, group_tokens
from calve.jobs.export.store import WorkStore
from calve.jobs.export.tokens import Encoder, load_encoder
from calve.jobs.tasks.proxy_run import read_tokens
from calve.tables.export_manifest import TOKENIZER
from calve.transforms.extras import require
from calve.transforms.text.tokenizer import MODEL_FILE

_END, _END_ID = "<|endoftext|>", 256
_BYTES_FOR_AN_ENTRY = 400


@contextmanager
def stored_encoder(store: WorkStore, files: Mapping[str, bytes]) -> Iterator[Encoder]:
    """Workers fetch its files from the store, as they do an export's."""
    store.keep({f"{TOKENIZER}/{name}": data for name, data in files.items()})
    with store.local(f"{TOKENIZER}/{name}" for name in files) as root:
        yield load_encoder(root / TOKENIZER, None, None)


def byte_tokenizer() -> dict[str, bytes]:
    """Each byte's id is its value. The format spells each as a printable character."""
    printable = [byte for byte in range(33, 256) if not 127 <= byte <= 160 and byte != 173]
    others = [byte for byte in range(256) if byte not in printable]
    vocabulary = {chr(byte): byte for byte in printable} | {chr(256 + at): byte for at, byte in enumerate(others)}
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    model = {
        "version": "1.0",
        "added_tokens": [{"id": _END_ID, "content": _END, "special": True, **flags}],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocabulary | {_END: _END_ID}, "merges": []},
    }
    return {MODEL_FILE: json.dumps(model).encode()}


def learned_tokenizer(in_bytes: Sampler, arm: Arm) -> dict[str, bytes]:
    """Byte-level BPE from a sample of the arm, which like any other is free of the evaluation texts."""
    tokenizers, trainers = (
        require(name, extra="models", purpose="An ablation") for name in ("tokenizers", "tokenizers.trainers")
    )
    available, size = group_tokens(in_bytes, arm), in_bytes.preset.vocabulary
    amount = max(1, min(size * _BYTES_FOR_AN_ENTRY, int(0.9 * sum(available.values()))))
    sample = draw_sample(replace(in_bytes, preset=replace(in_bytes.preset, tokens=amount)), arm, available, 0)
    tokens = read_tokens(sample.shards)
    documents = np.split(tokens, np.flatnonzero(tokens == _END_ID))
    texts = (each[each != _END_ID].astype(np.uint8).tobytes().decode(errors="ignore") for each in documents)
    level = tokenizers.pre_tokenizers.ByteLevel
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = level(add_prefix_space=False)
    settings = {"special_tokens": [_END], "initial_alphabet": level.alphabet(), "show_progress": False}
    tokenizer.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=size, min_frequency=2, **settings))
    return {MODEL_FILE: tokenizer.to_str().encode()}

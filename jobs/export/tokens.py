"""An export's tokenizer: the files that go with the artifact, and documents to token ids."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from calve.catalog.errors import UsageError
from calve.catalog.storage import user_path
from calve.jobs.export.samples import Array
from calve.tables.batching import Numbers
from calve.transforms.text.tokenizer import MODEL_FILE, Tokenizer, find_tokenizer

NO_TOKEN = "none"
TEMPLATE_FILE = "chat_template.jinja"
TEMPLATED = "templated"
"""The `text_format` of a chat that a stage has put through a template."""
_USUAL_EOS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "<|eos|>", "[EOS]", "[SEP]")


@dataclass(frozen=True)
class Encoder:
    tokenizer: Tokenizer
    vocab_size: int
    bos: int | None
    eos: int | None
    pad: int
    spellings: Mapping[int, Sequence[int]]
    """Each special token as its characters. A Unigram model can find one in text, whatever it is told."""
    template_tokens: Mapping[str, str]
    """`bos_token` and the like, for a chat template."""
    added: Sequence[str] = ()
    today: date | None = None
    unknown: int | None = None
    """The token for what the model cannot spell."""

    @property
    def dtype(self) -> str:
        return "uint16" if self.vocab_size <= 2**16 else "int32"


def tokenizer_files(found: Tokenizer, special_tokens: Sequence[str], template: str | None) -> dict[str, bytes]:
    files = {name: path.read_bytes() for name, path in found.files.items()}
    if special_tokens:
        files[MODEL_FILE] = with_added(found, [{"content": token, "special": True} for token in special_tokens])
    if template is not None:
        try:
            files[TEMPLATE_FILE] = user_path(template).read_text(encoding="utf-8").encode()
        except (OSError, UnicodeDecodeError) as error:
            raise UsageError(f"Cannot read the chat template {template}: {error}") from None
    if config := files.get("tokenizer_config.json"):
        # transformers notes there where it loaded the tokenizer from.
        found.config()
        settings = json.loads(config)
        outdated = [key for key, value in settings.items() if key.endswith(("_file", "_or_path")) and value]
        outdated += ["chat_template"] if template is not None else []
        kept = {key: value for key, value in settings.items() if key not in outdated}
        if special_tokens and "added_tokens_decoder" in kept:  # transformers believes this over tokenizer.json.
            added = json.loads(files[MODEL_FILE])["added_tokens"]
            kept["added_tokens_decoder"] = {str(token.pop("id")): token for token in added}
        if kept != settings:
            files["tokenizer_config.json"] = json.dumps(kept, indent=2).encode()
    return files


def with_added(tokenizer: Tokenizer, tokens: Sequence[Mapping[str, Any]]) -> bytes:
    """tokenizer.json with more added tokens. The JSON is edited, since the library may write a newer format."""
    model = json.loads(tokenizer.files[MODEL_FILE].read_bytes())
    vocabulary = tokenizer.backend().get_vocab()
    added = {token["content"]: token for token in model.get("added_tokens") or []}
    free = max(vocabulary.values()) + 1
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    for token in tokens:
        if token["content"] not in vocabulary:
            vocabulary[token["content"]], free = free, free + 1
        added[token["content"]] = {**plain, **added.get(token["content"], {}), **token}
        added[token["content"]]["id"] = vocabulary[token["content"]]
    return json.dumps(model | {"added_tokens": list(added.values())}, ensure_ascii=False).encode()


def hub_revision(found: Tokenizer) -> str | None:
    """The commit, if the tokenizer came from the hub. Any other name is a path of this machine."""
    return None if user_path(found.name).exists() else found.files[MODEL_FILE].parent.name


def load_encoder(
    folder: Path, bos: str | None, eos: str | None, added: Sequence[str] = (), today: date | None = None
) -> Encoder:
    """By default, BOS is the one that the tokenizer adds itself, if it does, and EOS is the one that it names."""
    tokenizer = find_tokenizer(str(folder))
    backend, config = tokenizer.backend(), tokenizer.config()
    model = json.loads(tokenizer.files[MODEL_FILE].read_bytes())
    special = {token["content"]: token["id"] for token in model.get("added_tokens") or [] if token.get("special")}
    named = {key: value for key, value in config.items() if key.endswith("_token") and isinstance(value, str)}
    bare, framed = (list(tokenizer.encode(["a"], add_special_tokens=flag)[0].ids) for flag in (False, True))
    adds_first = len(framed) > len(bare) and framed[:1] != bare[:1]
    adds_last = len(framed) > len(bare) and framed[-1:] != bare[-1:]
    usual_eos = backend.id_to_token(framed[-1]) if adds_last else next((t for t in _USUAL_EOS if t in special), None)
    chosen: dict[str, Any] = {
        "bos": bos or (backend.id_to_token(framed[0]) if adds_first else NO_TOKEN),
        "eos": eos or named.get("eos_token") or usual_eos,
    }
    if chosen["eos"] is None:
        raise UsageError(f"The tokenizer names no token to end a document. Give --eos TOKEN, or --eos {NO_TOKEN}.")
    ids = {role: None if token == NO_TOKEN else backend.token_to_id(token) for role, token in chosen.items()}
    for role, token in chosen.items():
        if token != NO_TOKEN and ids[role] is None:
            raise UsageError(f"The tokenizer has no token '{token}' for --{role}. Add it with --special-token.")
        if token != NO_TOKEN and (bos if role == "bos" else eos):
            named[f"{role}_token"] = token
        named.setdefault(f"{role}_token", "" if token == NO_TOKEN else token)

    def spelling(token: str) -> list[int]:
        found = [[backend.token_to_id(char)] for char in token]
        return [
            each
            for char, own in zip(token, found, strict=True)
            for each in (tokenizer.encode([char])[0].ids if own == [None] else own)
        ]

    unknown_token = model["model"].get("unk_token")
    unknown = backend.token_to_id(unknown_token) if unknown_token else model["model"].get("unk_id")
    spellings = {number: spelling(token) for token, number in special.items() if number != unknown}
    pad = backend.token_to_id(named["pad_token"]) if "pad_token" in named else None
    pad = next(each for each in (pad, ids["eos"], 0) if each is not None)
    vocab_size = max(backend.get_vocab().values()) + 1
    return Encoder(tokenizer, vocab_size, ids["bos"], ids["eos"], pad, spellings, named, added, today, unknown)


def encode_plain(tokenizer: Tokenizer, texts: Sequence[str], spellings: Mapping[int, Sequence[int]]) -> list[Array]:
    """Each text's ids, with no special token among them."""
    with _one_thread():
        encodings = tokenizer.encode(texts)
    if encodings and hasattr(encodings[0], "ids_dlpack"):
        arrays = [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]
    else:
        arrays = [np.array(encoding.ids, np.int64) for encoding in encodings]
    return arrays if not arrays else _spelled_out(arrays, spellings)


def encode_documents(encoder: Encoder, texts: Sequence[str]) -> tuple[Array, Numbers]:
    """All the ids, and how many each text has. A text that gives no tokens gets no BOS or EOS either."""
    first, last = (np.array([] if each is None else [each], np.int64) for each in (encoder.bos, encoder.eos))
    arrays = encode_plain(encoder.tokenizer, texts, encoder.spellings)
    lengths = np.fromiter(map(len, arrays), np.int64, len(arrays))
    pieces = [piece for array in arrays if len(array) for piece in (first, array, last)]
    ids = np.concatenate(pieces or [first[:0]], dtype=encoder.dtype, casting="unsafe")
    return ids, np.where(lengths, lengths + len(first) + len(last), 0)


def encode_templated(encoder: Encoder, text: str) -> Array:
    """The special tokens in such a text are a chat template's. BOS and EOS are added only if it lacks them."""
    ids = list(encoder.tokenizer.encode([text], read_special_tokens=True)[0].ids)
    first = [] if encoder.bos in (None, *ids[:1]) else [encoder.bos]
    last = [] if encoder.eos in (None, *ids[-2:]) else [encoder.eos]  # A line break may follow it.
    return np.array([*first, *ids, *last] if ids else [], encoder.dtype)


def _spelled_out(arrays: list[Array], spellings: Mapping[int, Sequence[int]]) -> list[Array]:
    is_special = np.zeros(max(spellings, default=0) + 2, bool)
    is_special[list(spellings)] = True
    lowest, highest = min(spellings, default=0), max(spellings, default=-1)
    for position, ids in enumerate(arrays):
        # Special tokens are mostly at one end of the vocabulary, which spares looking each id up.
        if len(ids) and ids.max() >= lowest and ids.min() <= highest and is_special.take(ids, mode="clip").any():
            arrays[position] = np.array([each for one in ids.tolist() for each in spellings.get(one, (one,))], np.int64)
    return arrays


@contextmanager
def _one_thread() -> Iterator[None]:
    """There is a worker for each core already."""
    import tokenizers

    if not hasattr(tokenizers, "set_max_threads"):
        yield
        return
    before = tokenizers.get_max_threads()
    tokenizers.set_max_threads(1)
    try:
        yield
    finally:
        tokenizers.set_max_threads(before)

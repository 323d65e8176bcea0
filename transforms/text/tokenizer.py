"""Hugging Face tokenizers, from the hub or from disk, on both the 0.x and the 1.x API of `tokenizers`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from calve.catalog.errors import UsageError
from calve.catalog.storage import file_sha256, fingerprint, user_path
from calve.transforms.hub import HUB_NAME

MODEL_FILE = "tokenizer.json"
_OTHER_FILES = ("tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja")


@dataclass(frozen=True)
class Tokenizer:
    """A tokenizer's files on this machine. It is cheap to send to a worker, which loads it once."""

    name: str
    files: Mapping[str, Path]
    """By their names on the hub. `tokenizer.json` is always there."""
    sha256: str
    """Of the files' names and bytes, so it is the same from the hub as from a copy."""

    def backend(self, *, read_special_tokens: bool = False) -> Any:
        """The library's own object, for `token_to_id`, `get_vocab_size` and `decode`."""
        return _load(self.files[MODEL_FILE], self.sha256, read_special_tokens)

    def encode(
        self, texts: Sequence[str], *, add_special_tokens: bool = False, read_special_tokens: bool = False
    ) -> list[Any]:
        """One encoding for each text, with `ids` and a length, never padded or cut.

        A special token's spelling in a text is plain text, unless `read_special_tokens` is set.
        """
        backend = self.backend(read_special_tokens=read_special_tokens)
        if hasattr(backend, "encode_batch_fast"):
            return list(backend.encode_batch_fast(texts, add_special_tokens=add_special_tokens))
        flags = {"add_special_tokens": add_special_tokens, "encode_special_tokens": not read_special_tokens}
        return list(backend.encode_batch(texts, **flags))

    def special_tokens(self) -> list[str]:
        added = json.loads(self.files[MODEL_FILE].read_bytes()).get("added_tokens") or []
        return [token["content"] for token in added if token.get("special")]

    def config(self) -> dict[str, Any]:
        """The settings beside the model, such as `eos_token` and `chat_template`. Tokens are given as strings."""
        config: dict[str, Any] = {}
        for name in ("special_tokens_map.json", "tokenizer_config.json"):
            try:
                config |= json.loads(self.files[name].read_bytes()) if name in self.files else {}
            except (ValueError, TypeError) as error:
                raise UsageError(f"{self.files[name]} is not a JSON object: {error}") from None
        if "chat_template.jinja" in self.files:
            config["chat_template"] = self.files["chat_template.jinja"].read_text(encoding="utf-8")
        return {key: value.get("content", value) if isinstance(value, dict) else value for key, value in config.items()}


def find_tokenizer(name: str, folder: Path = Path(), cache: Path | None = None) -> Tokenizer:
    """`name` is a tokenizer.json or its folder, relative to `folder`, or else `OWNER/MODEL[@REVISION]` on the hub."""
    path = (folder / user_path(name)).absolute()
    if name and path.is_dir():
        files = {file: path / file for file in (MODEL_FILE, *_OTHER_FILES) if (path / file).is_file()}
    elif path.is_file():
        beside = _OTHER_FILES if path.name == MODEL_FILE else ()
        files = {MODEL_FILE: path} | {file: path.with_name(file) for file in beside if path.with_name(file).is_file()}
    elif (match := HUB_NAME.fullmatch(name)) and not name.endswith(".json"):
        files = _download(match["repository"], match["revision"], cache)
    else:
        raise UsageError(f"There is no tokenizer at {path}. Give a {MODEL_FILE}, its folder, or a name on the hub.")
    if MODEL_FILE not in files:
        raise UsageError(f"'{name}' has no {MODEL_FILE}. `save_pretrained` in transformers writes one.")
    tokenizer = Tokenizer(name, files, fingerprint({file: file_sha256(at) for file, at in files.items()}))
    tokenizer.backend()
    return tokenizer


def _download(repository: str, revision: str | None, cache: Path | None) -> dict[str, Path]:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    files: dict[str, Path] = {}
    for name in (MODEL_FILE, *_OTHER_FILES):
        try:
            files[name] = Path(hf_hub_download(repository, name, revision=revision, cache_dir=cache))
        except Exception as error:  # The client lets errors of its HTTP library through.
            if files and isinstance(error, EntryNotFoundError):
                continue
            raise UsageError(
                f"'{repository}' is not a file or a folder, and its {name} cannot be fetched from the Hugging Face "
                f"hub: {str(error).strip().splitlines()[0]} Check the name, or log in with `hf auth login`."
            ) from None
        revision = files[name].parent.name  # The commit, so that all the files are of one.
    return files


@lru_cache(maxsize=4)
def _load(path: Path, _sha256: str, read_special_tokens: bool) -> Any:
    import tokenizers

    try:
        loaded: Any = tokenizers.Tokenizer.from_file(str(path))
        if hasattr(loaded, "compile"):
            loaded.padding = loaded.truncation = None
            return loaded.compile()
    except Exception as error:  # 0.x raises nothing narrower.
        raise UsageError(f"{path} is not a tokenizer that the tokenizers library can read: {error}") from None
    loaded.no_padding()
    loaded.no_truncation()
    loaded.encode_special_tokens = not read_special_tokens
    return loaded

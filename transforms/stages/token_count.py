"""Counts a text's tokens, with any Hugging Face tokenizer."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from calve.transforms.api.function import Prepared, stage
from calve.transforms.text.tokenizer import find_tokenizer

VERSION = 1


def prepare(tokenizer: str, column: str, job_folder: Path) -> Prepared:
    found = find_tokenizer(str(tokenizer), job_folder)
    return Prepared(
        writes={column: ("long", f"Tokens of the text by {Path(found.name).name}, with none added at its ends.")},
        pins={"tokenizer_sha256": found.sha256},
        options={"tokenizer": found},
    )


@stage(reads=["text", "text_format"], writes={})
def token_count(
    batch: pa.Table, *, tokenizer: Any = "openai-community/gpt2", column: str = "token_count"
) -> dict[str, Any]:
    texts = batch["text"].fill_null("").to_pylist()
    is_templated = [text_format == "templated" for text_format in batch["text_format"].to_pylist()]
    counts = [0] * len(texts)
    for special in set(is_templated):
        places = [at for at, each in enumerate(is_templated) if each == special]
        encodings = tokenizer.encode([texts[at] for at in places], read_special_tokens=special)
        for at, encoding in zip(places, encodings, strict=True):
            counts[at] = len(encoding)
    return {column: counts}

"""Cuts long documents into shorter ones, at the ends of sections or paragraphs where it can."""

from pathlib import Path
from typing import Annotated, Any

import pyarrow as pa
from annotated_types import Interval

from calve.transforms.api.function import Prepared, stage
from calve.transforms.text.chunking import chunks
from calve.transforms.text.tokenizer import find_tokenizer

VERSION = 1


def prepare(tokenizer: str | None, job_folder: Path) -> Prepared:
    if tokenizer is None:
        return Prepared(adds_rows=True)
    found = find_tokenizer(str(tokenizer), job_folder)
    return Prepared(pins={"tokenizer_sha256": found.sha256}, options={"tokenizer": found}, adds_rows=True)


@stage(
    reads=["text", "structure"],
    writes={
        "text": "string",
        "chunk_index": ("long", "The chunk's place in its parent, from 0. NULL for a document that was not cut."),
        "chunk_count": ("long", "How many chunks its parent was cut into."),
    },
)
def chunk(
    batch: pa.Table, *, size: Annotated[int, Interval(ge=8, lt=2**31)] = 8000, tokenizer: Any = None
) -> dict[str, Any]:
    def count_tokens(text: str) -> int:
        return len(tokenizer.encode([text])[0])

    columns: dict[str, list[Any]] = {"id": [], "text": [], "chunk_index": [], "chunk_count": []}
    plain = batch.filter(batch["structure"].is_null())
    for parent, text in zip(plain["id"].to_pylist(), plain["text"].fill_null("").to_pylist(), strict=True):
        if (count_tokens(text) if tokenizer else len(text)) > size:
            pieces = list(chunks(text, size, count_tokens if tokenizer else None))
            columns["id"] += [parent] * len(pieces)
            columns["text"] += pieces
            columns["chunk_index"] += range(len(pieces))
            columns["chunk_count"] += [len(pieces)] * len(pieces)
    return columns

"""Counts the text that a tokenizer turns into its unknown token, and says so in words."""

import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from calve.catalog.counting import amount
from calve.catalog.errors import CalveError
from calve.jobs.export.samples import Array, flat
from calve.jobs.export.tokens import Encoder, encode_plain
from calve.sql.duck import Database

UNKNOWN = "unknown_tokens"
"""The manifest's key."""
FACTS = pa.schema([("#unknown", pa.int64()), ("#garbled", pa.bool_())])
_MOST_LOST = 0.2


def unknown_in(encoder: Encoder | None, tokens: pa.Array | None, texts: pa.ChunkedArray) -> dict[str, Array]:
    """For each document its FACTS: how many unknown tokens it has, and whether they stand for much of its text."""
    counts, is_garbled = np.zeros(len(texts), np.int64), np.zeros(len(texts), np.bool_)
    if encoder is not None and encoder.unknown is not None and tokens is not None:
        ids, offsets = flat(pa.chunked_array([tokens]))
        counts = np.diff(np.searchsorted(np.flatnonzero(ids == encoder.unknown), offsets))
        for row in np.flatnonzero(counts).tolist():
            # One unknown token may stand for a whole paragraph, so what is left of the text is measured.
            (plain,) = encode_plain(encoder.tokenizer, [text := texts[row].as_py()], encoder.spellings)
            known = plain[plain != encoder.unknown].tolist()
            if encoder.unknown in (encoder.bos, encoder.eos):
                counts[row] = len(plain) - len(known)
            if len(known) < len(plain):
                left = encoder.tokenizer.backend().decode(known)
                is_garbled[row] = _characters(left) < (1 - _MOST_LOST) * _characters(text)
    return dict(zip(FACTS.names, (counts, is_garbled), strict=True))


def totals(database: Database) -> tuple[dict[str, Any], str | None]:
    """Of the view `sizes`: the manifest's entry if there is one, and the id of a garbled document."""
    query = """
        SELECT sum("#unknown"), count(DISTINCT id), count(DISTINCT id) FILTER ("#garbled"), min(id) FILTER ("#garbled")
        FROM sizes WHERE "#unknown" > 0
    """
    ((tokens, documents, garbled, example),) = database.sql(query).fetchall()
    return {UNKNOWN: {"tokens": tokens, "documents": documents, "garbled": garbled}} if tokens else {}, example


def sentences(contents: Mapping[str, Any]) -> Iterator[str]:
    if found := contents.get(UNKNOWN):
        sentence = (
            f"The tokenizer cannot spell some of the text: its unknown token stands for that {found['tokens']:,} times "
            f"among {amount(contents['tokens'], 'tokens')}, in {amount(found['documents'], 'documents')}."
        )
        garbled = f" In {found['garbled']:,} of those, over {_MOST_LOST:.0%} of the characters are lost."
        yield sentence + garbled * bool(found["garbled"])


def refusal(contents: Mapping[str, Any], example: str) -> CalveError:
    return CalveError(
        f"{''.join(sentences(contents))} One is document {example}. Nothing was exported.\n"
        "Choose a tokenizer that knows their script, or leave them out with --where. "
        "To export them as they come out, give --allow-unknown-tokens."
    )


def _characters(text: str) -> int:
    return sum(map(len, unicodedata.normalize("NFKC", text).split()))

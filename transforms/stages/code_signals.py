"""The measures that corpora of source code filter by. The thresholds are in the rule `code_quality`."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calve.transforms.api.function import stage
from calve.transforms.text.measures import TextLines, share

VERSION = 1
_COMMENT = r"^\s*(?://|/\*|\*(?:[\s/]|$)|#(?:[\s#]|$)|--(?:\s|$)|;;|<!--)"
_GENERATED = (
    r"(?i)\A(?:[^\n]*\n){0,4}[^\n]*"
    r"(?:auto-?generated|automatically generated|generated (?:automatically|by)|do not edit|@generated)"
)
_ENCODED = r"[A-Za-z0-9+/=]{64,}|(?:(?:0x|\\x)[0-9a-fA-F]{2}[,\s]*){8,}|(?:\\u[0-9a-fA-F]{4}){8,}"


@stage(
    reads=["text"],
    writes={
        "max_line_length": ("long", "Characters in the longest line."),
        "mean_line_length": ("double", "Characters per line."),
        "alphanumeric_fraction": ("double", "Share of characters that are letters or numerals."),
        "comment_line_fraction": ("double", "Share of non-blank lines that start with a comment mark."),
        "encoded_data_fraction": ("double", "Share of characters in long runs of Base64, hex bytes or escapes."),
        "is_generated": ("boolean", "Whether one of the first five lines says that a tool made the file."),
    },
)
def code_signals(batch: pa.Table) -> dict[str, Any]:
    from calve.transforms.kernels.character_classes import LETTER, NUMERAL
    from calve.transforms.kernels.tallies import count_class

    texts = batch["text"].fill_null("")
    lines, chars = TextLines(texts), pc.utf8_length(texts).to_numpy()
    longest = np.zeros(len(texts), np.int64)
    np.maximum.at(longest, lines.rows, lines.lengths)
    line_count = np.bincount(lines.rows, minlength=len(texts)) - pc.ends_with(texts, "\n").to_numpy()
    unencoded = pc.utf8_length(pc.replace_substring_regex(texts, _ENCODED, "")).to_numpy()
    return {
        "max_line_length": longest,
        "mean_line_length": share(lines.total(lines.lengths), line_count),
        "alphanumeric_fraction": share(count_class(texts, LETTER | NUMERAL), chars),
        "comment_line_fraction": share(lines.total(lines.match(_COMMENT)), lines.total(lines.match(r"\S"))),
        "encoded_data_fraction": share(chars - unencoded, chars),
        "is_generated": pc.match_substring_regex(texts, _GENERATED),
    }

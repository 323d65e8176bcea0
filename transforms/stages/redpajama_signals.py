"""RedPajama-v2's text signals, under their published names."""

from typing import Any

import numpy as np
import pyarrow as pa

from calve.transforms.api.function import Prepared, stage
from calve.transforms.text.measures import share

VERSION = 1
_DIGITS = 8
# Signal: (numerator, denominator, whether it is NULL and not 0 when the denominator is 0, description).
_RATIOS = {
    "mean_word_length": ("word_chars", "words", True, "Characters per normalised word."),
    "frac_unique_words": ("distinct_words", "words", True, "Distinct normalised words per word."),
    "frac_all_caps_words": ("upper_words", "raw_words", True, "Share of raw words in upper case."),
    "frac_no_alph_words": ("other_words", "raw_words", True, "Share of raw words without an ASCII letter."),
    "symbol_to_word_ratio": ("symbols", "raw_words", True, "Hash signs and ellipses per raw word."),
    "stop_word_fraction": ("stop_words", "raw_words", False, "Share of raw words that are English stop words."),
    "frac_lines_end_with_ellipsis": ("ellipsis_lines", "lines", True, "Share of lines that end in an ellipsis."),
    "curly_bracket": ("curly_brackets", "chars", False, "Share of characters that are curly brackets."),
    "lorem_ipsum": ("lorem_ipsums", "normal_chars", False, "Occurrences of 'lorem ipsum' per normalised character."),
    **{
        f"frac_chars_top_{n}gram": (n, "word_chars", False, f"Share of word characters in the commonest {n}-gram.")
        for n in range(2, 5)
    },
    **{
        f"frac_chars_dupe_{n}grams": (n, "word_chars", False, f"Share of word characters in repeated {n}-grams.")
        for n in range(5, 11)
    },
}
_WRITES = {
    "rps_doc_word_count": ("long", "Normalised words."),
    "rps_doc_num_sentences": ("long", "Stretches between '.', '!' and '?' that have a word."),
    "rps_doc_unigram_entropy": ("double", "Entropy of the normalised words, in nats."),
    **{f"rps_doc_{name}": ("double", description) for name, (*_, description) in _RATIOS.items()},
}
_LINE_WRITES = {
    "rps_lines_num_words": ("list<long>", "Normalised words in each line."),
    "rps_lines_javascript_counts": ("list<long>", "Occurrences of the word 'javascript' in each line."),
    "rps_lines_ending_with_terminal_punctution_mark": ("list<boolean>", "Whether each line ends in . ! ? or ”."),
    "rps_lines_start_with_bulletpoint": ("list<boolean>", "Whether each line starts with a bullet or an en dash."),
    "rps_lines_uppercase_letter_fraction": ("list<double>", "Share of each line's characters in upper case."),
    "rps_lines_numerical_chars_fraction": ("list<double>", "Share of each normalised line that is numerals."),
}


def prepare(lines: bool) -> Prepared:
    return Prepared(writes=_LINE_WRITES if lines else {})


@stage(reads=["text"], writes=_WRITES)
def redpajama_signals(batch: pa.Table, *, lines: bool = False) -> dict[str, Any]:
    from calve.transforms.kernels.redpajama import count_texts

    records, repeated, line_records = count_texts(batch["text"])
    counts: dict[object, Any] = {name: records[name].copy() for name in records.dtype.names or ()}
    counts |= dict(enumerate(repeated.T))
    counts["other_words"] = counts["raw_words"] - counts["alphabetic_words"]
    counts["normal_chars"] = counts["word_chars"] + counts["words"] - 1
    columns = {
        "rps_doc_word_count": counts["words"],
        "rps_doc_num_sentences": counts["sentences"],
        "rps_doc_unigram_entropy": pa.array(counts["entropy"].round(_DIGITS), mask=counts["words"] == 0),
    }
    for name, (above, below, may_be_null, _) in _RATIOS.items():
        ratio = share(counts[above], counts[below]).round(_DIGITS)
        columns[f"rps_doc_{name}"] = pa.array(ratio, mask=(counts[below] == 0) & may_be_null)
    return columns | (_by_line(line_records, counts["lines"]) if lines else {})


def _by_line(lines: Any, lines_per_text: Any) -> dict[str, Any]:
    values = (
        lines["words"].astype(np.int64),
        lines["javascripts"].astype(np.int64),
        lines["is_ended"] > 0,
        lines["is_bullet"] > 0,
        share(lines["upper_chars"], lines["chars"]).round(_DIGITS),
        share(lines["numerals"], lines["word_chars"] + lines["words"] - 1).round(_DIGITS),
    )
    offsets = np.concatenate([[0], np.cumsum(lines_per_text)]).astype(np.int32)
    return {name: pa.ListArray.from_arrays(offsets, each) for name, each in zip(_LINE_WRITES, values, strict=True)}

"""How often the fineweb recipe's filters keep and drop the same documents as datatrove's. Target: 98% or more."""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from common import arguments, as_jsonl, calve, datatrove, print_table, real_texts

TARGET = 0.98
# datatrove's reasons, where calve's differ.
REASONS = {
    "dup_para_frac": "duplicate_paragraphs",
    "dup_para_char_frac": "duplicate_paragraph_chars",
    "dup_line_frac": "duplicate_lines",
    "dup_line_char_frac": "duplicate_line_chars",
    **{f"top_{n}_gram": f"top_{n}gram" for n in range(2, 5)},
    **{f"duplicated_{n}_n_grams": f"duplicate_{n}grams" for n in range(5, 11)},
    "gopher_short_doc": "too_few_words",
    "gopher_long_doc": "too_many_words",
    "gopher_below_avg_threshold": "short_words",
    "gopher_above_avg_threshold": "long_words",
    "gopher_too_many_hashes": "hashes",
    "gopher_too_many_ellipsis": "ellipses",
    "gopher_too_many_bullets": "bullet_lines",
    "gopher_too_many_end_ellipsis": "ellipsis_lines",
    "gopher_below_alpha_threshold": "too_few_alphabetic_words",
    "gopher_enough_stop_words": "too_few_stop_words",
    "line_punct_ratio": "too_few_punctuated_lines",
    "short_line_ratio": "short_lines",
    "char_dup_ratio": "duplicate_line_chars",
    "list_ratio": "list_like",
}
STAGES = ["english", "gopher_repetition", "gopher_quality", "c4_quality", "fineweb_quality"]
QUERY = """
    SELECT filter_stage AS stage, filter_reason AS reason, text
    FROM documents FOR VERSION AS OF 'v1/fineweb_quality' ORDER BY CAST(source_id AS INT)
"""


def compare(texts: list[str]) -> float:
    """Prints the rules' counts, and returns the share of equal verdicts."""
    with tempfile.TemporaryDirectory() as scratch:
        source, warehouse = Path(scratch, "texts.jsonl"), Path(scratch, "warehouse")
        source.write_bytes(as_jsonl(texts))
        calve("run", "fineweb", "--input", source, "--warehouse", warehouse)
        ours = json.loads(calve("sql", QUERY, "--warehouse", warehouse, "--json").stdout)
        theirs = datatrove("verdicts", source)

    counts: Counter[tuple[tuple[str, str], str]] = Counter()
    agreed = same_rule = other_text = 0
    for our, their in zip(ours, theirs, strict=True):
        our_rule = our["stage"], our["reason"]
        their_rule = their["stage"], REASONS.get(their["reason"], their["reason"])
        counts.update([(our_rule, "calve"), (their_rule, "datatrove")])
        if (our["stage"] is None) == (their["stage"] is None):
            agreed += 1
            same_rule += our_rule == their_rule
            other_text += our["stage"] is None and our["text"] != their["text"]
        else:
            counts[(our_rule, "only calve") if our["stage"] else (their_rule, "only datatrove")] += 1

    rules = sorted({rule for rule, _ in counts if rule[0]}, key=lambda rule: (STAGES.index(rule[0]), rule[1]))
    sides = ["datatrove", "calve", "only datatrove", "only calve"]
    print_table(["Stage", "Reason", *sides], [[*rule, *(counts[rule, side] for side in sides)] for rule in rules])
    print(f"Same verdict: {agreed:,} of {len(texts):,} documents, {agreed / len(texts):.2%} (target {TARGET:.0%}).")
    print(f"Same verdict for the same reason: {same_rule / len(texts):.2%}.")
    print(f"Kept by both, but cleaned to another text: {other_text}.\n")
    return agreed / len(texts)


if __name__ == "__main__":
    sys.exit(compare(real_texts(arguments(__doc__).parse_args().data)) < TARGET)

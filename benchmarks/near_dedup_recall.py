"""near_dedup's recall on planted pairs, beside the LSH curve and datasketch. Target: within 3 points of both."""

import json
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from common import arguments, as_jsonl, calve, print_table, real_texts
from datasketch import MinHash, MinHashLSH

BANDS, ROWS, NGRAM = 14, 8, 5
LEVELS = [0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95]
TOLERANCE = 0.03
QUERY = "SELECT CAST(source_id AS INT) AS number, coalesce(duplicate_of, id) AS cluster FROM documents ORDER BY 1"


def shingles(words: list[str]) -> set[bytes]:
    return {" ".join(words[at : at + NGRAM]).encode() for at in range(len(words) - NGRAM + 1)}


def planted_pairs(words: list[str], level: float, generator: random.Random) -> Iterator[tuple[list[str], list[str]]]:
    """A text of real words at their real frequencies, and a copy with one stretch of it replaced."""
    while True:
        first = generator.choices(words, k=generator.randint(200, 400))
        count = len(first) - NGRAM + 1
        length = max(1, round(count * (1 - level) / (1 + level)) - NGRAM + 1)
        start = generator.randint(NGRAM, len(first) - length - NGRAM)
        yield first, first[:start] + generator.choices(words, k=length) + first[start + length :]


def oracle_matches(first: set[bytes], second: set[bytes], empty: MinHash) -> bool:
    index, signatures = MinHashLSH(num_perm=BANDS * ROWS, params=(BANDS, ROWS)), [empty.copy(), empty.copy()]
    signatures[0].update_batch(first)
    signatures[1].update_batch(second)
    index.insert("first", signatures[0])
    return bool(index.query(signatures[1]))


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--pairs", type=int, default=5000, help="at each level")
    options = parser.parse_args()
    # Lower-case ASCII words, so that both sides see the same shingles without sharing any normalisation code.
    words = [
        w for text in real_texts(options.data) for w in text.split() if w.isascii() and w.isalpha() and w.islower()
    ]
    generator, empty = random.Random(1), MinHash(BANDS * ROWS)
    texts, expected = [], []
    for level in LEVELS:
        for _, pair in zip(range(options.pairs), planted_pairs(words, level, generator), strict=False):
            first, second = map(shingles, pair)
            jaccard = len(first & second) / len(first | second)
            expected.append((jaccard, 1 - (1 - jaccard**ROWS) ** BANDS, oracle_matches(first, second, empty)))
            texts += map(" ".join, pair)

    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        (work / "pairs.jsonl").write_bytes(as_jsonl(texts))
        (work / "job.yaml").write_text("sources: [{path: pairs.jsonl}]\nstages: [{use: near_dedup}]\n")
        calve("run", work / "job.yaml", "--warehouse", work / "warehouse")
        rows = json.loads(calve("sql", QUERY, "--warehouse", work / "warehouse", "--json").stdout)
    found = [one["cluster"] == other["cluster"] for one, other in zip(rows[::2], rows[1::2], strict=True)]
    strangers = len(rows) - sum(found) - len({row["cluster"] for row in rows})

    table, from_curve, from_oracle = [], 0.0, 0.0
    for start in range(0, len(found), options.pairs):
        level_rows = zip(*expected[start : start + options.pairs], strict=True)
        jaccard, curve, oracle = (sum(column) / options.pairs for column in level_rows)
        recall = sum(found[start : start + options.pairs]) / options.pairs
        from_curve, from_oracle = max(from_curve, abs(recall - curve)), max(from_oracle, abs(recall - oracle))
        table.append([f"{jaccard:.2f}", f"{curve:.1%}", f"{oracle:.1%}", f"{recall:.1%}"])
    print_table(["Jaccard", "LSH curve", "datasketch", "calve"], table)
    print(f"Largest gap: {100 * from_curve:.1f} points from the curve, {100 * from_oracle:.1f} from datasketch.")
    print(f"Links between unrelated texts: {strangers}.")
    return 0 if max(from_curve, from_oracle) <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())

"""Planted paraphrases that MinHash misses and semantic_dedup finds. Target: 90% or more.

The pairs in paraphrases.jsonl are model-written, and share few phrases. They are planted among real web text.
"""

import json
import random
import sys
import tempfile
from pathlib import Path

from common import HERE, arguments, as_jsonl, print_table, real_texts

import calve
from calve.transforms.stages.semantic_dedup import DEFAULT_THRESHOLD

JOB = "stages: [{use: near_dedup}, {use: semantic_dedup}]"
QUERY = """
    SELECT CAST(gone.source_id AS INT) AS gone, CAST(kept.source_id AS INT) AS kept, gone.filter_stage
    FROM documents gone JOIN documents kept ON gone.duplicate_of = kept.id
"""


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--documents", type=int, default=1500, help="real texts to plant them among")
    options = parser.parse_args()
    pairs = [json.loads(line) for line in (HERE / "paraphrases.jsonl").read_text().splitlines()]
    planted = [text for pair in pairs for text in pair.values()]
    rows, found = [], {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        real = random.Random(0).sample(real_texts(options.data), options.documents)
        (folder / "texts.jsonl").write_bytes(as_jsonl([*planted, *real]))
        (folder / "job.yaml").write_text(JOB)
        corpus = calve.Corpus("mixed", warehouse=folder / "warehouse")
        for threshold in sorted({0.95, 0.9, 0.85, 0.8, DEFAULT_THRESHOLD}):
            corpus.run(
                folder / "job.yaml", inputs=folder / "texts.jsonl", settings={"semantic_dedup.threshold": threshold}
            )
            dropped = [tuple(row.values()) for row in corpus.sql(QUERY).to_pylist()]
            right = [stage for gone, kept, stage in dropped if gone < len(planted) and gone // 2 == kept // 2]
            missed = len(pairs) - right.count("near_dedup")
            found[threshold] = right.count("semantic_dedup") / missed
            others = sum(stage == "semantic_dedup" for _, _, stage in dropped) - right.count("semantic_dedup")
            rows.append([threshold, missed, f"{found[threshold]:.0%}", f"{others} of {len(real):,}"])
    print_table(["Threshold", "Pairs that MinHash misses", "Of those, found", "Other documents dropped"], rows)
    sys.exit(found[DEFAULT_THRESHOLD] < 0.9)


if __name__ == "__main__":
    main()

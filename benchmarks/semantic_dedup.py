"""Planted paraphrases that MinHash misses and semantic_dedup finds. Target: 90% or more.

Reworded texts are real ones with words swapped, dropped and reordered. Rewritten ones are the model-written pairs in
paraphrases.jsonl, which share their meaning and hardly a phrase.
"""

import json
import random
import re
import sys
import tempfile
from pathlib import Path

from common import HERE, arguments, as_jsonl, print_table, real_texts

import calve

REWORDED = 100
FOR_REWRITES = {"model": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "threshold": 0.75}
SYNONYMS = """
    said/stated says/states also/additionally but/yet because/since about/regarding many/numerous people/individuals
    help/assist use/employ big/large show/demonstrate get/obtain make/create new/fresh very/quite however/nevertheless
    often/frequently begin/start important/significant need/require told/informed whole/entire maybe/perhaps that/which
"""
SWAPS = dict(pair.split("/") for pair in SYNONYMS.split())
QUERY = """
    SELECT CAST(gone.source_id AS INT) AS gone, CAST(kept.source_id AS INT) AS kept, gone.filter_stage
    FROM documents gone JOIN documents kept ON gone.duplicate_of = kept.id
"""


def reworded(text: str, generator: random.Random) -> str:
    """Neighbouring sentences change places, common words get synonyms, and a tenth of the words go."""
    sentences = re.split(r"(?<=[.!?])\s+", text)
    order = sorted(range(len(sentences)), key=lambda at: at + generator.uniform(0, 2))
    words = " ".join(sentences[at] for at in order).split()
    return " ".join(SWAPS.get(word, word) for word in words if generator.random() > 0.1)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--documents", type=int, default=800, help="real texts to plant them among")
    options = parser.parse_args()
    generator = random.Random(0)
    real = generator.sample(real_texts(options.data), options.documents + REWORDED)
    pairs = [(text, reworded(text, generator)) for text in real[:REWORDED]]
    pairs += [tuple(json.loads(line).values()) for line in (HERE / "paraphrases.jsonl").read_text().splitlines()]
    kinds, rows, shares = (range(REWORDED), range(REWORDED, len(pairs))), [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "texts.jsonl").write_bytes(as_jsonl([*(text for pair in pairs for text in pair), *real[REWORDED:]]))
        corpus = calve.Corpus("mixed", warehouse=folder / "warehouse")
        for given in ({}, {"threshold": 0.8}, FOR_REWRITES):
            stages = [{"use": "near_dedup"}, {"use": "semantic_dedup", "with": given}]
            (folder / "job.yaml").write_text(json.dumps({"stages": stages}))
            corpus.run(folder / "job.yaml", inputs=folder / "texts.jsonl")
            dropped = [tuple(row.values()) for row in corpus.sql(QUERY).to_pylist()]
            caught = {gone // 2: stage for gone, kept, stage in dropped if gone // 2 == kept // 2 < len(pairs)}
            stages_by_kind = ([caught.get(pair) for pair in kind] for kind in kinds)
            counts = [(own.count("semantic_dedup"), len(own) - own.count("near_dedup")) for own in stages_by_kind]
            others = sum(stage == "semantic_dedup" for _, _, stage in dropped) - sum(found for found, _ in counts)
            shares.append([found / missed for found, missed in counts])
            rows.append([given or "The defaults", *(f"{found} of {missed}" for found, missed in counts), others])
    print_table(["Options", "Reworded", "Rewritten", "Other documents dropped"], rows)
    sys.exit(min(shares[0][0], shares[-1][1]) < 0.9)


if __name__ == "__main__":
    main()

"""How close `--repeat` comes to what was asked, over 20 seeds, and how much of a best-fit export is padding.

Targets: copies within 0.5%, and padding under 1% of the positions. Both are counted in the exports' indexes.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from common import arguments, print_table

import calve

TOKENIZER = "openai-community/gpt2"
JOB = """
sources: [{{name: web, path: '{web}'}}]
stages:
  - {{sql: score.sql}}
  - {{use: quality_buckets}}
"""
SCORE = "SELECT id, hash_fraction(id, 'score') AS quality_score FROM documents"
REPEATS = ["0.3", "CASE WHEN quality_bucket > 8 THEN pow(7, (quality_bucket - 9) / 11) ELSE 0 END"]


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.yaml").write_text(JOB.format(web=options.data.absolute()))
        (folder / "score.sql").write_text(SCORE)
        corpus = calve.Corpus("web", warehouse=folder / "warehouse")
        corpus.run(folder / "job.yaml", workers=1)

        def exported(**given: object) -> tuple[dict, object]:
            shutil.rmtree(folder / "out", ignore_errors=True)
            manifest = corpus.export(folder / "out", workers=1, recipient=repr(given), **given).manifest
            return manifest, pq.read_table(folder / "out" / "index")

        misses, wastes = {}, {}
        for repeat in REPEATS:
            query = f"SELECT CAST(sum({repeat}) AS DOUBLE), CAST(sum(({repeat}) * strlen(text)) AS DOUBLE)"
            asked = list(corpus.sql(f"{query} FROM documents WHERE is_valid").to_pylist()[0].values())
            made = (exported(repeat=repeat, seed=seed) for seed in range(options.seeds))
            misses[repeat] = np.abs(np.array([[len(index), each["bytes"]] for each, index in made]) / asked - 1)
        for length in (512, 2048, 8192):
            manifest, index = exported(tokenizer=TOKENIZER, sequence_length=length, packing="best-fit")
            wastes[length] = 1 - pc.sum(index["length"]).as_py() / (manifest["samples"] * length)
    print_table(
        ["Repeat", "Mean miss in copies", "Worst", "Mean miss in bytes", "Worst"],
        [
            [repeat, *(f"{of(own):.3%}" for own in each.T for of in (np.mean, np.max))]
            for repeat, each in misses.items()
        ],
    )
    print_table(["Sequence length", "Padding"], [[length, f"{waste:.3%}"] for length, waste in wastes.items()])
    return int(max(each[:, 0].max() for each in misses.values()) > 0.005 or max(wastes.values()) >= 0.01)


if __name__ == "__main__":
    sys.exit(main())

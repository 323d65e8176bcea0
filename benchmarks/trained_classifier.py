"""`calve train` beside scikit-learn's TF-IDF logistic regression, on the same held-out texts. Target: no worse."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from common import print_table
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import calve
from calve.jobs.models.training import is_held_out

HELD_OUT = 0.2
POSITIVE, NEGATIVE = (f"SELECT text FROM documents WHERE {sign} label" for sign in ("", "NOT"))


def peer_auc(labels: dict[str, bool], seed: int, **options: bool) -> float:
    learned, tested = ([t for t in labels if is_held_out(t, HELD_OUT, seed) == side] for side in (False, True))
    model = make_pipeline(TfidfVectorizer(**options), LogisticRegression()).fit(learned, [labels[t] for t in learned])
    return float(roc_auc_score([labels[text] for text in tested], model.predict_proba(tested)[:, 1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="JSON Lines with a `text`, and a `label` of 0 or 1")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--kind", default="fasttext")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, seeds = Path(name), range(options.splits)
        source = f"{{name: labelled, path: '{options.file.absolute()}', columns: {{label: CAST(label AS BOOLEAN)}}}}"
        (folder / "job.yaml").write_text(f"sources: [{source}]")
        corpus = calve.Corpus("labelled", warehouse=folder / "warehouse")
        corpus.run(folder / "job.yaml")
        labels = {row["text"]: row["label"] for row in corpus.sql("SELECT text, label FROM documents").to_pylist()}
        asked = {"positive": POSITIVE, "negative": NEGATIVE, "kind": options.kind, "held_out": HELD_OUT}
        found = {
            f"calve train --kind {options.kind}": [
                corpus.train(folder / str(seed), seed=seed, **asked).figures["auc"] for seed in seeds
            ],
            "TF-IDF logistic regression": [peer_auc(labels, seed) for seed in seeds],
            "The same, with sublinear counts": [peer_auc(labels, seed, sublinear_tf=True) for seed in seeds],
        }
    rows = [
        [name, f"{statistics.mean(aucs):.3f}", f"{min(aucs):.3f} to {max(aucs):.3f}"] for name, aucs in found.items()
    ]
    print_table(["Model", "Mean held-out AUC", f"Over {options.splits} splits"], rows)
    own, peer, _ = map(statistics.mean, found.values())
    sys.exit(own < peer)


if __name__ == "__main__":
    main()

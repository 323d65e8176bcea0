"""A classifier stage beside a transformers loop of one document at a time, on a GPU if there is one.

Targets: 2 times the loop's throughput, workers idle under 5% of the stage once loaded, and the tuned profile in use.
Both sides are timed once loaded, by the clock: calve from when all its workers have begun.
"""

import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import arguments, as_jsonl, machine, print_table, real_texts

import calve
from calve.transforms.models import transformer
from calve.transforms.models.contract import Hardware, Runner, Settings


class Timed(transformer.Transformer):
    """Writes down when each batch is in the model."""

    def load(self, hardware: Hardware, settings: Settings) -> Runner:
        runner = super().load(hardware, settings)
        forward = runner._forward

        def timed(batch: object) -> object:
            began, result = time.time(), forward(batch)
            with open(os.environ["BATCH_LOG"], "a") as log:
                print(os.getpid(), began, time.time(), len(batch), file=log)
            return result

        runner._forward = timed
        return runner


def loop(name: str, texts: list[str]) -> tuple[float, dict[str, float]]:
    import torch
    import transformers

    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name).to(device)

    @torch.inference_mode()
    def score(text: str) -> float:
        return model(**tokenizer(text, truncation=True, return_tensors="pt").to(device)).logits.softmax(1)[0, -1].item()

    score(texts[0])
    began = time.perf_counter()
    scores = {text: score(text) for text in texts}
    return len(texts) / (time.perf_counter() - began), scores


def rate_and_idleness(log: Path) -> tuple[float, float]:
    """Until the last batch ends. A batch that began before the last worker did counts in part."""
    workers, began, ended, sizes = np.loadtxt(log, ndmin=2).T
    start = max(began[workers == each].min() for each in set(workers))
    inside, span = np.clip(ended - np.maximum(began, start), 0, None), ended.max() - start
    return (sizes * inside / (ended - began)).sum() / span, 1 - inside.sum() / span / len(set(workers))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    parser.add_argument("--documents", type=int, default=400)
    parser.add_argument("--engine", default="local")
    options = parser.parse_args()
    texts = random.Random(0).sample(real_texts(options.data), options.documents)
    peer, expected = loop(options.model, texts)
    rows, measured = [["transformers, one at a time", f"{peer:.1f}", "", "", ""]], []
    for is_tuned in (False, True):
        with tempfile.TemporaryDirectory() as name:
            job, log = Path(name, "job.yaml"), Path(name, "batches")
            os.environ["BATCH_LOG"] = str(log)
            Path(name, "texts.jsonl").write_bytes(as_jsonl(texts))
            stage = {"use": "classify", "with": {"model": options.model}}
            job.write_text(json.dumps({"sources": [{"name": "web", "path": "texts.jsonl"}], "stages": [stage]}))
            corpus = calve.Corpus("web", warehouse=Path(name, "warehouse"))
            saved = corpus.tune("classify", job=job, sample=24, engine=options.engine).settings if is_tuned else None
            log.unlink(missing_ok=True)
            corpus.run(job, engine=options.engine)
            used = json.loads(corpus.sql("SELECT settings FROM model_speeds WHERE NOT is_tuned")[0][0].as_py())
            assert saved in (None, used), f"tune saved {saved}, but the run used {used}"
            found = corpus.sql("SELECT text, classify_score FROM documents").to_pylist()
            off = np.mean([abs(row["classify_score"] - expected[row["text"]]) for row in found])
            rate, idle = rate_and_idleness(log)
        measured.append((rate / peer, idle))
        label = f"calve, {'tuned' if is_tuned else 'untuned'}: {', '.join(map(str, used.values()))}"
        rows.append([label, f"{rate:.1f}", f"{rate / peer:.2f}", f"{idle:.1%}", f"{off:.6f}"])
    print(f"{machine()}; {options.documents} documents; {options.engine}\n")
    print_table(["", "Documents a second", "Times the loop", "Idle", "Mean difference in score"], rows)
    sys.exit(bool(measured[-1][0] < 2 or max(idle for _, idle in measured) >= 0.05))


if __name__ == "__main__":
    import classifier_speed  # By its name, so that workers can import the class.

    os.environ["PYTHONPATH"] = str(Path(__file__).parent.absolute())
    transformer.Transformer = classifier_speed.Timed
    main()

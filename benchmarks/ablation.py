"""`calve ablate` at the CPU preset on real text. With all its parts it takes over an hour on two cores.

damage    A version in which a third of the documents have their words shuffled must lose.
speed     Training must take 90% of that command's time, at 90% of the tokens a second of a bare loop.
fineweb   The recipe against its ingest, and against a random drop of the same size.
same      A version against itself must show no difference in 9 of 10 trials. Its runs would be the very same, so each
          trial is also compared with every other, with which it shares no seed.
"""

import argparse
import json
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

from common import as_jsonl, calve, machine, print_table, real_texts

from calve import Corpus
from calve.jobs.ablation.intervals import differences, estimate
from calve.jobs.ablation.presets import PRESETS, SEEDS
from calve.transforms.models.proxy import new_model
from calve.transforms.readers.records import read_records

PARTS = ("damage", "speed", "fineweb", "same")
BARE_STEPS = 300


def prepare(data: Path, work: Path) -> None:
    """v1 is fineweb of the web text, and v2 is that text with the damage."""
    wikipedia = [record.fields["text"] for record in read_records(data / "web/pile_wikipedia_en.jsonl.zst")]
    (work / "wikipedia.jsonl").write_bytes(as_jsonl(wikipedia[::4]))
    texts = real_texts(data / "web")
    (work / "web.jsonl").write_bytes(as_jsonl(texts))
    corpus = Corpus("web", warehouse=work / "warehouse")
    corpus.run("fineweb", inputs={"web": work / "web.jsonl"})
    (work / "shuffle.py").write_text(SHUFFLE)
    job = {
        "sources": [{"name": "web", "path": str(work / "web.jsonl")}],
        "stages": [{"python": f"{work}/shuffle.py:shuffle"}],
    }
    corpus.run(job)


SHUFFLE = """
import random
import re

import calve


@calve.stage(reads=["text"], writes={"text": "string"}, per="document")
def shuffle(document):
    generator, pieces = random.Random(document["text"]), re.split(r"(\\s+)", document["text"])
    if generator.random() < 1 / 3:
        pieces[::2] = generator.sample(pieces[::2], len(pieces[::2]))
    return {"text": "".join(pieces)}
"""


def bare_tokens_per_second() -> float:
    import torch

    preset = PRESETS["cpu"]
    torch.set_num_threads(1)
    model = new_model(preset, preset.vocabulary)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    batches = torch.randint(preset.vocabulary, (BARE_STEPS, preset.batch, preset.context))
    began = time.perf_counter()
    for batch in batches:
        model(input_ids=batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return batches.numel() / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that has web/ and evals/")
    parser.add_argument("parts", nargs="*", default=PARTS, metavar="PART")
    parser.add_argument("--work", type=Path, help="a folder that keeps the warehouse, so that a second call resumes")
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = (options.work or Path(name)).absolute()
        if not (work / "warehouse").exists():
            work.mkdir(exist_ok=True)
            prepare(options.data, work)
        evaluations = work / "wikipedia.jsonl", options.data / "evals/gsm8k_test.jsonl"
        usual = (
            "--eval",
            *evaluations,
            "--preset",
            "cpu",
            "--warehouse",
            work / "warehouse",
            "--workers",
            options.workers,
        )

        def ablate(*more: object) -> tuple[Any, float]:
            timed = calve("ablate", *more, *usual, "--json")
            return json.loads(timed.stdout), timed.wall_seconds

        rows = []
        if "damage" in options.parts:
            found, _ = ablate("v1/ingest", "v2")
            rows.append(["Shuffled words", found["verdict"], found["winner"] == "v1/ingest"])
        if "speed" in options.parts:
            # The seeds of the last trial below, which no earlier part has trained.
            found, seconds = ablate("v1/ingest", "v2", "--seed", SEEDS * 9)
            share = found["training_seconds"] / options.workers / seconds
            rate = found["runs_trained"] * found["tokens"] / found["training_seconds"]
            with ProcessPoolExecutor(options.workers) as pool:  # As many at once as there were runs.
                bare = fmean(
                    each.result() for each in [pool.submit(bare_tokens_per_second) for _ in range(options.workers)]
                )
            rows.append(["Share of the time", f"{share:.1%} of {seconds:.0f} s; {found['verdict']}", share >= 0.9])
            rows.append(
                ["Tokens a second", f"{rate:,.0f}, which is {rate / bare:.1%} of {bare:,.0f}", rate >= 0.9 * bare]
            )
        if "fineweb" in options.parts:
            print(calve("ablate", "v1", "v1/ingest", "--random-drop", *usual).stdout)
        if "same" in options.parts:
            trials = [ablate("v1/ingest", "v1/ingest", "--seed", SEEDS * trial)[0] for trial in range(options.trials)]
            query = "SELECT DISTINCT seed, bits_per_byte FROM ablation_runs WHERE arm = 'v1/ingest' ORDER BY seed"
            scores = Corpus(warehouse=work / "warehouse").sql(query)["bits_per_byte"].to_pylist()
            runs = [scores[SEEDS * trial : SEEDS * (trial + 1)] for trial in range(options.trials)]
            signs = [estimate(differences(*pair)).sign for pair in combinations(runs, 2)]
            itself = [each["winner"] is None for each in trials]
            for label, ties in {"itself": itself, "other seeds": [sign == 0 for sign in signs]}.items():
                rows.append([f"Against {label}", f"no difference in {sum(ties)} of {len(ties)}", fmean(ties) >= 0.9])
    print_table(["Check", f"Measured on {machine()}", "Met"], rows)
    sys.exit(not all(row[-1] for row in rows))


if __name__ == "__main__":
    main()

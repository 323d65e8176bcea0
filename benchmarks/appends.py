"""A corpus that is published daily. Targets: a late append costs at most 1.5 times the tenth, and metadata is linear.

Each day adds one file of 14 kB, which two rules judge. A machine's speed drifts, so a young corpus gets the appends
around its tenth in turns with the old one. Every eighth append merges shards, so each figure is a mean of eight.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import common

import calve

JOB = """
corpus: daily
sources: [{name: news, path: data}]
stages:
  - {name: long_enough, keep: length(text) > 20}
  - {name: no_zz, drop: text LIKE 'zz%'}
"""
WINDOW, EARLY = 8, 10
MOST_COST, MOST_GROWTH = 1.5, 2.2


def in_python(folder: Path) -> float:
    started = time.process_time()
    calve.Corpus(warehouse=folder / "warehouse").run(folder / "job.yaml", workers=1)
    return time.process_time() - started


def as_command(folder: Path) -> float:
    return common.calve("run", folder / "job.yaml", "--warehouse", folder / "warehouse", "--workers", 1).cpu_seconds


def append(folder: Path, run: Callable[[Path], float] = in_python) -> float:
    (folder / "data").mkdir(parents=True, exist_ok=True)
    (folder / "job.yaml").write_text(JOB)
    day = len(list(folder.glob("data/*")))
    generator = random.Random(day)
    texts = (" ".join(f"w{generator.randrange(5000)}" for _ in range(60)) for _ in range(40))
    (folder / "data" / f"{day:05}.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return run(folder)


def megabytes(folder: Path, *patterns: str) -> float:
    return sum(path.stat().st_size for each in patterns for path in folder.glob(each) if path.is_file()) / 1e6


def sizes(folder: Path) -> tuple[float, float]:
    """Of all but the documents and their texts, and of everything."""
    whole = megabytes(folder, "warehouse/**/*")
    return whole - megabytes(folder, "warehouse/*/documents/data/*/*", "warehouse/*/content/data/*/*"), whole


def in_turns(old: Path, young: Path, run: Callable[[Path], float]) -> tuple[float, float]:
    for _ in range(EARLY - WINDOW // 2):
        append(young)
    early, late = zip(*((append(young, run), append(old, run)) for _ in range(WINDOW)), strict=True)
    return statistics.mean(early), statistics.mean(late)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--appends", type=int, default=365)
    count = parser.parse_args().appends
    with tempfile.TemporaryDirectory() as name:
        old, stored = Path(name) / "old", {}
        for done in range(1, count + 1):
            append(old)
            if done in (count // 4, count // 2, count):
                stored[f"{done} appends"] = sizes(old)
        growth = stored[f"{count} appends"][0] / stored[f"{count // 2} appends"][0]
        costs = {run.__name__: in_turns(old, Path(name) / run.__name__, run) for run in (in_python, as_command)}
        calve.Corpus(warehouse=old / "warehouse").gc(keep_versions=1, yes=True)
        stored["gc --keep-versions 1"] = sizes(old)
    print(common.machine(), end="\n\n")
    common.print_table(
        ["Run", "The tenth append, CPU-s", f"After {count}, CPU-s", "Ratio"],
        ([how, f"{early:.2f}", f"{late:.2f}", f"{late / early:.2f}"] for how, (early, late) in costs.items()),
    )
    common.print_table(
        ["After", "Metadata, MB", "Warehouse, MB"],
        ([when, f"{metadata:.1f}", f"{whole:.1f}"] for when, (metadata, whole) in stored.items()),
    )
    print(f"Twice the appends left {growth:.2f} times the metadata.")
    sys.exit(growth > MOST_GROWTH or any(late > MOST_COST * early for early, late in costs.values()))


if __name__ == "__main__":
    main()

"""What a rule-writer waits for, as shares of the first `fineweb` run, and whether drift audits tell bad from fresh.

Targets: a late threshold change and its publication under 10%; 1% new documents under 15%; `try`, `why` and `diff`
under 1% each. A planted regression in one source stops publication, and fresh samples of the same text pass.
"""

import json
import os
import random
import re
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa
from common import Timed, arguments, as_jsonl, calve, machine, megabytes, print_table, real_texts
from grow_corpus import variants

from calve import Corpus
from calve.catalog.errors import AuditError
from calve.jobs.spec.named_files import RECIPES

SOURCES = ("north", "south", "west")
THRESHOLD = "fineweb_quality.min_punctuated_lines=0.2"
RECRAWLED_SHARE, DAMAGED_SHARE = 0.05, 0.25
MENU = "Home\nAbout us\nSign in\nShare this\nContact\n"
DAMAGES: dict[str, Callable[[str], str]] = {
    "menus left in": lambda text: MENU + text + "\n" + MENU,
    "cut at 300 characters": lambda text: text[:300],
    "punctuation lost": lambda text: re.sub(r"[.,!?]", "", text),
}


def write_texts(path: Path, texts: Sequence[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pa.compress(as_jsonl(texts), "zstd", asbytes=True))


def write_dealt(folder: Path, name: str, texts: Sequence[str]) -> None:
    for at, source in enumerate(SOURCES):
        write_texts(folder / source / f"{name}.jsonl.zst", texts[at :: len(SOURCES)])


def write_job(folder: Path, data: Path) -> Path:
    sources = json.dumps([{"path": str(data / source)} for source in SOURCES])
    job = folder / "job.yaml"
    job.write_text(f"corpus: web\nsources: {sources}\naudits: [max_drift: 0.1]\n{RECIPES['fineweb'].read_text()}")
    return job


def grow(texts: list[str], data: Path, documents: int, seed: int) -> None:
    """Files that an earlier run of this script left there are kept."""
    starts = range(0, documents, len(texts))
    if not (data / SOURCES[-1] / f"{len(starts) - 1:03}.jsonl.zst").exists():
        for number, (start, copy) in enumerate(zip(starts, variants(texts, seed), strict=False)):
            write_dealt(data, f"{number:03}", copy[: documents - start])


def new_documents(texts: list[str], count: int, seed: int) -> list[str]:
    """Like a real crawl, some of it is old pages again, as they were or with a line more."""
    generator = random.Random(seed)
    old = generator.sample(next(variants(texts, seed)), min(int(count * RECRAWLED_SHARE), len(texts)))
    new = [text + generator.choice(["", "\nThis page was last updated on a Monday."]) for text in old]
    copies = variants(texts, seed + 1)
    while len(new) < count:
        new += generator.sample(next(copies), min(count - len(new), len(texts)))
    return generator.sample(new, count)


def damaged(texts: Sequence[str], damage: Callable[[str], str], generator: random.Random) -> list[str]:
    return [damage(text) if generator.random() < DAMAGED_SHARE else text for text in texts]


def drifted(job: Path, warehouse: Path) -> dict[str, list[str]]:
    """The signals that a run's audit names, by source. Empty if the run publishes."""
    corpus = Corpus("web", warehouse=warehouse)
    before = corpus.status().version
    try:
        assert corpus.run(job).changed
    except AuditError as error:
        assert corpus.status().version == before
        return {text.split("'")[1]: re.findall(r"(\w+): drift", text) for text in error.problems}
    return {}


def time_the_loop(texts: list[str], work: Path, data: Path, documents: int, seed: int) -> bool:
    job, warehouse = write_job(work, data), work / "warehouse"

    def command(*words: object) -> Timed:
        return calve(*words, "--warehouse", warehouse, "--json")

    first = command("run", job)
    timings = [("Change a late threshold, and publish", command("run", job, "--set", THRESHOLD), 0.10)]
    (dropped,) = json.loads(command("sql", "SELECT max(id) AS id FROM documents WHERE NOT is_valid").stdout)
    timings += [
        ("`try` a predicate", command("try", "word_count < 100"), 0.01),
        ("`try --set`", command("try", "--set", "gopher_quality.min_words=30"), 0.01),
        ("`why`", command("why", dropped["id"]), 0.01),
        ("`diff v1 v2`", command("diff", "v1", "v2"), 0.01),
    ]
    try:
        write_dealt(data, "new", new_documents(texts, documents // 100, seed))
        timings.append(("Add 1% new documents, and publish", command("run", job, "--set", THRESHOLD), 0.15))
        worse = damaged(new_documents(texts, documents // 300, seed + 2), DAMAGES["menus left in"], random.Random(seed))
        write_texts(data / SOURCES[-1] / "new-worse.jsonl.zst", worse)
        named = drifted(job, warehouse)
    finally:
        for path in data.glob("*/new*"):
            path.unlink()

    def row(name: str, timed: Timed, target: float | None) -> list[str]:
        shares = [f"{timed.wall_seconds / first.wall_seconds:.1%}", f"{timed.cpu_seconds / first.cpu_seconds:.1%}"]
        seconds = [f"{timed.wall_seconds:.1f}", f"{timed.cpu_seconds:.1f}"]
        return [name, *seconds, *shares, f"{target:.0%}" if target else ""]

    print(f"{documents:,} documents of {megabytes(texts) / len(texts) * 1000:.1f} kB on average\n")
    header = ["Step", "Seconds", "CPU-seconds", "Share by the clock", "Share of CPU", "Target"]
    print_table(header, [row("The first run", first, None), *(row(*timing) for timing in timings)])
    print(
        f"Menus in {DAMAGED_SHARE:.0%} of {len(worse):,} new documents of '{SOURCES[-1]}'. The audit names: {named}\n"
    )
    return list(named) == [SOURCES[-1]] and all(
        timed.wall_seconds < target * first.wall_seconds and timed.cpu_seconds < target * first.cpu_seconds
        for _, timed, target in timings
    )


def judge_drift(texts: list[str], work: Path, rounds: int, seed: int) -> bool:
    """On the real text alone, split at random, since grown copies are more alike than two samples are."""
    rows, generator = [], random.Random(seed)
    for number in range(rounds):
        folder = work / f"drift{number}"
        shuffled = generator.sample(texts, len(texts))
        old, new = shuffled[: len(texts) // 2], shuffled[len(texts) // 2 :]
        write_dealt(folder, "old", old)
        job, warehouse = write_job(folder, folder), folder / "warehouse"
        Corpus(warehouse=warehouse).run(job)
        source, name = SOURCES[number % len(SOURCES)], list(DAMAGES)[number % len(DAMAGES)]
        write_dealt(folder, "new", new)
        own = new[SOURCES.index(source) :: len(SOURCES)]
        write_texts(folder / source / "new.jsonl.zst", damaged(own, DAMAGES[name], generator))
        planted = drifted(job, warehouse)
        write_dealt(folder, "new", new)
        rows.append((name, source, planted, drifted(job, warehouse)))
    print_table(
        [f"Planted in {DAMAGED_SHARE:.0%} of a source's new documents", "Source", "The audit names", "Without it"],
        [
            [name, source, "; ".join(f"{s}: {', '.join(found[:2])}" for s, found in planted.items()), fresh or "passes"]
            for name, source, planted, fresh in rows
        ],
    )
    return all(list(planted) == [source] and not fresh for _, source, planted, fresh in rows)


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--documents", type=int, default=1_000_000, help="0 skips the timings")
    parser.add_argument("--grown", type=Path, help="a folder that keeps the grown text, for one size and seed")
    parser.add_argument("--drift-rounds", type=int, default=6)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    texts = real_texts(options.data)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        # This comes first because it also compiles the kernels, if the machine has not yet.
        is_met = judge_drift(texts, work, options.drift_rounds, options.seed)
        if options.documents:
            data = (options.grown or work / "grown").absolute()
            grow(texts, data, options.documents, options.seed)
            is_met &= time_the_loop(texts, work, data, options.documents, options.seed)
    print(f"{machine()}, load average {os.getloadavg()[1]:.1f}")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())

"""Text per CPU-second of the whole fineweb recipe, beside datatrove's pipeline. Target: 30 times or more."""

import json
import random
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
from common import Timed, arguments, as_jsonl, calve, datatrove, machine, megabytes, print_table, real_texts
from grow_corpus import variants

TARGET = 30
DEDUP_STAGES = ("exact_dedup", "near_dedup")


def write_corpus(
    texts: list[str], folder: Path, wanted: float, sample_share: float, seed: int
) -> tuple[float, list[str]]:
    """The corpus's size, and a random sample of its documents."""
    folder.mkdir()
    size, sample, generator = 0.0, [], random.Random(seed)
    for number, copy in enumerate(variants(texts, seed)):
        (folder / f"{number:03}.jsonl.zst").write_bytes(pa.compress(as_jsonl(copy), "zstd", asbytes=True))
        sample += [text for text in copy if generator.random() < sample_share]
        size += megabytes(copy)
        if size >= wanted:
            break
    return size, sample


def funnel(run: Timed) -> tuple[float, float]:
    """The share of documents that is kept, and the share that is dropped as duplicates."""
    stages = json.loads(run.stdout)["stages"]
    duplicates = sum(s["documents_in"] - s["documents_out"] for s in stages if s["name"] in DEDUP_STAGES)
    return stages[-1]["documents_out"] / stages[0]["documents_in"], duplicates / stages[0]["documents_in"]


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--megabytes", type=float, default=400)
    parser.add_argument("--sample-megabytes", type=float, default=8)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        share = options.sample_megabytes / options.megabytes
        size, sample = write_corpus(real_texts(options.data), work / "grown", options.megabytes, share, options.seed)
        (work / "sample.jsonl").write_bytes(as_jsonl(sample))
        # This run also compiles the kernels if the machine has not yet.
        real = calve("run", "fineweb", "--input", options.data, "--warehouse", work / "real", "--json")
        ours = calve("run", "fineweb", "--input", work / "grown", "--warehouse", work / "warehouse", "--json")
        theirs = datatrove("speed", work / "sample.jsonl")

    (real_kept, real_duplicates), (kept, duplicates) = funnel(real), funnel(ours)
    our_rate, their_rate = size / ours.cpu_seconds, megabytes(sample) / theirs["cpu_seconds"]
    print(f"{machine()}\n")
    print_table(
        ["Tool", "Text, MB", "CPU-seconds", "MB per CPU-second", "Kept"],
        [
            ["calve", f"{size:.0f}", f"{ours.cpu_seconds:.1f}", f"{our_rate:.2f}", f"{kept:.1%}"],
            [
                "datatrove",
                f"{megabytes(sample):.1f}",
                f"{theirs['cpu_seconds']:.1f}",
                f"{their_rate:.3f}",
                f"{theirs['kept'] / len(sample):.1%}",
            ],
        ],
    )
    stages = json.loads(ours.stdout)["stages"]
    print_table(["Stage", "Seconds"], [[stage["name"], f"{stage['seconds']:.1f}"] for stage in stages])
    print(f"Ratio: {our_rate / their_rate:.0f} times (target {TARGET}). By the clock: {ours.wall_seconds:.0f} s.")
    print(f"Kept: {kept:.1%} of the grown text and {real_kept:.1%} of the real text (target: within 5 points).")
    print(f"Duplicates: {duplicates:.3%} of the grown text and {real_duplicates:.3%} of the real text.")
    is_fair = abs(kept - real_kept) <= 0.05 and duplicates <= real_duplicates + 0.001
    return 0 if is_fair and our_rate >= TARGET * their_rate else 1


if __name__ == "__main__":
    sys.exit(main())

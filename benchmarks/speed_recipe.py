"""The `fineweb` recipe on grown text: beside datatrove, on two workers, on ten times the text, and what it stores."""

import itertools
import json
import random
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import fineweb_agreement
import pyarrow as pa
import pyarrow.parquet as pq
from common import Bench, Figure, Timed, as_jsonl, calve, datatrove, median_round, megabytes, print_table, real_texts
from grow_corpus import variants

from calve.catalog.storage import files_under
from calve.tables.files import ZSTD_LEVEL

DEDUP_STAGES = ("exact_dedup", "near_dedup")
PEER_MEGABYTES = 8


@dataclass(frozen=True)
class Grown:
    folder: Path
    megabytes: float
    sample: list[str]
    """Of random documents, for the peer."""


@cache
def grown(bench: Bench, files: int | None = None) -> Grown:
    """A file for each copy of the real text. Their number is even, since one worker reads a file."""
    texts, generator = real_texts(bench.data / "web"), random.Random(bench.seed)
    files = files or 2 * max(1, round(bench.megabytes / megabytes(texts) / 2))
    folder, size, sample = bench.work / f"grown-{files}", 0.0, []
    folder.mkdir()
    share = PEER_MEGABYTES / megabytes(texts) / files
    for number, copy in enumerate(itertools.islice(variants(texts, bench.seed), files)):
        (folder / f"{number:03}.jsonl.zst").write_bytes(pa.compress(as_jsonl(copy), "zstd", asbytes=True))
        sample += [text for text in copy if generator.random() < share]
        size += megabytes(copy)
    return Grown(folder, size, sample)


def run(bench: Bench, source: Path, *options: object) -> Timed:
    """Into a new warehouse, which stays until the next call."""
    shutil.rmtree(bench.work / "warehouse", ignore_errors=True)
    return calve("run", "fineweb", "--input", source, "--warehouse", bench.work / "warehouse", "--json", *options)


@cache
def on_real_text(bench: Bench) -> Timed:
    """It goes before any timed run, because it compiles the kernels if the machine has not yet."""
    return run(bench, bench.data / "web")


def funnel(timed: Timed) -> tuple[float, float]:
    """The share of documents that is kept, and the share that is dropped as duplicates."""
    stages = json.loads(timed.stdout)["stages"]
    duplicates = sum(s["documents_in"] - s["documents_out"] for s in stages if s["name"] in DEDUP_STAGES)
    return stages[-1]["documents_out"] / stages[0]["documents_in"], duplicates / stages[0]["documents_in"]


def against_datatrove(bench: Bench) -> Iterator[Figure]:
    real_kept, real_duplicates = funnel(on_real_text(bench))
    corpus, sample = grown(bench), bench.work / "sample.jsonl"
    sample.write_bytes(as_jsonl(corpus.sample))
    (ours, theirs), spread = median_round(
        lambda: (run(bench, corpus.folder, "--workers", 1), datatrove("speed", sample)),
        lambda pair: corpus.megabytes / pair[0].cpu_seconds / (megabytes(corpus.sample) / pair[1]["cpu_seconds"]),
        bench.rounds,
    )
    kept, duplicates = funnel(ours)
    sides = {
        "calve": (corpus.megabytes, ours.cpu_seconds, kept),
        "datatrove": (megabytes(corpus.sample), theirs["cpu_seconds"], theirs["kept"] / len(corpus.sample)),
    }
    print_table(
        ["`fineweb`", "Text, MB", "CPU-seconds", "MB per CPU-second", "Kept"],
        [[name, f"{size:.4g}", f"{s:.1f}", f"{size / s:.3g}", f"{k:.1%}"] for name, (size, s, k) in sides.items()],
    )
    stages = json.loads(ours.stdout)["stages"]
    print_table(["Stage", "Seconds"], [[stage["name"], f"{stage['seconds']:.1f}"] for stage in stages])
    print(f"The real text: {real_kept:.1%} kept, {real_duplicates:.3%} duplicates. The grown: {duplicates:.3%}.\n")
    is_alike = abs(kept - real_kept) <= 0.05 and duplicates <= real_duplicates + 0.001
    our_rate, their_rate = (size / seconds for size, seconds, _ in sides.values())
    ratio, agreement = our_rate / their_rate, fineweb_agreement.compare(real_texts(bench.data / "web"))
    measured = f"{ratio:.0f} times datatrove ({spread})"
    yield Figure("`fineweb`, per CPU-second", measured, "100 times", is_alike and ratio >= 100)
    yield Figure("The same verdicts as datatrove", f"{agreement:.2%}", "98%", agreement >= 0.98)


def two_workers(bench: Bench) -> Iterator[Figure]:
    on_real_text(bench)
    folder = grown(bench).folder
    (one, two), spread = median_round(
        lambda: [run(bench, folder, "--workers", count) for count in (1, 2)],
        lambda pair: pair[0].wall_seconds / pair[1].wall_seconds,
        bench.rounds,
    )
    rows = [[count, f"{timed.wall_seconds:.1f}", f"{timed.cpu_seconds:.1f}"] for count, timed in ((1, one), (2, two))]
    print_table(["Workers", "Seconds", "CPU-seconds"], rows)
    ratio = one.wall_seconds / two.wall_seconds
    yield Figure("Two workers against one, by the clock", f"{ratio:.2f} times ({spread})", "1.85 times", ratio >= 1.85)


def ten_times_the_text(bench: Bench) -> Iterator[Figure]:
    """The small run is made before and after the large one, since a machine's speed drifts."""
    on_real_text(bench)
    small = grown(bench)
    large = grown(bench, 10 * len(list(small.folder.iterdir())))
    runs = [(corpus, run(bench, corpus.folder)) for corpus in (small, large, small)]
    print_table(
        ["Text, MB", "Seconds", "CPU-seconds", "Peak MB, all processes", "Peak MB, the largest"],
        [
            [f"{n:,.0f}" for n in (c.megabytes, t.wall_seconds, t.cpu_seconds, t.total_megabytes, t.peak_megabytes)]
            for c, t in runs
        ],
    )
    before, between, after = (timed for _, timed in runs)
    time = 2 * between.wall_seconds / (before.wall_seconds + after.wall_seconds)
    memory = 2 * between.total_megabytes / (before.total_megabytes + after.total_megabytes)
    sizes = f"{large.megabytes / 1000:.2g} GB against {small.megabytes / 1000:.2g} GB"
    yield Figure(f"{sizes}: time", f"{time:.1f} times", "at most 11 times", time <= 11)
    yield Figure(f"{sizes}: peak memory", f"{memory:.2f} times", "at most 1.3 times", memory <= 1.3)


def warehouse_size(bench: Bench) -> Iterator[Figure]:
    """Every file counts: snapshots, metadata, receipts and signatures."""
    for name, source in (("grown", grown(bench).folder), ("real", bench.data / "web")):
        run(bench, source)
        stored = sum(entry.size for entry in files_under(bench.work / "warehouse"))
        texts, plain = pa.table({"text": pa.array(real_texts(source), pa.large_string())}), pa.MockOutputStream()
        pq.write_table(texts, plain, compression="zstd", compression_level=ZSTD_LEVEL, use_dictionary=False)
        ratio, work = stored / plain.size(), f"The warehouse against its input as Parquet, {name} text"
        yield Figure(work, f"{ratio:.2f} times", "at most 2.5 times", ratio <= 2.5)

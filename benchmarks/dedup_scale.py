"""Exact and near dedup of many short documents: how time grows, and how large and how uneven the tasks get.

One in twenty documents is a copy of one text, one in twenty a near copy of another, and one in ten has a twin. They
are ingested once, for all the engines. It reads /proc, so it needs Linux.
"""

import argparse
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from common import machine, print_table

import calve
from calve.jobs.engines.local import LocalEngine
from calve.jobs.tasks.on_disk import receive_from_folders

STAGES = "use: exact_dedup, use: near_dedup"
_FILE_ROWS, _WORDS = 250_000, 12
_TEMPLATE = " ".join(f"common{number}" for number in range(40))


@dataclass
class Watch:
    megabytes: float = 0
    """Of the largest Python process, less what it has mapped from files and from Ray's shared memory."""
    skew: float = 0
    """The most bytes that a part got, over its even share, in exchanges of several parts."""


def write_documents(folder: Path, count: int) -> None:
    folder.mkdir()
    vocabulary = pa.array([f"w{number}" for number in range(50_000)])
    for start in range(0, count, _FILE_ROWS):
        numbers = np.arange(start, min(start + _FILE_ROWS, count))
        # Twins are far apart, so that no shard finds them alone.
        seeds = np.where(numbers % 20 < 2, numbers % (count // 2), numbers).astype(np.uint64)
        words = [vocabulary.take(_mixed(seeds * np.uint64(_WORDS) + np.uint64(at)) % 50_000) for at in range(_WORDS)]
        texts = pc.if_else(
            numbers % 20 == 2, "The very same few words stand here.", pc.binary_join_element_wise(*words, " ")
        )
        alike = pc.binary_join_element_wise(_TEMPLATE, pa.array(numbers).cast(pa.string()), " ")
        pq.write_table(pa.table({"text": pc.if_else(numbers % 20 == 3, alike, texts)}), folder / f"{start}.parquet")


def _mixed(values: Any) -> Any:
    for _ in range(3):
        values = (values ^ values >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
    return values >> np.uint64(20)


def _own_megabytes(pid: int) -> Iterator[float]:
    with suppress(OSError, KeyError):  # It has just ended.
        status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        if "python" in os.readlink(f"/proc/{pid}/exe"):
            yield int(status["RssAnon"].split()[0]) / 1000
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from _own_megabytes(int(child))


@contextmanager
def watching() -> Iterator[Watch]:
    watch, ended, real = Watch(), threading.Event(), LocalEngine.map

    def sample() -> None:
        while not ended.wait(0.1):
            watch.megabytes = max([watch.megabytes, *_own_megabytes(os.getpid())])

    def spy(engine: LocalEngine, function: Any, tasks: Any, allocation: Any = None) -> Any:
        if getattr(function, "func", None) is receive_from_folders:
            sizes = [sum(file.stat().st_size for folder in part for file in folder.glob("*")) for part in tasks]
            if sum(sizes) > len(sizes) << 20:
                watch.skew = max(watch.skew, max(sizes) * len(sizes) / sum(sizes))
        return real(engine, function, tasks, allocation)

    threading.Thread(target=sample, daemon=True).start()
    with mock.patch.object(LocalEngine, "map", spy):
        yield watch
    ended.set()


def run(folder: Path, stages: str, engine: str) -> Any:
    (folder / "job.yaml").write_text(f"sources: [{{name: docs, path: data}}]\nstages: [{stages}]\n")
    return calve.Corpus("many", warehouse=folder / "warehouse").run(folder / "job.yaml", engine=engine)


def measure(folder: Path, count: int, engine: str) -> list[object]:
    shutil.rmtree(folder / "warehouse")
    shutil.copytree(folder / "ingested", folder / "warehouse")
    with watching() as watch:
        _, exact, near = run(folder, STAGES, engine).stages
    lost = exact.documents_lost, near.documents_lost
    if lost[0] != count // 10 - 1 or not 0.999 < lost[1] / (count // 20) <= 1:
        raise SystemExit(f"{engine} dropped {lost} of {count:,} documents.")
    times = f"{exact.seconds:.0f}", f"{near.seconds:.0f}"
    return [engine, f"{count:,}", *times, f"{watch.megabytes:.0f}", f"{watch.skew:.2f}" if watch.skew else ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=float, nargs="+", default=[2, 20])
    parser.add_argument("--engines", nargs="+", default=["local", "ray", "spark"])
    given, rows = parser.parse_args(), []
    for count in (round(millions * 1e6) for millions in given.millions):
        with tempfile.TemporaryDirectory() as folder:
            write_documents(Path(folder, "data"), count)
            run(Path(folder), "", "local")
            shutil.copytree(Path(folder, "warehouse"), Path(folder, "ingested"))
            for engine in given.engines:
                rows.append(measure(Path(folder), count, engine))
                print(*rows[-1], file=sys.stderr)
    print(machine())
    print_table(["Engine", "Documents", "Exact, s", "Near, s", "Largest process, MB", "Largest part"], rows)


if __name__ == "__main__":
    main()

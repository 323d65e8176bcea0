"""Ingest of one large file, against the same text in many files and against plain decompression.

Targets: the steps that have one task take no longer than the decompression, and pieces cost at most 10% more CPU.
Hashing the file, which every run of a new file begins with, is shown apart.
"""

import gzip
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from common import arguments, as_jsonl, machine, print_table, real_texts

import calve
from calve.catalog.storage import file_sha256
from calve.jobs.engines import pools
from calve.jobs.engines.local import LocalEngine, available_cores
from calve.jobs.runner import run
from calve.transforms.readers.chunks import file_chunks
from calve.transforms.readers.part import Part
from calve.transforms.readers.raw import Reading, ReadOptions
from calve.transforms.readers.records import uncompressed

FILES, MOST_CPU = 32, 1.10
FORMATS = ("jsonl", "jsonl.gz", "jsonl.zst", "parquet")


@dataclass
class Ingest:
    seconds: float = 0
    shared: float = 0
    """The seconds in which the engine had several tasks."""
    cpu: float = 0


def tree_cpu(pid: int) -> float:
    """Of a process and all below it, living or not. It needs Linux."""
    children = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(tree_cpu(int(child)) for child in children)


def ingest(source: Path, workers: int) -> Ingest:
    found, execute = Ingest(), run.execute_ingest

    class Watched(LocalEngine):
        def map(self, function: Any, tasks: Sequence[Any], allocation: Any = None) -> Iterator[tuple[int, Any]]:
            began = time.perf_counter()
            yield from super().map(function, tasks, allocation)
            found.shared += (time.perf_counter() - began) * (len(tasks) > 1)

    def timed(corpus: Any, dispatcher: Any, *rest: Any) -> Any:
        # A run starts its workers once, whatever its files are, so that is done beforehand.
        list(dispatcher.engine().map(exec, ["import calve.jobs.tasks.large_files"] * workers))
        found.shared, cpu, began = 0, tree_cpu(os.getpid()), time.perf_counter()
        done = execute(corpus, dispatcher, *rest)
        found.seconds, found.cpu = time.perf_counter() - began, tree_cpu(os.getpid()) - cpu
        return done

    pools.LocalEngine, run.execute_ingest = Watched, timed
    job, warehouse = source.parent / "job.yaml", source.parent / "warehouse"
    job.write_text(json.dumps({"sources": [{"name": "web", "path": source.name}]}))
    calve.Corpus("large", warehouse=warehouse).run(job, workers=workers)
    run.execute_ingest = execute
    shutil.rmtree(warehouse)
    return found


def write(folder: Path, format: str, lines: Sequence[bytes]) -> tuple[Path, Path]:
    one, many = folder / f"one.{format}", folder / "many"
    many.mkdir()
    step = -(-len(lines) // FILES)
    for at in range(0, len(lines), step):
        data, path = b"".join(lines[at : at + step]), many / f"{at:012}.{format}"
        if format == "parquet":
            pq.write_table(pa.Table.from_pylist(list(map(json.loads, lines[at : at + step]))), path, 1000)
        elif format == "jsonl.zst":
            path.write_bytes(pa.compress(data, "zstd"))
        else:
            path.write_bytes(gzip.compress(data, 1) if format == "jsonl.gz" else data)
    paths = sorted(many.iterdir())
    if format == "parquet":
        with pq.ParquetWriter(one, pq.read_schema(paths[0])) as writer:
            for path in paths:
                writer.write_table(pq.read_table(path), 1000)
    else:
        with one.open("wb") as file:
            file.writelines(path.read_bytes() for path in paths)
    return one, many


def decompress(path: Path) -> None:
    """With calve's own decoders, which are faster than gzip's. A plain file is just read."""
    if path.suffix == ".parquet":
        sum(map(len, pq.ParquetFile(path).iter_batches(1000, use_threads=False)))
        return
    with path.open("rb") as file:
        reading = Reading(ReadOptions())
        sum(map(len, uncompressed(Part(path.name, file_chunks(file, reading), ()), reading).chunks))


def seconds(work: Callable[[Path], object], path: Path) -> float:
    began = time.perf_counter()
    work(path)
    return time.perf_counter() - began


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--megabytes", type=int, default=600, help="of JSON Lines. Under about 200, nothing is cut")
    parser.add_argument("--workers", type=int, default=available_cores())
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    options = parser.parse_args()
    once = as_jsonl(real_texts(options.data))
    copies = range(max(1, round(options.megabytes * 1e6 / len(once))))
    lines = [line for n in copies for line in once.replace(b', "text": "', b', "text": "%d ' % n).splitlines(True)]
    rows, is_met = [], True
    for format in options.formats:
        with tempfile.TemporaryDirectory() as scratch:
            path, folder = write(Path(scratch), format, lines)
            plain, hashing = seconds(decompress, path), seconds(file_sha256, path)
            one, many = ingest(path, options.workers), ingest(folder, options.workers)
        alone = one.seconds - one.shared
        is_met &= alone <= plain and one.cpu <= MOST_CPU * many.cpu
        figures = one.seconds, alone, plain, hashing, alone / plain, one.seconds / many.seconds, one.cpu / many.cpu
        rows.append([format, *(f"{figure:.2f}" for figure in figures)])
    times = ["Ingest, s", "One task alone, s", "Decompression, s", "Hashing, s"]
    print_table(["Format", *times, "Alone / decompression", f"Time / {FILES} files", f"CPU / {FILES} files"], rows)
    print(f"{sum(map(len, lines)) / 1e6:,.0f} MB, {options.workers} workers, {machine()}")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())

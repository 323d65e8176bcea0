"""The driver's work for a stage at 1,000 to 100,000 shards. Targets: it grows linearly, in under 2 GB.

The sources, the catalog, the manifests and the commits are real. The workers are not: an engine pickles each task, as
real ones do, and makes up its receipt, so that only the driver is measured.
"""

import argparse
import json
import pickle
import resource
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from common import machine, print_table, run_peer

import calve
from calve.jobs.engines import pools
from calve.jobs.engines.local import LocalEngine
from calve.jobs.sources import placement
from calve.jobs.tasks.ingest import IngestTask
from calve.tables.content import NewTexts
from calve.tables.files import ShardFile
from calve.tables.receipts import Receipt

ROWS, BYTES = 30_000, 50 << 20


class NoWorkers(LocalEngine):
    seconds = 0.0
    """Spent on making the files, which the driver looks for before it commits them. They are sparse."""

    def map(self, function: Any, tasks: Sequence[Any], grant: Any = None) -> Iterator[tuple[int, Receipt]]:
        for position, (key, task) in enumerate(tasks):
            pickle.dumps(task)
            is_ingest = isinstance(task, IngestTask)
            task = task if is_ingest else task.first
            shard = task.first_shard if is_ingest else task.documents.shard
            folders = task.target.documents_folder, task.target.content_folder
            rows, text = (ShardFile(f"{each}/shard={shard}/{key}.parquet", shard, ROWS, BYTES) for each in folders)
            began = time.perf_counter()
            for file in (rows, text) if is_ingest else (rows,):
                Path(file.path).parent.mkdir(parents=True, exist_ok=True)
                with open(file.path, "wb") as empty:
                    empty.truncate(BYTES)
            NoWorkers.seconds += time.perf_counter() - began
            records = [{"records": ROWS, "dropped": {}, "without_row": {}, "encodings": []}]
            yield position, Receipt([rows], [NewTexts(text, ())] * is_ingest, ROWS, ROWS, records=records)


def measure(shards: int) -> dict[str, float]:
    pools.LocalEngine, placement.LARGEST_SHARD = NoWorkers, 1
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "data").mkdir()
        for number in range(shards):
            (folder / "data" / f"{number}.jsonl").write_text('{"text": "A text."}\n')
        corpus, seconds, metadata = calve.Corpus("large", warehouse=folder / "warehouse"), [], []
        for stages in ([], [{"use": "text_signals"}]):
            (folder / "job.yaml").write_text(json.dumps({"sources": [{"name": "a", "path": "data"}], "stages": stages}))
            began, NoWorkers.seconds = time.perf_counter(), 0.0
            corpus.run(folder / "job.yaml")
            seconds.append(time.perf_counter() - began - NoWorkers.seconds)
            metadata.append(sum(path.stat().st_size for path in folder.glob("warehouse/*/*/metadata/*")))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return {"ingest": seconds[0], "stage": seconds[1], "peak": peak, "metadata": metadata[1] - metadata[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shards", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--into", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.into:
        options.into.write_text(json.dumps(measure(options.shards[0])))
        return
    found = {count: run_peer(Path(sys.executable), __file__, "--shards", count, "--into") for count in options.shards}
    each = {count: 1000 * own["stage"] / count for count, own in found.items()}
    rows = [
        [
            f"{n:,}",
            f"{own['ingest']:.1f}",
            f"{own['stage']:.1f}",
            f"{each[n]:.2f}",
            f"{own['peak']:,.0f}",
            own["metadata"] // n,
        ]
        for n, own in found.items()
    ]
    print(machine(), end="\n\n")
    print_table(
        ["Shards", "Ingest, s", "Another run with one stage, s", "ms a shard", "Peak MB", "Metadata bytes a shard"],
        rows,
    )
    sys.exit(each[max(each)] > 1.25 * each[min(each)] or found[max(found)]["peak"] > 2000)


if __name__ == "__main__":
    main()

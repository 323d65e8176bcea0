"""`bloom_dedup`'s index beside datasketch's MinHashLSH on the same bands: memory, speed and errors."""

import argparse
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
from common import machine, print_table
from datasketch import LeanMinHash, MinHash, MinHashLSH

from calve.sql import duck
from calve.transforms.dedup import methods
from calve.transforms.dedup.bloom import Bloom, find_seen

BANDS, COPIED = 14, 0.2


def signatures(count: int) -> np.ndarray:
    """Random band hashes. A fifth of the documents share some bands with an earlier one."""
    generator = np.random.default_rng(1)
    hashes = generator.integers(0, 2**63, (count, BANDS), np.uint64)
    for row in np.flatnonzero(generator.random(count) < COPIED)[1:]:
        shared = generator.random(BANDS) < 0.3
        hashes[row, shared] = hashes[generator.integers(row), shared]
    return hashes


def with_table(hashes: np.ndarray, *, trace: bool = False) -> tuple[np.ndarray, float, float]:
    index, seen = MinHashLSH(num_perm=BANDS, params=(BANDS, 1)), np.zeros(len(hashes), bool)
    sketch = LeanMinHash(MinHash(BANDS))
    tracemalloc.start() if trace else None
    started = time.process_time()
    for number, row in enumerate(hashes):
        sketch.hashvalues = row
        seen[number] = bool(index.query(sketch))
        index.insert(number, sketch, check_duplication=False)
    seconds, size = time.process_time() - started, tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return seen, seconds, size


def with_filters(hashes: np.ndarray, rate: float) -> tuple[np.ndarray, float, float]:
    ids = pa.array([f"{number:012}" for number in range(len(hashes))])
    bands = pa.table({"id": ids, **{f"band_{band}": hashes[:, band].copy() for band in range(BANDS)}})
    with tempfile.TemporaryDirectory() as scratch, duck.connect(scratch=Path(scratch)) as database:
        database.register("calve_signatures", bands)
        database.register("documents", bands.select(["id"]))
        started = time.process_time()
        find_seen(database, methods.MinHash(BANDS, 8, 5, True, 1), Bloom(rate, 4000), "id", Path(scratch))
        seconds = time.process_time() - started
        size = sum(path.stat().st_size for path in Path(scratch, "bloom").iterdir())
        query = "SELECT coalesce(seen_bands, 0) > 0 FROM documents LEFT JOIN calve_keys USING (id) ORDER BY id"
        return database.sql(query).to_arrow_table()[0].to_numpy(), seconds, size


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=500_000)
    hashes = signatures(parser.parse_args().documents)
    truth, seconds, _ = with_table(hashes)
    results = {"MinHashLSH": (truth, seconds, with_table(hashes, trace=True)[2])}
    results |= {f"`bloom_dedup` at {rate:g}": with_filters(hashes, rate) for rate in (1e-6, 1e-3)}
    print(f"{len(hashes):,} documents, of which {truth.sum():,} share a band with an earlier one. {machine()}\n")
    print_table(
        ["Index", "Bytes a document", "Documents per CPU-second", "Wrongly dropped", "Missed"],
        [
            [name, f"{size / len(seen):,.0f}", f"{len(seen) / took:,.0f}", (seen & ~truth).sum(), (truth & ~seen).sum()]
            for name, (seen, took, size) in results.items()
        ],
    )
    return 1 if any((truth & ~seen).any() for seen, _, _ in results.values()) else 0


if __name__ == "__main__":
    sys.exit(main())

"""MinHash signatures of 112 hashes over normalised word 5-grams, from text in memory, beside Daft and rensa."""

from collections.abc import Iterator

import pyarrow as pa
from common import Bench, Figure, as_jsonl, best_cpu_seconds, megabytes, peer_python, print_table, real_texts, run_peer

from calve.transforms.kernels.minhash import band_hashes


def against_daft_and_rensa(bench: Bench) -> Iterator[Figure]:
    texts, source = real_texts(bench.data / "web"), bench.work / "texts.jsonl"
    source.write_bytes(as_jsonl(texts))
    column, size = pa.array(texts), megabytes(texts)
    theirs = run_peer(peer_python(), "peer_minhash.py", source)
    ours = best_cpu_seconds(lambda: band_hashes(column, bands=14, rows=8, ngram=5, digits=False, seed=1))
    rates = [[name, f"{size / seconds:.1f}"] for name, seconds in {"calve": ours, **theirs}.items()]
    print_table(["MinHash", "MB per CPU-second"], rates)
    ratio = min(theirs.values()) / ours
    yield Figure("MinHash signatures, per CPU-second", f"{ratio:.1f} times the fastest peer", "2 times", ratio >= 2)

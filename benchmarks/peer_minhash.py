"""CPU-seconds of Daft's and rensa's MinHash. Runs in the peers' environment, so it imports nothing from calve.

peer_minhash.py INPUT.jsonl OUT.json
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

HASHES, NGRAM = 112, 5
_WORD = re.compile(r"\w+")


def with_daft(texts: list[str], hash_function: str) -> Callable[[], object]:
    import daft
    from daft.functions import minhash, normalize

    frame = daft.from_pydict({"text": texts}).collect()
    plain = normalize(daft.col("text"), remove_punct=True, lowercase=True, nfd_unicode=True, white_space=True)
    signature = minhash(plain, num_hashes=HASHES, ngram_size=NGRAM, hash_function=hash_function)
    return lambda: frame.select(signature).collect()


def with_rensa(texts: list[str]) -> Callable[[], object]:
    """It takes shingles, so its users make them in Python. These leave accents alone, which favours it."""
    from rensa import RMinHash

    def shingles(text: str) -> list[str]:
        words = _WORD.findall(text.lower())
        return list(map(" ".join, zip(*(words[at:] for at in range(NGRAM)), strict=False)))

    return lambda: RMinHash.digest_matrix_from_token_sets(map(shingles, texts), HASHES, 1)


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


if __name__ == "__main__":
    os.environ["DO_NOT_TRACK"] = "1"
    given, out = map(Path, sys.argv[1:])
    documents = [json.loads(line)["text"] for line in given.read_bytes().splitlines()]
    peers = {f"Daft, {name}": partial(with_daft, hash_function=name) for name in ("murmurhash3", "xxhash")}
    works = {name: prepare(documents) for name, prepare in {**peers, "rensa": with_rensa}.items()}
    out.write_text(json.dumps({name: min(cpu_seconds(work) for _ in range(3)) for name, work in works.items()}))

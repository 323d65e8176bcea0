"""LSHBloom (arXiv 2411.04257) on datasketch's index: one Bloom filter for each band, in place of a table of them."""

import hashlib
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from calve.sql.duck import Database, quote_text
from calve.transforms.api.operation import Sql
from calve.transforms.dedup.clusters import by_document, store_by_id
from calve.transforms.dedup.methods import REFERENCE_MARK, MinHash
from calve.transforms.dedup.operation import Dedup
from calve.transforms.extras import require

_BATCH_ROWS = 1 << 16
_LEAST_CAPACITY = 1000


@dataclass(frozen=True)
class Bloom:
    false_positive_rate: float
    max_megabytes: float


@dataclass(frozen=True, kw_only=True)
class BloomDedup(Dedup):
    """A document is dropped if Bloom filters have seen one of its bands in an earlier one."""

    signature: MinHash
    bloom: Bloom

    def last_phase(self, phase: Sql) -> Sql:
        return replace(phase, memory="least")

    def compare(self, database: Database, scratch: Path) -> str:
        try:
            find_seen(database, self.signature, self.bloom, str(self.prefer), scratch)
        except OverflowError as error:
            raise self.error(f"cannot run: {error}") from None
        return f"""
            SELECT id, coalesce(calve_keys.seen_bands, 0) AS seen_bands,
                CASE WHEN calve_keys.seen_bands > 0 THEN {quote_text(self.reason)} END AS filter_reason
            FROM documents LEFT JOIN calve_keys USING (id)
        """


def bloom_library() -> Any:
    return require("pybloomfilter", extra="bloom", purpose="`bloom_dedup`")


def find_seen(database: Database, minhash: MinHash, bloom: Bloom, prefer: str, scratch: Path) -> None:
    """Creates `calve_keys` (id, seen_bands): how many of each document's bands an earlier one by `prefer` has."""
    database.execute(f"""
        CREATE TABLE calve_bands AS SELECT calve_signatures.* FROM calve_signatures LEFT JOIN documents USING (id)
        ORDER BY starts_with(id, '{REFERENCE_MARK}') DESC, {prefer}
    """)
    seen = by_document(database, scratch / "seen", np.int16)
    index = new_index(len(seen), minhash, bloom, scratch / "bloom")
    # Every document is inserted, so the bands are independent and only one filter need be in memory at a time.
    for band, table in enumerate(index.hashtables):
        done = 0
        for batch in database.sql(f"SELECT band_{band} FROM calve_bands").to_arrow_reader(_BATCH_ROWS):
            hashes = batch[0].to_numpy().tolist()
            seen[done : done + len(hashes)] += np.fromiter(map(table.bloom_filter.add, hashes), np.bool_)
            done += len(hashes)
        table.bloom_filter.close()
    store_by_id(database, "calve_keys", {"seen_bands": seen})


def new_index(documents: int, minhash: MinHash, bloom: Bloom, folder: Path) -> Any:
    """An empty index with room for that many documents, which takes each band as one hash."""
    from datasketch import MinHashLSHBloom

    capacity, rate = max(documents, _LEAST_CAPACITY), bloom.false_positive_rate / minhash.bands
    megabytes = capacity * -math.log(rate) / math.log(2) ** 2 / 8e6
    if megabytes > bloom.max_megabytes:
        raise OverflowError(
            f"{documents:,} documents need a Bloom filter of {megabytes:,.3f} MB, and max_megabytes is "
            f"{bloom.max_megabytes:g}. A smaller one would saturate and drop distinct documents. "
            "Raise max_megabytes or false_positive_rate."
        )
    # datasketch would draw its filters' seeds at random, but it opens filters that are there already.
    count = max(1, math.floor(-math.log2(rate)))
    seeds = np.frombuffer(hashlib.shake_128(f"calve bloom {minhash.seed}".encode()).digest(4 * count), "<u4").tolist()
    folder.mkdir()
    for band in range(minhash.bands):
        bloom_library().BloomFilter(capacity, rate, str(folder / f"band-{band}.bf"), hash_seeds=seeds).close()
    return MinHashLSHBloom(num_perm=minhash.bands, params=(minhash.bands, 1), n=capacity, fp=rate, save_dir=str(folder))

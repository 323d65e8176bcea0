"""LSHBloom (arXiv 2411.04257) on datasketch's index: one Bloom filter for each band, in place of a table of them."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from calve.sql.duck import Database, parquet_scan, quote_text
from calve.transforms.api.operation import Files, Phases, Sql
from calve.transforms.dedup.methods import REFERENCE_MARK, MinHash
from calve.transforms.dedup.operation import Dedup
from calve.transforms.dedup.rosters import Roster
from calve.transforms.dedup.signatures import signature_schema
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

    def compare(self, rosters: Sequence[Roster]) -> Phases:
        """One task does it, since each answer depends on all the documents before."""
        yield from ()
        signed = [roster.file for roster in rosters if roster.file]
        return Sql(partial(self._query, signed), signed, is_frugal=True)

    def _query(self, signed: Files, database: Database, scratch: Path) -> str:
        if signed:
            database.execute(f"CREATE VIEW calve_signatures AS FROM {parquet_scan([file.path for file in signed])}")
        else:
            database.from_arrow(signature_schema(self.signature).empty_table()).create("calve_signatures")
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
    ((count,),) = database.execute("SELECT count(*) FROM calve_bands").fetchall()
    seen = np.asarray(np.memmap(scratch / "seen", np.int16, "w+", shape=count + 1))[:count]
    index = new_index(len(seen), minhash, bloom, scratch / "bloom")
    # Every document is inserted, so the bands are independent and only one filter need be in memory at a time.
    for band, table in enumerate(index.hashtables):
        done = 0
        for batch in database.sql(f"SELECT band_{band} FROM calve_bands").to_arrow_reader(_BATCH_ROWS):
            hashes = batch[0].to_numpy().tolist()
            seen[done : done + len(hashes)] += np.fromiter(map(table.bloom_filter.add, hashes), np.bool_)
            done += len(hashes)
        table.bloom_filter.close()
    database.execute("CREATE TABLE calve_nodes (node BIGINT, seen_bands SMALLINT)")
    for start in range(0, count, _BATCH_ROWS):
        some = seen[start : start + _BATCH_ROWS]
        database.from_arrow(pa.table([start + np.arange(len(some)), some], ["node", "seen"])).insert_into("calve_nodes")
    database.execute(
        "CREATE VIEW calve_keys AS SELECT id, seen_bands FROM calve_bands JOIN calve_nodes ON calve_bands.rowid = node"
    )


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

"""Exact and near deduplication: their options, MinHash bands, and the clusters that equal bands make."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
from annotated_types import Interval

from calve.catalog.errors import UsageError
from calve.sql.duck import Database, parquet_scan
from calve.tables.columns import Column

DEFAULT_BANDS, DEFAULT_ROWS = 14, 8
_Size = Annotated[int, Interval(ge=1, le=1000)]
_BATCH_ROWS = 1 << 20


@dataclass(frozen=True)
class MinHash:
    bands: int
    rows: int
    ngram: int
    digits: bool
    seed: int
    version: int = 1
    """Stored bands are filed under it. Raise it whenever the same text would get other bands."""


@dataclass(frozen=True)
class Dedup:
    """Documents cluster by `minhash`, or by equal text without one. The first of each by `prefer` is kept."""

    reason: str
    size_column: Column
    prefer: str
    minhash: MinHash | None = None


def exact_dedup(*, prefer: str = "id") -> Dedup:
    size = Column("exact_cluster_size", "long", "Documents with this very text, this one included.")
    return Dedup("exact_duplicate", size, prefer)


def near_dedup(
    *,
    prefer: str = "id",
    bands: _Size | None = None,
    rows: _Size | None = None,
    threshold: Annotated[float, Interval(gt=0, lt=1)] | None = None,
    ngram: _Size = 5,
    digits: bool = True,
    seed: int = 1,
) -> Dedup:
    if threshold is not None:
        if bands or rows:
            raise UsageError("Give `threshold`, or `bands` and `rows`, but not both: the threshold chooses them.")
        bands, rows = _bands_for(threshold)
    size = Column("near_cluster_size", "long", "Documents in its cluster of near-duplicates, this one included.")
    minhash = MinHash(bands or DEFAULT_BANDS, rows or DEFAULT_ROWS, ngram, digits, seed)
    return Dedup("near_duplicate", size, prefer, minhash)


def _bands_for(threshold: float) -> tuple[int, int]:
    from datasketch import MinHashLSH

    try:
        index = MinHashLSH(threshold=threshold, num_perm=DEFAULT_BANDS * DEFAULT_ROWS)
    except ValueError:
        raise UsageError(f"A threshold of {threshold} is too high for MinHash. Lower it, or use exact_dedup.") from None
    return index.b, index.r


def band_schema(minhash: MinHash) -> pa.Schema:
    return pa.schema([("id", pa.string()), *((f"band_{band}", pa.uint64()) for band in range(minhash.bands))])


def bands_of(batch: pa.Table, minhash: MinHash) -> pa.Table:
    """One hash per band for each document. A text of fewer words than an n-gram has no row, and so matches nothing."""
    from calve.transforms.kernels.minhash import band_hashes

    hashes, signed = band_hashes(
        batch["text"], minhash.bands, minhash.rows, minhash.ngram, minhash.digits, minhash.seed
    )
    return pa.table([batch["id"], *hashes], schema=band_schema(minhash)).filter(signed)


def find_clusters(database: Database, band_files: Sequence[str], minhash: MinHash, scratch: Path) -> None:
    """Creates the table `calve_clusters` (id, cluster) of the documents in the band files.

    Memory stays bounded: DuckDB spills the band join, and the union-find's 8 bytes a document are a mapped file.
    """
    from calve.transforms.kernels import union_find

    # A table's rowid numbers the documents from 0.
    database.execute(f"CREATE TABLE calve_bands AS FROM {parquet_scan(band_files)}")
    ((count,),) = database.execute("SELECT count(*) FROM calve_bands").fetchall()
    parents = np.asarray(np.memmap(scratch / "parents", np.int64, "w+", shape=max(count, 1)))
    union_find.reset(parents)
    for band in range(minhash.bands):
        # Each document links to one other in its bucket, so a million copies make a million edges.
        edges = f"""
            SELECT calve_bands.rowid, first FROM calve_bands
            JOIN (SELECT band_{band}, min(rowid) AS first FROM calve_bands GROUP BY ALL HAVING count(*) > 1)
            USING (band_{band})
        """
        for batch in database.sql(edges).to_arrow_reader(_BATCH_ROWS):
            union_find.link(parents, batch[0].to_numpy(), batch[1].to_numpy())
    union_find.flatten(parents)

    database.execute("CREATE TABLE calve_roots (node BIGINT, cluster BIGINT)")
    for start in range(0, count, _BATCH_ROWS):
        stop = min(start + _BATCH_ROWS, count)
        roots = pa.table({"node": np.arange(start, stop), "cluster": parents[start:stop]})
        database.from_arrow(roots).insert_into("calve_roots")
    database.execute("""
        CREATE TABLE calve_clusters AS SELECT id, cluster FROM calve_bands JOIN calve_roots ON calve_bands.rowid = node;
        DROP TABLE calve_bands; DROP TABLE calve_roots
    """)

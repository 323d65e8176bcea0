"""What a dedup stage is made of: its options, MinHash bands, and the clusters that equal bands make."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from calve.sql.duck import Database, parquet_scan
from calve.tables.columns import Column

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

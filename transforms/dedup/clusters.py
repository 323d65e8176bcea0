"""Compares MinHash bands across a corpus, in DuckDB and in files mapped into memory, so that memory stays bounded."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from calve.sql.duck import Database
from calve.transforms.dedup.methods import MinHash

NEIGHBOURS = 8
"""How many others in its bucket a document is checked against. All of them would be quadratic in a large bucket."""
BATCH_ROWS = 1 << 20
_TEXT_ROWS = 256


def find_clusters(database: Database, minhash: MinHash, min_jaccard: float | None, scratch: Path) -> None:
    """Creates `calve_keys` (id, calve_key), the clusters of the documents in the view `calve_signatures`.

    With `min_jaccard` it reads the view `calve_texts` too, and adds `near_jaccard`.
    """
    from calve.transforms.kernels import union_find

    # A table's rowid numbers the documents from 0.
    database.execute("CREATE TABLE calve_bands AS FROM calve_signatures")
    parents = by_document(database, scratch / "parents", np.int64)
    union_find.reset(parents)
    columns = {"calve_key": parents}
    if min_jaccard is None:
        edges = _bucket_edges(database, minhash)
    else:
        columns["near_jaccard"] = by_document(database, scratch / "jaccard", np.float64)
        edges = _checked_edges(database, minhash, min_jaccard, columns["near_jaccard"], scratch)
    for left, right in edges:
        union_find.link(parents, left, right)
    union_find.flatten(parents)
    store_by_id(database, "calve_keys", columns)


def by_document(database: Database, file: Path, kind: npt.DTypeLike) -> npt.NDArray[Any]:
    """Zeros on disk, one for each row of `calve_bands`."""
    ((count,),) = database.execute("SELECT count(*) FROM calve_bands").fetchall()
    return np.asarray(np.memmap(file, kind, "w+", shape=count + 1))[:count]


def store_by_id(database: Database, table: str, columns: dict[str, npt.NDArray[Any]]) -> None:
    """Replaces `calve_bands` with a table of its ids and those columns."""
    count = len(next(iter(columns.values())))
    for start in range(0, max(count, 1), BATCH_ROWS):
        stop = min(start + BATCH_ROWS, count)
        values = {"node": np.arange(start, stop)} | {name: column[start:stop] for name, column in columns.items()}
        rows = database.from_arrow(pa.table(values))
        (rows.insert_into if start else rows.create)("calve_nodes")
    database.execute(f"""
        CREATE TABLE {table} AS SELECT id, {", ".join(columns)}
        FROM calve_bands JOIN calve_nodes ON calve_bands.rowid = node;
        DROP TABLE calve_bands; DROP TABLE calve_nodes
    """)


_Edges = Iterator[tuple[npt.NDArray[np.int64], npt.NDArray[np.int64]]]


def _pairs(database: Database, query: str) -> _Edges:
    for batch in database.sql(query).to_arrow_reader(BATCH_ROWS):
        yield batch[0].to_numpy().copy(), batch[1].to_numpy().copy()


def _bucket_edges(database: Database, minhash: MinHash) -> _Edges:
    for band in range(minhash.bands):
        # Each document links to one other in its bucket, so a million copies make a million edges.
        query = f"""
            SELECT calve_bands.rowid, first FROM calve_bands
            JOIN (SELECT band_{band}, min(rowid) AS first FROM calve_bands GROUP BY ALL HAVING count(*) > 1)
            USING (band_{band})
        """
        yield from _pairs(database, query)


def _checked_edges(
    database: Database, minhash: MinHash, min_jaccard: float, best: npt.NDArray[Any], scratch: Path
) -> _Edges:
    from calve.transforms.kernels.shingles import jaccards

    _create_candidates(database, minhash)
    shingles, starts, stops = _candidates_shingles(database, minhash, scratch)
    for left, right in _pairs(database, "SELECT DISTINCT one, other FROM calve_pairs"):
        similarities = jaccards(shingles, starts, stops, left, right)
        np.maximum.at(best, left, similarities)
        np.maximum.at(best, right, similarities)
        yield left[similarities >= min_jaccard], right[similarities >= min_jaccard]


def _create_candidates(database: Database, minhash: MinHash) -> None:
    database.execute("CREATE TABLE calve_pairs (one BIGINT, other BIGINT)")
    earlier = ", ".join(f"lag(rowid, {distance + 1}) OVER bucket" for distance in range(NEIGHBOURS))
    for band in range(minhash.bands):
        # Sorting by other bands brings the most alike together, and does not depend on the order of rows.
        order = ", ".join(f"band_{(band + offset) % minhash.bands}" for offset in (1, 2, 3))
        database.execute(f"""
            INSERT INTO calve_pairs SELECT least(node, other), greatest(node, other) FROM (
                SELECT node, unnest(others) AS other FROM (
                    SELECT rowid AS node, [{earlier}] AS others FROM calve_bands
                    WHERE band_{band} IN (SELECT band_{band} FROM calve_bands GROUP BY ALL HAVING count(*) > 1)
                    WINDOW bucket AS (PARTITION BY band_{band} ORDER BY {order}, id)
                )
            ) WHERE other IS NOT NULL
        """)


def _candidates_shingles(database: Database, minhash: MinHash, scratch: Path) -> tuple[npt.NDArray[Any], ...]:
    from calve.transforms.kernels.shingles import shingle_sets

    starts, stops = (by_document(database, scratch / name, np.int64) for name in ("starts", "stops"))
    query = """
        SELECT node, text FROM calve_texts JOIN (
            SELECT rowid AS node, id FROM calve_bands WHERE rowid IN (SELECT unnest([one, other]) FROM calve_pairs)
        ) USING (id)
    """
    with (scratch / "shingles").open("wb") as file:
        written = file.write(bytes(8))  # An empty file cannot be mapped.
        for batch in database.sql(query).to_arrow_reader(_TEXT_ROWS):
            sets = shingle_sets(batch["text"], minhash.ngram, minhash.digits)
            for node, shingles in zip(batch["node"].to_pylist(), sets, strict=True):
                starts[node] = written // 8
                written += file.write(shingles.data)
                stops[node] = written // 8
    return np.asarray(np.memmap(scratch / "shingles", np.uint64, "r")), starts, stops

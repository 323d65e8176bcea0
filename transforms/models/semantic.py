"""SemDeDup: within each cluster of embeddings, a document goes if it is too like the nearest earlier one."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from calve.sql.duck import Database
from calve.tables.batching import by_label
from calve.transforms.models.contract import Inference
from calve.transforms.models.likeness import similarity
from calve.transforms.models.vectors import as_matrix, assign_clusters, count_vectors, read_batches

_CLUSTER_SIZE = 20_000
"""Pairs within a cluster cost the square of its size, and pairs across clusters are missed."""
_CELLS = 1 << 23
_PAIRS_OF_TEXTS = 64


def find_duplicates(
    database: Database, inference: Inference, scratch: Path, *, threshold: float, clusters: int | None, seed: int
) -> str:
    assign_clusters(database, clusters or max(1, math.ceil(count_vectors(database) / _CLUSTER_SIZE)), seed)
    _find_nearest(database, str(inference.prefer))
    _correct(database, threshold)
    database.execute("CREATE TABLE calve_similar (id VARCHAR, semantic_similarity DOUBLE, duplicate_of VARCHAR)")
    query = """
        SELECT id, calve_cluster, nearest, round(coalesce(similarity, cosine), 6) AS similarity
        FROM calve_nearest LEFT JOIN calve_corrected USING (id) ORDER BY calve_cluster, place
    """
    for members in _clusters(database, query):
        database.from_arrow(_verdicts(members, threshold)).insert_into("calve_similar")
    return (
        "SELECT *, CASE WHEN duplicate_of IS NOT NULL THEN 'semantic_duplicate' END AS filter_reason FROM calve_similar"
    )


def _clusters(database: Database, query: str) -> Iterator[pa.Table]:
    for _, pieces in by_label((rows["calve_cluster"].to_numpy(), rows) for rows in read_batches(database, query)):
        yield pa.concat_tables(pieces)


def _find_nearest(database: Database, prefer: str) -> None:
    """Makes `calve_nearest`: each document's place in its cluster, and the earlier one that is most like it."""
    database.execute("""
        CREATE TABLE calve_nearest
        (id VARCHAR, calve_cluster BIGINT, place BIGINT, nearest BIGINT, nearest_id VARCHAR, cosine DOUBLE)
    """)
    query = f"""
        SELECT id, calve_cluster, calve_vector FROM documents JOIN calve_clusters USING (id)
        JOIN (SELECT id, vector AS calve_vector FROM calve_vectors) USING (id)
        ORDER BY calve_cluster, {prefer}
    """
    for members in _clusters(database, query):
        database.from_arrow(_nearest(members)).insert_into("calve_nearest")


def _nearest(members: pa.Table) -> pa.Table:
    # In doubles, since texts that are mostly one preamble differ only in a float's last digits.
    vectors, count = as_matrix(members["calve_vector"]).astype(np.float64), members.num_rows
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    nearest, cosine, places = np.zeros(count, np.int64), np.zeros(count), np.arange(count)
    step = max(1, _CELLS // count)
    for start in range(0, count, step):
        stop = min(start + step, count)
        # Rounded, since the last digits of a product of matrices depend on the threads.
        cosines = (vectors[start:stop] @ vectors[:stop].T).round(12)
        cosines[:, start:][np.triu_indices(stop - start)] = -np.inf
        nearest[start:stop] = cosines.argmax(1)
        cosine[start:stop] = 1 - np.square(vectors[start:stop] - vectors[nearest[start:stop]]).sum(1) / 2
    found = {
        "nearest": nearest,
        "nearest_id": members["id"].take(nearest),
        "cosine": pa.array(cosine, mask=places == 0),
    }
    return pa.table({"id": members["id"], "calve_cluster": members["calve_cluster"], "place": places, **found})


def _correct(database: Database, threshold: float) -> None:
    """Makes `calve_corrected`. A correction only lowers a cosine, so no other pair's texts need be read."""
    database.execute(f"""
        CREATE TABLE calve_corrected (id VARCHAR, similarity DOUBLE);
        CREATE TABLE calve_pairs AS SELECT id, nearest_id, cosine FROM calve_nearest WHERE cosine > {threshold};
        CREATE TABLE calve_texts AS SELECT id, text FROM documents
        WHERE id IN (SELECT unnest([id, nearest_id]) FROM calve_pairs)
    """)
    query = """
        SELECT calve_pairs.id, one.text AS one, other.text AS other, cosine FROM calve_pairs
        JOIN calve_texts one ON one.id = calve_pairs.id JOIN calve_texts other ON other.id = nearest_id
        WHERE one.text <> other.text
    """
    for pairs in read_batches(database, query, _PAIRS_OF_TEXTS):
        found = [similarity(**pair) for pair in pairs.drop_columns("id").to_pylist()]
        rows = pa.table({"id": pairs["id"], "similarity": pa.array(found, pa.float64())})
        database.from_arrow(rows).insert_into("calve_corrected")


def _verdicts(members: pa.Table, threshold: float) -> pa.Table:
    nearest, is_duplicate = members["nearest"].to_numpy(), members["similarity"].fill_null(0).to_numpy() > threshold
    # The earlier document may have gone too, so the chain is followed to one that stays.
    survivor = np.arange(members.num_rows)
    for at in np.flatnonzero(is_duplicate):
        survivor[at] = survivor[nearest[at]]
    kept_for = members["id"].take(pa.array(survivor, mask=~is_duplicate))
    return pa.table({"id": members["id"], "similarity": members["similarity"], "duplicate_of": kept_for})

"""SemDeDup: within each cluster of embeddings, a document goes if it is too like any earlier one."""

import math
from pathlib import Path

import numpy as np
import pyarrow as pa

from calve.sql.duck import Database
from calve.tables.batching import by_label
from calve.transforms.models.contract import Inference
from calve.transforms.models.vectors import as_matrix, assign_clusters, count_vectors, read_batches

_CLUSTER_SIZE = 20_000
"""Pairs within a cluster cost the square of its size, and pairs across clusters are missed."""
_CELLS = 1 << 24


def find_duplicates(
    database: Database, inference: Inference, scratch: Path, *, threshold: float, clusters: int | None, seed: int
) -> str:
    assign_clusters(database, clusters or max(1, math.ceil(count_vectors(database) / _CLUSTER_SIZE)), seed)
    database.execute("CREATE TABLE calve_similar (id VARCHAR, semantic_similarity DOUBLE, duplicate_of VARCHAR)")
    query = f"""
        SELECT id, calve_cluster, calve_vector FROM documents JOIN calve_clusters USING (id)
        JOIN (SELECT id, vector AS calve_vector FROM calve_vectors) USING (id)
        ORDER BY calve_cluster, {inference.prefer}
    """
    for _, pieces in by_label((rows["calve_cluster"].to_numpy(), rows) for rows in read_batches(database, query)):
        database.from_arrow(_compare(pa.concat_tables(pieces), threshold)).insert_into("calve_similar")
    return (
        "SELECT *, CASE WHEN duplicate_of IS NOT NULL THEN 'semantic_duplicate' END AS filter_reason FROM calve_similar"
    )


def _compare(members: pa.Table, threshold: float) -> pa.Table:
    vectors, count = as_matrix(members["calve_vector"]), members.num_rows
    nearest, similarity = np.zeros(count, np.int64), np.zeros(count)
    step = max(1, _CELLS // count)
    for start in range(0, count, step):
        stop = min(start + step, count)
        cosines = vectors[start:stop] @ vectors[:stop].T
        cosines[:, start:][np.triu_indices(stop - start)] = -np.inf
        nearest[start:stop] = cosines.argmax(1)
        # Again in doubles, since the last digits of a product of matrices depend on the threads.
        pairs = vectors[start:stop].astype(np.float64) * vectors[nearest[start:stop]]
        similarity[start:stop] = np.minimum(pairs.sum(1).round(6), 1)
    is_first = np.arange(count) == 0
    is_duplicate = (similarity > threshold) & ~is_first
    # The earlier document may have gone too, so the chain is followed to one that stays.
    survivor = np.arange(count)
    for at in np.flatnonzero(is_duplicate):
        survivor[at] = survivor[nearest[at]]
    kept_for = members["id"].take(pa.array(survivor, mask=~is_duplicate))
    return pa.table({"id": members["id"], "similarity": pa.array(similarity, mask=is_first), "duplicate_of": kept_for})

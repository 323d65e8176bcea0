"""Clusters a corpus's embeddings. Only a sample of them is ever in memory."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from annotated_types import Interval

from calve.sql.duck import Database
from calve.transforms.api.context import Context
from calve.transforms.api.models import Vector
from calve.transforms.extras import require_installed
from calve.transforms.models.inference import Inference
from calve.transforms.models.torch_model import Transformer
from calve.transforms.models.transformer import find_transformer
from calve.transforms.selection.importance import NO_TARGET

Seed = Annotated[int, Interval(ge=0, lt=2**31)]
_SAMPLE_PER_CLUSTER, _LARGEST_SAMPLE = 256, 2_000_000
_ROUNDS = 25
_BATCH_ROWS = 8192


def find_encoder(context: Context, model: str, prefix: str, max_tokens: int | None, windows: int) -> Transformer:
    """The model of a stage that clusters. Its stored outputs are those of `embed` with the same options."""
    require_installed("faiss", extra="models", purpose="This stage")
    return find_transformer(model, context, "embed", max_tokens, windows, prefix)


def as_matrix(vectors: pa.Array | pa.ChunkedArray) -> Vector:
    whole = vectors.combine_chunks() if isinstance(vectors, pa.ChunkedArray) else vectors
    matrix: Vector = whole.flatten().to_numpy().reshape(len(whole), -1)
    return matrix


def count_vectors(database: Database) -> int:
    return int(database.sql("SELECT count(*) FROM calve_vectors").fetchall()[0][0])


def assign_clusters(database: Database, clusters: int, seed: int) -> None:
    """Makes `calve_clusters` (id, calve_cluster, calve_closeness), by spherical k-means."""
    import faiss

    database.execute("CREATE TABLE calve_clusters (id VARCHAR, calve_cluster BIGINT, calve_closeness FLOAT)")
    size = max(clusters, min(clusters * _SAMPLE_PER_CLUSTER, _LARGEST_SAMPLE))
    picked = f"SELECT id FROM calve_vectors ORDER BY hash_fraction(id, {seed}), id LIMIT {size}"
    sample = database.sql(f"SELECT vector FROM calve_vectors WHERE id IN ({picked}) ORDER BY id").to_arrow_table()
    if not sample.num_rows:
        return
    points = as_matrix(sample["vector"])
    means = faiss.Kmeans(
        points.shape[1], min(clusters, len(points)), niter=_ROUNDS, seed=seed, spherical=True, min_points_per_centroid=1
    )
    means.train(points)
    for batch in read_batches(database, "SELECT id, vector FROM calve_vectors"):
        vectors = as_matrix(batch["vector"])
        # In doubles, and rounded, so that a row's neighbours in its batch cannot change its answer.
        closeness = np.round(vectors.astype(np.float64) @ means.centroids.T.astype(np.float64), 6)
        rows = pa.table({"id": batch["id"], "cluster": closeness.argmax(1), "closeness": closeness.max(1)})
        database.from_arrow(rows).insert_into("calve_clusters")


def read_batches(database: Database, query: str, rows: int = _BATCH_ROWS) -> Iterator[Any]:
    """Through a cursor of its own, so that the caller can insert meanwhile."""
    with database.cursor() as cursor:
        yield from (pa.table(batch) for batch in cursor.sql(query).to_arrow_reader(rows))


def weigh_clusters(database: Database, inference: Inference, *, clusters: int | None, seed: int) -> str:
    """The log of a cluster's share of the target over its share of the rest. Each count gets half a document more."""
    database.execute(f"""
        CREATE TABLE calve_sides AS SELECT id, coalesce({inference.target}, false) AS is_target FROM documents
    """)
    ((targets, total),) = database.sql("SELECT count(*) FILTER (is_target), count(*) FROM calve_sides").fetchall()
    if total and targets in (0, total):
        raise inference.error(f"cannot run: {NO_TARGET.format(targets=targets, total=total)}")
    assign_clusters(database, clusters or max(2, min(math.isqrt(targets) * 2, 10_000)), seed)
    return """
        SELECT id, calve_cluster AS embedding_cluster, round(weight, 9) AS importance FROM calve_clusters JOIN (
            SELECT calve_cluster, ln(inside / sum(inside) OVER ()) - ln(outside / sum(outside) OVER ()) AS weight
            FROM (
                SELECT calve_cluster,
                    count(*) FILTER (is_target) + 0.5 AS inside, count(*) FILTER (NOT is_target) + 0.5 AS outside
                FROM calve_clusters JOIN calve_sides USING (id) GROUP BY ALL
            )
        ) USING (calve_cluster)
    """

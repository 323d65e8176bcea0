"""SemDeDup: within each cluster of embeddings, a document goes if it is too like the nearest earlier one."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from calve.sql.duck import Database
from calve.tables.batching import by_label
from calve.transforms.models.inference import Inference
from calve.transforms.models.legibility import Legibility
from calve.transforms.models.likeness import LEAST_WORDS, is_edited_copy, similarity
from calve.transforms.models.torch_model import Transformer
from calve.transforms.models.vectors import as_matrix, assign_clusters, count_vectors, read_batches

_CLUSTER_SIZE = 20_000
"""Pairs within a cluster cost the square of its size, and pairs across clusters are missed."""
_CELLS = 1 << 23
_PAIRS_OF_TEXTS = 64
_SAMPLE = 1000
"""The characters that the tokenizer is tried on."""


def find_duplicates(
    database: Database, inference: Inference, *, threshold: float, clusters: int | None, seed: int
) -> str:
    assign_clusters(database, clusters or max(1, math.ceil(count_vectors(database) / _CLUSTER_SIZE)), seed)
    assert isinstance(inference.model, Transformer)
    reader = Legibility(inference.model.files.here())
    _find_unreadable(database, reader)
    _find_nearest(database, str(inference.prefer))
    _review(database, reader, threshold)
    database.execute("""
        CREATE TABLE calve_similar
        (id VARCHAR, semantic_similarity DOUBLE, semantic_note VARCHAR, duplicate_of VARCHAR);
        INSERT INTO calve_similar SELECT id, NULL, 'unreadable', NULL FROM calve_unreadable
    """)
    query = f"""
        SELECT id, calve_cluster, nearest, round(cosine, 6) AS similarity, note,
            coalesce(cosine > {threshold} AND note IS NULL, false) AS is_duplicate
        FROM calve_nearest LEFT JOIN calve_notes USING (id) ORDER BY calve_cluster, place
    """
    for members in _clusters(database, query):
        database.from_arrow(_verdicts(members)).insert_into("calve_similar")
    return (
        "SELECT *, CASE WHEN duplicate_of IS NOT NULL THEN 'semantic_duplicate' END AS filter_reason FROM calve_similar"
    )


def reason_to_keep(reader: Legibility, threshold: float, one: str, other: str, cosine: float) -> str | None:
    """For two texts whose cosine is above the threshold. None if one is a copy of the other."""
    words, others = one.casefold().split(), other.casefold().split()
    if words == others:
        return None
    corrected = similarity(one, other, cosine)
    # Where words are not spaced, each character counts as one, so tokens are the better measure.
    if corrected is None or any(len(reader.tokens(text[:_SAMPLE])) < LEAST_WORDS for text in (one, other)):
        return "too_little_evidence"
    difference = " ".join(sorted(set(words) ^ set(others)))
    if not (reader.can_read(difference) and (is_edited_copy(one, other) or reader.knows_words(difference))):
        return "unreadable_difference"
    return None if corrected > threshold else "distinct"


def _find_unreadable(database: Database, reader: Legibility) -> None:
    """Makes `calve_unreadable`, by the middle of each text, where boilerplate is least likely."""
    database.execute("CREATE TABLE calve_unreadable (id VARCHAR)")
    query = f"""
        SELECT id, substr(text, greatest(1, (length(text) - {_SAMPLE}) // 2), {_SAMPLE}) AS text
        FROM documents SEMI JOIN calve_vectors USING (id)
    """
    for rows in read_batches(database, query):
        is_unreadable = pa.array([not reader.can_read(text) for text in rows["text"].to_pylist()], pa.bool_())
        database.from_arrow(rows.select(["id"]).filter(is_unreadable)).insert_into("calve_unreadable")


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
        JOIN (SELECT id, vector AS calve_vector FROM calve_vectors) USING (id) ANTI JOIN calve_unreadable USING (id)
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


def _review(database: Database, reader: Legibility, threshold: float) -> None:
    """Makes `calve_notes`. Only a pair above the threshold can go, so no other pair's texts need be read."""
    database.execute(f"""
        CREATE TABLE calve_notes (id VARCHAR, note VARCHAR);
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
        notes = [reason_to_keep(reader, threshold, **pair) for pair in pairs.drop_columns("id").to_pylist()]
        database.from_arrow(pa.table({"id": pairs["id"], "note": pa.array(notes, pa.string())})).insert_into(
            "calve_notes"
        )


def _verdicts(members: pa.Table) -> pa.Table:
    nearest, is_duplicate = members["nearest"].to_numpy(), members["is_duplicate"].to_numpy()
    # The earlier document may have gone too, so the chain is followed to one that stays.
    survivor = np.arange(members.num_rows)
    for at in np.flatnonzero(is_duplicate):
        survivor[at] = survivor[nearest[at]]
    kept_for = members["id"].take(pa.array(survivor, mask=~is_duplicate))
    return members.select(["id", "similarity", "note"]).append_column("duplicate_of", kept_for)

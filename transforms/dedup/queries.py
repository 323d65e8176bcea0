"""The queries that decide a dedup stage, over the whole corpus's signatures."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from calve.sql.duck import Database, parquet_scan, quote_name, quote_text, select_stored
from calve.transforms.dedup.bloom import find_seen
from calve.transforms.dedup.clusters import find_clusters
from calve.transforms.dedup.methods import (
    REFERENCE_MARK,
    Bloom,
    Clusters,
    Dedup,
    MinHash,
    Repeats,
    Url,
)
from calve.transforms.dedup.signatures import signature_schema

REPEATS_SCHEMA = pa.schema([("hash", pa.uint64()), ("keeper", pa.string())])


def create_signatures(database: Database, dedup: Dedup, files: Sequence[str]) -> None:
    if files:
        database.execute(f"CREATE VIEW calve_signatures AS FROM {parquet_scan(files)}")
    elif isinstance(dedup.signature, Url):
        database.execute("CREATE TABLE calve_signatures (id VARCHAR, calve_key VARCHAR)")
    elif dedup.signature is not None:
        database.from_arrow(signature_schema(dedup.signature).empty_table()).create("calve_signatures")


def verdicts(database: Database, dedup: Dedup, scratch: Path) -> str:
    """A query of `id` and the columns that the stage writes."""
    if isinstance(dedup.method, Bloom):
        assert isinstance(dedup.signature, MinHash)
        find_seen(database, dedup.signature, dedup.method, dedup.prefer, scratch)
        return f"""
            SELECT id, coalesce(calve_keys.seen_bands, 0) AS seen_bands,
                CASE WHEN calve_keys.seen_bands > 0 THEN {quote_text(dedup.reason)} END AS filter_reason
            FROM documents LEFT JOIN calve_keys USING (id)
        """
    assert isinstance(dedup.method, Clusters)
    _create_keys(database, dedup, dedup.method, scratch)
    return survivors(dedup, dedup.method, "documents")


def _create_keys(database: Database, dedup: Dedup, method: Clusters, scratch: Path) -> None:
    """`calve_keys` (id, calve_key), in which the documents of a cluster have one key."""

    def with_reference(own: str, column: str) -> str:
        if dedup.reference is None:
            return own
        content = dedup.reference.content if column == "text" else None
        rows = select_stored(database, dedup.reference.documents, content)
        return f"{own} UNION ALL SELECT '{REFERENCE_MARK}' || id, {column} FROM ({rows}) WHERE is_valid"

    if isinstance(dedup.signature, MinHash):
        if method.min_jaccard is not None:
            database.execute(f"CREATE VIEW calve_texts AS {with_reference('FROM calve_own_texts', 'text')}")
        find_clusters(database, dedup.signature, method.min_jaccard, scratch)
    elif dedup.signature is None:
        own = "SELECT id, content_id AS calve_key FROM documents"
        database.execute(f"CREATE VIEW calve_keys AS {with_reference(own, 'content_id')}")
    else:
        database.execute("CREATE VIEW calve_keys AS FROM calve_signatures")


def survivors(dedup: Dedup, method: Clusters, documents: str) -> str:
    """In SQL that DuckDB and Spark read alike."""
    is_duplicate = "survivor <> id OR held_by IS NOT NULL"
    columns = {
        method.size_column: "cluster_size + coalesce(held, 0)",
        "canonical_url": "calve_key",
        "near_jaccard": "nullif(calve_jaccard, 0)",
        "near_cluster": "coalesce(held_by, survivor)",
        "duplicate_of": "coalesce(held_by, nullif(survivor, id))",
        "duplicate_in": f"CASE WHEN held > 0 THEN {quote_text(dedup.reference.corpus if dedup.reference else '')} END",
        "filter_reason": f"CASE WHEN {is_duplicate} THEN {quote_text(dedup.reason)} END",
    }
    if dedup.signature is None:
        members = f"(SELECT *, content_id AS calve_key FROM {documents}) AS documents"
    else:
        jaccard = ", near_jaccard AS calve_jaccard" if method.min_jaccard else ""
        members = f"{documents} LEFT JOIN (SELECT id, calve_key{jaccard} FROM calve_keys) USING (id)"
    return f"""
        SELECT id, {", ".join(f"{columns[column.name]} AS {column.name}" for column in dedup.writes)}
        FROM (
            SELECT id, calve_key, {"calve_jaccard," if method.min_jaccard else ""}
                first_value(id) OVER alike AS survivor, count(*) OVER alike AS cluster_size
            FROM {members}
            WINDOW alike AS (
                PARTITION BY calve_key, CASE WHEN calve_key IS NULL THEN id END
                ORDER BY {dedup.prefer} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
            )
        ) LEFT JOIN (
            SELECT calve_key, substr(min(id), 2) AS held_by, count(*) AS held FROM calve_keys
            WHERE {"true" if dedup.reference else "false"} AND id LIKE '{REFERENCE_MARK}%' GROUP BY calve_key
        ) USING (calve_key)
    """


def repeats(database: Database, dedup: Dedup, method: Repeats) -> str:
    """A query of each shard's repeated lines, by `hash`, with the document that keeps each as its `keeper`."""
    owner = f"coalesce(CAST({quote_name(method.group)} AS VARCHAR), id)" if method.group else "id"
    database.execute(f"""
        CREATE TABLE calve_owners AS
        SELECT id, source, {owner} AS owner, row_number() OVER (ORDER BY {dedup.prefer}) AS rank FROM documents;
        CREATE VIEW calve_lines AS SELECT id, unnest(hashes) AS hash FROM calve_signatures;
        CREATE TABLE calve_common AS SELECT hash, source, owner, rank, shard FROM calve_lines
        JOIN calve_owners USING (id) JOIN calve_seen USING (id)
        WHERE hash IN (SELECT hash FROM calve_lines GROUP BY hash HAVING count(*) >= {method.min_documents})
    """)
    widespread = f"""
        SELECT hash FROM (SELECT hash, source, count(DISTINCT owner) AS having_it FROM calve_common GROUP BY ALL)
        JOIN (SELECT source, count(DISTINCT owner) AS total FROM calve_owners GROUP BY ALL) USING (source)
        WHERE having_it / total >= {method.min_share!r}::DOUBLE
    """
    return f"""
        SELECT shard, hash, CASE WHEN {method.keep_first} THEN id END AS keeper
        FROM (
            SELECT hash, min(rank) AS rank FROM calve_common
            {f"WHERE hash IN ({widespread})" if method.min_share else ""}
            GROUP BY hash {f"HAVING count(DISTINCT owner) >= {method.min_documents}" if method.group else ""}
        )
        JOIN calve_owners USING (rank) JOIN (SELECT DISTINCT hash, shard FROM calve_common) USING (hash)
        ORDER BY shard, hash
    """

"""Dedup in which equal signatures, or equal bands, make clusters. The first of each is kept."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from calve.sql.duck import Database, quote_text, select_stored
from calve.transforms.api.operation import Files, SparkCorpus, Sql
from calve.transforms.dedup.clusters import find_clusters
from calve.transforms.dedup.methods import REFERENCE_MARK, MinHash
from calve.transforms.dedup.operation import Dedup
from calve.transforms.dedup.signatures import signature_schema


@dataclass(frozen=True, kw_only=True)
class ClusterDedup(Dedup):
    size_column: str
    min_jaccard: float | None = None

    def last_phase(self, phase: Sql) -> Sql:
        if self.min_jaccard:
            return replace(phase, views={"calve_own_texts": ("id", "text")})
        return replace(phase, memory="lean")

    def compare(self, database: Database, scratch: Path) -> str:
        self._create_keys(database, scratch)
        return self._survivors("documents", str(self.prefer))

    def _create_keys(self, database: Database, scratch: Path) -> None:
        """`calve_keys` (id, calve_key), in which the documents of a cluster have one key."""

        def with_reference(own: str, column: str) -> str:
            if self.reference is None:
                return own
            content = self.reference.content if column == "text" else None
            rows = select_stored(database, self.reference.documents, content)
            return f"{own} UNION ALL SELECT '{REFERENCE_MARK}' || id, {column} FROM ({rows}) WHERE is_valid"

        if isinstance(self.signature, MinHash):
            if self.min_jaccard is not None:
                database.execute(f"CREATE VIEW calve_texts AS {with_reference('FROM calve_own_texts', 'text')}")
            find_clusters(database, self.signature, self.min_jaccard, scratch)
        elif self.signature is None:
            own = "SELECT id, content_id AS calve_key FROM documents"
            database.execute(f"CREATE VIEW calve_keys AS {with_reference(own, 'content_id')}")
        else:
            database.execute("CREATE VIEW calve_keys AS FROM calve_signatures")

    def _survivors(self, documents: str, ordering: str) -> str:
        """In SQL that DuckDB and Spark read alike."""
        other = self.reference.corpus if self.reference else ""
        is_duplicate = "survivor <> id OR held_by IS NOT NULL"
        columns = {
            self.size_column: "cluster_size + coalesce(held, 0)",
            "canonical_url": "calve_key",
            "near_jaccard": "nullif(calve_jaccard, 0)",
            "near_cluster": "coalesce(held_by, survivor)",
            "duplicate_of": "coalesce(held_by, nullif(survivor, id))",
            "duplicate_in": f"CASE WHEN held > 0 THEN {quote_text(other)} END",
            "filter_reason": f"CASE WHEN {is_duplicate} THEN {quote_text(self.reason)} END",
        }
        if self.signature is None:
            members = f"(SELECT *, content_id AS calve_key FROM {documents}) AS documents"
        else:
            jaccard = ", near_jaccard AS calve_jaccard" if self.min_jaccard else ""
            members = f"{documents} LEFT JOIN (SELECT id, calve_key{jaccard} FROM calve_keys) USING (id)"
        return f"""
            SELECT id, {", ".join(f"{columns[column.name]} AS {column.name}" for column in self.writes)}
            FROM (
                SELECT id, calve_key, {"calve_jaccard," if self.min_jaccard else ""}
                    first_value(id) OVER alike AS survivor, count(*) OVER alike AS cluster_size
                FROM {members}
                WINDOW alike AS (
                    PARTITION BY calve_key, CASE WHEN calve_key IS NULL THEN id END
                    ORDER BY {ordering} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
                )
            ) LEFT JOIN (
                SELECT calve_key, substr(min(id), 2) AS held_by, count(*) AS held FROM calve_keys
                WHERE {"true" if self.reference else "false"} AND id LIKE '{REFERENCE_MARK}%' GROUP BY calve_key
            ) USING (calve_key)
        """

    @property
    def runs_on_spark(self) -> bool:
        return self.min_jaccard is None

    def on_spark(self, spark: SparkCorpus, inputs: Files) -> Any:
        ordering = ", ".join(map(" ".join, spark.rank()))
        if isinstance(self.signature, MinHash):
            keys = _clusters_on_spark(spark, inputs, self.signature)
        elif self.signature is not None:
            keys = spark.read(inputs, signature_schema(self.signature))
        else:
            keys = spark.session.sql("SELECT id, content_id AS calve_key FROM documents")
            if self.reference:
                keys = keys.union(
                    spark.content_ids(self.reference).selectExpr(f"'{REFERENCE_MARK}' || id", "content_id")
                )
        keys.createOrReplaceTempView("calve_keys")
        return spark.session.sql(self._survivors("documents_ranked", ordering))


def _clusters_on_spark(spark: SparkCorpus, files: Files, minhash: MinHash) -> Any:
    """A key for each document that shares a band. Each links to one other in its bucket, so edges stay linear."""
    names = [f"band_{band}" for band in range(minhash.bands)]
    bands = spark.read(files, pa.schema([("id", pa.string()), *((name, pa.int64()) for name in names)]))
    buckets = bands.selectExpr("id", f"posexplode(array({', '.join(names)})) AS (band, hash)")
    linked = buckets.selectExpr("id AS high", "min(id) OVER (PARTITION BY band, hash) AS low")
    stars = spark.components(linked.where("high <> low").distinct())
    return stars.union(stars.select("low", "low").distinct()).toDF("id", "calve_key")

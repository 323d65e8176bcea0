"""Dedup in which the lines that enough documents have are cut out of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from calve.sql.duck import Database, quote_name
from calve.tables.content import batches
from calve.tables.files import read_file
from calve.transforms.api.operation import Files, Shard, SparkCorpus, Sql
from calve.transforms.dedup.methods import Lines
from calve.transforms.dedup.operation import Dedup
from calve.transforms.operations.answers import as_answers
from calve.transforms.operations.rows import without_chats

_REPEATS = pa.schema([("hash", pa.uint64()), ("keeper", pa.string())])


@dataclass(frozen=True, kw_only=True)
class LineDedup(Dedup):
    signature: Lines
    min_documents: int
    min_share: float
    keep_first: bool
    group: str | None

    def last_phase(self, phase: Sql) -> Sql:
        return replace(phase, schema=_REPEATS)

    def compare(self, database: Database, scratch: Path) -> str:
        """A query of each shard's repeated lines, by `hash`, with the document that keeps each as its `keeper`."""
        owner = f"coalesce(CAST({quote_name(self.group)} AS VARCHAR), id)" if self.group else "id"
        database.execute(f"""
            CREATE TABLE calve_owners AS
            SELECT id, source, {owner} AS owner, row_number() OVER (ORDER BY {self.prefer}) AS rank FROM documents;
            CREATE VIEW calve_lines AS SELECT id, unnest(hashes) AS hash FROM calve_signatures;
            CREATE TABLE calve_common AS SELECT hash, source, owner, rank, shard FROM calve_lines
            JOIN calve_owners USING (id) JOIN calve_seen USING (id)
            WHERE hash IN (SELECT hash FROM calve_lines GROUP BY hash HAVING count(*) >= {self.min_documents})
        """)
        widespread = f"""
            SELECT hash FROM (SELECT hash, source, count(DISTINCT owner) AS having_it FROM calve_common GROUP BY ALL)
            JOIN (SELECT source, count(DISTINCT owner) AS total FROM calve_owners GROUP BY ALL) USING (source)
            WHERE having_it / total >= {self.min_share!r}::DOUBLE
        """
        return f"""
            SELECT shard, hash, CASE WHEN {self.keep_first} THEN id END AS keeper
            FROM (
                SELECT hash, min(rank) AS rank FROM calve_common
                {f"WHERE hash IN ({widespread})" if self.min_share else ""}
                GROUP BY hash {f"HAVING count(DISTINCT owner) >= {self.min_documents}" if self.group else ""}
            )
            JOIN calve_owners USING (rank) JOIN (SELECT DISTINCT hash, shard FROM calve_common) USING (hash)
            ORDER BY shard, hash
        """

    def apply(self, shard: Shard, seen: pa.Table) -> Iterator[pa.Table]:
        from calve.transforms.dedup.repeated_lines import cut_repeats

        repeats = read_file(shard.slice.path) if shard.slice else _REPEATS.empty_table()
        hashes, keepers = repeats["hash"].to_numpy(), repeats["keeper"].combine_chunks()
        for batch in batches(without_chats(shard, seen), shard.content, ["id", "text"]):
            yield as_answers(self, pa.table(cut_repeats(batch, self.signature, hashes, keepers, self.reason)))

    @property
    def runs_on_spark(self) -> bool:
        return True

    def on_spark(self, spark: SparkCorpus, inputs: Files) -> Any:
        ranking, schema = spark.rank(), pa.schema([("id", pa.string()), ("hashes", pa.list_(pa.int64()))])
        spark.read(inputs, schema).selectExpr("id", "explode(hashes) AS hash").createOrReplaceTempView("calve_lines")
        owner = f"coalesce(CAST(`{self.group}` AS STRING), id)" if self.group else "id"
        widespread = f"""
            SELECT hash FROM (SELECT hash, source, count(DISTINCT calve_owner) AS having_it FROM common GROUP BY ALL)
            JOIN (SELECT source, count(DISTINCT calve_owner) AS total FROM owners GROUP BY source) USING (source)
            WHERE having_it / total >= CAST('{self.min_share!r}' AS DOUBLE)
        """
        keys = "".join(f", {key}" for key, _ in ranking)
        first = f"first_value(id) OVER (PARTITION BY hash ORDER BY {', '.join(map(' '.join, ranking))})"
        return spark.session.sql(f"""
            WITH owners AS (SELECT id, source, {owner} AS calve_owner{keys} FROM documents_ranked),
            common AS (
                SELECT * FROM calve_lines JOIN owners USING (id) JOIN calve_seen USING (id)
                WHERE hash IN (SELECT hash FROM calve_lines GROUP BY hash HAVING count(*) >= {self.min_documents})
            ),
            repeated AS (
                SELECT hash FROM common {f"WHERE hash IN ({widespread})" if self.min_share else ""}
                GROUP BY hash HAVING count(DISTINCT calve_owner) >= {self.min_documents}
            )
            SELECT DISTINCT calve_shard, hash, IF({self.keep_first}, {first}, NULL) AS keeper
            FROM common WHERE hash IN (SELECT hash FROM repeated)
        """)

"""Dedup in which equal signatures, or equal bands, make clusters. The first of each is kept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from calve.sql.duck import queried, quote_text
from calve.transforms.api.exchange import POSITION, Exchange, Side, rows_in, spread, stored
from calve.transforms.api.operation import Phases
from calve.transforms.dedup.clusters import MEMBERS, find_clusters
from calve.transforms.dedup.methods import MinHash
from calve.transforms.dedup.operation import Dedup
from calve.transforms.dedup.rosters import RANK, ROW_BYTES, Roster, from_each, seen_with, selected, to_slices
from calve.transforms.operations.answers import as_answers

_KEYS = pa.schema([("id", pa.string()), ("calve_key", pa.string())])
_FIRSTS = pa.schema([POSITION, *_KEYS, RANK, ("documents", pa.int64())])
"""Of each key in a shard. Those of the corpus that the stage runs against have no rank."""
_CLUSTERS = pa.schema(
    [POSITION, ("calve_key", pa.string()), ("survivor", pa.string()), ("held_by", pa.string()), ("size", pa.int64())]
)


@dataclass(frozen=True, kw_only=True)
class ClusterDedup(Dedup):
    size_column: str
    min_jaccard: float | None = None

    def compare(self, rosters: Sequence[Roster]) -> Phases:
        size = sum(roster.size for roster in rosters)
        if isinstance(self.signature, MinHash):
            found = yield from find_clusters(rosters, self.signature, self.min_jaccard)
            members = {file.shard: file for file in found}
            rosters = [replace(roster, file=members.get(roster.position)) for roster in rosters]
        keyed = size if self.signature is None else ROW_BYTES * rows_in(roster.file for roster in rosters)
        sides = {"firsts": Side(_FIRSTS, from_each(rosters, self._firsts), "calve_key")}
        clusters = (yield Exchange("survivors", sides, spread(_clusters, keyed), _CLUSTERS, size)).files
        side = stored(_CLUSTERS, clusters, POSITION.name)
        return (yield to_slices(rosters, self._verdicts, self.answer_schema, clusters=side)).files

    def _firsts(self, roster: Roster) -> Iterator[pa.Table]:
        if self.signature is None:
            rows = seen_with(roster.shard)
            rows = rows.append_column("calve_key", rows["content_id"])
        elif (keys := roster.read(_KEYS).drop_null()).num_rows:
            ids = pc.utf8_slice_codeunits(keys["id"], len(roster.mark))
            rows = seen_with(roster.shard, keys.set_column(0, "id", ids))
        else:
            return
        rank = "NULL::BLOB" if roster.mark else self.prefer
        for ranked in selected(roster.shard, rows, f"id, calve_key, {rank} AS calve_rank"):
            query = f"""
                SELECT {roster.position} AS position, calve_key, min(calve_rank) AS calve_rank, count(*) AS documents,
                    {"min(id)" if roster.mark else "arg_min(id, calve_rank)"} AS id
                FROM ranked GROUP BY calve_key
            """
            yield queried(query, ranked=ranked)

    def _verdicts(self, roster: Roster, clusters: pa.Table) -> Iterator[pa.Table]:
        seen, other = (
            seen_with(roster.shard).select(["id", "content_id"]),
            self.reference.corpus if self.reference else "",
        )
        if self.signature is None:
            members, keys = "(SELECT id, content_id AS calve_key FROM seen)", _KEYS.empty_table()
        else:
            members, keys = "seen LEFT JOIN keys USING (id)", roster.read(MEMBERS if self.min_jaccard else _KEYS)
        columns = {
            self.size_column: "coalesce(size, 1)",
            "canonical_url": "calve_key",
            "near_jaccard": "near_jaccard",
            "near_cluster": "coalesce(held_by, survivor, id)",
            "duplicate_of": "coalesce(held_by, nullif(survivor, id))",
            "duplicate_in": f"CASE WHEN held_by IS NOT NULL THEN {quote_text(other)} END",
            "filter_reason": f"CASE WHEN survivor <> id OR held_by IS NOT NULL THEN {quote_text(self.reason)} END",
        }
        query = f"""
            SELECT id, {", ".join(f"{columns[column.name]} AS {column.name}" for column in self.writes)}
            FROM {members} LEFT JOIN clusters USING (calve_key) ORDER BY id
        """
        yield as_answers(self, queried(query, seen=seen, keys=keys, clusters=clusters))


def _clusters(firsts: pa.Table) -> Iterator[pa.Table]:
    """Those of more than one document, once for each shard that has a member."""
    query = """
        WITH shared AS MATERIALIZED (
            FROM firsts
            SEMI JOIN (SELECT calve_key FROM firsts GROUP BY ALL HAVING sum(documents) > 1) USING (calve_key)
        )
        FROM (SELECT DISTINCT position, calve_key FROM shared WHERE calve_rank IS NOT NULL) JOIN (
            SELECT calve_key, arg_min(id, calve_rank) AS survivor, sum(documents)::BIGINT AS size,
                min(id) FILTER (calve_rank IS NULL) AS held_by
            FROM shared GROUP BY calve_key
        ) USING (calve_key)
    """
    yield queried(query, firsts=firsts)

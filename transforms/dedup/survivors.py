"""Dedup in which equal signatures, or equal bands, make clusters. The first of each is kept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from calve.sql.duck import queried, quote_text
from calve.transforms.api.exchange import POSITION, Exchange, Side, rows_in, spread, stored
from calve.transforms.api.operation import Phases
from calve.transforms.dedup.clusters import MEMBERS, find_clusters
from calve.transforms.dedup.methods import CLUSTER_SIZE, MinHash
from calve.transforms.dedup.operation import Dedup
from calve.transforms.dedup.rosters import RANK, ROW_BYTES, Roster, copies, from_each, seen_with, selected, to_slices
from calve.transforms.operations.answers import as_answers

_KEYS = pa.schema([("id", pa.string()), ("calve_key", pa.string())])
_SIZE, _SIDES = pa.field("size", pa.int64()), [("least_side", pa.string()), ("most_side", pa.string())]
_FIRSTS = pa.schema([POSITION, *_KEYS, RANK, ("documents", pa.int64()), _SIZE, *_SIDES])
"""Of each key in a shard. Those of the corpus that the stage runs against have no rank."""
_OUTCOME = [("survivor", pa.string()), ("held_by", pa.string()), _SIZE, ("is_disputed", pa.bool_())]
_CLUSTERS = pa.schema([POSITION, ("calve_key", pa.string()), *_OUTCOME])


@dataclass(frozen=True, kw_only=True)
class ClusterDedup(Dedup):
    size_column: str = CLUSTER_SIZE.name
    min_jaccard: float | None = None
    key_column: str = "content_id"
    """What is compared, if there is no signature."""
    side: str = "NULL::VARCHAR"
    """The SQL of the side that a document takes. Of copies that take different sides, none is kept."""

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

    def _keyed(self, roster: Roster) -> pa.Table:
        """The rows that the stage sees, with `calve_key`. It is NULL for a row that can have no copy."""
        seen = seen_with(roster.shard)
        if self.signature is None:
            return seen.append_column("calve_key", seen[self.key_column])
        keys = roster.read(MEMBERS if self.min_jaccard else _KEYS)
        keys = keys.take(pc.index_in(seen["id"], pc.utf8_slice_codeunits(keys["id"], len(roster.mark))))
        for name in keys.column_names[1:]:
            seen = seen.append_column(name if name == "calve_key" else f"calve_{name}", keys[name])
        return seen

    @property
    def _key(self) -> str:
        return f"calve_key || ' ' || {self.grouping.sql}" if self.grouping else "calve_key"

    def _firsts(self, roster: Roster) -> Iterator[pa.Table]:
        if self.signature is not None and roster.file is None:
            return
        rows, rank = self._keyed(roster), "NULL::BLOB" if roster.mark else self.prefer
        columns = f"""
            id, {self._key} AS calve_key, {rank} AS calve_rank, {copies(roster.shard.operation)} AS calve_size,
            {self.side} AS calve_side
        """
        firsts = f"""
            SELECT {roster.position} AS position, calve_key, min(calve_rank) AS calve_rank, count(*) AS documents,
                sum(calve_size)::BIGINT AS size, min(calve_side) AS least_side, max(calve_side) AS most_side,
                {"min(id)" if roster.mark else "arg_min(id, calve_rank)"} AS id
            GROUP BY calve_key
        """
        yield from selected(roster.shard, rows.filter(rows["calve_key"].is_valid()), columns, then=firsts)

    def _verdicts(self, roster: Roster, clusters: pa.Table) -> Iterator[pa.Table]:
        own = f"id, calve_key AS own_key, {self._key} AS calve_key, {copies(self)} AS own_size"
        own += ", calve_near_jaccard" if self.min_jaccard else ""
        members = list(selected(roster.shard, self._keyed(roster), own, self.grouping.reads if self.grouping else ()))
        if not members:
            return
        other = self.reference.corpus if self.reference else ""
        columns = dict.fromkeys([self.size_column, CLUSTER_SIZE.name], "coalesce(size, own_size)") | {
            "canonical_url": "own_key",
            "near_jaccard": "calve_near_jaccard",
            "near_cluster": "coalesce(held_by, survivor, id)",
            "duplicate_of": "CASE WHEN NOT is_disputed THEN coalesce(held_by, nullif(survivor, id)) END",
            "duplicate_in": f"CASE WHEN held_by IS NOT NULL THEN {quote_text(other)} END",
            "filter_reason": f"""CASE
                WHEN is_disputed THEN 'contradictory_preference'
                WHEN survivor <> id OR held_by IS NOT NULL THEN {quote_text(self.reason)}
            END""",
        }
        query = f"""
            SELECT id, {", ".join(f"{columns[column.name]} AS {column.name}" for column in self.writes)}
            FROM members LEFT JOIN clusters USING (calve_key) ORDER BY id
        """
        yield as_answers(self, queried(query, members=pa.concat_tables(members), clusters=clusters))


def _clusters(firsts: pa.Table) -> Iterator[pa.Table]:
    """Those of more than one document, once for each shard that has a member."""
    query = """
        WITH shared AS MATERIALIZED (
            FROM firsts
            SEMI JOIN (SELECT calve_key FROM firsts GROUP BY ALL HAVING sum(documents) > 1) USING (calve_key)
        )
        FROM (SELECT DISTINCT position, calve_key FROM shared WHERE calve_rank IS NOT NULL) JOIN (
            SELECT calve_key, arg_min(id, calve_rank) AS survivor, sum(size)::BIGINT AS size,
                min(id) FILTER (calve_rank IS NULL) AS held_by,
                coalesce(min(least_side) <> max(most_side), false) AS is_disputed
            FROM shared GROUP BY calve_key
        ) USING (calve_key)
    """
    yield queried(query, firsts=firsts)

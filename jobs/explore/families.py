"""In a trial, what becomes of chunks and synthetic texts when the documents that they come from are dropped or kept."""

from collections.abc import Mapping

from calve.jobs.explore.trial_database import TrialDatabase
from calve.sql.duck import quote_text
from calve.tables.derived_ids import CHUNKED, PARENT_DROPPED

FAMILY_COLUMNS = ("parent_id", "filter_reason")
"""What the table `final` needs for this."""


class Families:
    def __init__(self, bench: TrialDatabase, final: str, outcomes: str) -> None:
        self._bench, self._final, self._outcomes = bench, final, outcomes
        bench.create(
            "calve_ancestry",
            f"""
            WITH RECURSIVE line AS (
                SELECT id, parent_id AS ancestor FROM {final} WHERE parent_id IS NOT NULL UNION ALL
                SELECT line.id, up.parent_id FROM line JOIN {final} AS up ON up.id = line.ancestor
                WHERE up.parent_id IS NOT NULL
            ) FROM line
            """,
        )

    def with_descendants(self, documents: str) -> str:
        below = f"SELECT id FROM calve_ancestry WHERE ancestor IN (SELECT id FROM {documents})"
        return f"(SELECT id FROM {documents} UNION {below})"

    def pass_on(self, seen: Mapping[str, str]) -> None:
        """A document ends no later than its ancestors do. `seen` is the table of what each tried rule sees.

        One that was cut into chunks has not ended in that sense, and its chunks stand for it in the counts.
        """
        bench, final, outcomes = self._bench, self._final, self._outcomes
        stages = list(dict.fromkeys([*(stage.name for stage in bench.view.stages), *seen]))
        was_cut = f"filter_reason = '{CHUNKED}' AND id IN (SELECT ancestor FROM calve_ancestry)"
        bench.create(
            "calve_ends",
            f"""
            SELECT id, if(new.id IS NULL, filter_stage, now) AS stage, if(new.id IS NULL, filter_reason, reason) AS why,
                list_position([{", ".join(map(quote_text, stages))}], stage) AS place,
                (new.id IS NULL AND {was_cut}) IS TRUE AS is_cut
            FROM {final} LEFT JOIN {outcomes} AS new USING (id)
            """,
            "VIEW",
        )
        # One that is made later is never made, and counts under its ancestor's reason.
        is_there = " OR ".join(
            f"(up.place > {stages.index(name)} AND own.id IN (SELECT id FROM {table}))" for name, table in seen.items()
        )
        bench.create(
            "calve_orphans",
            f"""
            SELECT DISTINCT ON (own.id) own.id, up.stage, if({is_there}, '{PARENT_DROPPED}', up.why) AS why
            FROM calve_ancestry AS line JOIN calve_ends AS own USING (id) JOIN calve_ends AS up ON up.id = line.ancestor
            WHERE NOT up.is_cut AND up.place < coalesce(own.place, {len(stages) + 1}) ORDER BY own.id, up.place, up.id
            """,
        )
        bench.database.execute(f"""
            DELETE FROM {outcomes} WHERE id IN (SELECT id FROM calve_orphans);
            INSERT INTO {outcomes} SELECT id, shard, source, calve_tokens, filter_stage, stage, why, NULL
            FROM {final} JOIN calve_orphans USING (id);
            DELETE FROM {outcomes} WHERE id IN (SELECT id FROM {final} WHERE {was_cut})
        """)

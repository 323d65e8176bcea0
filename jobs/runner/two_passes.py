"""Keeps synthetic texts from displacing originals in dedup.

Ranking them last would not do: one could still join two originals into a cluster, or survive in place of its twin and
then go with its parent. So the originals are judged alone first, and then the synthetic texts against what is left.
"""

from dataclasses import replace

from calve.catalog.storage import fingerprint
from calve.jobs.planning.plan import PlannedStage
from calve.tables.derived_ids import SYNTHETIC_MODEL
from calve.transforms.api.operation import Where


def in_two_passes(stage: PlannedStage) -> tuple[PlannedStage, PlannedStage] | None:
    """None unless this is a dedup stage after a `synthesize`."""
    operation = stage.operation
    has_synthetic = any(column.name == SYNTHETIC_MODEL for column in stage.columns)
    if not has_synthetic or operation.prefer is None:
        return None
    where = operation.where or Where("true", ("id",))
    originals = Where(f"({where.predicate}) AND {SYNTHETIC_MODEL} IS NULL", _with_mark(where.reads))
    prefer = f"create_sort_key({SYNTHETIC_MODEL} IS NOT NULL, 'ASC NULLS LAST', {operation.prefer}, 'ASC NULLS LAST')"
    rest = replace(operation, prefer=prefer, reads=_with_mark(operation.reads), spares_originals=True)
    return (
        replace(
            stage,
            operation=replace(operation, where=originals),
            definition_id=fingerprint(stage.definition_id, "originals"),
        ),
        replace(stage, operation=rest, definition_id=fingerprint(stage.definition_id, "synthetic")),
    )


def _with_mark(reads: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*reads, SYNTHETIC_MODEL]))

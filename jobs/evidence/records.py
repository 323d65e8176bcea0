"""Finished ablations in a corpus's table `ablations`, and as others may read them."""

import json
from collections import Counter
from dataclasses import asdict, replace
from datetime import UTC, datetime

from pydantic import TypeAdapter
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.refs import REPLACES_KEY
from calve.jobs.evidence.results import Ablation
from calve.jobs.evidence.verdict import letter, worded
from calve.tables.corpus import CorpusTables
from calve.tables.history import before_compaction, summary_of
from calve.tables.side_tables import all_rows, append_rows

PIN = "ablation/"
_BEFORE_A_PURGE = "It was trained before a purge changed this snapshot."


def record_ablation(corpus: CorpusTables, ablation: Ablation) -> None:
    if all(row["ablation_id"] != ablation.ablation_id for row in all_rows(corpus.existing("ablations"))):
        row = {
            "ablation_id": ablation.ablation_id,
            "finished_at": datetime.now(UTC),
            "arms": [arm.name for arm in ablation.arms],
            "snapshot_ids": [arm.snapshot_id for arm in ablation.arms],
            "winner": ablation.winner,
            "result": json.dumps(asdict(ablation)),
        }
        append_rows(corpus.table("ablations"), [row])


def ablations_of(corpus: CorpusTables, snapshot: Snapshot, *, is_public: bool = False) -> list[Ablation]:
    """All in which the snapshot was an arm, won or lost, and before a purge too. Newest first."""
    snapshot = before_compaction(corpus.documents, snapshot)
    ids = {snapshot.snapshot_id, *map(int, summary_of(snapshot).get(REPLACES_KEY, "").split())}
    rows = [row for row in all_rows(corpus.existing("ablations")) if ids.intersection(row["snapshot_ids"])]
    found = []
    for row in sorted(rows, key=lambda row: row["finished_at"], reverse=True):
        ablation = TypeAdapter(Ablation).validate_json(row["result"])
        ablation = _public(ablation) if is_public else ablation
        is_earlier = snapshot.snapshot_id not in row["snapshot_ids"]
        found.append(replace(ablation, notes=(*[_BEFORE_A_PURGE] * is_earlier, *ablation.notes)))
    return found


def _public(ablation: Ablation) -> Ablation:
    names = {arm.name: arm.public_name for arm in ablation.arms}
    counts = Counter(names.values())
    names = {name: shown + f" ({letter(ablation, name)})" * (counts[shown] > 1) for name, shown in names.items()}
    sets = {each.name: each.name if each.is_named else f"set #{at}" for at, each in enumerate(ablation.sets, 1)}
    arms = tuple(
        replace(
            arm,
            name=names[arm.name],
            scores={sets[name]: each for name, each in arm.scores.items()},
            curves={sets[name]: each for name, each in arm.curves.items()},
        )
        for arm in ablation.arms
    )
    comparisons = tuple(
        replace(
            each,
            first=names[each.first],
            second=names[each.second],
            differences={sets[name]: found for name, found in each.differences.items()},
        )
        for each in ablation.comparisons
    )
    renamed = tuple(replace(each, name=sets[each.name]) for each in ablation.sets)
    return worded(replace(ablation, arms=arms, comparisons=comparisons, sets=renamed))

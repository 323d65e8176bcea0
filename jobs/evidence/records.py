"""Finished ablations in a corpus's table `ablations`, and as others may read them."""

import json
import string
from dataclasses import asdict, replace
from datetime import UTC, datetime

from pydantic import TypeAdapter
from pyiceberg.table.snapshots import Snapshot

from calve.jobs.disclosure.gate import masked
from calve.jobs.disclosure.public_job import public_sql
from calve.jobs.evidence.results import Ablation, ArmResult
from calve.jobs.evidence.verdict import worded
from calve.tables.corpus import CorpusTables
from calve.tables.history import before_compaction
from calve.tables.side_tables import all_rows, append_rows

PIN = "ablation/"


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


def ablations_of(corpus: CorpusTables, snapshot: Snapshot) -> list[Ablation]:
    """All in which the snapshot was an arm, won or lost, newest first."""
    snapshot_id = before_compaction(corpus.documents, snapshot).snapshot_id
    rows = [row for row in all_rows(corpus.existing("ablations")) if snapshot_id in row["snapshot_ids"]]
    rows.sort(key=lambda row: row["finished_at"], reverse=True)
    return [TypeAdapter(Ablation).validate_json(row["result"]) for row in rows]


def public_ablation(ablation: Ablation) -> Ablation:
    """A tag may be named after a customer, and a selection may quote documents."""
    given = dict.fromkeys(arm.name for arm in ablation.arms)
    letters = dict(zip(given, string.ascii_uppercase, strict=False))
    names = {arm.name: f"{letters[arm.name]} ({_public_name(arm)})" for arm in ablation.arms}
    sets = {each.name: masked(each.name) for each in ablation.sets}
    if len(set(sets.values())) < len(sets):
        sets = {name: f"set {number}" for number, name in enumerate(sets, 1)}
    arms = tuple(
        replace(
            arm,
            name=names[arm.name],
            selection={},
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


def _public_name(arm: ArmResult) -> str:
    clauses = [f"{key} {public_sql(arm.selection[key])}" for key in ("where", "repeat") if key in arm.selection]
    clauses += ["in a mix"] * ("mix" in arm.selection) + ["with a random drop"] * arm.is_control
    return " ".join([arm.version, *clauses])

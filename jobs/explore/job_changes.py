"""How the jobs behind two snapshots differ."""

from collections.abc import Iterator
from dataclasses import dataclass

from calve.catalog.counting import amount
from calve.jobs.explore.view import SnapshotView
from calve.jobs.planning.definition_changes import Change, changed_files, changes_between, option_changes
from calve.tables.columns import INGEST
from calve.tables.history import definition_id
from calve.tables.side_tables import rows_for

_NAMED_FILES = 3


@dataclass(frozen=True)
class StageChange:
    stage: str
    what: str
    diff: str = ""


def job_changes(old: SnapshotView, new: SnapshotView) -> Iterator[StageChange]:
    before, after = ({stage.name: stage for stage in view.stages} for view in (old, new))
    old_order, new_order = ([name for name in names if name in before and name in after] for names in (before, after))
    for name, stage in after.items():
        if name not in before:
            sql = next((stage.definition[kind] for kind in ("sql", "keep", "drop") if kind in stage.definition), "")
            own = "" if "use" in stage.definition else sql
            yield StageChange(name, "is new", "\n".join(f"+{line}" for line in own.splitlines()))
            yield from (StageChange(name, change.what) for change in option_changes({}, stage.definition))
            continue
        if definition_id(before[name].snapshot) != definition_id(stage.snapshot):
            changes = changes_between(before[name].definition, stage.definition)
            changes += _file_changes(old, new) if name == INGEST else []
            yield from (StageChange(name, change.what, change.diff) for change in changes or [Change("changed")])
        if old_order.index(name) > new_order.index(name):
            yield StageChange(name, f"now runs before '{old_order[new_order.index(name)]}'")
    yield from (StageChange(name, "is gone") for name in before if name not in after)


def _file_changes(old: SnapshotView, new: SnapshotView) -> list[Change]:
    ids = [definition_id(view.stages[0].snapshot) or "" for view in (old, new)]
    rows = rows_for(new.corpus.source_files, ids)
    before, after = (
        {f"{row['source']}/{row['path']}": row["sha256"] for row in rows if row["definition_id"] == own} for own in ids
    )
    return [
        Change(
            f"{amount(len(names), what + ' files')}: "
            + ", ".join([*sorted(names)[:_NAMED_FILES], *["..."] * (len(names) > _NAMED_FILES)])
        )
        for what, names in changed_files(before, after).items()
    ]

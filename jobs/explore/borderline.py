"""Chooses the documents that say most about a threshold: those just on either side of it."""

from collections.abc import Mapping, Sequence
from typing import Any

from calve.jobs.explore.rules import TEXT_COLUMNS
from calve.jobs.explore.samples import Pick
from calve.jobs.explore.trial_database import TrialDatabase, measure_of
from calve.sql.conditions import Condition
from calve.sql.duck import quote_text

_MOST_VALUES = 4
_CANDIDATES = 1000
_HOUSEKEEPING = ("id", "shard", "source", "is_valid", "filter_stage", "filter_reason", "content_id")

Conditions = Sequence[Condition]


def explains(condition: Condition) -> str:
    """SQL for whether a condition accounts for a row's `calve_reason`."""
    has_reason = f"calve_reason = {quote_text(condition.reason)}" if condition.reason else "calve_reason IS NOT NULL"
    return f"coalesce({condition.trips(measure_of(condition))} AND {has_reason}, false)"


def busiest(database: TrialDatabase, conditions: Conditions, seen: str, dropped: str) -> Condition | None:
    """The threshold that accounts for most of `dropped`, a query of `id` and `calve_reason`."""
    bounds = [condition for condition in conditions if condition.threshold]
    if len(bounds) < 2:
        return bounds[0] if bounds else None
    sums = ", ".join(f"count(*) FILTER ({explains(condition)})" for condition in bounds)
    (counts,) = database.rows(f"SELECT {sums} FROM ({dropped}) JOIN {seen} USING (id)")
    return bounds[counts.index(max(counts))]


def nearest_dropped(
    database: TrialDatabase, conditions: Conditions, seen: str, dropped: str, focus: Condition | None, count: int
) -> list[Pick]:
    """Of `dropped`, those that missed `focus` most narrowly; without one, the narrowest of each reason in turn.

    `dropped` is a query of `id`, `calve_shard`, `calve_reason` and `calve_note`.
    """
    margins = [
        f"CASE WHEN {explains(c)} THEN {_distance(c)} END" for c in ([focus] if focus else conditions) if c.threshold
    ]
    margin = f"least({', '.join(margins)})" if margins else "NULL::DOUBLE"
    by_reason = f"GROUP BY calve_reason ORDER BY count(*) DESC, calve_reason LIMIT {count}"
    ranked = f"""
        SELECT min_by({{'id': id, 'shard': calve_shard, 'reason': calve_reason, 'note': calve_note}},
            (coalesce({margin}, 'inf'::DOUBLE), id), {count})
        FROM ({dropped}) LEFT JOIN {seen} USING (id)
        {"HAVING count(*) > 0" if focus else by_reason}
    """
    lists = [rows for (rows,) in database.rows(ranked)]
    chosen = [rows[rank] for rank in range(count) for rows in lists if rank < len(rows)][:count]
    return _with_values(database, conditions, seen, chosen, focus)


def nearest_kept(
    database: TrialDatabase,
    conditions: Conditions,
    seen: str,
    kept: str,
    focus: Condition | None,
    count: int,
    *,
    is_few: bool = False,
) -> list[Pick]:
    """Of `kept`, a query of `id`, `calve_shard` and `calve_note`, those that passed `focus` most narrowly."""
    order = f"{focus.trips(measure_of(focus))}, {_distance(focus)} NULLS LAST, id" if focus else "id"
    # The few nearest of all documents nearly always include enough of `kept`, which spares a join of everything.
    for candidates in (f"JOIN (FROM {seen} ORDER BY {order} LIMIT {_CANDIDATES})", f"LEFT JOIN {seen}")[is_few:]:
        chosen = database.records(f"""
            SELECT id, calve_shard AS shard, NULL AS reason, calve_note AS note
            FROM ({kept}) {candidates} USING (id) ORDER BY {order} LIMIT {count}
        """)
        if len(chosen) == count:
            break
    return _with_values(database, conditions, seen, chosen, focus)


def shown_values(conditions: Conditions, row: Mapping[str, Any]) -> dict[str, Any]:
    """What a reader needs of a row to follow these conditions."""
    names = [name for each in conditions for name in ([each.measure] if each.threshold else each.columns)]
    return {name: row[name] for name in names if name in row and name not in TEXT_COLUMNS}


def tripped(conditions: Conditions, flags: Sequence[bool], reason: str | None) -> list[Condition]:
    return [each for each, flag in zip(conditions, flags, strict=True) if flag and each.reason in (None, reason)]


def trip_flags(conditions: Conditions) -> str:
    return f"[{', '.join(condition.trips(measure_of(condition)) for condition in conditions)}]::BOOLEAN[]"


def _distance(condition: Condition) -> str:
    assert condition.threshold is not None
    value = float(condition.threshold.value)
    return f"abs(CAST({measure_of(condition)} AS DOUBLE) - ({value!r})::DOUBLE) / {abs(value) or 1.0!r}"


def _with_values(
    database: TrialDatabase,
    conditions: Conditions,
    seen: str,
    chosen: Sequence[Mapping[str, Any]],
    focus: Condition | None,
) -> list[Pick]:
    if not chosen:
        return []
    ids = ", ".join(quote_text(each["id"]) for each in chosen)
    found = database.records(f"SELECT *, {trip_flags(conditions)} AS calve_trips FROM {seen} WHERE id IN ({ids})")
    rows = {row["id"]: row for row in found}

    picks = []
    for each in chosen:
        row = rows.get(each["id"], {})
        relevant = tripped(conditions, row["calve_trips"], each["reason"]) if row and each["reason"] else []
        plain = [name for name in row if name not in _HOUSEKEEPING and not name.startswith("calve_")][:_MOST_VALUES]
        values = shown_values([*relevant, *([focus] if focus else [])], row) or {name: row[name] for name in plain}
        picks.append(Pick(each["shard"], each["id"], each["note"], values))
    return picks

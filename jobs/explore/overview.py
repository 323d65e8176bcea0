"""All that a report says of one version."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from calve.catalog.counting import amount
from calve.catalog.errors import UsageError
from calve.jobs.evidence.records import ablations_of
from calve.jobs.evidence.results import Ablation
from calve.jobs.explore.borderline import busiest, nearest_dropped, nearest_kept
from calve.jobs.explore.difference import Difference, compare
from calve.jobs.explore.histograms import Histogram, histogram
from calve.jobs.explore.listing import counted
from calve.jobs.explore.rules import bind, read_rule, stored_rule
from calve.jobs.explore.samples import Pick, Sample, fetch_samples
from calve.jobs.explore.trial_database import TrialDatabase, measure_of, open_trial_database
from calve.jobs.explore.view import Label, RecordedStage, SnapshotView
from calve.sql.conditions import Condition
from calve.sql.duck import quote_name, quote_text
from calve.tables.columns import INGEST
from calve.tables.history import StageResult

_SAMPLES = 3
_MOST_GROUPS = 15
_SEEN = "calve_seen"


@dataclass(frozen=True)
class GroupCount:
    name: str | None
    documents: int
    kept: int
    is_rest: bool = False
    """Whether it stands for all the groups that are not listed."""


@dataclass(frozen=True)
class FilterSummary:
    """What a stage that can drop documents did."""

    result: StageResult
    description: str
    histograms: Sequence[Histogram]
    dropped: Sequence[Sample]
    kept: Sequence[Sample]
    """The nearest to the threshold that dropped most."""


@dataclass(frozen=True)
class Overview(Label):
    has_text: bool
    funnel: Sequence[StageResult]
    mixes: Mapping[str, Sequence[GroupCount]]
    """By the column that makes the groups."""
    verdicts: Sequence[FilterSummary]
    signals: Sequence[Histogram]
    """Of the kept documents, for the numbers that no threshold bounds."""
    contamination: Sequence[tuple[str, int, int, int]]
    """Each benchmark, its items that were found, the documents that had them, and those of them that are kept."""
    change: Difference | None
    ablations: Sequence[Ablation]


def overview(view: SnapshotView, *, text: bool, old_text: bool = True) -> Overview:
    """Without `text`, it has no samples. Without `old_text`, they quote nothing of the version before."""
    if not view.stages:
        raise UsageError(f"No job made {view.label.version}. Choose a version from `calve log`.")
    columns, previous = view.columns(), view.previous()
    with open_trial_database(view, [stage.snapshot for stage in view.stages]) as database:
        verdicts = [found for stage in view.stages if (found := _verdicts(database, stage, text))]
        bounded = {each.measure for found in verdicts for each in found.histograms}
        numbers = [name for name, column in columns.items() if column.type in ("long", "double", "float")]
        kept = f"(FROM {database.scan()} WHERE is_valid)"
        signals = (histogram(database, kept, quote_name(n), n, None) for n in numbers if n not in {"shard", *bounded})
        groups = [name for name in ("source", "language") if name in columns and columns[name].type == "string"]
        change = compare(previous, view, _SAMPLES if text else 0, "both" if old_text else "new") if previous else None
        return Overview(
            **vars(view.label),
            has_text=text,
            funnel=[stage.result for stage in view.stages],
            mixes={name: _mix(database, name) for name in groups},
            verdicts=verdicts,
            signals=[each for each in signals if each and len(each.bins) > 1],
            contamination=_contamination(database) if "contamination_matches" in columns else [],
            change=change,
            ablations=ablations_of(view.corpus, view.snapshot),
        )


def _verdicts(database: TrialDatabase, stage: RecordedStage, text: bool) -> FilterSummary | None:
    rule, conditions = stored_rule(stage), _conditions(database.view, stage)
    bounds = {each.threshold.name: each for each in reversed(conditions) if each.threshold}
    if not bounds and not stage.result.documents_lost:
        return None
    before = f"(FROM {database.scan(stage.before)} WHERE is_valid)" if stage.before else database.scan(stage.snapshot)
    database.load(_SEEN, _within_where(database, stage, before) if bounds else before, [], conditions)
    charts = [histogram(database, _SEEN, measure_of(c), c.measure, c.threshold) for c in reversed(bounds.values())]

    after = "SELECT id, shard AS calve_shard, filter_reason AS calve_reason, filter_reason AS calve_note"
    after += f" FROM {database.scan(stage.snapshot)}"
    dropped = f"{after} WHERE filter_stage = {quote_text(stage.name)}"
    picks: dict[str, list[Pick]] = {"dropped": nearest_dropped(database, conditions, _SEEN, dropped, None, _SAMPLES)}
    if stage.name != INGEST:
        focus = busiest(database, conditions, _SEEN, dropped)
        picks["kept"] = nearest_kept(
            database, conditions, _SEEN, f"{after} SEMI JOIN {_SEEN} USING (id) WHERE is_valid", focus, _SAMPLES
        )
    samples = fetch_samples(database.view, picks) if text else {}
    return FilterSummary(
        stage.result,
        re.split(r"(?<=\.) (?=[A-Z])", rule.header.description)[0] if rule else "",
        [chart for chart in charts if chart],
        samples.get("dropped", ()),
        samples.get("kept", ()),
    )


def _within_where(database: TrialDatabase, stage: RecordedStage, rows: str) -> str:
    """A rule never sees the rows that its `where` leaves out."""
    rule = stored_rule(stage)
    with suppress(UsageError):  # It joins a lookup.
        if rule and rule.where and (where := bind(rule, database.view.columns(stage.before), {}).where):
            seen = f"SELECT id FROM {database.with_text(rows, where.reads)} AS documents WHERE {where.sql}"
            return f"(FROM {rows} SEMI JOIN ({seen}) USING (id))"
    return rows


def _conditions(view: SnapshotView, stage: RecordedStage) -> Sequence[Condition]:
    rule = stored_rule(stage)
    try:
        return read_rule(rule, view.columns(stage.before)).conditions if rule else ()
    except UsageError:  # It takes a secret that is not set here.
        return ()


def _mix(database: TrialDatabase, column: str) -> list[GroupCount]:
    query = (
        f"SELECT {column}, count(*), count(*) FILTER (is_valid) FROM {database.scan()} WHERE {counted(database.view)}"
    )
    shares = [GroupCount(*row) for row in database.rows(f"{query} GROUP BY 1 ORDER BY 3 DESC, 2 DESC, 1")]
    if len(rest := shares[_MOST_GROUPS - 1 :]) > 1:
        others = GroupCount(
            amount(len(rest), "others"), sum(each.documents for each in rest), sum(each.kept for each in rest), True
        )
        return [*shares[: _MOST_GROUPS - 1], others]
    return shares


def _contamination(database: TrialDatabase) -> list[tuple[str, int, int, int]]:
    return database.rows(f"""
        SELECT split_part(item, ':', 1), count(DISTINCT item), count(DISTINCT id), count(DISTINCT id) FILTER (is_valid)
        FROM (SELECT id, is_valid, unnest(contamination_matches) AS item FROM {database.scan()}
              WHERE {counted(database.view)})
        GROUP BY 1 ORDER BY 3 DESC, 1
    """)

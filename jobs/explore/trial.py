"""What a new rule, or another value in an old one, would do to a version."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from calve.catalog.errors import UsageError
from calve.catalog.printing import printed
from calve.jobs.explore.languages import Shrinkage, census, has_languages, shrunk
from calve.jobs.explore.listing import list_rows
from calve.jobs.explore.proposal import Options, TrialProposal, propose
from calve.jobs.explore.replay import FINAL, GAINED, LOST, OUTCOMES, UNSCORED, Addition, Replayed, Revision
from calve.jobs.explore.rules import read_rule, stored_rule
from calve.jobs.explore.samples import Listing, Sample, fetch_samples
from calve.jobs.explore.trial_database import TrialDatabase, measure_of, open_trial_database
from calve.jobs.explore.trial_samples import choose_samples
from calve.jobs.explore.view import Label, SnapshotView
from calve.sql.conditions import Condition, Threshold
from calve.sql.duck import quote_text
from calve.sql.parsing import UnknownColumn
from calve.tables.column_history import whereabouts
from calve.tables.derived_ids import CHUNKED

_SWEPT_SHARES = (0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)
_MOST_REASONS = 30
GROUPS = {"lost": LOST, "gained": GAINED, "unscored": UNSCORED, "caught": f"was <> now AND reason <> '{CHUNKED}'"}
_NOTES = {
    "lost": "'would be dropped by ' || now || ': ' || reason",
    "caught": "'would be dropped by ' || now || ': ' || reason",
    "gained": "'now dropped by ' || was",
    "unscored": "'still to be judged by ' || waiting",
}


@dataclass(frozen=True)
class Effect:
    """`documents` and `tokens` are the valid ones as the version stands. Tokens are estimates."""

    documents: int = 0
    tokens: int = 0
    lost: int = 0
    lost_tokens: int = 0
    gained: int = 0
    gained_tokens: int = 0
    unscored: int = 0
    """Documents that would be let in, but have yet to be judged by later stages. They are not among the gained."""


@dataclass(frozen=True)
class Setting:
    stage: str
    option: str
    old: Any
    new: Any
    is_option: bool
    """False for a number that is written into the SQL."""


@dataclass(frozen=True)
class Point:
    value: Any
    effect: Effect
    is_exact: bool = True


@dataclass(frozen=True)
class Sweep:
    stage: str
    option: str
    current: Any
    points: tuple[Point, ...]


@printed
@dataclass(frozen=True)
class Trial(Label):
    rule: str
    kind: str
    """`drop` or `keep` for a predicate, and `sql` for a SELECT."""
    sql: str
    is_new: bool
    """Whether the rule comes after the last stage, and not in place of the stage of its name."""
    is_edited: bool
    """Whether it has other SQL than that stage."""
    settings: tuple[Setting, ...]
    total: Effect
    sources: Mapping[str, Effect]
    reasons: Mapping[str, int]
    """The lost documents, by reason."""
    overlap: Mapping[str, int]
    """Documents that the rule would drop and that another stage already drops, by that stage."""
    stage_drops: Mapping[str, int]
    """All that each stage in `overlap` drops."""
    unjudged: int
    """Dropped documents that `overlap` cannot speak for, as they lack the rule's columns."""
    caught: Mapping[str, int]
    """Documents that the rule would let in and a later rule would drop, by that rule."""
    unscored_by: tuple[str, ...]
    """The stages that could not be tried and might change the counts. If there are none, the counts are a run's."""
    compared_by: tuple[str, ...]
    """Those of them that judge a document by the others, so that they may also let others in or drop them."""
    writes: tuple[str, ...]
    rewritten: int
    """Documents that get new values in the columns that the rules write."""
    near: Mapping[str, Threshold]
    """For each group of samples that is the nearest to a threshold, that threshold."""
    samples: Mapping[str, Sequence[Sample]]
    """Under `lost` or else `dropped`, under `gained`, `unscored` or else `kept`, and under `rewritten`."""
    sweep: Sweep | None
    token_estimate: str
    languages: Mapping[str, Shrinkage]


@dataclass(frozen=True)
class TrialRequest:
    rule: str | None = None
    keep: bool = False
    settings: Mapping[str, Any] | None = None
    sweep: str | bool = False
    values: Sequence[Any] = ()
    samples: int = 3
    lookups: Mapping[str, Path] | None = None


def try_rule(view: SnapshotView, request: TrialRequest) -> Trial:
    if request.samples < 0:
        raise UsageError("The number of samples cannot be negative.")
    proposal = propose(view, request.rule, request.keep, request.settings or {}, request.sweep, request.values)
    lookups = proposal.read_lookups(view, request.lookups or {})
    with open_trial_database(view, [stage.before for stage in proposal.stages], lookups) as database:
        try:
            return _try(database, proposal, request)
        except UnknownColumn as error:
            at = proposal.stages[0].before if proposal.stages else None
            if found := whereabouts(view.corpus.documents, at or view.snapshot, error.column):
                when = f"before stage '{proposal.stages[0].name}'" if at else f"at {view.label.version}"
                hint = found.partition(": use")[0] + "." if at else found
                raise error.place.error(f"There is no column '{error.column}' {when}. {hint}") from None
            raise UsageError(str(error).replace("at this point of the job", f"at {view.label.version}")) from None


def list_outcomes(
    view: SnapshotView, settings: Mapping[str, Any], group: str, only: Mapping[str, str], start: int
) -> Listing:
    """The documents behind one of a trial's counts. `group` is one of GROUPS, and `only` narrows OUTCOMES."""
    proposal = propose(view, None, False, settings, False, ())
    with open_trial_database(view, [stage.before for stage in proposal.stages]) as database:
        Revision(database, proposal.rules, {}, is_repeated=False).replay(proposal.options)
        tests = [GROUPS[group], *(f"{column} = {quote_text(value)}" for column, value in only.items())]
        tests += [f"was IN ({', '.join(map(quote_text, proposal.rules))})"] * (group == "caught")
        where = " AND ".join(tests)
        rows = f"SELECT id, shard, {_NOTES[group]} AS note FROM {OUTCOMES} WHERE {where}"
        listing = list_rows(database, f"FROM ({rows}) SEMI JOIN {FINAL} USING (id)", start)
        ((count,),) = database.rows(f"SELECT count(*) FROM ({rows})")
        return replace(listing, without_row=count - listing.total)


def _try(database: TrialDatabase, proposal: TrialProposal, request: TrialRequest) -> Trial:
    first = next(iter(proposal.rules.values()))
    files = request.lookups or {}
    is_swept = proposal.swept is not None
    replayer = (
        Revision(database, proposal.rules, files, is_repeated=is_swept)
        if proposal.stages
        else Addition(database, first)
    )
    replays = replayer.replay(proposal.options)
    replayed = replays[0]
    totals = _tally(database, f"{FINAL} WHERE is_valid", "calve_tokens")
    sources = _effects(database, totals)
    total = _sum(sources)
    changed = ", ".join(map(quote_text, proposal.rules))
    picks, near = choose_samples(database, replays, proposal, request.samples)
    overlap = _count(database, "was", f"now IN ({changed}) AND was NOT IN ({changed})")
    names = [stage.name for stage in database.view.stages]
    trial = Trial(
        **vars(database.view.label),
        rule=first.name,
        kind=first.kind,
        sql=first.source.text.strip(),
        is_new=not proposal.stages,
        is_edited=bool(proposal.stages) and first.source.text != proposal.stages[0].definition.get(first.kind),
        settings=_settings(database.view, proposal),
        total=total,
        sources=sources,
        reasons=_count(database, "reason", LOST),
        overlap=overlap,
        stage_drops={name: database.view.stage(name).result.documents_lost for name in overlap if name in names},
        unjudged=replayed.unjudged,
        caught=_count(database, "now", f"was IN ({changed}) AND {GROUPS['caught']}"),
        unscored_by=replayer.doubt.stages,
        compared_by=replayer.doubt.comparing,
        writes=tuple(name for each in replays for name in each.rule.writes),
        rewritten=max(each.rewritten for each in replays),
        near=near,
        samples=fetch_samples(database.view, picks),
        sweep=None,
        token_estimate="",
        languages=_languages(database) if total.lost and has_languages(database.view) else {},
    )
    sweep = _sweep(database, replayer, replays, proposal, request.values, totals) if is_swept else None
    return replace(trial, sweep=sweep, token_estimate=database.tokens.explanation())


def _tally(database: TrialDatabase, rows: str, tokens: str) -> dict[str, tuple[int, int]]:
    """Documents and tokens by source."""
    sums: dict[str, list[float]] = defaultdict(lambda: [0, 0])
    for source, shard, count, total, measured in database.rows(
        f"SELECT source, shard, count(*), sum({tokens}), count({tokens}) FROM {rows} GROUP BY ALL ORDER BY ALL"
    ):
        sums[source][0] += count
        sums[source][1] += database.tokens.of_shard(shard, total, count - measured)
    return {source: (int(count), round(total)) for source, (count, total) in sums.items()}


def _effects(database: TrialDatabase, totals: Mapping[str, tuple[int, int]]) -> dict[str, Effect]:
    lost, gained = (_tally(database, f"{OUTCOMES} WHERE {which}", "tokens") for which in (LOST, GAINED))
    unscored = dict(database.rows(f"SELECT source, count(*) FROM {OUTCOMES} WHERE {UNSCORED} GROUP BY ALL"))
    none = (0, 0)
    return {
        name: Effect(*totals.get(name, none), *lost.get(name, none), *gained.get(name, none), unscored.get(name, 0))
        for name in sorted({*totals, *gained, *unscored})
    }


def _languages(database: TrialDatabase) -> dict[str, Shrinkage]:
    changes = f"SELECT id, CASE WHEN {LOST} THEN -1 WHEN {GAINED} THEN 1 ELSE 0 END AS change FROM {OUTCOMES}"
    languages = f"SELECT id, language FROM {database.scan()}"
    rows = database.rows(f"SELECT language, sum(change) FROM ({languages}) JOIN ({changes}) USING (id) GROUP BY 1")
    before = census(database.view)
    return shrunk(before, before + Counter(dict(rows)))


def _sum(sources: Mapping[str, Effect]) -> Effect:
    return Effect(*(sum(getattr(effect, field.name) for effect in sources.values()) for field in fields(Effect)))


def _count(database: TrialDatabase, column: str, where: str) -> dict[str, int]:
    query = f"SELECT {column}, count(*) FROM {OUTCOMES} WHERE {where} GROUP BY ALL ORDER BY 2 DESC, 1"
    return dict(database.rows(f"{query} LIMIT {_MOST_REASONS}"))


def _settings(view: SnapshotView, proposal: TrialProposal) -> tuple[Setting, ...]:
    settings = []
    for name, options in proposal.options.items():
        rule, current = proposal.rules[name], _current_values(view, proposal, name)
        parameters = rule.header.parameters
        settings += [Setting(name, key, current.get(key), value, key in parameters) for key, value in options.items()]
    return tuple(settings)


def _current_values(view: SnapshotView, proposal: TrialProposal, name: str) -> dict[str, Any]:
    stage = view.stage(name) if proposal.stages else None
    rule = (stored_rule(stage) if stage else None) or proposal.rules[name]
    given = {key: value for key, value in proposal.options.get(name, {}).items() if key in rule.header.parameters}
    thresholds = read_rule(rule.having(given), view.columns(stage.before if stage else None)).thresholds.values()
    return {each.name: each.value for each in thresholds if not each.is_option} | rule.defaults | dict(rule.options)


def _sweep(
    database: TrialDatabase,
    replayer: Addition | Revision,
    replays: Sequence[Replayed],
    proposal: TrialProposal,
    values: Sequence[Any],
    totals: Mapping[str, tuple[int, int]],
) -> Sweep:
    assert proposal.swept is not None
    stage, option = proposal.swept
    current = _current_values(database.view, proposal, stage).get(option)
    if not values:
        (replayed,) = (each for each in replays if each.rule.name == stage)
        condition = replayed.rule.reading.condition(option)
        if condition is None or condition.threshold is None:
            raise UsageError(f"Say which values to try: --sweep {stage}.{option}=A,B,C")
        given = {condition.threshold.value, *([current] if isinstance(current, int | float) else [])}
        values = sorted(given | _spread(database, replayed, condition))

    def point(value: Any) -> Point:
        options: Options = {**proposal.options, stage: {**proposal.options.get(stage, {}), option: value}}
        replayer.replay(options, overlap=False)
        return Point(value, _sum(_effects(database, totals)), not replayer.doubt.stages)

    return Sweep(stage, option, current, tuple(map(point, values)))


def _spread(database: TrialDatabase, replayed: Replayed, condition: Condition) -> set[float]:
    """Round values at which a threshold would drop from a few of the documents up to half of them."""
    assert condition.threshold is not None
    shares = [share if "<" in condition.threshold.operator else 1 - share for share in _SWEPT_SHARES]
    measure = f"CAST({measure_of(condition)} AS DOUBLE)"
    rows = f"{FINAL} WHERE is_valid AND" if replayed.seen == FINAL else f"{replayed.seen} WHERE"
    ((quantiles,),) = database.rows(f"SELECT quantile_disc({measure}, {shares}) FROM {rows} isfinite({measure})")
    rounded = (float(f"{quantile:.2g}") for quantile in quantiles or ())
    return {int(value) if value.is_integer() else value for value in rounded}

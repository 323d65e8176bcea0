"""Works out what becomes of each document if a rule is added or changed.

The answer is the table OUTCOMES. It lists documents whose outcome may differ, with the stage that `was` their end and
the one that is `now`, NULL standing for kept. One is `waiting` if it has yet to meet a stage that cannot be replayed.
Stored columns are enough where only row-local rules follow. Beyond those, a small corpus gets a rehearsal.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sqlglot import exp

from calve.catalog.errors import CalveError, UsageError
from calve.jobs.explore.families import FAMILY_COLUMNS, Families
from calve.jobs.explore.rules import TEXT_COLUMNS, CompiledRule, Rule, bind, stored_rule
from calve.jobs.explore.trial_database import TrialDatabase
from calve.jobs.explore.view import RecordedStage, SnapshotView
from calve.sql.duck import quote_name, quote_text
from calve.sql.parsing import SqlText, parse
from calve.tables.columns import INGEST
from calve.tables.derived_ids import CHUNKED, PARENT_DROPPED, SYNTHETIC_MODEL
from calve.transforms.api.function import Transform
from calve.transforms.api.operation import Operation
from calve.transforms.operations.changes import check_ids

FINAL, OUTCOMES = "calve_final", "calve_outcomes"
LOST = "was IS NULL AND now IS NOT NULL"
GAINED, UNSCORED = (f"was IS NOT NULL AND now IS NULL AND waiting IS {each}" for each in ("NULL", "NOT NULL"))
MOST_REHEARSED_ROWS, MOST_REHEARSED_BYTES = 100_000, 128 << 20
_NOT_MADE = "(not made)"
_PER_DOCUMENT_MODELS = ("classify", "embed", "fasttext", "fineweb_edu", "judge", "perplexity", "synthesize", "toxicity")
_STATE = ("source", "is_valid", "filter_stage")
_CREATE_OUTCOMES = f"""
    CREATE OR REPLACE TABLE {OUTCOMES} (
        id VARCHAR, shard BIGINT, source VARCHAR, tokens DOUBLE,
        was VARCHAR, now VARCHAR, reason VARCHAR, waiting VARCHAR
    )
"""
_FROM_FINAL = f"INSERT INTO {OUTCOMES} SELECT final.id, final.shard, final.source, calve_tokens, final.filter_stage"


@dataclass(frozen=True)
class Replayed:
    rule: CompiledRule
    seen: str
    """A table of the documents that it sees, with the columns that it reads."""
    returned: str
    """A table of what it returned."""
    returned_before: str | None
    """And of what the stage in whose place it stands returned, if there is one."""
    rewritten: int
    """Documents to which it gives other values than before."""
    unjudged: int = 0
    """Dropped documents that it could not be tried on."""


@dataclass(frozen=True)
class Doubt:
    """Why the outcomes are not all that a run would give."""

    stages: tuple[str, ...] = ()
    """Those that could not be replayed, if they might change the counts."""
    comparing: tuple[str, ...] = ()
    """Those of them that judge a document by the others, and so may change the fate of any."""


class Addition:
    """A new rule, after the version's last stage."""

    doubt = Doubt()

    def __init__(self, bench: TrialDatabase, rule: Rule) -> None:
        self._bench, self._rule = bench, rule
        self._is_loaded = False
        self._families: Families | None = None

    def replay(self, options: Mapping[str, Mapping[str, object]], *, overlap: bool = True) -> list[Replayed]:
        bench, view = self._bench, self._bench.view
        rule = bind(self._rule.having(options.get(self._rule.name, {})), view.columns(), bench.lookups)
        if not self._is_loaded:
            size = f"{bench.tokens.sql} AS calve_tokens"
            has_families = SYNTHETIC_MODEL in view.columns()
            family = FAMILY_COLUMNS if has_families else ["filter_reason"]
            bench.load(FINAL, bench.scan(), [*_STATE, *family, *rule.reads], rule.reading.conditions, size)
            self._families = Families(bench, FINAL, OUTCOMES) if has_families else None
            self._is_loaded = True
        valid = f"(FROM {FINAL} WHERE is_valid)"
        bench.run(rule, valid, "calve_new")
        _check_ids(bench, rule, "calve_new", valid)
        bench.database.execute(_CREATE_OUTCOMES)
        self._record(rule, "calve_new", "is_valid")
        if self._families:
            self._families.pass_on({rule.name: FINAL})
        ((rewritten,),) = bench.rows("SELECT count(*) FROM calve_new WHERE filter_reason IS NULL")
        unjudged = self._record_overlap(rule) if overlap and rule.can_drop else 0
        return [Replayed(rule, FINAL, "calve_new", None, rewritten, unjudged)]

    def _record(self, rule: CompiledRule, returned: str, where: str) -> None:
        self._bench.database.execute(f"""
            {_FROM_FINAL}, {quote_text(rule.name)}, returned.filter_reason, NULL FROM {FINAL} AS final
            JOIN {returned} AS returned USING (id) WHERE returned.filter_reason IS NOT NULL AND final.{where}
        """)

    def _record_overlap(self, rule: CompiledRule) -> int:
        """Tries the rule on the dropped documents that got far enough to have its columns, and counts the others."""
        bench, view = self._bench, self._bench.view
        needs = set(rule.reads) - TEXT_COLUMNS.keys()
        late = [s.name for s in view.stages if s.name != INGEST and needs <= view.columns(s.snapshot).keys()]
        judged = f"list_contains([{', '.join(map(quote_text, late))}]::VARCHAR[], filter_stage)"
        was_dropped = f"NOT is_valid AND filter_reason <> '{CHUNKED}'"
        try:
            rows = f"{judged} AND {was_dropped}" + " OR is_valid" * (not rule.query.row_local)
            bench.run(rule, f"(FROM {FINAL} WHERE {rows})", "calve_also")
            self._record(rule, "calve_also", "is_valid = false")
        except CalveError:
            judged = "false"  # The rule may count on what earlier rules drop.
        ((unjudged,),) = bench.rows(f"SELECT count(*) FROM {FINAL} WHERE {was_dropped} AND NOT {judged}")
        return int(unjudged)


class Revision:
    """Changes to rules that the version has. Each is run on what its stage saw, and so can let documents back in."""

    def __init__(
        self, bench: TrialDatabase, rules: Mapping[str, Rule], lookup_files: Mapping[str, Path], *, is_repeated: bool
    ) -> None:
        self._bench, self._rules, self._lookup_files = bench, rules, lookup_files
        self.doubt = Doubt()
        self._stages = [stage for stage in bench.view.stages if stage.name in rules]
        self._loaded: dict[str, tuple[CompiledRule, list[str]]] = {}
        self._bound: dict[str, CompiledRule] = {}
        rows = {sum(file.rows for file in bench.view.stored(at).files) for at in (None, self._stages[0].before)}
        # Of the rows that were derived earlier, only synthetic texts have an ancestor that a rule still sees.
        family = FAMILY_COLUMNS if len(rows) > 1 or SYNTHETIC_MODEL in bench.view.columns() else ()
        columns = ", ".join(["id", "shard", *_STATE, *family])
        # A copy costs as much as three scans of the files.
        kind = "TABLE" if is_repeated or family else "VIEW"
        bench.create(FINAL, f"SELECT {columns}, {bench.tokens.sql} AS calve_tokens FROM {bench.scan()}", kind)
        self._families = Families(bench, FINAL, OUTCOMES) if family else None

    def replay(self, options: Mapping[str, Mapping[str, object]], *, overlap: bool = True) -> list[Replayed]:
        self._bench.database.execute(_CREATE_OUTCOMES)
        rules = {name: rule.having(options.get(name, {})) for name, rule in self._rules.items()}
        self.doubt = Doubt()
        replays = [self._replay_from(number, stage, rules) for number, stage in enumerate(self._stages)]
        if self.doubt.stages and _is_small(self._bench.view) and self._rehearse(rules):
            return replays
        if self._families:
            self._families.pass_on({each.rule.name: each.seen for each in replays})
        return replays

    def _rehearse(self, rules: Mapping[str, Rule]) -> bool:
        """Replaces the outcomes by those of a rehearsal, if there can be one."""
        from calve.jobs.explore.rehearsal import Rehearsal

        bench = self._bench
        done = Rehearsal(bench.view, bench.folder, bench.lookups, self._lookup_files).run(rules)
        if done is None:
            return False
        self.doubt = self._doubt_of(done.rest if done.rows.num_rows else (), has_news=done.differs)
        bench.database.register("calve_rehearsed", done.rows)
        waiting = quote_text(done.rest[0].name) if done.rest else "NULL"
        size = bench.tokens.sql if bench.view.columns().keys() <= set(done.rows.column_names) else "NULL"
        was_cut = f"final.filter_reason IS NOT DISTINCT FROM '{CHUNKED}'" if self._families else "false"
        bench.database.execute(_CREATE_OUTCOMES)
        # A document that is valid where the version had it valid too keeps the end that the later stages gave it.
        bench.database.execute(f"""
            INSERT INTO {OUTCOMES} SELECT id, new.shard, new.source,
                if(final.is_valid, calve_tokens, coalesce(calve_size, calve_tokens)),
                if(final.id IS NULL, '{_NOT_MADE}', final.filter_stage) AS was, new.filter_stage, new.filter_reason,
                if(new.is_valid, {waiting}, NULL)
            FROM (SELECT *, {size} AS calve_size FROM calve_rehearsed) AS new LEFT JOIN {FINAL} AS final USING (id)
            WHERE was IS DISTINCT FROM new.filter_stage
                AND if(new.is_valid, NOT calve_was_valid OR {not done.rest}, final.id IS NOT NULL AND NOT ({was_cut}))
        """)
        if self._families:
            bench.database.execute(f"""
                {_FROM_FINAL}, stage, why, NULL FROM {FINAL} AS final JOIN (
                    SELECT line.id,
                        arg_max(coalesce(up.filter_stage, '{_NOT_MADE}'), up.parent_id IS NOT NULL) AS stage,
                        arg_max(coalesce(up.filter_reason, '{PARENT_DROPPED}'), up.parent_id IS NOT NULL) AS why
                    FROM calve_ancestry AS line JOIN calve_rehearsed AS up ON up.id = line.ancestor
                    WHERE line.id NOT IN (SELECT id FROM calve_rehearsed)
                    GROUP BY line.id HAVING {not done.rest} OR bool_and(NOT up.is_valid)
                        OR bool_or(NOT up.is_valid AND up.filter_reason <> '{CHUNKED}')
                ) USING (id) WHERE final.is_valid
            """)
        return True

    def _doubt_of(self, rest: Sequence[RecordedStage], *, has_news: bool) -> Doubt:
        """`rest` would be given fewer documents than before, or with `has_news` also others."""
        comparing = tuple(stage.name for stage in rest if not self._judges_alone(stage))
        return Doubt(tuple(stage.name for stage in rest), comparing) if has_news or comparing else Doubt()

    def _judges_alone(self, stage: RecordedStage) -> bool:
        """Whether it is sure to treat each document without regard to the others."""
        with suppress(UsageError):
            if rule := stored_rule(stage):
                return self._bind(stage, rule).query.row_local
            if name := stage.definition.get("use"):
                from calve.transforms.installed_stages import installed_stage

                return name in _PER_DOCUMENT_MODELS or isinstance(installed_stage(name).function, Transform)
        return "code_sha256" in stage.definition

    def _bind(self, stage: RecordedStage, rule: Rule) -> CompiledRule:
        key = repr(rule)
        if key not in self._bound:
            self._bound[key] = bind(rule, self._bench.view.columns(stage.before), self._bench.lookups)
        return self._bound[key]

    def _chain(self, first: RecordedStage, rules: Mapping[str, Rule]) -> tuple[list[CompiledRule], str | None]:
        """The rules from `first` on that can run on a few documents alone, and the first stage that cannot."""
        chain = [self._bind(first, rules[first.name])]
        for stage in self._bench.view.after(first):
            rule, bound = rules.get(stage.name) or stored_rule(stage), None
            if rule is not None and TEXT_COLUMNS.keys().isdisjoint(chain[-1].writes):
                with suppress(UsageError):  # Its lookups or secrets are not at hand.
                    bound = self._bind(stage, rule)
            if bound is None or not bound.query.row_local:
                return chain, stage.name
            chain.append(bound)
        return chain, None

    def _replay_from(self, number: int, stage: RecordedStage, rules: Mapping[str, Rule]) -> Replayed:
        bench = self._bench
        seen, old, new = (f"calve_{name}_{number}" for name in ("seen", "old", "new"))
        chain, waiting = self._chain(stage, rules)
        if stage.name not in self._loaded:
            recorded = stored_rule(stage)
            assert recorded is not None
            was = self._bind(stage, recorded)
            stored = {*bench.view.columns(stage.before), *TEXT_COLUMNS}
            names = [name for rule in (was, *chain) for name in (*rule.reads, *rule.writes) if name in stored]
            bench.load(seen, f"(FROM {bench.scan(stage.before)} WHERE is_valid)", names, chain[0].reading.conditions)
            bench.run(was, seen, old)
            self._loaded[stage.name] = was, names
        was, names = self._loaded[stage.name]
        bench.run(chain[0], seen, new)
        _check_ids(bench, chain[0], new, seen)
        rewritten = self._find_moved(was, chain[0], old, new, seen)

        columns = set(names)
        for position, rule in enumerate(chain):
            if position:
                bench.run(rule, "(FROM calve_moved WHERE calve_now IS NULL)", "calve_later")
            self._apply(rule, "calve_later" if position else new, columns)
        # What a stage beyond the chain did to a document that it has seen still stands.
        in_chain = f"final.filter_stage IN ({', '.join(quote_text(rule.name) for rule in chain)})"
        bench.database.execute(f"""
            {_FROM_FINAL}, calve_now, calve_reason, {quote_text(waiting) if waiting else "NULL"}
            FROM {FINAL} AS final JOIN (FROM calve_moved ANTI JOIN {OUTCOMES} USING (id)) USING (id)
            WHERE {f"calve_now IS NOT NULL OR {in_chain}" if waiting else "true"}
        """)
        ((moved, news),) = bench.rows("SELECT count(*), count(*) FILTER (calve_now IS NULL) FROM calve_moved")
        if waiting and moved:
            doubt = self._doubt_of(
                [bench.view.stage(waiting), *bench.view.after(bench.view.stage(waiting))], has_news=news > 0
            )
            self.doubt = max(self.doubt, doubt, key=lambda each: len(each.stages))
        return Replayed(chain[0], seen, new, old, rewritten)

    def _find_moved(self, was: CompiledRule, rule: CompiledRule, old: str, new: str, seen: str) -> int:
        """Makes `calve_moved`, of the documents that the two rules treat differently. Counts those with new values."""

        def differs(name: str) -> str:
            sides = (f"{t}.{quote_name(name)}" if name in r.writes else "NULL" for t, r in ((old, was), (new, rule)))
            return " IS DISTINCT FROM ".join(sides)

        values = " OR ".join(map(differs, sorted({*was.writes, *rule.writes}))) or "false"
        self._bench.create(
            f"{new}_differing",
            f"""
            SELECT id, ({values}) AND {new}.filter_reason IS NULL AS is_rewritten FROM {old} FULL JOIN {new} USING (id)
            WHERE ({old}.filter_reason IS NULL) <> ({new}.filter_reason IS NULL) OR {values}
            """,
        )
        fresh = "NULL::VARCHAR AS calve_now, NULL::VARCHAR AS calve_reason"
        moved = self._families.with_descendants(f"{new}_differing") if self._families else f"{new}_differing"
        self._bench.create("calve_moved", f"SELECT *, {fresh} FROM {seen} SEMI JOIN {moved} USING (id)")
        ((rewritten,),) = self._bench.rows(f"SELECT count(*) FROM {new}_differing WHERE is_rewritten")
        return int(rewritten)

    def _apply(self, rule: CompiledRule, returned: str, columns: set[str]) -> None:
        """The stage contract, on `calve_moved`. `columns` are those that it has."""
        drops = f"CASE WHEN returned.filter_reason IS NOT NULL THEN {quote_text(rule.name)} END"
        replaced = [
            f"coalesce(calve_now, {drops}) AS calve_now",
            "coalesce(calve_reason, returned.filter_reason) AS calve_reason",
        ]
        added = []
        for name in (name for name in rule.writes if name not in TEXT_COLUMNS):
            column = quote_name(name)
            if name in columns:
                replaced.append(f"if(returned.id IS NULL, moved.{column}, returned.{column}) AS {column}")
            else:
                added.append(f", returned.{column}")
                columns.add(name)
        self._bench.create(
            "calve_moved",
            f"""
            SELECT moved.* REPLACE ({", ".join(replaced)}){"".join(added)}
            FROM calve_moved AS moved LEFT JOIN {returned} AS returned ON moved.id = returned.id
            """,
        )


def _is_small(view: SnapshotView) -> bool:
    size = sum(file.size for files in view.content.values() for file in files)
    return size <= MOST_REHEARSED_BYTES and sum(file.rows for file in view.stored().files) <= MOST_REHEARSED_ROWS


def _check_ids(bench: TrialDatabase, rule: CompiledRule, returned: str, given: str) -> None:
    """A run would refuse such a rule, and counts of it would be wrong."""
    if rule.query.row_local and _returns_rows_as_they_come(rule):
        return
    queries = f"SELECT id FROM {returned}", f"SELECT id FROM {given} SEMI JOIN {returned} USING (id)"
    check_ids(Operation(name=rule.name), *(bench.database.sql(query).to_arrow_table()["id"] for query in queries))


def _returns_rows_as_they_come(rule: CompiledRule) -> bool:
    tree = parse(SqlText(rule.query.sql, rule.reading.source.place))
    return tree.find(exp.Join, exp.Unnest, exp.Explode, exp.Lateral) is None

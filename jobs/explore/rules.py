"""Rules as a version recorded them or as a user typed them, ready to run with other values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlglot import exp

from calve.catalog.errors import Place, UsageError
from calve.catalog.quoting import hide_secrets
from calve.catalog.storage import user_path
from calve.jobs.explore.view import RecordedStage
from calve.jobs.planning.rule_settings import with_options
from calve.jobs.spec.job import Option
from calve.jobs.spec.located_yaml import read_value
from calve.jobs.spec.named_files import read_text
from calve.sql.analysis import DOCUMENTS
from calve.sql.conditions import Condition, Threshold, conditions_of
from calve.sql.parsing import SqlText, parse, parse_expression
from calve.sql.rule import Compiled, Header, compile_filter, compile_rule, compile_where, read_header
from calve.tables.columns import RESERVED, STRUCTURE, TEXT, WRITABLE, Column, arrow_schema
from calve.transforms.plugins import rule_file

TEXT_COLUMNS = {column.name: column for column in (TEXT, STRUCTURE)}
_KINDS = ("sql", "keep", "drop")
_QUERY = re.compile(r"(\s|\(|--.*\n)*(select|with|from)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Rule:
    name: str
    kind: str
    """`sql` for a SELECT, and `keep` or `drop` for a predicate."""
    source: SqlText
    reason: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Values of parameters, and of numbers in the SQL under their thresholds' names."""
    where: SqlText | None = None

    @property
    def tree(self) -> exp.Expr:
        return parse(self.source) if self.kind == "sql" else parse_expression(self.source)

    @property
    def header(self) -> Header:
        return read_header(self.source, is_predicate=self.kind != "sql")

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: read_value(text, self.source.place) for name, text in self.header.defaults.items()}

    def having(self, options: Mapping[str, Any]) -> "Rule":
        return replace(self, options={**self.options, **options})


@dataclass(frozen=True)
class ParsedRule:
    """What a rule's text says, given its options. It takes no database to find out."""

    rule: Rule
    source: SqlText
    values: Mapping[str, Any]
    conditions: tuple[Condition, ...]
    secrets: Mapping[str, str] = field(repr=False)

    def condition(self, threshold: str) -> Condition | None:
        return next((each for each in self.conditions if each.threshold and each.threshold.name == threshold), None)

    @property
    def thresholds(self) -> dict[str, Threshold]:
        bounds = [condition.threshold for condition in self.conditions if condition.threshold]
        return {bound.name: next(first for first in bounds if first.name == bound.name) for bound in bounds}


@dataclass(frozen=True)
class CompiledRule:
    """A rule, compiled against the columns of one snapshot."""

    reading: ParsedRule
    query: Compiled
    where: Compiled | None

    @property
    def name(self) -> str:
        return self.reading.rule.name

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys([*self.query.reads, *(self.where.reads if self.where else ())]))

    @property
    def writes(self) -> list[str]:
        """The columns that it returns besides `id` and `filter_reason`."""
        return [column.name for column in self.query.writes if column.name != "filter_reason"]

    @property
    def can_drop(self) -> bool:
        return len(self.writes) < len(self.query.writes)


def stored_rule(stage: RecordedStage) -> Rule | None:
    """None for a stage that is not SQL."""
    definition = stage.definition
    kind = next((kind for kind in _KINDS if isinstance(definition.get(kind), str)), None)
    if kind is None:
        return None
    place = Place(f"Stage '{stage.name}'")
    where = SqlText(definition["where"], place) if definition.get("where") else None
    reason, options = definition.get("reason", ""), definition.get("with", {})
    return Rule(stage.name, kind, SqlText(definition[kind], place), reason, options, where)


def typed_rule(text: str, *, keep: bool) -> Rule:
    """A .sql file, a library rule's name, a SELECT or a predicate."""
    if rule_file(text) or re.fullmatch(r"[^'\n]*\.sql", text, re.IGNORECASE):
        path = rule_file(text) or user_path(text)
        name, source = path.stem, SqlText(read_text(path, Place("RULE")), Place(text, 1))
    else:
        name, source = "rule", SqlText(text, Place("RULE"))
    name = re.sub(r"[^\w-]", "_", name)
    if not _QUERY.match(re.sub(r"/\*.*?\*/", " ", source.text, flags=re.DOTALL)):
        return Rule(name, "keep" if keep else "drop", source, "not_kept" if keep else "matched")
    if keep:
        raise UsageError("--keep goes with a predicate. A SELECT says what to drop by returning a filter_reason.")
    return Rule(name, "sql", source)


def in_place_of(stored: Rule, edited: Rule) -> Rule:
    """An edited rule with what the job adds to it: `where`, and the options that differ from the old defaults."""
    defaults, parameters = stored.defaults, edited.header.parameters
    chosen = {k: v for k, v in stored.options.items() if k in parameters and (k not in defaults or defaults[k] != v)}
    return replace(edited, reason=stored.reason or edited.reason, options=chosen, where=stored.where)


def read_rule(rule: Rule, columns: Mapping[str, Column]) -> ParsedRule:
    parameters, defaults = rule.header.parameters, rule.defaults
    if missing := [name for name in parameters if name not in {*defaults, *rule.options}]:
        raise rule.source.place.error(f"'{missing[0]}' has no value. Give it one: --set {missing[0]}=VALUE")
    given = {name: Option(value, Place(f"--set {rule.name}.{name}"), Path()) for name, value in rule.options.items()}
    names = {*columns, *TEXT_COLUMNS}
    source, options = with_options(rule.source, rule.kind, given, names, rule.source.place)
    tree = replace(rule, source=source).tree
    found = conditions_of(tree, options.values, names, keep=rule.kind == "keep", reason=rule.reason)
    # A condition is shown to people, with its values filled in.
    secrets = list(filter(None, options.secrets.values()))
    conditions = tuple(condition for condition, _ in found if not any(word in str(condition) for word in secrets))
    return ParsedRule(rule, source, options.values, conditions, options.secrets)


def bind(rule: Rule, columns: Mapping[str, Column], lookups: Mapping[str, pa.Table]) -> CompiledRule:
    reading = read_rule(rule, columns)
    tables = {name: table.schema for name, table in lookups.items()}
    tables[DOCUMENTS] = arrow_schema([*columns.values(), *TEXT_COLUMNS.values()])
    try:
        if rule.kind == "sql":
            query = compile_rule(reading.source, reading.values, tables)
        else:
            query = compile_filter(reading.source, reading.values, tables, keep=rule.kind == "keep", reason=rule.reason)
    except UsageError as error:
        error.args = (hide_secrets(str(error), reading.secrets),)
        raise
    if refused := [column.name for column in query.writes if column.name in RESERVED - WRITABLE]:
        allowed = ", ".join(sorted(WRITABLE))
        raise rule.source.place.error(f"A stage cannot return '{refused[0]}'. Of calve's own it may return: {allowed}.")
    return CompiledRule(reading, query, compile_where(rule.where, tables) if rule.where else None)

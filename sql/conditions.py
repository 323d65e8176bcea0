"""The tests that a rule makes of each document, turned so that true means dropped."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import duckdb
from sqlglot import exp

from calve.sql.analysis import DOCUMENTS, is_aggregate
from calve.sql.duck import session
from calve.sql.parsing import to_sql, with_parameters

_OPERATORS: dict[type[exp.Expr], str] = {exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_DEEPEST_ALIAS = 8


@dataclass(frozen=True)
class Threshold:
    """A rule drops documents where `measure operator value`, such as word_count < 50."""

    name: str
    measure: str
    operator: str
    value: float
    reason: str | None
    is_option: bool
    """False for a number that is written into the SQL. It is then named after its measure."""


@dataclass(frozen=True)
class Condition:
    measure: str
    """What a threshold bounds, or else the whole test."""
    columns: tuple[str, ...]
    reason: str | None
    null_drops: bool
    threshold: Threshold | None = None

    def __str__(self) -> str:
        bound = self.threshold
        return f"{self.measure} {bound.operator} {bound.value}" if bound else self.measure

    def trips(self, measure: str) -> str:
        """SQL for whether the condition speaks for dropping a row, given SQL for its measure."""
        bound = self.threshold
        test = f"{measure} {bound.operator} {to_sql(exp.convert(bound.value))}" if bound else measure
        return f"coalesce({test}, {self.null_drops})"


@dataclass(frozen=True)
class _Test:
    node: exp.Expr
    drops_when: bool
    reason: str | None


def conditions_of(
    tree: exp.Expr, values: Mapping[str, Any], columns: Collection[str], *, keep: bool = False, reason: str = ""
) -> list[tuple[Condition, exp.Expr | None]]:
    """The conditions of a rule or a predicate that one document's columns decide, each with its threshold's node.

    Tests that need a join, a subquery or a window are left out, so the list explains a rule but cannot stand for it.
    """
    tests = _tests(tree, values) if isinstance(tree, exp.Query) else iter([_Test(tree, not keep, reason)])
    found: list[tuple[Condition, exp.Expr | None]] = []
    names = Counter(values.keys())
    for test in (leaf for whole in tests for leaf in _leaves(whole, values)):
        for subject, operator, constant in _comparisons(test.node, values):
            measure = _over_documents(subject, tree, columns)
            if measure is None:
                continue
            measure = with_parameters(measure, values).unnest()
            read = tuple(dict.fromkeys(column.name for column in measure.find_all(exp.Column, bfs=False)))
            if constant is None:
                text = to_sql(measure if test.drops_when else _negation(measure))
                found.append((Condition(text, read, test.reason, not test.drops_when), None))
                continue
            operator = operator if test.drops_when else _NEGATED[operator]
            name, is_option = constant.name, isinstance(constant, exp.Placeholder)
            if not is_option:
                words = re.findall(r"[a-z0-9_]+", to_sql(measure).lower())
                name = "_".join(["min" if "<" in operator else "max", *words[:4]])
                names[name] += 1
                name += f"_{names[name]}" if names[name] > 1 else ""
            threshold = Threshold(name, to_sql(measure), operator, _number(constant, values), test.reason, is_option)
            found.append((Condition(threshold.measure, read, test.reason, not test.drops_when, threshold), constant))
    return found


def joined_limits(query: exp.Select, columns: Collection[str]) -> list[exp.Expr]:
    """What the rule compares a document's columns with, where that comes from a table joined to the document alone."""
    readings = [table for table in query.find_all(exp.Table) if table.name.lower() == DOCUMENTS]
    if len(readings) != 1 or not query.args.get("joins") or query.find(exp.Window):
        return []
    sides = (
        side for item in query.expressions for test in item.find_all(*_OPERATORS) for side in test.iter_expressions()
    )
    return [side for side in sides if any(each.name.lower() not in columns for each in side.find_all(exp.Column))]


def _tests(query: exp.Expr, values: Mapping[str, Any]) -> Iterator[_Test]:
    for select in query.find_all(exp.Select, bfs=False):
        for item in select.expressions:
            if not isinstance(item, exp.Alias) or item.alias.lower() != "filter_reason":
                continue
            verdict = item.this.unnest()
            clauses = filter(None, [select.args.get("where"), select.args.get("qualify")])
            filters = [_Test(clause.this, True, _text(verdict)) for clause in clauses]
            if _can_drop(verdict, values) and not any(_is_switched_off(each, values) for each in filters):
                yield from [*filters, *_branches(verdict, values)[0]]


def _branches(verdict: exp.Expr, values: Mapping[str, Any]) -> tuple[list[_Test], exp.Expr | None]:
    """The tests of a CASE or an IF that a document can reach, and the reason for one that meets none."""
    is_case = isinstance(verdict, exp.Case) and not verdict.this
    if not is_case and not isinstance(verdict, exp.If):
        return [], verdict
    tests: list[_Test] = []
    otherwise = verdict.args.get("default") or verdict.args.get("false")
    for branch in verdict.args["ifs"] if is_case else [verdict]:
        reason = branch.args["true"].unnest()
        if _is_switched_off(_Test(branch.this, False, None), values):  # It takes every document that gets here.
            return tests, reason
        if isinstance(reason, exp.Null):
            tests.append(_Test(branch.this, False, _text(otherwise)))
        elif _can_drop(reason, values):
            tests.append(_Test(branch.this, True, _text(reason)))
    return tests, otherwise


def _can_drop(verdict: exp.Expr | None, values: Mapping[str, Any]) -> bool:
    if verdict is None or isinstance(verdict, exp.Null):
        return False
    tests, otherwise = _branches(verdict, values)
    has_live_test = any(test.drops_when and not _is_switched_off(test, values) for test in tests)
    return has_live_test or otherwise is verdict or _can_drop(otherwise, values)


def _text(node: exp.Expr | None) -> str | None:
    return node.name if node is not None and node.is_string else None


def _bare(node: exp.Expr) -> exp.Expr:
    """Without its brackets. sqlglot puts an alias with no name around one that has a parameter at its start."""
    return _bare(node.this) if isinstance(node, exp.Paren | exp.Alias) else node


def _leaves(test: _Test, values: Mapping[str, Any]) -> Iterator[_Test]:
    node = _bare(test.node)
    if _is_switched_off(test, values):
        return
    if isinstance(node, exp.And | exp.Or):
        yield from _leaves(replace(test, node=node.this), values)
        yield from _leaves(replace(test, node=node.expression), values)
    elif isinstance(node, exp.Not) and not isinstance(node.this, exp.Is):
        yield from _leaves(replace(test, node=node.this, drops_when=not test.drops_when), values)
    else:
        yield replace(test, node=node)


def _is_switched_off(test: _Test, values: Mapping[str, Any]) -> bool:
    """Whether the options alone decide that it drops nothing, as in `:strict AND score < 3`."""
    node = _bare(test.node)
    if isinstance(node, exp.And | exp.Or):
        sides = [_is_switched_off(replace(test, node=side), values) for side in (node.this, node.expression)]
        return any(sides) if isinstance(node, exp.And) == test.drops_when else all(sides)
    if node.find(exp.Column, exp.Select, exp.Window, exp.Star):
        return False
    try:
        with session({}) as database:
            ((holds,),) = database.execute(f"SELECT ({to_sql(with_parameters(node, values))})::BOOLEAN").fetchall()
    except duckdb.Error:  # Compiling the rule says what is wrong with it.
        return False
    return bool(holds) != test.drops_when


def _comparisons(node: exp.Expr, values: Mapping[str, Any]) -> list[tuple[exp.Expr, str, exp.Expr | None]]:
    """A test as (subject, operator, constant), or as just a subject if it is no comparison with a number."""
    sides = []
    if isinstance(node, exp.Between):
        sides = [(node.this, ">=", node.args["low"]), (node.this, "<=", node.args["high"])]
    elif operator := _OPERATORS.get(type(node)):
        sides = [(node.this, operator, node.expression)]
        if _is_number(node.this, values):
            sides = [(node.expression, _MIRRORED[operator], node.this)]
    if sides and all(_is_number(constant, values) for _, _, constant in sides):
        return [(subject, operator, constant) for subject, operator, constant in sides]
    return [(node, "", None)]


def _is_number(node: exp.Expr, values: Mapping[str, Any]) -> bool:
    return type(values[node.name]) in (int, float) if isinstance(node, exp.Placeholder) else node.is_number


def _number(node: exp.Expr, values: Mapping[str, Any]) -> float:
    number = values[node.name] if isinstance(node, exp.Placeholder) else node.to_py()
    return number if isinstance(number, int) else float(number)


def _negation(test: exp.Expr) -> exp.Expr:
    if isinstance(test, exp.EQ):
        return exp.NEQ(this=test.this, expression=test.expression)
    return test.this if isinstance(test, exp.Not) else exp.not_(test)


def _over_documents(node: exp.Expr, tree: exp.Expr, columns: Collection[str], depth: int = 0) -> exp.Expr | None:
    """`node` in terms of one document's own columns, with the rule's aliases spelled out. None if it needs more."""
    if depth > _DEEPEST_ALIAS or node.find(exp.Select, exp.Window) or any(map(is_aggregate, node.walk())):
        return None
    whole = exp.paren(node)
    for column in list(whole.find_all(exp.Column)):
        name = column.name.lower()
        made = [alias.this for alias in tree.find_all(exp.Alias) if alias.alias.lower() == name]
        meaning: exp.Expr | None = None
        if name in columns and not made and not (column.table and tree.find(exp.Join)):
            meaning = exp.column(name, quoted=column.this.args.get("quoted"))
        elif name not in columns and len(made) == 1:
            meaning = _over_documents(made[0], tree, columns, depth + 1)
        if meaning is None:
            return None
        column.replace(exp.paren(meaning) if isinstance(meaning, exp.Binary) else meaning)
    return whole.this if whole.find(exp.Column) or depth else None

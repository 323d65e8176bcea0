"""Makes SQL mean what its author does where a text spells a number or a date, as every cell of a CSV file does.

DuckDB casts a text to the type of the number that it is to equal, so '0.4' = 0. And as texts, '9' comes after '10', and
'9/25/2019' after '2021-01-01'.
"""

import re
from collections.abc import Callable, Iterator

from sqlglot import exp

from calve.catalog.errors import UsageError
from calve.sql.parsing import to_sql

_EXACT_IN_A_DOUBLE = 2**53
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([ T].*)?)?")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[.]?"
_DAY = "[0-9]{1,2}(st|nd|rd|th)?"
_YEAR_LAST = (
    f"^ *([a-z]+, )?([0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.][0-9]{{4}}|[0-9]{{1,2}}/[0-9]{{1,2}}/[0-9]{{2}}"
    f"|({_DAY}[- ]{_MONTH}|{_MONTH} {_DAY}),?[- ][0-9]{{2,4}})(,? +[0-9]{{1,2}}:.*| *)$"
)


def compared_with_numbers(tree: exp.Expr) -> list[exp.Expr]:
    """The operands that are tested for equality with written numbers. DuckDB refuses `<` between a text and one."""

    def is_number(node: exp.Expr) -> bool:
        return bool(node.is_number and abs(node.to_py()) < _EXACT_IN_A_DOUBLE)

    return list(_operands(tree, (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In, exp.Case), is_number))


def as_number(value: exp.Expr) -> exp.Expr:
    return exp.Cast(this=value.copy(), to=exp.DataType.build("DOUBLE"))


def compare_by_meaning(tree: exp.Expr, bind: Callable[[exp.Expr], object]) -> None:
    """Changes the tree in place. `bind` raises UsageError for a tree whose types do not fit."""
    known: dict[tuple[int, str], bool] = {}

    def is_text(value: exp.Expr) -> bool:
        if (key := (id(value.parent_select), to_sql(value))) not in known:
            probe = value.replace(exp.Anonymous(this="lower", expressions=[value.copy()]))
            try:
                bind(tree)
                known[key] = True
            except UsageError:
                known[key] = False
            probe.replace(value)
        return known[key]

    def is_date(node: exp.Expr) -> bool:
        return bool(node.is_string and _ISO_DATE.fullmatch(node.name))

    for value in filter(is_text, compared_with_numbers(tree)):
        value.replace(as_number(value))
    for value in filter(is_text, list(_operands(tree, (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between), is_date))):
        value.replace(unless_a_misleading_date(value))


def unless_a_misleading_date(value: exp.Expr) -> exp.Expr:
    """The text, or an error if it is a date that sorts by its day or its month. It may not even say which is which."""
    name = f"'{value.name}'" if isinstance(value, exp.Column) else "A value"
    message = f"{name} is text, and has dates whose year comes last. CAST it to DATE in its source, or use strptime."
    is_misleading = exp.RegexpLike(this=exp.Lower(this=value.copy()), expression=exp.convert(_YEAR_LAST))
    return exp.case().when(is_misleading, exp.Anonymous(this="error", expressions=[exp.convert(message)])).else_(value)


def _operands(
    tree: exp.Expr, tests: tuple[type[exp.Expr], ...], is_written: Callable[[exp.Expr], bool]
) -> Iterator[exp.Expr]:
    """Those that are compared only with such literals. The innermost come first, so that each can be replaced."""
    for test in reversed(list(tree.find_all(*tests))):
        if isinstance(test, exp.Case):
            sides = [test.this, *(branch.this for branch in test.args["ifs"])] if test.this else []
        else:
            sides = list(test.iter_expressions())
        others = [side for side in sides if not is_written(side.unnest())]
        if len(others) == 1 < len(sides) and others[0].find(exp.Column) and others[0].arg_key in ("this", "expression"):
            yield others[0]

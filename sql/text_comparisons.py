"""Makes SQL mean what its author does where a text spells a number or a date, as every cell of a CSV file does.

DuckDB casts a text to the type of the number that it is to equal, so '0.4' = 0. And as texts, '9' comes after '10', and
'9/25/2019' after '2021-01-01'.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from sqlglot import exp

from calve.catalog.errors import UsageError
from calve.sql.parsing import to_sql

ORDERINGS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In, exp.Case, exp.Nullif)
_EXACT_IN_A_DOUBLE = 2**53
_ISO_DATE = re.compile(r"[12]\d{3}(-\d\d(-\d\d([ T].*)?)?)?")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[.]?"
_DAY = "[0-9]{1,2}(st|nd|rd|th)?"
_UNSORTABLE = (
    "[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}",
    "[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}",
    f"({_DAY}[- ]{_MONTH}|{_MONTH} {_DAY}),?[- ][0-9]{{2,4}}",
    "[12][0-9]{3}[-/]([0-9][-/][0-9]{1,2}|[0-9]{2}[-/][0-9])",
)
_NOT_ISO = (*_UNSORTABLE, "[12][0-9]{3}[/.][0-9]{2}[/.][0-9]{2}")


def compared_with_numbers(tree: exp.Expr) -> list[exp.Expr]:
    """The operands that are tested for equality with written numbers. DuckDB refuses `<` between a text and one."""
    return list(_operands(tree, _EQUALITIES, _is_number))


def read_as_number(value: exp.Expr, kind: str = "DOUBLE") -> exp.Expr:
    """Changes an operand of an equality in place, and gives the tree's root."""
    number, test = exp.Cast(this=value.copy(), to=exp.DataType.build(kind)), value.parent
    if isinstance(test, exp.Nullif) and value is test.this:  # It gives that operand, which must stay a text.
        return test.replace(exp.case().when(number.eq(test.expression), exp.null()).else_(value)).root()
    return value.replace(number).root()


def compare_by_meaning(tree: exp.Expr, bind: Callable[[exp.Expr], object]) -> None:
    """Changes the tree in place. `bind` raises UsageError for a tree whose types do not fit."""
    known: dict[tuple[str, int, str], bool] = {}

    def fits(function: str, value: exp.Expr) -> bool:
        if (key := (function, id(value.parent_select), to_sql(value))) not in known:
            probe = value.replace(exp.Anonymous(this=function, expressions=[value.copy()]))
            try:
                bind(tree)
                known[key] = True
            except UsageError:
                known[key] = False
            probe.replace(value)
        return known[key]

    def is_integer(node: exp.Expr) -> bool:
        has_literal = any(isinstance(side, exp.Literal | exp.Null) for side in (node.parent or node).iter_expressions())
        return not has_literal and fits("bit_count", node)

    is_text = partial(fits, "lower")
    for value in filter(is_text, compared_with_numbers(tree)):
        read_as_number(value)
    for value in filter(is_text, list(_operands(tree, (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ), is_integer))):
        read_as_number(value, "DECIMAL(38, 12)")  # A double would make one of two long ids.
    for value in filter(is_text, list(_operands(tree, ORDERINGS, _is_date))):
        value.replace(in_iso(value))


def in_iso(value: exp.Expr) -> exp.Expr:
    """The text, or an error if it is a date in another layout. Such a one may not even say which is its month."""
    return _refusing(value, _NOT_ISO)


def sortable(value: exp.Expr) -> exp.Expr:
    """Like `in_iso`, for texts that are compared only with each other."""
    return _refusing(value, _UNSORTABLE)


def _refusing(value: exp.Expr, layouts: Sequence[str]) -> exp.Expr:
    name = f"'{value.name}'" if isinstance(value, exp.Column) else "A value"
    message = f"{name} is text, and has dates that are not YYYY-MM-DD. CAST it to DATE in its source, or use strptime."
    pattern = f"^ *([a-z]+, )?({'|'.join(layouts)})(,? +[0-9]{{1,2}}:.*| *)$"
    is_refused = exp.RegexpLike(this=exp.Lower(this=value.copy()), expression=exp.convert(pattern))
    return exp.case().when(is_refused, exp.Anonymous(this="error", expressions=[exp.convert(message)])).else_(value)


def _is_number(node: exp.Expr) -> bool:
    return bool(node.is_number and abs(node.to_py()) < _EXACT_IN_A_DOUBLE)


def _is_date(node: exp.Expr) -> bool:
    return bool(node.is_string and _ISO_DATE.fullmatch(node.name))


def _operands(
    tree: exp.Expr, tests: tuple[type[exp.Expr], ...], is_known: Callable[[exp.Expr], bool]
) -> Iterator[exp.Expr]:
    """Those that read a column and are compared only with such values. The innermost come first, to be replaced."""
    for test in reversed(list(tree.find_all(*tests))):
        if isinstance(test, exp.Case):
            sides = [test.this, *(branch.this for branch in test.args["ifs"])] if test.this else []
        else:
            sides = list(test.iter_expressions())
        others = [side for side in sides if not is_known(side.unnest())]
        if len(others) == 1 < len(sides) and others[0].find(exp.Column) and others[0].arg_key in ("this", "expression"):
            yield others[0]

"""The operators and functions that can be written for Spark and Trino so as to give what they give in DuckDB."""

import re
from collections.abc import Callable
from typing import Any

from sqlglot import exp

from calve.sql.dialects.portable_regex import may_match_nothing, portable_pattern

SPARK, TRINO = "spark", "trino"
_Type = exp.DataType.Type
_SPACES = " \u00a0\u1680\u2000-\u200a\u202f\u205f\u3000"
# Spark's and Trino's spellings, or one for both. {0} and so on are the arguments.
_TEMPLATES: dict[Any, tuple[str, ...]] = {
    exp.Abs: ("abs({0})",),
    exp.ArrayContains: (
        "array_contains(filter({0}, _x -> _x IS NOT NULL), {1})",
        "contains(filter({0}, _x -> _x IS NOT NULL), {1})",
    ),
    exp.ArrayFilter: ("filter({0}, {1})",),
    exp.ArrayOverlaps: ("IF({0} IS NULL OR {1} IS NULL, NULL, coalesce(arrays_overlap({0}, {1}), FALSE))",),
    exp.Ceil: ("ceil({0})",),
    exp.Contains: ("contains({0}, {1})", "(strpos({0}, {1}) > 0)"),
    exp.EndsWith: ("endswith({0}, {1})", "starts_with(reverse({0}), reverse({1}))"),
    exp.Exp: ("exp({0})",),
    exp.Floor: ("floor({0})",),
    exp.IntDiv: ("({0} div {1})", "({0} / {1})"),
    exp.IsNan: ("IF({0} IS NULL, NULL, isnan({0}))", "is_nan({0})"),
    exp.Ln: ("ln({0})",),
    exp.Lower: ("lower(translate({0}, 'İΣ', 'iσ'))", "lower({0})"),
    exp.MD5: ("md5({0})", "lower(to_hex(md5(to_utf8({0}))))"),
    exp.Month: ("month({0})",),
    exp.Sign: ("sign({0})",),
    exp.Sqrt: ("sqrt({0})",),
    exp.StartsWith: ("startswith({0}, {1})", "starts_with({0}, {1})"),
    exp.Transform: ("transform({0}, {1})",),
    exp.Year: ("year({0})",),
    "error": ("raise_error({0})", "fail({0})"),
}
_LISTS = (exp.Array, exp.ArrayFilter, exp.Transform)


class UnsupportedSql(Exception):
    """Says what the engine would compute otherwise than DuckDB."""


def is_whole(node: exp.Expr) -> bool:
    return node.is_type(*exp.DataType.INTEGER_TYPES)


def is_text(node: exp.Expr) -> bool:
    return node.is_type(*exp.DataType.TEXT_TYPES)


def may_be_nan(node: exp.Expr) -> bool:
    return node.is_type(_Type.DOUBLE, _Type.FLOAT) and not node.unnest().is_number


class Spelling:
    """Each method gives a node's SQL, whose children are spelled already, or None if sqlglot's spelling is right."""

    def __init__(self, dialect: str) -> None:
        self._dialect, self._is_spark = dialect, dialect == SPARK

    def of(self, node: exp.Expr) -> str | None:
        key = node.name.lower() if isinstance(node, exp.Anonymous) else type(node)
        method: Callable[[Any], str | None] | None = getattr(self, f"_on_{getattr(key, 'key', key)}", None)
        if method is not None:
            return method(node)
        if key not in _TEMPLATES:
            raise UnsupportedSql("calve does not know it to mean the same there")
        arguments = list(node.iter_expressions())
        spelled = _TEMPLATES[key][0 if self._is_spark else -1]
        needs_whole = isinstance(node, exp.IntDiv) and not all(map(is_whole, arguments))
        if needs_whole or len(set(re.findall(r"\{\d\}", spelled))) != len(arguments):
            raise UnsupportedSql("its arguments mean something else there")
        return spelled.format(*map(self._sql, arguments))

    def _sql(self, node: exp.Expr) -> str:
        text = node.sql(self._dialect, comments=False)
        return f"({text})" if isinstance(node, exp.Binary | exp.Not | exp.Predicate) else text

    def _text(self, value: str) -> str:
        return self._sql(exp.Literal.string(value))

    def _on_div(self, node: exp.Div) -> str:
        above, below = (f"CAST({self._sql(each)} AS DOUBLE)" for each in (node.left, node.right))
        if not self._is_spark or (node.right.is_number and node.right.to_py()):
            return f"({above} / {below})"
        return f"IF({below} = 0, {above} * CAST('Infinity' AS DOUBLE), {above} / {below})"

    def _on_round(self, node: exp.Round) -> str:
        value, digits = self._sql(node.this), node.args.get("decimals") or exp.Literal.number(0)
        if not digits.is_int or not 0 <= int(digits.to_py()) <= 15:
            raise UnsupportedSql("its digits must be a number from 0 to 15")
        return value if is_whole(node.this) else f"(round({value} * 1e{digits.name}) / 1e{digits.name})"

    def _on_gt(self, node: exp.Binary) -> str | None:
        """Trino follows IEEE. In the others NaN equals itself, and is greater than any number."""
        if self._is_spark or not (may_be_nan(node.left) or may_be_nan(node.right)):
            return None
        left, right = self._sql(node.left), self._sql(node.right)
        if isinstance(node, exp.EQ | exp.NEQ):
            test = f"({left} = {right} OR (is_nan({left}) AND is_nan({right})))"
        else:
            high, low = (left, right) if isinstance(node, exp.GT | exp.LTE) else (right, left)
            test = f"({high} > {low} OR (is_nan({high}) AND NOT is_nan({low})))"
        return test if isinstance(node, exp.EQ | exp.GT | exp.LT) else f"(NOT {test})"

    _on_lt = _on_gte = _on_lte = _on_eq = _on_neq = _on_gt

    def _on_in(self, node: exp.In) -> str | None:
        """Outside a WHERE, Spark's IN gives false where it should give NULL."""
        if node.args.get("unnest") or node.args.get("field"):
            raise UnsupportedSql("IN takes a list in brackets or a subquery there")
        if not self._is_spark or not node.args.get("query") or isinstance(node.parent, exp.Where):
            return None
        value, listed = self._sql(node.this), self._sql(node.args["query"])
        has_any, has_null = (f"(SELECT count(*) > {least} FROM {listed} AS _t(_x))" for least in (0, "count(_x)"))
        return f"IF({value} IN {listed}, TRUE, IF({has_null} OR ({value} IS NULL AND {has_any}), NULL, FALSE))"

    def _on_nullif(self, node: exp.Nullif) -> str | None:
        if self._is_spark or not may_be_nan(node.expression):
            return None
        value, other = self._sql(node.this), self._sql(node.expression)
        return f"IF({value} = {other} OR (is_nan({value}) AND is_nan({other})), NULL, {value})"

    def _on_greatest(self, node: exp.Func) -> str:
        values = [self._sql(each) for each in (node.this, *node.expressions)]
        if self._is_spark:
            return f"{node.key}({', '.join(values)})" if len(values) > 1 else values[0]
        present = f"filter(ARRAY[{', '.join(values)}], _x -> _x IS NOT NULL)"
        return f"element_at(array_sort({present}), {-1 if isinstance(node, exp.Greatest) else 1})"

    _on_least = _on_greatest

    def _on_max(self, node: exp.Max) -> str | None:
        if node.expressions or (not self._is_spark and isinstance(node, exp.Max) and may_be_nan(node.this)):
            raise UnsupportedSql(
                "Trino's max passes over NaN" if not node.expressions else "it takes one argument there"
            )
        return None

    _on_min = _on_max

    def _on_sum(self, node: exp.Func) -> str | None:
        value = node.this.this if isinstance(node.this, exp.Order) else node.this
        if not is_whole(value):
            raise UnsupportedSql("a sum of floats depends on their order, so round them to whole numbers first")
        return f"{node.key}({self._sql(value)})"

    _on_avg = _on_sum

    def _on_cast(self, node: exp.Cast) -> str | None:
        value, to = node.this, node.to
        is_exact = is_whole(value) or isinstance(value, exp.Null) or value.is_type(_Type.BOOLEAN)
        if to.is_type(_Type.DOUBLE) and value.is_string and value.name.lower() == "nan":
            return "CAST('NaN' AS DOUBLE)"
        is_same = {
            _Type.DOUBLE: is_exact or value.is_type(*exp.DataType.NUMERIC_TYPES),
            _Type.TEXT: is_exact or is_text(value) or value.is_type(_Type.DATE),
            _Type.INT: is_exact,
            _Type.BIGINT: is_exact,
            _Type.DATE: value.is_string and re.fullmatch(r"\d{4}-\d\d-\d\d", value.name),
        }
        if not is_same.get(_Type.TEXT if to.is_type(_Type.VARCHAR) else to.this):
            raise UnsupportedSql("engines parse, print and round differently in this cast")
        return None

    def _on_hash_fraction(self, node: exp.Anonymous) -> str:
        value, seed = node.expressions
        if not all(is_text(each) or is_whole(each) for each in (value, seed)):
            raise UnsupportedSql("engines print these values differently, so hash a text or a whole number")
        kind = "STRING" if self._is_spark else "VARCHAR"
        text = f"CAST({self._sql(seed)} AS {kind}) || ':' || CAST({self._sql(value)} AS {kind})"
        if self._is_spark:
            return f"(CAST(conv(substr(md5({text}), 1, 13), 16, 10) AS BIGINT) / 4503599627370496e0)"
        return f"(from_base(substr(to_hex(md5(to_utf8({text}))), 1, 13), 16) / 4503599627370496e0)"

    def _on_length(self, node: exp.Length) -> str:
        if node.this.meta.get("is_list") or node.this.is_type(_Type.ARRAY):
            return f"cardinality({self._sql(node.this)})"
        return f"length({self._sql(node.this)})"

    def _on_bracket(self, node: exp.Bracket) -> str:
        (index,) = node.expressions
        if (
            not index.is_int
            or is_text(node.this)
            or (place := int(index.to_py()) + 1 - node.args.get("source_offset", 0)) < 1
        ):
            raise UnsupportedSql("only a list's element at a fixed place is the same there")
        return f"{'try_' * self._is_spark}element_at({self._sql(node.this)}, {place})"

    def _on_substring(self, node: exp.Func) -> str:
        start = exp.Literal.number(1) if isinstance(node, exp.Left) else node.args.get("start")
        bounds = [each for each in (start, node.args.get("length") or node.expression) if each is not None]
        if not all(each.is_int and int(each.to_py()) > 0 for each in bounds):
            raise UnsupportedSql("its start and length must be fixed numbers, 1 or more")
        return f"substr({', '.join(map(self._sql, [node.this, *bounds]))})"

    _on_left = _on_substring

    def _on_dpipe(self, node: exp.DPipe) -> str | None:
        if not all(is_text(each) or each.is_type(_Type.UNKNOWN) for each in (node.left, node.right)):
            raise UnsupportedSql("only texts are joined alike")
        return None

    def _on_replace(self, node: exp.Replace) -> str | None:
        if not node.expression.is_string or not node.expression.name:
            raise UnsupportedSql("what it replaces must be a fixed text")
        return None

    def _on_like(self, node: exp.Like) -> str | None:
        if not node.expression.is_string or "\\" in node.expression.name:
            raise UnsupportedSql("its pattern must be a fixed text, without a backslash")
        return None

    def _on_trim(self, node: exp.Trim) -> str:
        given, side = node.expression, str(node.args.get("position") or "BOTH").upper()
        if given is not None and not (given.is_string and given.name):
            raise UnsupportedSql("its characters must be a fixed text")
        members = _SPACES if given is None else re.sub(r"[]\[\\^&-]", r"\\\g<0>", given.name)
        ends = [f"^[{members}]+"] * (side != "TRAILING") + [f"[{members}]+\\z"] * (side != "LEADING")
        return f"regexp_replace({self._sql(node.this)}, {self._text('|'.join(ends))}, '')"

    def _pattern(self, pattern: exp.Expr, *, cuts: bool = False) -> str:
        found = portable_pattern(pattern.name) if pattern.is_string else None
        if found is None or (cuts and may_match_nothing(pattern.name)):
            raise UnsupportedSql("its regular expression may match other texts there")
        return found

    def _on_regexplike(self, node: exp.Func) -> str:
        if len(list(node.iter_expressions())) != 2:
            raise UnsupportedSql("its options are DuckDB's own")
        pattern = self._pattern(node.expression)
        whole = f"^(?:{pattern})\\z" if isinstance(node, exp.RegexpFullMatch) else pattern
        return f"regexp_like({self._sql(node.this)}, {self._text(whole)})"

    _on_regexpfullmatch = _on_regexplike

    def _on_regexpextract(self, node: exp.RegexpExtract) -> str:
        group, text = node.args.get("group") or exp.Literal.number(0), self._sql(node.this)
        if not group.is_int or node.args.get("parameters"):
            raise UnsupportedSql("its options are DuckDB's own")
        found = f"regexp_extract({text}, {self._text(self._pattern(node.expression))}, {group.name})"
        return found if self._is_spark else f"IF({text} IS NULL, NULL, coalesce({found}, ''))"

    def _on_regexpreplace(self, node: exp.RegexpReplace) -> str:
        replacement = node.args["replacement"]
        if node.text("modifiers") != "g" or not replacement.is_string or re.search(r"\\(?!\d(?!\d))", replacement.name):
            raise UnsupportedSql("it must have the option 'g', and a fixed replacement")
        pattern, new = self._pattern(node.expression, cuts=True), replacement.name.replace("$", r"\$")
        new = re.sub(r"\\(\d)", r"$\1", new)
        return f"regexp_replace({self._sql(node.this)}, {self._text(pattern)}, {self._text(new)})"

    def _on_regexp_split_to_array(self, node: exp.Anonymous) -> str:
        if len(node.expressions) != 2:
            raise UnsupportedSql("its options are DuckDB's own")
        text, pattern = self._sql(node.expressions[0]), self._text(self._pattern(node.expressions[1], cuts=True))
        return f"split({text}, {pattern}, -1)" if self._is_spark else f"regexp_split({text}, {pattern})"


def is_list(node: exp.Expr) -> bool:
    return isinstance(node, _LISTS) or (isinstance(node, exp.Anonymous) and "split" in node.name.lower())

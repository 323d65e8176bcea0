"""Compiles SQL over a source's raw fields."""

import re
from contextlib import suppress

from sqlglot import exp

from calve.catalog.errors import Place, UsageError
from calve.sql.analysis import check_repeatable, is_aggregate
from calve.sql.duck import quote_name
from calve.sql.parsing import SqlText, parse_expression, to_sql
from calve.sql.raw_values import RESPELLED, FieldPath, RawExpression
from calve.sql.text_comparisons import ORDERINGS, compared_with_numbers, read_as_number

_SPELLED = {
    "integer": exp.DataType.INTEGER_TYPES,
    "number": exp.DataType.REAL_TYPES,
    "date": exp.DataType.TEMPORAL_TYPES - {exp.DType.TIME, exp.DType.TIMETZ},
}


def compile_raw(source: SqlText, *, lenient_casts: bool = False) -> RawExpression:
    tree = parse_expression(source)
    check_repeatable(tree, source)
    if any(isinstance(node, exp.Query | exp.Window | exp.Placeholder) or is_aggregate(node) for node in tree.walk()):
        raise source.place.error("This sees one record at a time: no subqueries, windows, aggregates or parameters.")
    is_plain = isinstance(tree, exp.Column)
    is_cast = isinstance(tree, exp.Cast) and isinstance(tree.this, exp.Column)
    paths: list[FieldPath] = []

    def rewrite(node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.Column):
            path = tuple(part.name for part in node.parts)
            return exp.column(f"field_{_position(paths, path)}")
        return node

    tree = tree.transform(rewrite)
    for test in list(tree.find_all(exp.EQ, exp.NEQ, *ORDERINGS)):
        sides = list(test.iter_expressions())
        # As texts, 25/04/1999 would come after 2021-01-01.
        if any(side.is_string and re.fullmatch(r"\d{4}-\d\d-\d\d", side.name) for side in sides):
            for field in (side for side in sides if isinstance(side, exp.Column)):
                field.replace(_respelled(field.copy(), "date", is_lenient=False))
    for value in compared_with_numbers(tree):
        tree = read_as_number(value)
    for cast in reversed(list(tree.find_all(exp.Cast))):
        if kind := next((kind for kind, types in _SPELLED.items() if cast.to.this in types), None):
            cast.set("this", _respelled(cast.this, kind, is_lenient=isinstance(cast, exp.TryCast)))
        if lenient_casts:
            lenient = exp.TryCast(this=cast.this, to=cast.to)
            tree = lenient if cast is tree else tree
            cast.replace(lenient)
    return RawExpression(to_sql(tree), tuple(paths), is_plain, is_plain or is_cast, str(source.place))


def _respelled(value: exp.Expr, kind: str, *, is_lenient: bool) -> exp.Expr:
    return exp.Anonymous(this=RESPELLED, expressions=[value, exp.convert(kind), exp.convert(is_lenient)])


def field_sql(path: FieldPath) -> str:
    """SQL that reads a field, with quotes only where its name needs them."""
    plain = ".".join(path)
    with suppress(UsageError):
        if (compiled := compile_raw(SqlText(plain, Place("")))).is_plain and compiled.paths == (path,):
            return plain
    return ".".join(map(quote_name, path))


def _position(paths: list[FieldPath], path: FieldPath) -> int:
    if path not in paths:
        paths.append(path)
    return paths.index(path)

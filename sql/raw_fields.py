"""Compiles SQL over a source's raw fields."""

from sqlglot import exp

from calve.sql.analysis import check_repeatable, is_aggregate
from calve.sql.parsing import SqlText, parse_expression, to_sql
from calve.sql.raw_values import FieldPath, RawExpression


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
    if lenient_casts:
        for cast in reversed(list(tree.find_all(exp.Cast))):
            lenient = exp.TryCast(this=cast.this, to=cast.to)
            tree = lenient if cast is tree else tree
            cast.replace(lenient)
    return RawExpression(to_sql(tree), tuple(paths), is_plain, is_plain or is_cast, str(source.place))


def _position(paths: list[FieldPath], path: FieldPath) -> int:
    if path not in paths:
        paths.append(path)
    return paths.index(path)

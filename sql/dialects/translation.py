"""DuckDB's SQL as Spark's or Trino's.

sqlglot translates the spelling. But the engines differ in what division, NaN, casts and regular expressions mean, so
only what is listed here or in `portable_functions` counts as faithful. Anything else is a doubt.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify import qualify

from calve.catalog.errors import Place, UsageError
from calve.sql.dialects.portable_functions import Spelling, UnsupportedSql, is_list
from calve.sql.parsing import DIALECT, SqlText, parse, to_sql
from calve.tables.columns import type_name

_SAME_EVERYWHERE = {
    getattr(exp, name)
    for name in """
        Select From Where Group Having Qualify Order Ordered Limit Offset Distinct
        With CTE Subquery Union Except Intersect Table TableAlias Join
        Alias Column Identifier Star Paren Literal Null Boolean Array Lambda DataType
        And Or Not Is Exists NullSafeEQ NullSafeNEQ Case If Coalesce Add Sub Mul Mod Neg
        Count CountIf LogicalAnd LogicalOr Filter
        Window WindowSpec RowNumber Rank DenseRank PercentRank CumeDist Ntile Lag Lead FirstValue LastValue
    """.split()  # noqa: SIM905
}
_DUCKDB_TYPES = {"long": "bigint", "string": "varchar", "binary": "blob"}


@dataclass(frozen=True)
class Translated:
    sql: str
    doubts: tuple[str, ...]
    """Each names a part of the query that may give other results than in DuckDB."""


def translate(
    sql: str, dialect: str, tables: Mapping[str, pa.Schema], sources: Mapping[str, str] | None = None
) -> Translated:
    """`sources` has the engine's own SQL for those of the `tables` that it does not know by their names."""
    tree = parse(SqlText(sql, Place("the query")))
    schema: dict[str, object] = {
        name: {field.name: _duckdb_type(field.type) for field in each} for name, each in tables.items()
    }
    try:
        tree = qualify(tree.transform(_plainer), dialect=DIALECT, schema=schema, validate_qualify_columns=False)
        tree = annotate_types(tree, schema=schema, dialect=DIALECT)
        # Indenting would reach into a text that has a line break.
        is_pretty = not any("\n" in each.name for each in tree.find_all(exp.Literal))
        doubts = _respell(tree, dialect, sources or {})
        return Translated(tree.sql(dialect, comments=False, pretty=is_pretty), tuple(dict.fromkeys(doubts)))
    except SqlglotError as error:
        raise UsageError(f"The query cannot be written for {dialect.title()}: {error}") from None


def _duckdb_type(kind: pa.DataType) -> str:
    name = type_name(kind, keep_decimals=True) or "unknown"
    return f"{_duckdb_type(kind.value_type)}[]" if name.startswith("list<") else _DUCKDB_TYPES.get(name, name)


def _plainer(node: exp.Expr) -> exp.Expr:
    """Tells sqlglot the type of calve's own function, and turns BETWEEN into the comparisons that it stands for."""
    if isinstance(node, exp.Between):
        value, low, high = (exp.paren(node.args[key].transform(_plainer)) for key in ("this", "low", "high"))
        return exp.paren(exp.and_(value >= low, value <= high))
    return exp.Cast(this=node.copy(), to=exp.DataType.build("double")) if _is_hash(node) else node


def _is_hash(node: exp.Expr) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.lower() == "hash_fraction"


def _respell(tree: exp.Expr, dialect: str, sources: Mapping[str, str]) -> list[str]:
    spelling, doubts = Spelling(dialect), []
    # Children first, so each node is spelled from parts that are. What it was is taken while it is still DuckDB's.
    nodes = [(node, "" if type(node) in _SAME_EVERYWHERE else _shown(node)) for node in tree.dfs()]
    for node, shown in reversed(nodes):
        try:
            if isinstance(node, exp.Table) and node.name in sources:
                node.set("this", exp.Var(this=f"({sources[node.name]})"))
            elif not shown:
                _check(node)
            elif (text := spelling.of(node)) is not None:
                spelled = node.replace(exp.Var(this=text))
                spelled.type, spelled.meta["is_list"] = "double" if _is_hash(node) else node.type, is_list(node)
        except UnsupportedSql as reason:
            doubts.append(f"{shown or _shown(node)}: {reason}")
    return doubts


def _shown(node: exp.Expr) -> str:
    plain = node.transform(
        lambda each: exp.column(each.name) if isinstance(each, exp.Column) and each.name != "*" else each
    )
    text = to_sql(plain) or node.key
    return text if len(text) <= 60 else f"{text[:57]}..."


def _check(node: exp.Expr) -> None:
    node.meta["is_list"] = is_list(node)
    if isinstance(node, exp.Column) and node.is_type(exp.DataType.Type.FLOAT):
        raise UnsupportedSql("engines widen a float differently, so make the column a double")
    if isinstance(node, exp.Join) and node.method not in ("", "NATURAL"):
        raise UnsupportedSql("this kind of join is DuckDB's own")
    if isinstance(node, exp.Lambda) and len(node.expressions) > 1:
        raise UnsupportedSql("a lambda's index counts from another number there")

"""Finds the equality by which a row-local query meets a lookup, in an IN, a join or a correlated subquery."""

from collections.abc import Iterator

import duckdb
from sqlglot import exp

from calve.sql.analysis import DOCUMENTS, is_aggregate, is_row_local
from calve.sql.duck import session
from calve.sql.lookup_index import LookupKey
from calve.sql.lookups import WRAPPER, Tables, own_columns
from calve.sql.parsing import to_sql

_INTEGERS = {sign + kind for sign in ("", "U") for kind in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")}
_NOT_OF_ONE_ROW = (exp.Select, exp.Window, exp.Explode, exp.Unnest, exp.Star, exp.Columns, exp.PositionalColumn)

_Equality = tuple[exp.Expr, exp.Expr, exp.Expr]
"""The lookup's side, the document's side, and the condition on the lookup's rows."""


def lookup_keys(tree: exp.Expr, tables: Tables) -> tuple[LookupKey, ...]:
    """For those of its lookups that the query names once. When in doubt, a lookup has no key and stays whole."""
    mentions = list(tree.find_all(exp.Table))
    names = [table.name.lower() for table in mentions]
    lookups = [table for table, name in zip(mentions, names, strict=True) if name in tables and names.count(name) == 1]
    if len(lookups) < 2 or not is_row_local(tree) or tree.find(exp.Collate, exp.Pivot):
        return ()
    documents = mentions[names.index(DOCUMENTS)]
    has_namesake = any(cte.alias.lower() in tables for cte in tree.find_all(exp.CTE))
    if has_namesake or documents.alias_column_names or not isinstance(documents.parent, exp.From):
        return ()
    return tuple(key for table in lookups if table is not documents and (key := _key(table, documents, tables)))


def _key(table: exp.Table, documents: exp.Table, tables: Tables) -> LookupKey | None:
    name, source = table.name.lower(), _unwrapped(table)
    if source.alias_column_names or source.args.get("joins"):
        return None
    own = {column.lower() for column in own_columns(tables[name])}
    for key, probe, counts in _equalities(source, documents, own):
        if not (_reads_only(key, source, own) and _reads_only(counts, source, own)):
            continue
        if not _reads_only(probe, documents, set(tables[DOCUMENTS].names)):
            continue
        sides = [(f"TRY({to_sql(side)})", to_sql(of)) for side, of in ((key, source), (probe, documents))]
        if kind := _compared_as(sides, {each: tables[each] for each in (name, DOCUMENTS)}):
            (keys, lookup), (probes, given) = sides
            # An error is the query's own to raise, so a row that has one counts.
            condition = f"coalesce(TRY(({to_sql(counts)}) IS TRUE), true)"
            return LookupKey(
                name,
                f"SELECT hash(CAST({keys} AS {kind})), {keys} IS NULL, {condition} FROM {lookup}",
                f"SELECT hash(CAST({probes} AS {kind})) FROM {given}",
            )
    return None


def _unwrapped(node: exp.Expr) -> exp.Expr:
    """What stands for it in the user's query, if `bind_lookups` has put a query around it."""
    select = node.parent_select
    return select.parent if select and select.parent and select.meta.get(WRAPPER) else node


def _equalities(source: exp.Expr, documents: exp.Table, own: set[str]) -> Iterator[_Equality]:
    clause, select, outer = source.parent, source.parent_select, documents.parent_select
    if isinstance(clause, exp.Join) and select is outer and not clause.method:
        for name in clause.args.get("using") or ():
            yield exp.column(name.name, quoted=True), exp.column(name.name, quoted=True), exp.true()
        yield from _in_condition(clause.args.get("on"), own)
    elif isinstance(clause, exp.From) and select and select.parent and not select.args.get("joins"):
        where = select.args["where"].this if select.args.get("where") else None
        if select.parent_select is outer:
            yield from _in_condition(where, own)
        query = _unwrapped(select.parent)
        is_plain = {key for key, value in select.args.items() if value} <= {"expressions", "from_", "where", "distinct"}
        is_list = (
            is_plain
            and len(select.expressions) == 1
            and not any(d.args.get("on") for d in select.find_all(exp.Distinct))
        )
        if (
            is_list
            and isinstance(test := query.parent, exp.In)
            and query.arg_key == "query"
            and test.parent_select is outer
        ):
            yield select.expressions[0].unalias(), test.this, where or exp.true()


def _in_condition(condition: exp.Expr | None, own: set[str]) -> Iterator[_Equality]:
    whole = condition.unnest() if condition else None
    for test in whole.flatten() if isinstance(whole, exp.And) else [whole]:
        if isinstance(test, exp.EQ):
            for key, probe in ((test.left, test.right), (test.right, test.left)):
                if not any(column.name.lower() in own and not column.table for column in probe.find_all(exp.Column)):
                    yield key, probe, exp.true()


def _reads_only(value: exp.Expr, table: exp.Expr, columns: set[str]) -> bool:
    if value.find(*_NOT_OF_ONE_ROW) or any(map(is_aggregate, value.walk())):
        return False
    qualifiers = ("", table.alias_or_name.lower())
    return all(each.table.lower() in qualifiers and each.name.lower() in columns for each in value.find_all(exp.Column))


def _compared_as(sides: list[tuple[str, str]], tables: Tables) -> str | None:
    """A type in which equal values have equal hashes, if both sides are texts or both are integers."""
    with session({name: schema.empty_table() for name, schema in tables.items()}) as database:
        try:
            kinds = {str(database.sql(f"SELECT {value} FROM {table}").types[0]) for value, table in sides}
        except duckdb.Error:
            return None
    return "VARCHAR" if kinds == {"VARCHAR"} else "HUGEINT" if kinds <= _INTEGERS else None

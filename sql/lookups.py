"""How a rule sees a lookup: with the types that its SQL needs, and never with the document's column for one it lacks.

A column that reads as numbers or dates has a twin that holds its values as they were written, since 2401.10000 may be a
measure or an id. A rule gets whichever of the two needs fewer conversions from and to text.
"""

import itertools
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa
from sqlglot import exp

from calve.catalog.errors import UsageError
from calve.sql.analysis import DOCUMENTS, cte_named, own_nodes
from calve.sql.duck import quote_name, session
from calve.sql.parsing import SqlText, result_schema, to_sql
from calve.sql.text_comparisons import ORDERINGS, in_iso
from calve.tables.columns import AS_WRITTEN, DOUBT

_MOST_TRIED = 6
_BOUND = "is_bound_lookup"
WRAPPER = "is_lookup_wrapper"
"""Marks a SELECT that is put around one of the user's tables or queries here."""

Tables = Mapping[str, pa.Schema]
_Column = tuple[str, str]


def bind_lookups(tree: exp.Expr, source: SqlText, tables: Tables) -> None:
    """Changes the tree in place."""
    mentions = [table for table in tree.find_all(exp.Table) if _is_lookup(table, tables)]
    if not mentions or any(table.meta.get(_BOUND) for table in mentions):
        return
    read = {name: tables[name] for name in (DOCUMENTS, *(table.name.lower() for table in mentions))}
    as_written = _columns_as_written(tree, source, read)
    _guard_orderings(tree, source, read, as_written)
    for table in mentions:
        name = table.name.lower()
        table.meta[_BOUND] = True
        if len(columns := own_columns(tables[name])) < len(tables[name]):
            chosen = (
                exp.column(column + AS_WRITTEN * ((name, column) in as_written), quoted=True).as_(column, quoted=True)
                for column in columns
            )
            around = {key: table.args.pop(key, None) for key in ("alias", "joins", "pivots")}
            around["alias"] = around["alias"] or exp.TableAlias(this=exp.to_identifier(name))
            wrapper = exp.select(*chosen).from_(table.copy())
            wrapper.meta[WRAPPER] = True
            table.replace(exp.Subquery(this=wrapper, **around))
    _refuse_borrowed_columns(tree, source, tables)
    for test in list(tree.find_all(exp.In)):
        _ignore_blanks(test)


def _guard_orderings(tree: exp.Expr, source: SqlText, tables: Tables, as_written: Collection[_Column]) -> None:
    """Beside a text, a lookup's numbers and dates are taken as they were written. That suits `=`, but '10' < '9'."""
    fields = (tables[name].field(column) for name, column in as_written)
    kinds = {field.name.lower(): field.type for field in fields if not (field.metadata or {}).get(DOUBT)}

    def kind_of(side: exp.Expr) -> pa.DataType | None:
        is_documents = side.text("table").lower() == DOCUMENTS or (
            not side.text("table") and side.name.lower() in tables[DOCUMENTS].names
        )
        return kinds.get(side.name.lower()) if isinstance(side, exp.Column) and not is_documents else None

    for test in list(tree.find_all(*ORDERINGS)):
        sides = [side for side in test.iter_expressions() if side.find(exp.Column)]
        if len(sides) < 2 or (listed := next((side for side in sides if kind_of(side) is not None), None)) is None:
            continue
        if not pa.types.is_temporal(kind_of(listed)):
            advice = "CAST the text to DOUBLE. To compare them as texts, CAST this to VARCHAR."
            raise source.error_at(listed, f"'{listed.name}' holds numbers, and is compared with a text. {advice}")
        for side in sides:
            side.replace(in_iso(side))


def _ignore_blanks(test: exp.In) -> None:
    """One NULL in a list makes NOT IN true of nothing."""
    query = test.args.get("query")
    if query is None or isinstance(test.this, exp.Tuple) or not test.find_ancestor(exp.Not):
        return
    if any(table.meta.get(_BOUND) for table in query.find_all(exp.Table)):
        alias = exp.TableAlias(this=exp.to_identifier("listed"), columns=[exp.to_identifier("entry")])
        listed = exp.Subquery(this=query.this, alias=alias)
        query.set("this", exp.select("entry").from_(listed, copy=False).where("entry IS NOT NULL", copy=False))
        query.this.meta[WRAPPER] = True


def _is_lookup(table: exp.Table, tables: Tables) -> bool:
    name = table.name.lower()
    return name in tables and name != DOCUMENTS and cte_named(table) is None


def own_columns(schema: pa.Schema) -> list[str]:
    return [name for name in schema.names if not name.endswith(AS_WRITTEN)]


def _columns_as_written(tree: exp.Expr, source: SqlText, tables: Tables) -> set[_Column]:
    named = {identifier.name.lower() for identifier in tree.find_all(exp.Identifier)}
    twins = [
        (name, column)
        for name, schema in tables.items()
        for column in schema.names
        if column + AS_WRITTEN in schema.names
    ]
    if not twins:
        return set()
    doubts = {each: (tables[each[0]].field(each[1]).metadata or {}).get(DOUBT, b"") for each in twins}
    doubtful = {each for each in twins if doubts[each]}
    tried = sorted(twins, key=lambda each: each[1].lower() not in named)[:_MOST_TRIED]
    choices = (
        doubtful.symmetric_difference(flipped)
        for count in range(len(tried) + 1)
        for flipped in itertools.combinations(tried, count)
    )
    best, fewest = doubtful, float("inf")
    for choice in choices:
        if (count := _conversions(tree, tables, choice)) < fewest:
            best, fewest = choice, count
        if not fewest:
            break
    if needed := doubtful - best:
        name, column = min(needed)
        raise source.place.error(f"In the column '{column}' of the lookup '{name}': {doubts[name, column].decode()}")
    return best


def _conversions(tree: exp.Expr, tables: Tables, as_written: Collection[_Column]) -> float:
    """The casts of columns from and to text in DuckDB's plan. Infinite if the query makes no sense with these types."""
    with session({}) as database:
        for name, schema in tables.items():
            columns = own_columns(schema)
            types = [schema.field(each + AS_WRITTEN * ((name, each) in as_written)).type for each in columns]
            database.register("no_rows", pa.schema(zip(columns, types, strict=True)).empty_table())
            database.execute(f"CREATE TEMP TABLE {quote_name(name)} AS FROM no_rows")
        ((written,),) = database.execute("SELECT json_serialize_plan(?)", [to_sql(tree)]).fetchall()
    plan = json.loads(written)
    return float("inf") if plan["error"] else sum(map(_is_conversion, _nodes(plan)))


def _nodes(plan: Any) -> Iterator[dict[str, Any]]:
    if isinstance(plan, dict):
        yield plan
    for part in plan.values() if isinstance(plan, dict) else plan if isinstance(plan, list) else ():
        yield from _nodes(part)


def _is_conversion(node: Mapping[str, Any]) -> bool:
    if node.get("type") != "OPERATOR_CAST" or "return_type" not in (operand := node["children"][0]):
        return False
    return [node["return_type"]["id"], operand["return_type"]["id"]].count("VARCHAR") == 1


def _refuse_borrowed_columns(tree: exp.Expr, source: SqlText, tables: Tables) -> None:
    """SQL takes a name that a subquery's table lacks from the query around it, so `url IN (SELECT url ...)` is true."""
    for select in list(tree.find_all(exp.Select)):
        joins = select.args.get("joins") or []
        for join in joins:
            if join.args.get("on"):
                _check_reads(join.args["on"], [join.this], source, tables)
        if select.parent_select and select.args.get("from_"):
            where = select.args["where"].this.unnest() if select.args.get("where") else None
            tests = where.flatten() if isinstance(where, exp.Connector) else [where] if where else []
            outputs = [] if isinstance(select.parent, exp.Exists) else select.expressions
            for part in (*outputs, *tests):
                _check_reads(part, [select.args["from_"].this, *(join.this for join in joins)], source, tables)


def _check_reads(part: exp.Expr, sources: list[exp.Expr], source: SqlText, tables: Tables) -> None:
    """Refuses an expression that reads nothing of its sources, unless it says whose columns it means."""
    select = part.parent_select
    assert select is not None
    columns = [node for node in own_nodes(select) if isinstance(node, exp.Column)]
    columns = [column for column in columns if any(node is column for node in part.walk())]
    bare = [column for column in columns if not column.table and column.name.lower() in tables[DOCUMENTS].names]
    own = [name for each in sources for name in _columns_of(each, source, tables)] if bare else []
    aliases = {each.alias_or_name.lower() for each in sources}
    known = {name.lower() for name in (*own, *(each.alias for each in select.expressions if each is not part))}
    if own and not any(
        column.table.lower() in aliases if column.table else column.name.lower() in known for column in columns
    ):
        name = bare[0].name
        raise source.error_at(
            bare[0],
            f"'{sources[0].alias_or_name}' has no column '{name}', so the document's own would be read. Its columns "
            f"are: {', '.join(own[:20])}. If the document's is meant, write documents.{name}.",
        )


def _columns_of(table: exp.Expr, source: SqlText, tables: Tables) -> list[str]:
    query = exp.select("*").from_(table.copy())
    if ctes := [cte.copy() for cte in table.root().find_all(exp.CTE)]:
        query.set("with_", exp.With(expressions=ctes))
    with suppress(UsageError):  # It reads the query around it, as unnest(tags) does.
        return list(result_schema(query, source, tables).names)
    return []

"""Rewrites a query so that its result does not depend on the order in which rows arrive.

Orderings that pick rows get tie-breakers. Aggregates that notice order, as sums of floats do, get their input sorted.
"""

from collections.abc import Mapping

import pyarrow as pa
from sqlglot import exp

from calve.sql.analysis import DOCUMENTS, cte_named, function_name, is_aggregate, own_nodes
from calve.sql.parsing import SqlText, to_sql
from calve.tables.columns import CONTENT_NAMES

_BLIND_TO_ORDER = {
    *("count", "count_if", "countif", "count_star", "min", "max", "bool_and", "bool_or", "bit_and", "bit_or"),
    *("bit_xor", "median", "mad", "quantile", "quantile_cont", "quantile_disc", "histogram", "grouping"),
}
_RANKS = {"rank", "dense_rank", "rank_dense", "percent_rank", "cume_dist"}
_POSITIONAL = {"row_number", "ntile", "lag", "lead", "first_value", "last_value", "nth_value"}


def make_deterministic(tree: exp.Expr, source: SqlText, tables: Mapping[str, pa.Schema]) -> exp.Expr:
    tree = tree.copy()
    integers = {field.name for field in tables[DOCUMENTS] if pa.types.is_integer(field.type)}
    for query in reversed(list(tree.find_all(exp.Select, exp.SetOperation))):
        distinct = query.args.get("distinct")
        picks_one = isinstance(distinct, exp.Distinct) and distinct.args.get("on")
        if query.args.get("limit") or query.args.get("offset") or picks_one:
            _extend_order(query, _output_ties(query, tables))
        if not isinstance(query, exp.Select):
            continue
        for node in own_nodes(query):
            if isinstance(node, exp.Window) and node.arg_key != "windows":
                _settle_window(node, query, _row_ties(query, tables), integers, source)
            elif is_aggregate(node) and not isinstance(_wrapped(node).parent, exp.Window | exp.WithinGroup):
                _sort_input(node, integers)
    return tree


def _wrapped(function: exp.Expr) -> exp.Expr:
    while isinstance(function.parent, exp.Filter | exp.IgnoreNulls | exp.RespectNulls):
        function = function.parent
    return function


def _settle_window(
    window: exp.Window, select: exp.Select, ties: list[exp.Expr], integers: set[str], source: SqlText
) -> None:
    function = window.this
    while isinstance(function, exp.Filter | exp.IgnoreNulls | exp.RespectNulls):
        function = function.this
    name = function_name(function)
    _inline_named_window(window, select)
    order, frame = window.args.get("order"), window.args.get("spec")
    if name in _RANKS:
        return
    if name in _POSITIONAL or (frame and str(frame.args.get("kind")).upper() == "ROWS"):
        if frame and str(frame.args.get("kind")).upper() != "ROWS" and "unbounded" not in _frame_ends(frame):
            raise source.error_at(window, f"{name}() picks among ties in a RANGE or GROUPS frame. Use a ROWS frame.")
        _extend_order(window, ties)
    elif not order:
        _sort_input(function, integers)
    elif _notices_order(function, integers):
        keys = {_bare(key.this) for key in order.expressions} | set(map(_bare, window.args.get("partition_by") or []))
        if not set(map(_bare, ties)) <= keys:
            raise source.error_at(
                window,
                f"This running {name}() depends on the order of tied rows. "
                "Add ROWS UNBOUNDED PRECEDING to the window, and ties are broken by id.",
            )


def _frame_ends(frame: exp.Expr) -> set[str]:
    """{"unbounded"} for a frame that spans the whole partition."""
    ends = {str(frame.args.get(end)).lower() for end in ("start", "end")}
    return ends if len(ends) == 1 else set()


def _bare(key: exp.Expr) -> str:
    return key.name.lower() if isinstance(key, exp.Column) else to_sql(key).lower()


def _inline_named_window(window: exp.Window, select: exp.Select) -> None:
    named = {definition.name.lower(): definition for definition in select.args.get("windows") or []}
    base = named.pop(window.alias.lower(), None)
    while base is not None:
        window.set("alias", None)
        for key in ("partition_by", "order", "spec"):
            if not window.args.get(key):
                window.set(key, base.copy().args.get(key))
        base = named.pop(base.alias.lower(), None)


def _notices_order(function: exp.Expr, integers: set[str]) -> bool:
    name = function_name(function)
    if name in ("sum", "avg"):
        return not (isinstance(function.this, exp.Column) and function.this.name.lower() in integers)
    return name not in _BLIND_TO_ORDER


def _sort_input(function: exp.Expr, integers: set[str]) -> None:
    arguments = list(function.iter_expressions())
    if not arguments or not _notices_order(function, integers):
        return
    values: list[exp.Expr] = []
    for argument in arguments:
        argument = argument.this if isinstance(argument, exp.Order) else argument
        values += argument.expressions if isinstance(argument, exp.Distinct) else [argument]
    keys = [exp.Ordered(this=value.copy()) for value in values if value.find(exp.Column)]
    order = next((argument for argument in arguments if isinstance(argument, exp.Order)), None)
    if order is not None:
        order.set("expressions", order.expressions + keys)
    elif keys:
        # sqlglot hangs an aggregate's ORDER BY on the last argument, except that string_agg's goes on the first.
        last = function.this if isinstance(function, exp.GroupConcat) else _last_argument(function, arguments)
        last.replace(exp.Order(this=last.copy(), expressions=keys))


def _last_argument(function: exp.Expr, arguments: list[exp.Expr]) -> exp.Expr:
    positions = list(function.arg_types)
    return max(arguments, key=lambda argument: (positions.index(argument.arg_key or "this"), argument.index or 0))


def _extend_order(node: exp.Expr, ties: list[exp.Expr]) -> None:
    order = node.args.get("order")
    keys = order.expressions if order else []
    if ties and not any(to_sql(key.this).upper() == "ALL" for key in keys):
        node.set("order", exp.Order(expressions=[*keys, *(exp.Ordered(this=tie.copy()) for tie in ties)]))


def _output_ties(query: exp.Expr, tables: Mapping[str, pa.Schema]) -> list[exp.Expr]:
    """Keys that leave only identical result rows tied."""
    distinct = query.args.get("distinct")
    if isinstance(query, exp.Select) and not (distinct and not distinct.args.get("on")):
        return _row_ties(query, tables)
    assert isinstance(query, exp.Query)
    if query.is_star:
        return [exp.Columns(this=exp.Star())]
    return [exp.Literal.number(position + 1) for position in range(len(query.selects))]


def _row_ties(select: exp.Select, tables: Mapping[str, pa.Schema]) -> list[exp.Expr]:
    """Keys that tell a SELECT's rows apart: its groups, or else each source's id, or else all of a source's columns."""
    if group := select.args.get("group"):
        outputs = [item.unalias() for item in select.expressions]
        if group.args.get("all"):
            plain = (
                item for item in outputs if not any(is_aggregate(n) or isinstance(n, exp.Window) for n in item.walk())
            )
            return [item for item in plain if item.find(exp.Column)]
        aliases = {item.alias.lower(): item.this for item in select.expressions if isinstance(item, exp.Alias)}
        keys = [outputs[int(key.name) - 1] if key.is_int else key for key in group.expressions]
        keys = [aliases.get(_bare(key), key) if _bare(key) not in tables[DOCUMENTS].names else key for key in keys]
        nested = (exp.Rollup, exp.Cube, exp.GroupingSets)
        return [key for key in keys if not isinstance(key, nested)] + [
            column for sets in group.find_all(*nested) for column in sets.find_all(exp.Column)
        ]
    if any(is_aggregate(node) and not isinstance(_wrapped(node).parent, exp.Window) for node in own_nodes(select)):
        return []
    ties: list[exp.Expr] = []
    for table in _sources(select):
        names = _source_columns(table, tables)
        is_documents = isinstance(table, exp.Table) and table.name.lower() == DOCUMENTS
        names = ["id"] if is_documents and "id" in names else sorted(names, key=lambda name: name != "id")
        ties += [exp.column(name, table.alias_or_name or None, quoted=True) for name in names]
    return ties


def _sources(select: exp.Select) -> list[exp.Expr]:
    joins = [join for join in select.args.get("joins") or [] if join.kind not in ("SEMI", "ANTI")]
    return [clause.this for clause in (select.args.get("from_"), *joins) if clause]


def _source_columns(table: exp.Expr, tables: Mapping[str, pa.Schema]) -> list[str]:
    """The columns that a table, CTE or subquery is known to have."""
    if table.alias_column_names:
        return table.alias_column_names
    if isinstance(table, exp.Table):
        if cte := cte_named(table):
            return _source_columns(cte, tables)
        name = table.name.lower()
        return list(tables[name].names) if name in tables else []
    query = table.this
    while isinstance(query, exp.SetOperation | exp.Subquery):
        query = query.this
    if not isinstance(query, exp.Select):
        return []
    names = [item.alias_or_name for item in query.expressions if isinstance(item, exp.Alias | exp.Column)]
    names = [name for name in names if name != "*"]
    # Of the columns behind a star, only those that a row is known by are sure to be there.
    for star in (item for item in query.expressions if item.is_star):
        inner = [source for source in _sources(query) if star.text("table") in ("", source.alias_or_name)]
        hidden = {column.name for column in star.find_all(exp.Column)}
        for source in inner:
            found = [name for name in _source_columns(source, tables) if name not in hidden]
            names += ["id"] if "id" in found else [name for name in found if name not in CONTENT_NAMES]
    return list(dict.fromkeys(names))

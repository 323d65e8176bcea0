"""What a query reads, whether it can run a shard at a time, and whether it may be a rule at all."""

import re
from collections.abc import Collection, Sequence
from functools import cache

from sqlglot import exp

from calve.catalog.errors import suggestion
from calve.sql.duck import session
from calve.sql.parsing import SqlText, to_sql
from calve.tables.columns import CONTENT_NAMES

DOCUMENTS = "documents"
# Macros that hide an aggregate, out of reach of the ordering that makes aggregates repeatable.
_MACRO_AGGREGATES = r"json_group_\w+|variant_group_array|weighted_avg|wavg|geomean|geometric_mean"
_REFUSED = {
    r"random|rand|setseed|uuid\w*|gen_random_uuid|hash": "For a repeatable sample use hash_fraction(id, SEED) < SHARE.",
    r"now|today|ago|(get_)?current_\w+|local(time|timestamp)|transaction_timestamp": "Pass the date as a parameter.",
    r"approx_\w+|reservoir_\w+": "Use the exact aggregate.",
    _MACRO_AGGREGATES: "Write it with sum, avg or list.",
    r"nextval|currval|setval|getenv|getvariable|version|txid_current|stats|sleep_ms|write_log|vector_type": "",
}
_GENERATORS = {"range", "generate_series", "unnest"}


def function_name(node: exp.Expr) -> str:
    """The name that DuckDB will see."""
    if isinstance(node, exp.Anonymous | exp.AnonymousAggFunc):
        return node.name.lower()
    match = re.match(r"\w*", to_sql(node))
    return match[0].lower() if match else ""


def is_aggregate(node: exp.Expr) -> bool:
    return isinstance(node, exp.AggFunc) or (isinstance(node, exp.Anonymous) and node.name.lower() in _aggregates())


def check_repeatable(tree: exp.Expr, source: SqlText) -> None:
    for node in tree.walk():
        if isinstance(node, exp.TableSample):
            raise source.error_at(node, "A sample differs from run to run. Use hash_fraction(id, SEED) < SHARE.")
        if isinstance(node, exp.Func) and not isinstance(node, exp.Binary | exp.Case | exp.If | exp.Cast):
            name = function_name(node)
        elif isinstance(node, exp.Column) and not node.table and node.name.lower() in ("localtime", "localtimestamp"):
            name = node.name.lower()
        else:
            continue
        if name == "age" and len(list(node.iter_expressions())) == 1:
            raise source.error_at(node, "age() of one date depends on the clock. Give it both dates.")
        for pattern, advice in _REFUSED.items():
            if re.fullmatch(pattern, name):
                raise source.error_at(node, f"{name}() may not give the same result in every run. {advice}".strip())


def tables_read(tree: exp.Expr, source: SqlText, known: Collection[str]) -> set[str]:
    """The `known` tables that the query names. Any other table, and any file, is refused."""
    if not isinstance(tree, exp.Query) or tree.find(exp.Into, exp.DML, exp.DDL):
        raise source.error_at(None, "A rule is one SELECT. It returns changes, and calve writes them.")
    own = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    found = set()
    for table in tree.find_all(exp.Table):
        name = table.name.lower()
        if not isinstance(table.this, exp.Identifier):
            if function_name(table.this) not in _GENERATORS:
                raise source.error_at(table, "A rule cannot read files. Declare the file under `lookups:` in the job.")
        elif table.args.get("version") or table.args.get("when"):
            raise source.error_at(table, "A rule reads the previous stage, so it cannot name a version.")
        elif table.db or name not in {*known, *own}:
            hint = suggestion(name, known)
            raise source.error_at(table, f"There is no table '{exp.table_name(table)}' here. {hint}")
        elif name in known:
            found.add(name)
    return found


def columns_read(tree: exp.Expr, columns: Sequence[str]) -> tuple[str, ...]:
    """A superset of the `columns` that the query reads. A star brings in neither `text` nor `structure`."""
    made = {id(alias.args["alias"]) for alias in tree.find_all(exp.Alias)}
    named = {identifier.name.lower() for identifier in tree.find_all(exp.Identifier) if id(identifier) not in made}
    tables = {table.alias_or_name.lower() for table in tree.find_all(exp.Table)}
    everything = (
        any(not isinstance(star.parent, exp.Count) for star in tree.find_all(exp.Star))
        or any(column.name.lower() in tables for column in tree.find_all(exp.Column))
        or any(join.method == "NATURAL" for join in tree.find_all(exp.Join))
        or any(alias.columns for alias in tree.find_all(exp.TableAlias) if isinstance(alias.parent, exp.Table))
        or tree.find(exp.Columns, exp.Pivot, exp.PositionalColumn) is not None
    )
    return tuple(
        name for name in columns if name == "id" or name in named or (everything and name not in CONTENT_NAMES)
    )


def is_row_local(tree: exp.Expr) -> bool:
    """Whether the query gives the same rows shard by shard as on the whole table. When in doubt, it does not."""
    ctes = [cte.alias.lower() for cte in tree.find_all(exp.CTE)]
    if DOCUMENTS in ctes or len(set(ctes)) < len(ctes) or any(clause.recursive for clause in tree.find_all(exp.With)):
        return False
    if any(alias.alias.lower() == "id" and alias.this.name.lower() != "id" for alias in tree.find_all(exp.Alias)):
        return False  # It may speak of documents in other shards.
    # Follow the documents up from their one mention, through each query that takes them in, to the top.
    node = _only_mention(tree, DOCUMENTS)
    while node is not None:
        select = _reader(node)
        if select is None or _mixes_rows(select):
            return False
        if select is tree:
            return True
        if isinstance(select.parent, exp.CTE):
            node = _only_mention(tree, select.parent.alias.lower())
        else:
            node = select.parent if isinstance(select.parent, exp.Subquery) else None
    return False


def any_rows_wanted(tree: exp.Expr) -> int | None:
    """The LIMIT of a query that any so many of its rows answer, and that can look for them a shard at a time."""
    limit = tree.args.get("limit")
    if not isinstance(limit, exp.Limit) or not limit.expression.is_int or limit.args.get("limit_options"):
        return None
    unlimited = tree.copy()
    unlimited.set("limit", None)
    hides_aggregate = any(re.fullmatch(_MACRO_AGGREGATES, call.name.lower()) for call in tree.find_all(exp.Anonymous))
    if hides_aggregate or tree.find(exp.Order, exp.TableSample) or not is_row_local(unlimited):
        return None
    return int(limit.expression.to_py())


def own_nodes(select: exp.Select) -> list[exp.Expr]:
    """The nodes of a SELECT that are not inside another one."""
    return list(select.walk(prune=lambda node: node is not select and isinstance(node, exp.Select)))


def cte_named(table: exp.Table) -> exp.CTE | None:
    """The CTE that a table's name stands for. Inside a CTE, its own name is still the table's."""
    alike = (cte for cte in table.root().find_all(exp.CTE) if cte.alias.lower() == table.name.lower())
    return next((cte for cte in alike if not any(node is table for node in cte.walk())), None)


def _only_mention(tree: exp.Expr, name: str) -> exp.Expr | None:
    mentions = [table for table in tree.find_all(exp.Table) if table.name.lower() == name]
    return mentions[0] if len(mentions) == 1 else None


def _reader(table: exp.Expr) -> exp.Select | None:
    """The SELECT that reads `table`, unless one of its rows can depend on which other rows the table has."""
    clause = table.parent
    if not isinstance(clause, exp.From | exp.Join) or not isinstance(clause.parent, exp.Select):
        return None
    if table.args.get("pivots") or table.args.get("limit"):
        return None
    if isinstance(clause, exp.Join) and (clause.side or clause.method or clause.kind not in ("", "INNER", "CROSS")):
        return None
    joins = clause.parent.args.get("joins") or []
    return None if any(j.side in ("RIGHT", "FULL") or j.method == "POSITIONAL" for j in joins) else clause.parent


def _mixes_rows(select: exp.Select) -> bool:
    if any(select.args.get(clause) for clause in ("group", "having", "qualify", "distinct", "limit", "offset")):
        return True
    if any(isinstance(node, exp.Window | exp.Pivot) or is_aggregate(node) for node in own_nodes(select)):
        return True
    # An aggregate in a subquery belongs to this query if it reads only this query's columns. Without a FROM, it does.
    inner = (part for item in select.expressions for part in item.find_all(exp.Select) if not part.args.get("from_"))
    return any(is_aggregate(node) for part in inner for node in own_nodes(part))


@cache
def _aggregates() -> frozenset[str]:
    with session({}) as database:
        query = "SELECT DISTINCT function_name FROM duckdb_functions() WHERE function_type = 'aggregate'"
        return frozenset(name for (name,) in database.execute(query).fetchall())

"""A user's query as SQL that Spark or Trino runs on the Iceberg tables, with no calve code."""

from dataclasses import dataclass

import pyarrow as pa
from sqlglot import exp

from calve.catalog.connection import Connection
from calve.catalog.errors import Place, UsageError
from calve.catalog.refs import Ref
from calve.sql.dialects.translation import Translated, translate
from calve.sql.parsing import SqlText, parse, result_schema, to_sql
from calve.sql.table_references import BoundTable, TableVersion, bind_tables
from calve.tables.columns import CONTENT_NAMES, STRUCTURE, TEXT, arrow_schema
from calve.tables.corpus import CorpusTables
from calve.tables.schemas import columns_at


@dataclass(frozen=True)
class PlainQuery:
    translated: Translated
    schema: pa.Schema
    """What DuckDB would return, which the engine's result is cast to."""


def plain_query(
    connection: Connection, home: CorpusTables, query: str, at: Ref | None, dialect: str, catalog: str
) -> PlainQuery:
    """`catalog` is the name under which the engine knows this one. Every table is pinned to a snapshot id."""
    query, views = bind_tables(connection, home, query, at)
    source = SqlText(query, Place("the query"))
    tree = parse(source)
    if not isinstance(tree, exp.Query) or tree.find(exp.Into, exp.DML, exp.DDL):
        raise UsageError("`calve sql` takes one SELECT. To change a corpus, add a stage to its job.")
    own = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    for table in list(tree.find_all(exp.Table)):
        name = ".".join(part.name.lower() for part in table.parts)
        if name not in views and name not in own:
            raise UsageError(f"A query reads the corpus's tables, and {to_sql(table)} is not one.")
        if table.db:
            table.replace(exp.table_(name.replace(".", "_"), alias=table.alias or table.name))
    views = {name.replace(".", "_"): view for name, view in views.items()}
    schemas = {name: _schema(view) for name, view in views.items()}
    sources = {name: _source(view, dialect, catalog) for name, view in views.items() if name not in own}
    schema = result_schema(tree, source, schemas)
    return PlainQuery(translate(to_sql(tree), dialect, schemas, sources), schema)


def _schema(view: BoundTable) -> pa.Schema:
    if view.rows.table is None or view.rows.snapshot is None:
        raise UsageError(f"The table {view.rows.name} has no rows yet.")
    return arrow_schema(
        [*columns_at(view.rows.table, view.rows.snapshot), *([TEXT, STRUCTURE] if view.content else [])]
    )


def _source(view: BoundTable, dialect: str, catalog: str) -> str:
    def pinned(version: TableVersion) -> str:
        assert version.table is not None and version.snapshot is not None
        name = ".".join(exp.to_identifier(part, quoted=True).sql(dialect) for part in (catalog, *version.table.name()))
        return f"{name} FOR VERSION AS OF {version.snapshot.snapshot_id}"

    if view.content is None:
        return f"SELECT * FROM {pinned(view.rows)}"
    texts = ", ".join(f"c.{name}" for name in CONTENT_NAMES)
    joined = f"{pinned(view.rows)} d JOIN {pinned(view.content)} c ON d.shard = c.shard AND d.content_id = c.content_id"
    return f"SELECT d.*, {texts} FROM {joined}"

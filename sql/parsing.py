"""Users' SQL to syntax trees, with every complaint at a file and line."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa
import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from calve.catalog.errors import Place, UsageError, suggestion
from calve.sql.duck import explain_error, session
from calve.tables.columns import AS_WRITTEN

DIALECT = "duckdb"
# sqlglot logs a warning for each statement that it cannot parse, and calve reports those itself.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


class UnknownColumn(UsageError):
    place: Place
    column: str


@dataclass(frozen=True)
class SqlText:
    text: str
    place: Place
    """Where the first line of `text` is."""

    def place_of(self, node: exp.Expr | None) -> Place:
        lines = [part.meta["line"] for part in node.walk() if "line" in part.meta] if node else []
        return self.place.down(min(lines, default=1) - 1)

    def error_at(self, node: exp.Expr | None, message: str) -> UsageError:
        return self.place_of(node).error(message)

    def canonical(self) -> list[str]:
        """The tokens as they were typed: the same whatever the comments, the layout and sqlglot's version."""
        typed = [self.text[token.start : token.end + 1] for token in sqlglot.tokenize(self.text, DIALECT)]
        return [word for token in typed for word in ([token] if set(token) & set("'\"$") else token.split())]


def parse(source: SqlText, into: type[exp.Expr] | None = None, *, prefix: str = "") -> exp.Expr:
    dialect = sqlglot.Dialect.get_or_raise(DIALECT)
    try:
        text = prefix + source.text
        tokens, parser = _with_text_as_a_name(dialect.tokenize(text)), dialect.parser()
        trees = parser.parse_into(into, tokens, text) if into else parser.parse(tokens, text)
    except ParseError as error:
        detail = error.errors[0] if error.errors else {}
        message = re.sub(r" but got <Token.*| for <class.*", "", detail.get("description") or str(error))
        near = f" near '{detail['highlight']}'" if detail.get("highlight") else ""
        place = source.place.down((detail.get("line") or 1) - 1)
        raise place.error(f"This is not valid SQL{near}: {message}.") from None
    except SqlglotError:
        raise source.place.error("This is not valid SQL. Is a quote or a comment left open?") from None
    found = [tree for tree in trees if tree is not None and not isinstance(tree, exp.Semicolon)]
    if len(found) != 1:
        raise source.place.error(f"Expected one statement or expression, but found {len(found)}.")
    return found[0]


def _with_text_as_a_name(tokens: list[Token]) -> list[Token]:
    """sqlglot takes `text[:80]` for an array type, and here `text` is the commonest column."""
    for before, token, after in zip([None, *tokens], tokens, tokens[1:], strict=False):
        is_cast = before is not None and before.token_type in (TokenType.DCOLON, TokenType.ALIAS)
        if token.token_type == TokenType.TEXT and after.token_type == TokenType.L_BRACKET and not is_cast:
            token.token_type = TokenType.VAR
    return tokens


def parse_expression(source: SqlText) -> exp.Expr:
    return parse(source, exp.Condition)


def to_sql(tree: exp.Expr) -> str:
    return tree.sql(DIALECT, comments=False)


def parameter_names(tree: exp.Expr) -> list[str]:
    return list(dict.fromkeys(placeholder.name for placeholder in tree.find_all(exp.Placeholder, bfs=False)))


def with_parameters(tree: exp.Expr, values: Mapping[str, Any]) -> exp.Expr:
    """The tree with literals in place of `:name`. Values never pass through the parser.

    `identifier(:name)` is the column that the value names, or NULL for none.
    """

    def literal(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Placeholder):
            return node
        value = values[node.name]
        return exp.paren(exp.convert(value)) if isinstance(value, int | float) and value < 0 else exp.convert(value)

    def column(node: exp.Expr) -> exp.Expr:
        if (name := identifier_of(node)) is not None and name.is_string:
            return exp.column(name.name, quoted=True)
        return exp.null() if isinstance(name, exp.Null) else node

    return tree.transform(literal).transform(column)


def identifier_of(node: exp.Expr) -> exp.Expr | None:
    """The argument, if this is a call of `identifier`."""
    is_call = isinstance(node, exp.Anonymous) and node.name.lower() == "identifier" and len(node.expressions) == 1
    return node.expressions[0] if is_call else None


def result_schema(tree: exp.Expr, source: SqlText, tables: Mapping[str, pa.Schema]) -> pa.Schema:
    """What a query returns, found by running it on no rows. This is where unknown names come to light."""
    with session({name: schema.empty_table() for name, schema in tables.items()}) as database:
        try:
            return database.sql(to_sql(tree)).limit(0).to_arrow_table().schema
        except duckdb.Error as error:
            raise _located(error, tree, source, tables) from None


def unknown_column(error: duckdb.Error) -> str | None:
    match = re.search(r'(?:[Cc]olumn|column named) "([^"]+)"(?: not found| does not exist|\n|$)', str(error))
    return match[1] if match else None


def _located(error: duckdb.Error, tree: exp.Expr, source: SqlText, tables: Mapping[str, pa.Schema]) -> UsageError:
    if name := unknown_column(error):
        identifiers = tree.find_all(exp.Identifier, bfs=False)
        node = next((identifier for identifier in identifiers if identifier.name.lower() == name.lower()), None)
        used = {table.name.lower() for table in tree.find_all(exp.Table)}
        columns = [column for table, schema in tables.items() if table in used for column in schema.names]
        columns = [column for column in columns if not column.endswith(AS_WRITTEN)]
        columns += [alias.alias for alias in tree.find_all(exp.Alias) if "line" in alias.args["alias"].meta]
        hint = suggestion(name, [column for column in columns if column.lower() != name.lower()])
        place = source.place_of(node)
        unknown = UnknownColumn(f"{place}: There is no column '{name}' at this point of the job. {hint}")
        unknown.place, unknown.column = place, name
        return unknown
    match = re.search(r"Function with name (\w+) does not exist", str(error))
    calls = (call for call in tree.find_all(exp.Anonymous) if match and call.name.lower() == match[1].lower())
    return source.error_at(next(calls, None), explain_error(error))

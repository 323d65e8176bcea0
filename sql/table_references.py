"""Finds the tables that a user's query names, with their time-travel clauses.

It works token by token, so everything else that DuckDB accepts works as typed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import sqlglot
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from calve.catalog.connection import Connection
from calve.catalog.errors import UsageError
from calve.catalog.refs import Ref, parse_timestamp, resolve
from calve.sql.parsing import DIALECT
from calve.tables.corpus import CorpusTables, corpus_names, open_corpus
from calve.tables.history import published_snapshot
from calve.tables.table_columns import TABLE_NAMES

_BEFORE_A_TABLE = {"from", "join", ",", ".", "(", "describe", "summarize", "show", "table", "pivot", "unpivot"}
_CLAUSES = {"version": False, "system_version": False, "timestamp": True, "system_time": True}


@dataclass(frozen=True)
class _Mention:
    """A table in the query, and the characters that name it."""

    corpus: str | None
    table: str
    ref: Ref | None
    start: int
    stop: int


@dataclass(frozen=True)
class TableVersion:
    """A table at one snapshot. `table` is None for one that nothing has needed yet."""

    name: str
    table: Table | None
    snapshot: Snapshot | None


@dataclass(frozen=True)
class BoundTable:
    rows: TableVersion
    content: TableVersion | None
    """Joined to `documents`, if the query needs its text."""
    is_home: bool
    ref: Ref | None


def bind_tables(
    connection: Connection, home: CorpusTables, query: str, at: Ref | None
) -> tuple[str, dict[str, BoundTable]]:
    """The query without its time travel, and what each table name in that stands for."""
    try:
        tokens = sqlglot.tokenize(query, DIALECT)
    except TokenError:
        raise UsageError("The query is not valid SQL. Is a quote or a comment left open?") from None
    mentions = list(_mentions(tokens, corpus_names(connection)))
    # A query that joins `content` itself is plain Iceberg SQL, where a second `text` would be ambiguous.
    joins_text = _needs_text(tokens) and not any(mention.table == "content" for mention in mentions)

    @cache
    def version(corpus: str | None, table: str, ref: Ref | None) -> TableVersion:
        return _version(open_corpus(connection, corpus) if corpus else home, table, ref)

    views = {}
    for number, mention in reversed(list(enumerate(mentions))):
        is_documents, is_home = mention.table == "documents", mention.corpus in (None, home.name)
        ref = at if mention.ref is None and is_documents and is_home else mention.ref
        name = mention.table
        if mention.corpus or mention.ref is not None:
            # A schema of its own keeps the table's name usable as a qualifier.
            name = f"table_{number}.{name}"
            query = query[: mention.start] + name + query[mention.stop :]
        rows = version(mention.corpus, mention.table, ref)
        content = version(mention.corpus, "content", None) if is_documents and joins_text else None
        views[name] = BoundTable(rows, content, is_home, ref)
    return query, views


def _version(corpus: CorpusTables, name: str, ref: Ref | None) -> TableVersion:
    if (table := corpus.existing(name)) is None:
        return TableVersion(name, None, None)
    table.refresh()
    snapshot: Snapshot | None
    if name == "documents":
        snapshot = published_snapshot(table, ref)
    elif ref is None or ref == "main":
        snapshot = table.current_snapshot()
    elif not isinstance(ref, str) or (ref.isdigit() and table.snapshot_by_id(int(ref))):
        snapshot = resolve(table.metadata, ref)
    else:
        # Versions are tags of `documents`. The other tables only grow, and are committed before it.
        moment = resolve(corpus.documents.refresh().metadata, ref).timestamp_ms
        snapshot = table.snapshot_as_of_timestamp(moment)
        if all(each.sequence_number != 1 for each in table.snapshots()):
            snapshot = snapshot or table.current_snapshot()  # `gc` leaves them only their newest snapshot.
    return TableVersion(name, table, snapshot)


def _word(token: Token) -> str:
    return "" if token.token_type == TokenType.STRING else token.text.lower()


def _mentions(tokens: Sequence[Token], corpora: Sequence[str]) -> Iterator[_Mention]:
    words = [*map(_word, tokens), *[""] * 7]
    for at, word in enumerate(words):
        if word not in TABLE_NAMES or words[at + 1] == "." or (at and words[at - 1] not in _BEFORE_A_TABLE):
            continue
        corpus = words[at - 2] if at >= 2 and words[at - 1] == "." else None
        if corpus is not None and corpus not in corpora:
            continue
        ref, last = _time_travel(tokens, words, at)
        yield _Mention(corpus, word, ref, tokens[at - 2 if corpus else at].start, tokens[last].end + 1)


def _time_travel(tokens: Sequence[Token], words: Sequence[str], table: int) -> tuple[Ref | None, int]:
    """The ref in the clause after a table's name, if any, and the index of the last token of the two."""
    at = table + (2 if words[table + 1] == "for" else 1)
    if words[at] not in _CLAUSES or list(words[at + 1 : at + 3]) != ["as", "of"]:
        return None, table
    is_time = _CLAUSES[words[at]]
    at += 4 if words[at + 3] in ("timestamp", "timestamptz", "date") else 3
    if at >= len(tokens) or tokens[at].token_type not in (TokenType.STRING, TokenType.NUMBER):
        raise UsageError("After AS OF comes a snapshot id, or a version, tag or timestamp in quotes, such as 'v1'.")
    return parse_timestamp(tokens[at].text) if is_time else tokens[at].text, at


def _needs_text(tokens: Sequence[Token]) -> bool:
    words = list(map(_word, tokens))
    all_columns = any(
        (word == "*" and before in ("select", "distinct", ",", ".")) or (word == "*" and after == "from")
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False)
    )
    return (
        all_columns
        or "select" not in words
        or not {"text", "structure", "columns", "describe", "summarize"}.isdisjoint(words)
    )

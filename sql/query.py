"""Users' own queries, with time travel on any table.

Only the time-travel clauses are rewritten, token by token, so everything else that DuckDB accepts works as typed.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import duckdb
import pyarrow as pa
import sqlglot
from pyiceberg.table.snapshots import Snapshot
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from calve.catalog.connection import Connection
from calve.catalog.errors import CalveError, UsageError, suggestion
from calve.catalog.refs import Ref, parse_timestamp, resolve
from calve.sql.duck import Stored, connect, explain_error, paths_of, quote_name, scratch_folder, select_stored
from calve.sql.parsing import DIALECT, unknown_column
from calve.sql.snapshots import stored_at
from calve.tables.column_history import whereabouts
from calve.tables.corpus import LATER_TABLES, TABLE_NAMES, CorpusTables, corpus_names, open_corpus
from calve.tables.history import published_snapshot
from calve.tables.schemas import columns_at

_BATCH_ROWS = 2048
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


@contextmanager
def run_query(connection: Connection, home: CorpusTables, query: str, at: Ref | None) -> Iterator[pa.RecordBatchReader]:
    try:
        tokens = sqlglot.tokenize(query, DIALECT)
    except TokenError:
        raise UsageError("The query is not valid SQL. Is a quote or a comment left open?") from None
    mentions = list(_mentions(tokens, corpus_names(connection)))
    # A query that joins `content` itself is plain Iceberg SQL, where a second `text` would be ambiguous.
    joins_text = _needs_text(tokens) and not any(mention.table == "content" for mention in mentions)

    @cache
    def stored(corpus: str | None, table: str, ref: Ref | None) -> Stored:
        return _stored(open_corpus(connection, corpus) if corpus else home, table, ref)

    views: dict[str, tuple[Stored, Stored | None]] = {}
    versions_read = []
    for number, mention in reversed(list(enumerate(mentions))):
        is_documents = mention.table == "documents"
        is_home = mention.corpus in (None, home.name)
        ref = at if mention.ref is None and is_documents and is_home else mention.ref
        versions_read += [ref] if is_documents and is_home else []
        name = mention.table
        if mention.corpus or mention.ref is not None:
            # A schema of its own keeps the table's name usable as a qualifier.
            name = f"table_{number}.{name}"
            query = query[: mention.start] + name + query[mention.stop :]
        content = stored(mention.corpus, "content", None) if is_documents and joins_text else None
        views[name] = stored(mention.corpus, mention.table, ref), content

    paths = {path for view in views.values() for path in paths_of(*view)}
    with scratch_folder(None) as scratch, connect(paths, scratch=scratch, threads=None) as database:
        try:
            statements = database.extract_statements(query)
            if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
                raise UsageError("`calve sql` takes one SELECT. To change a corpus, add a stage to its job.")
            for name, (table, content) in views.items():
                if "." in name:
                    database.execute(f"CREATE SCHEMA {quote_name(name.partition('.')[0])}")
                database.execute(f"CREATE VIEW {name} AS {select_stored(database, table, content)}")
            reader = database.sql(query).to_arrow_reader(_BATCH_ROWS)
        except duckdb.Error as error:
            for ref in versions_read:
                _check_column(home, ref, unknown_column(error))
            raise _query_error(error, [table for table, _ in views.values()]) from None
        yield pa.RecordBatchReader.from_batches(reader.schema, _batches(reader))


def _batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    try:
        yield from reader
    except (OSError, pa.ArrowException) as error:
        raise CalveError(f"The query failed: {error}") from None


def _check_column(corpus: CorpusTables, ref: Ref | None, name: str | None) -> None:
    """Raises if `name` is a column that this version of `documents` lacks, and another has."""
    table = corpus.documents
    snapshot = published_snapshot(table, ref)
    is_missing = name and all(column.name != name.lower() for column in columns_at(table, snapshot))
    if name and is_missing and (found := whereabouts(table, snapshot, name)):
        raise UsageError(f"There is no column '{name}' at this version. {found}") from None


def _query_error(error: duckdb.Error, tables: Sequence[Stored]) -> CalveError:
    if (name := unknown_column(error)) and tables:
        names = [column.name for table in tables for column in table.columns]
        return UsageError(f"There is no column '{name}' at this version. {suggestion(name, [*names, 'text'])}")
    if isinstance(error, duckdb.PermissionException):
        return UsageError(f"A query reads the corpus's tables ({', '.join(TABLE_NAMES)}), and no other files.")
    if isinstance(error, duckdb.CatalogException) and "Table with name" in str(error):
        return UsageError(f"{str(error).splitlines()[0]} A corpus has: {', '.join(TABLE_NAMES)}.")
    return (UsageError if isinstance(error, duckdb.ProgrammingError) else CalveError)(explain_error(error))


def _stored(corpus: CorpusTables, name: str, ref: Ref | None) -> Stored:
    if (table := corpus.existing(name)) is None:
        return Stored(LATER_TABLES[name], ())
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
    return stored_at(table, snapshot)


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

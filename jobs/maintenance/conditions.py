"""Finds the documents for which a purge's --where is true, in any version and at any stage."""

import hashlib
from collections.abc import Collection, Sequence
from functools import cache

import pyarrow.compute as pc
from pyiceberg.table.snapshots import Snapshot
from sqlglot import exp

from calve.catalog.errors import Place
from calve.catalog.refs import Ref, versions
from calve.jobs.maintenance.blanking import is_blanked
from calve.jobs.maintenance.erasure import has_unredacted_order
from calve.jobs.maintenance.inventory import Inventory, is_erased
from calve.sql.parsing import SqlText, parse_expression, to_sql
from calve.sql.query import run_query
from calve.tables.columns import CONTENT_NAMES, VERDICT_NAMES
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, read_file
from calve.tables.purged import EMPTY_TEXT_ID
from calve.tables.schemas import columns_at
from calve.tables.snapshots import files_of

_SAME_IN_DERIVED = {*CONTENT_NAMES, "url"}


def ids_where(inventory: Inventory, where: str, at: Ref | None) -> set[str]:
    condition = _parsed(where)
    if at is not None:
        return _ids(inventory.corpus, condition, at)
    return {each for part in _alternatives(condition) for each in _ids_anywhere(inventory, part)}


def derived_ids_where(inventory: Inventory, where: str) -> set[str]:
    """By those parts of the condition that mean the same in a derived corpus, which has its own sources and ids."""
    parts = (part for part in _alternatives(_parsed(where)) if _reads(part) and _reads(part) <= _SAME_IN_DERIVED)
    return {each for part in parts for each in _ids_anywhere(inventory, part)} if inventory.lineages else set()


def redacted_columns(inventory: Inventory, where: str) -> tuple[str, ...]:
    """Those that the condition reads, and of which `purge --unredacted` has taken values."""
    reads, found = _reads(_parsed(where)), set()
    if has_unredacted_order(inventory.corpus):
        for file in {*inventory.first_files, *inventory.last_files}:
            rows = read_file(file.path)
            if pc.any(is_erased(rows)).as_py():
                found |= reads.intersection(CONTENT_NAMES)
            found |= {name for name in reads.intersection(rows.column_names) if is_blanked(rows, name)}
    return tuple(sorted(found))


def _parsed(where: str) -> exp.Expr:
    return parse_expression(SqlText(where, Place("--where")))


def _alternatives(condition: exp.Expr) -> list[exp.Expr]:
    """One side of an OR may hold in a version that lacks the other side's columns."""
    inner = condition.unnest()
    if not isinstance(inner, exp.Or):
        return [condition]
    return [each for side in inner.flatten() for each in _alternatives(side)]


def _reads(condition: exp.Expr) -> set[str]:
    return {column.parts[0].name.lower() for column in condition.find_all(exp.Column)} - {"documents"} | {
        column.name.lower() for column in condition.find_all(exp.Column) if column.table.lower() == "documents"
    }


def _ids_anywhere(inventory: Inventory, condition: exp.Expr) -> set[str]:
    table = inventory.corpus.documents
    snapshots = {each.snapshot_id: each for lineage in inventory.lineages for each in lineage.snapshots}
    columns = {id: {column.name for column in columns_at(table, each)} for id, each in snapshots.items()}
    reads = _reads(condition) & set().union(*columns.values())
    if reads & VERDICT_NAMES:  # Every document is valid at some stage, so a verdict is that of a whole run.
        ends = {lineage.snapshots[-1].snapshot_id for lineage in inventory.lineages}
        ends |= {table.metadata.refs[name].snapshot_id for name in versions(table.metadata)}
        snapshots = {id: each for id, each in snapshots.items() if id in ends}
    usable = [each for id, each in snapshots.items() if reads <= columns[id]]
    if condition.find(exp.Select, exp.Star, exp.Columns) is None:
        usable = _distinct(inventory, usable, reads | ({"content_id"} if _reads_text(condition) else set()))
    # With none, main says what is wrong with the condition.
    refs: Sequence[Ref | None] = [each.snapshot_id for each in usable] or [None]
    return {each for ref in refs for each in _ids(inventory.corpus, condition, ref)}


def _distinct(inventory: Inventory, snapshots: Sequence[Snapshot], columns: Collection[str]) -> list[Snapshot]:
    """One of those that agree in the columns. Most stages change none of them, and reading the texts is slow."""

    @cache
    def digest(file: ShardFile) -> bytes:
        found = hashlib.sha256()
        for batch in read_file(file.path, sorted({"id", *columns})).combine_chunks().to_batches():
            found.update(batch.serialize())
        return found.digest()

    table = inventory.corpus.documents
    return list({frozenset(map(digest, files_of(table, each))): each for each in snapshots}.values())


def _reads_text(condition: exp.Expr) -> bool:
    return not _reads(condition).isdisjoint(CONTENT_NAMES)


def _ids(corpus: CorpusTables, condition: exp.Expr, at: Ref | None) -> set[str]:
    # A text that was erased as unredacted is not a short text, nor one that lacks some word.
    has_text = f"content_id <> '{EMPTY_TEXT_ID}' OR raw_content_id = '{EMPTY_TEXT_ID}'"
    query = f"SELECT id FROM documents WHERE ({to_sql(condition)}) AND ({has_text if _reads_text(condition) else True})"
    with run_query(corpus.connection, corpus, query, at) as batches:
        return set(batches.read_all()["id"].to_pylist())

"""Finds the documents for which a purge's --where is true, in any version and at any stage."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow.compute as pc
from pyiceberg.table.snapshots import Snapshot
from sqlglot import exp

from calve.catalog.errors import Place
from calve.catalog.refs import Ref, versions
from calve.jobs.engines.spread import by_running_size
from calve.jobs.maintenance.blanking import is_blanked
from calve.jobs.maintenance.erasure import has_unredacted_order
from calve.jobs.maintenance.inventory import Inventory, RecordFile, is_erased
from calve.jobs.maintenance.spreading import on_engine
from calve.sql.parsing import SqlText, parse_expression, to_sql
from calve.sql.query import Views, bind_query, run_bound
from calve.sql.text_comparisons import compare_by_meaning
from calve.tables.columns import CONTENT_NAMES, VERDICT_NAMES
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, by_shard, read_file
from calve.tables.purged import EMPTY_TEXT_ID
from calve.tables.schemas import columns_at

_SAME_IN_DERIVED = {*CONTENT_NAMES, "url"}
_QUERY_BYTES = 8 << 20


def ids_where(inventory: Inventory, where: str, at: Ref | None) -> set[str]:
    condition = _parsed(where)
    if at is not None:
        return _ids(inventory, condition, [at])
    return {each for part in _alternatives(condition) for each in _ids_anywhere(inventory, part)}


def derived_ids_where(inventory: Inventory, where: str) -> set[str]:
    """By those parts of the condition that mean the same in a derived corpus, which has its own sources and ids."""
    parts = (part for part in _alternatives(_parsed(where)) if _reads(part) and _reads(part) <= _SAME_IN_DERIVED)
    return {each for part in parts for each in _ids_anywhere(inventory, part)} if inventory.lineages else set()


def redacted_columns(inventory: Inventory, where: str) -> tuple[str, ...]:
    """Those that the condition reads, and of which `purge --unredacted` has taken values."""
    reads, files = _reads(_parsed(where)), defaultdict[frozenset[str], set[ShardFile]](set)
    for lineage in inventory.lineages if has_unredacted_order(inventory.corpus) else ():
        for at in (0, -1):  # A file's other columns are empty because no stage has filled them yet.
            names = (column.name for column in columns_at(inventory.corpus.documents, lineage.snapshots[at]))
            files[frozenset(reads.intersection([*names, *CONTENT_NAMES]))].update(lineage.files[at])
    found = (inventory.scan(partial(_redacted_in, columns), own).values() for columns, own in files.items())
    return tuple(sorted({name for each in found for names in each for name in names}))


def _redacted_in(columns: frozenset[str], task: RecordFile) -> frozenset[str]:
    rows = read_file(task.file.path)
    found = columns.intersection(CONTENT_NAMES if pc.any(is_erased(rows)).as_py() else ())
    return found | {name for name in columns.intersection(rows.column_names) if is_blanked(rows, name)}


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
    return _ids(inventory, condition, refs)


def _distinct(inventory: Inventory, snapshots: Sequence[Snapshot], columns: Collection[str]) -> list[Snapshot]:
    """One of those that agree in the columns. Most stages change none of them, and reading the texts is slow."""
    files = [inventory.files[each.snapshot_id] for each in snapshots]
    digests = inventory.scan(partial(_digest, sorted({"id", *columns})), set().union(*files))
    return list({frozenset(map(digests.get, own)): each for own, each in zip(files, snapshots, strict=True)}.values())


def _digest(columns: Sequence[str], task: RecordFile) -> bytes:
    found = hashlib.sha256()
    for batch in read_file(task.file.path, columns).combine_chunks().to_batches():
        found.update(batch.serialize())
    return found.digest()


def _reads_text(condition: exp.Expr) -> bool:
    return not _reads(condition).isdisjoint(CONTENT_NAMES)


def _ids(inventory: Inventory, condition: exp.Expr, refs: Sequence[Ref | None]) -> set[str]:
    is_whole = condition.find(exp.Query, exp.Table) is not None
    tasks: dict[Hashable, tuple[str, Views]] = {}
    for ref in refs:
        own, bind = exp.paren(condition), partial(_bound, inventory.corpus, ref)
        compare_by_meaning(own, bind)
        bound, views = bind(own)
        tasks |= {tuple(each.items()): (bound, each) for each in ([views] if is_whole else _in_parts(views))}
    found = on_engine(inventory.engine, partial(_ids_in, None if is_whole else 1), tasks.values())
    return set().union(*found)


def _bound(corpus: CorpusTables, ref: Ref | None, condition: exp.Expr) -> tuple[str, Views]:
    # A text that was erased as unredacted is not a short text, nor one that lacks some word.
    has_text = f"content_id <> '{EMPTY_TEXT_ID}' OR raw_content_id = '{EMPTY_TEXT_ID}'"
    query = f"SELECT id FROM documents WHERE {to_sql(condition)} AND ({has_text if _reads_text(condition) else True})"
    bound, views, check = bind_query(corpus.connection, corpus, query, ref)
    # Over no rows, for its mistakes: only the driver can say in which version a missing column is.
    with run_bound(bound, _of_files(views, (), ()), check):
        return bound, views


def _in_parts(views: Views) -> Iterator[Views]:
    """Small shards share a query, since DuckDB takes a while to start."""
    rows, content = views["documents"]
    texts, shards = by_shard(content.files if content else ()), by_shard(rows.files)
    sizes = {shard: sum(file.size for file in (*own, *texts.get(shard, ()))) for shard, own in shards.items()}
    for part in by_running_size(sizes, _QUERY_BYTES):
        yield _of_files(views, *(tuple(f for shard in part for f in own.get(shard, ())) for own in (shards, texts)))


def _of_files(views: Views, files: tuple[ShardFile, ...], texts: tuple[ShardFile, ...]) -> Views:
    return {
        name: (replace(rows, files=files), content and replace(content, files=texts))
        for name, (rows, content) in views.items()
    }


def _ids_in(threads: int | None, task: tuple[str, Views]) -> list[str]:
    with run_bound(*task, threads=threads) as batches:
        return list(batches.read_all()["id"].to_pylist())

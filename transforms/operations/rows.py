"""The rows of a shard that a stage sees."""

from collections.abc import Iterable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from calve.tables.content import batches, chat_ids
from calve.tables.files import read_file
from calve.transforms.api.operation import Shard
from calve.transforms.operations.answers import compute
from calve.transforms.operations.query import Query


def seen_rows(shard: Shard, names: Iterable[str], rows: pa.Table | None = None) -> pa.Table:
    """The valid ones that its `where` picks, with at least `id`, `content_id` and those `names` that are stored."""
    where = shard.operation.where
    needed = {"id", "content_id", *names, *(where.reads if where else ())}
    if rows is None:  # An error in `where` names a document's source and origin.
        rows = read_file(shard.documents.path, sorted({*needed, "is_valid", *(["source", "origin"] if where else [])}))
    valid = rows.select([name for name in rows.column_names if name in needed]).filter(rows["is_valid"])
    return valid.filter(matches(shard, rows, valid, where.predicate, where.reads)) if where else valid


def matches(shard: Shard, rows: pa.Table, some: pa.Table, predicate: str, reads: Iterable[str]) -> pa.ChunkedArray:
    """For each of `some` of the shard's `rows`, whether the predicate is true of it."""
    stage, sql = shard.operation, f"SELECT id FROM documents WHERE {predicate}"
    keys = stage.where.keys if stage.where and stage.where.predicate == predicate else ()
    picker = Query(sql, keys, name=stage.name, lookups=stage.lookups, secrets=stage.secrets)
    picked = [
        compute(picker, batch, partial(locate, rows))["id"].combine_chunks()
        for batch in batches(some, shard.content, list(reads))
    ]
    return pc.is_in(some["id"], pa.chunked_array(picked, pa.string()))


def without_chats(shard: Shard, rows: pa.Table) -> pa.Table:
    return rows.filter(pc.invert(pc.is_in(rows["id"], chat_ids(rows, shard.content))))


def locate(rows: pa.Table, document_id: str) -> str:
    (row,) = rows.filter(pc.equal(rows["id"], document_id)).select(["source", "origin"]).to_pylist()
    return f"document {document_id} ({row['source']}: {row['origin']})"

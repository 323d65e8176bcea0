"""One stage on one shard: pick the rows that it sees, get its changes, and write the shard again."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from calve.jobs.tasks import rewrites
from calve.jobs.tasks.compute import as_changes, compute
from calve.jobs.tasks.duplicates import REPEATS_SCHEMA
from calve.jobs.tasks.receipts import Receipt
from calve.jobs.tasks.step import Query, Step, Target
from calve.tables.content import NewTexts, TextWriter, batches, chat_ids
from calve.tables.files import ShardFile, read_file, read_row_groups, write_shard_file
from calve.transforms.dedup import Dedup, Lines
from calve.transforms.derived import CHUNKED, derived_ids


@dataclass(frozen=True)
class ShardTask:
    step: Step
    documents: ShardFile
    content: tuple[ShardFile, ...]
    target: Target
    changes: ShardFile | None = None
    """For a global stage, this shard's slice of the result. None if the stage returned none of its rows."""


def locate(rows: pa.Table, document_id: str) -> str:
    (row,) = rows.filter(pc.equal(rows["id"], document_id)).select(["source", "origin"]).to_pylist()
    return f"document {document_id} ({row['source']}: {row['origin']})"


def run_shard(task: ShardTask) -> Receipt:
    step, target = task.step, task.target
    rows = read_file(task.documents.path)
    seen = seen_rows(task, rows)
    if isinstance(step.operation, Dedup) and isinstance(step.operation.signature, Lines):
        results = _without_repeats(task, seen, step.operation.signature, step.operation.reason)
    elif step.is_global:
        results = read_row_groups(task.changes.path) if task.changes else iter(())
    elif rewrites.is_per_message(step):
        given = batches(seen, task.content, list(dict.fromkeys([*step.reads, "structure"])))
        results = (rewrites.compute_per_message(step, batch, partial(locate, rows)) for batch in given)
    else:
        results = (compute(step, batch, partial(locate, rows)) for batch in batches(seen, task.content, step.reads))
    changes, texts = _store_texts(task, rows, results)
    if step.adds_rows:
        updated = _with_children(rows, changes, step.name, target.documents_schema)
    else:
        updated = apply_changes(rows, changes, step.name, target.documents_schema)
    file = write_shard_file(target.documents_folder, task.documents.shard, target.documents_schema, updated)
    dropped = Counter(updated["filter_reason"][: rows.num_rows].filter(rows["is_valid"]).drop_null().to_pylist())
    counts = pc.sum(rows["is_valid"]).as_py(), seen.num_rows
    added = updated.num_rows - rows.num_rows
    return Receipt([file], texts, *counts, dict(dropped), added=added)


def without_chats(rows: pa.Table, content: Sequence[ShardFile]) -> pa.Table:
    return rows.filter(pc.invert(pc.is_in(rows["id"], chat_ids(rows, content))))


def _without_repeats(task: ShardTask, seen: pa.Table, lines: Lines, reason: str) -> Iterator[pa.Table]:
    from calve.transforms.repeated_lines import cut_repeats

    repeats = read_file(task.changes.path) if task.changes else REPEATS_SCHEMA.empty_table()
    hashes, keepers = repeats["hash"].to_numpy(), repeats["keeper"].combine_chunks()
    for batch in batches(without_chats(seen, task.content), task.content, ["id", "text"]):
        yield as_changes(task.step, pa.table(cut_repeats(batch, lines, hashes, keepers, reason)))


def _with_children(rows: pa.Table, children: pa.Table | None, stage: str, schema: pa.Schema) -> pa.Table:
    """Each child starts as a copy of the parent whose `id` it has, and the parent is dropped in its favour."""
    if children is None or not children.num_rows:
        return apply_changes(rows, None, stage, schema)
    children = children.sort_by("id")  # Stable, so a parent's children stay in the order that numbers them.
    parents = children["id"]
    ids = pa.array(derived_ids(parents.to_pylist(), stage), pa.string())
    copies = rows.take(pc.index_in(parents, rows["id"]))
    for name, values in (("id", ids), ("parent_id", parents)):
        copies = copies.set_column(copies.column_names.index(name), name, values)
    replaced = pc.unique(parents)
    verdicts = pa.table({"id": replaced, "filter_reason": pa.repeat(CHUNKED, len(replaced))})
    own = children.set_column(children.column_names.index("id"), "id", ids)
    parts = apply_changes(rows, verdicts, stage, schema), apply_changes(copies, own, stage, schema)
    return pa.concat_tables(part.cast(schema) for part in parts)


def apply_changes(rows: pa.Table, changes: pa.Table | None, stage: str, schema: pa.Schema) -> pa.Table:
    """The stage contract: returned columns are written to the returned rows, and all else stays."""
    columns = {
        field.name: rows[field.name] if field.name in rows.column_names else pa.nulls(rows.num_rows, field.type)
        for field in schema
    }
    if changes is not None:
        positions = pc.index_in(rows["id"], changes["id"])
        for name in changes.drop_columns("id").column_names:
            new = changes[name].take(positions).cast(columns[name].type)
            # A NULL text leaves the text, and a NULL reason leaves the row valid.
            applies = new.is_valid() if name in ("content_id", "filter_reason") else positions.is_valid()
            columns[name] = pc.if_else(applies, new, columns[name])
            if name == "filter_reason":
                columns["is_valid"] = pc.and_not(columns["is_valid"], applies)
                columns["filter_stage"] = pc.if_else(applies, stage, columns["filter_stage"])
    return pa.table(columns)


def seen_rows(task: ShardTask, rows: pa.Table) -> pa.Table:
    step, where = task.step, task.step.where
    needed = {"content_id", *step.reads, *(where.reads if where else ())}
    valid = rows.select([name for name in rows.column_names if name in needed]).filter(rows["is_valid"])
    if where is None:
        return valid
    picker = replace(step, operation=Query(f"SELECT id FROM documents WHERE {where.predicate}"), writes=())
    picked = [
        compute(replace(picker, is_global=False), batch, partial(locate, rows))["id"].combine_chunks()
        for batch in batches(valid, task.content, where.reads)
    ]
    return valid.filter(pc.is_in(valid["id"], pa.chunked_array(picked, pa.string())))


def _store_texts(
    task: ShardTask, rows: pa.Table, results: Iterable[pa.Table]
) -> tuple[pa.Table | None, list[NewTexts]]:
    """Gathers the results, with each `text` moved to a content file and its `content_id` left in its place."""
    step, target = task.step, task.target
    if not rewrites.rewrites(step):
        return _concat(results), []
    chats = chat_ids(rows, task.content)
    with TextWriter(target.content_folder, task.documents.shard, target.content_schema, task.content) as writer:
        changes = _concat(rewrites.store(step, result, writer, chats, partial(locate, rows)) for result in results)
    return changes, [writer.new_texts()]


def _concat(tables: Iterable[pa.Table]) -> pa.Table | None:
    gathered = list(tables)
    return pa.concat_tables(gathered) if gathered else None

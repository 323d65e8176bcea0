"""One stage on one shard: pick the rows that it sees, get its changes, and write the shard again."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.storage import fingerprint
from calve.jobs.tasks import rewrites
from calve.jobs.tasks.changes import apply_changes, with_chunks, with_synthetic, without_orphans
from calve.jobs.tasks.compute import as_changes, compute
from calve.jobs.tasks.model_results import changes_from, count_errors
from calve.jobs.tasks.step import Query, Step, WriteTarget
from calve.tables.content import NewTexts, TextWriter, batches, chat_ids
from calve.tables.derived_ids import SYNTHETIC_MODEL
from calve.tables.files import ShardFile, conformed, read_file, read_row_groups, write_shard_file
from calve.tables.receipts import Receipt
from calve.transforms.api.models import Inference
from calve.transforms.dedup.methods import Dedup, Lines
from calve.transforms.dedup.queries import REPEATS_SCHEMA
from calve.transforms.selection.importance import WEIGHT, Importance, weigh


@dataclass(frozen=True)
class ShardTask:
    step: Step
    documents: ShardFile
    content: tuple[ShardFile, ...]
    target: WriteTarget
    changes: ShardFile | None = None
    """For a global stage, this shard's slice of the result. None if the stage returned none of its rows."""

    def key(self, definition_id: str) -> str:
        changes = self.changes and self.changes.digest
        return fingerprint(definition_id, self.documents.digest, changes, self.target.field_ids)


def shard_tasks(
    step: Step, files: Iterable[ShardFile], content: Mapping[int, tuple[ShardFile, ...]], target: WriteTarget
) -> list[ShardTask]:
    return [ShardTask(step, file, content.get(file.shard, ()), target) for file in files]


def locate(rows: pa.Table, document_id: str) -> str:
    (row,) = rows.filter(pc.equal(rows["id"], document_id)).select(["source", "origin"]).to_pylist()
    return f"document {document_id} ({row['source']}: {row['origin']})"


def transform_shard(task: ShardTask, rows: pa.Table) -> tuple[Receipt, pa.Table]:
    """Takes the rows of the task's file, and gives those of the new one."""
    step, schema = task.step, task.target.documents_schema
    seen = seen_rows(task, rows)
    results = _results(task, rows, seen)
    if step.spares_originals:
        synthetic = rows["id"].filter(rows[SYNTHETIC_MODEL].is_valid()).combine_chunks()
        results = (each.filter(pc.is_in(each["id"], synthetic)) for each in results)
    changes, texts = _store_texts(task, rows, results)
    errors = step.operation.error_column if isinstance(step.operation, Inference) else None
    if not step.adds_rows:
        updated = without_orphans(rows, apply_changes(rows, changes, step.name, schema), step.name, schema)
    elif errors:
        updated = with_synthetic(rows, changes, errors, step.name, schema)
    else:
        updated = with_chunks(rows, changes, step.name, schema)
    if (changes is None or not changes.num_rows) and rows.schema.equals(schema, check_metadata=True):
        file = task.documents
    else:
        updated = conformed(updated, schema)
        file = write_shard_file(task.target.documents_folder, task.documents.shard, schema, updated)
    dropped = Counter(updated["filter_reason"][: rows.num_rows].filter(rows["is_valid"]).drop_null().to_pylist())
    stillborn = updated["filter_reason"][rows.num_rows :].drop_null().to_pylist()
    notes = Counter(f"new documents dropped at once: {reason}" for reason in stillborn)
    if errors and changes:
        notes.update(count_errors(pc.count(changes[errors]).as_py(), task.changes))
    counts = pc.sum(rows["is_valid"]).as_py(), seen.num_rows
    added = updated.num_rows - rows.num_rows - len(stillborn)
    return Receipt([file], texts, *counts, dict(dropped), dict(+notes), added=added), updated


def _results(task: ShardTask, rows: pa.Table, seen: pa.Table) -> Iterator[pa.Table]:
    step, operation = task.step, task.step.operation
    if isinstance(operation, Dedup) and isinstance(operation.signature, Lines):
        return _without_repeats(task, seen, operation.signature, operation.reason)
    if isinstance(operation, Inference) and operation.rows:
        return changes_from(step, operation, task.changes, seen, task.content)
    if isinstance(operation, Importance):
        return _weights(task, seen, operation)
    if step.is_global:
        return read_row_groups(task.changes.path) if task.changes else iter(())
    if rewrites.is_per_message(step):
        given = batches(seen, task.content, list(dict.fromkeys([*step.reads, "structure"])))
        return (rewrites.compute_per_message(step, batch, partial(locate, rows)) for batch in given)
    names = [*step.reads, *(column.name for column in step.edits)]
    step = replace(step, writes=(*step.writes, *step.edits))
    return (compute(step, batch, partial(locate, rows)) for batch in batches(seen, task.content, names))


def _weights(task: ShardTask, seen: pa.Table, method: Importance) -> Iterator[pa.Table]:
    assert task.changes is not None
    counts = read_file(task.changes.path)
    for batch in batches(seen, task.content, ["id", "text"]):
        yield pa.table({"id": batch["id"], WEIGHT.name: weigh(batch["text"], counts, method)})


def without_chats(rows: pa.Table, content: Sequence[ShardFile]) -> pa.Table:
    return rows.filter(pc.invert(pc.is_in(rows["id"], chat_ids(rows, content))))


def _without_repeats(task: ShardTask, seen: pa.Table, lines: Lines, reason: str) -> Iterator[pa.Table]:
    from calve.transforms.dedup.repeated_lines import cut_repeats

    repeats = read_file(task.changes.path) if task.changes else REPEATS_SCHEMA.empty_table()
    hashes, keepers = repeats["hash"].to_numpy(), repeats["keeper"].combine_chunks()
    for batch in batches(without_chats(seen, task.content), task.content, ["id", "text"]):
        yield as_changes(task.step, pa.table(cut_repeats(batch, lines, hashes, keepers, reason)))


def seen_rows(task: ShardTask, rows: pa.Table) -> pa.Table:
    step, where = task.step, task.step.where
    needed = {"content_id", *step.reads, *(column.name for column in step.edits), *(where.reads if where else ())}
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

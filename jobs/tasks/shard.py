"""One stage on one shard: pick the rows that it sees, get its answers, and write the shard again."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from calve.jobs.tasks import rewrites
from calve.tables.columns import ERRORS, LASTING_ERRORS
from calve.tables.content import NewTexts, TextWriter, batches, chat_ids
from calve.tables.derived_ids import DROPPED_AT_ONCE, SYNTHETIC_MODEL
from calve.tables.files import ShardFile, read_file, widened, write_shard_file
from calve.tables.receipts import TEXT_NOTES, Receipt
from calve.transforms.api.operation import Shard
from calve.transforms.operations.answers import compute
from calve.transforms.operations.changes import apply_answers, check_ids
from calve.transforms.operations.rows import locate, seen_rows


def transform_shard(shard: Shard, rows: pa.Table) -> tuple[Receipt, pa.Table]:
    """Takes the rows of the shard's file, and gives those of the new one."""
    operation, target, own = shard.operation, shard.target, shard.target.documents_schema
    seen = seen_rows(shard, [*operation.reads, *(column.name for column in operation.edits)], rows)
    results = operation.apply(shard, seen) if operation.is_global else _batch_by_batch(shard, rows, seen)
    sizes: dict[str, int] = {}
    answers, texts = _store_texts(shard, rows, results, sizes)
    if answers is not None and operation.is_global:
        check_ids(operation, answers["id"], seen["id"])
    # A file keeps its columns if it can. Then the same change gives the same file, whatever the job's later stages are.
    file, updated = shard.documents, rows if _has_all(rows.schema, own) else widened(rows, target.wide_schema)
    if answers:
        updated = widened(apply_answers(operation, updated.select(own.names), answers), updated.schema)
    if updated is not rows and not updated.equals(rows, check_metadata=True):
        file = write_shard_file(target.documents_folder, file.shard, updated.schema, updated)
    dropped = Counter(updated["filter_reason"][: rows.num_rows].filter(rows["is_valid"]).drop_null().to_pylist())
    stillborn = updated["filter_reason"][rows.num_rows :].drop_null().to_pylist()
    notes = Counter(DROPPED_AT_ONCE + reason for reason in stillborn)
    if operation.error_column and answers:
        notes.update(_count_errors(pc.count(answers[operation.error_column]).as_py(), shard.slice))
    if answers:
        notes.update({note: answers[column].null_count for column, note in operation.null_notes.items()})
    counts = pc.sum(rows["is_valid"]).as_py(), seen.num_rows
    added = updated.num_rows - rows.num_rows - len(stillborn)
    if rewrites.rewrites(operation) and not operation.adds_rows:
        measures = counts[0], *rewrites.text_bytes(rows, updated, shard.content, sizes)
        notes.update(dict(zip(TEXT_NOTES, measures, strict=True)))
    return Receipt([file], texts, *counts, dict(dropped), dict(+notes), added=added), updated


def _has_all(stored: pa.Schema, wanted: pa.Schema) -> bool:
    fields = {field.name: field for field in stored}
    return all(field.name in fields and field.equals(fields[field.name], check_metadata=True) for field in wanted)


def _batch_by_batch(shard: Shard, rows: pa.Table, seen: pa.Table) -> Iterator[pa.Table]:
    operation, find = shard.operation, partial(locate, rows)
    if rewrites.is_per_message(operation):
        given = batches(seen, shard.content, list(dict.fromkeys([*operation.reads, "structure"])))
        return (rewrites.compute_per_message(operation, batch, find) for batch in given)
    names = [*operation.reads, *(column.name for column in operation.edits)]
    operation = replace(operation, writes=(*operation.writes, *operation.edits))
    return (compute(operation, batch, find) for batch in batches(seen, shard.content, names))


def _store_texts(
    shard: Shard, rows: pa.Table, results: Iterable[pa.Table], sizes: dict[str, int]
) -> tuple[pa.Table | None, list[NewTexts]]:
    """Gathers the results, with each `text` moved to a content file and its `content_id` left in its place."""
    operation, target = shard.operation, shard.target
    if operation.spares_originals:
        synthetic = rows["id"].filter(rows[SYNTHETIC_MODEL].is_valid()).combine_chunks()
        results = (each.filter(pc.is_in(each["id"], synthetic)) for each in results)
    if not rewrites.rewrites(operation):
        return _concat(results), []
    chats, find = chat_ids(rows, shard.content), partial(locate, rows)
    with TextWriter(target.content_folder, shard.documents.shard, target.content_schema, shard.content) as writer:
        answers = _concat(rewrites.store(operation, result, writer, chats, find, sizes) for result in results)
    return answers, [writer.new_texts()]


def _concat(tables: Iterable[pa.Table]) -> pa.Table | None:
    gathered = list(tables)
    return pa.concat_tables(gathered) if gathered else None


def _count_errors(errors: int, results: ShardFile | None) -> dict[str, int]:
    """A stage's notes on so many errors. The slices of a stage that decides say nothing of their kind."""
    lasting = 0
    if errors and results and "is_lasting" in (rows := read_file(results.path)).column_names:
        lasting = rows.filter(pc.and_(rows["is_lasting"], rows["error"].is_valid())).num_rows
    return {ERRORS: errors - lasting, LASTING_ERRORS: lasting}

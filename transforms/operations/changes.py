"""The stage contract: which ids a stage may answer for, and how its answers change a shard's rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.quoting import quoted
from calve.tables.derived_ids import CHUNKED, PARENT_DROPPED, SYNTHETIC_MODEL, derived_ids
from calve.transforms.api.operation import Operation


def check_ids(operation: Operation, returned: pa.ChunkedArray, given: pa.ChunkedArray) -> None:
    positions = pc.index_in(returned, given)
    if positions.null_count:
        stranger = quoted(repr(returned.filter(positions.is_null())[0].as_py()))
        raise operation.error(f"returned the id {stranger}, which is not one of the documents that it was given.")
    counts = np.bincount(positions.to_numpy(), minlength=1)
    if counts.max() > 1 and not operation.adds_rows:
        twice = given[int(counts.argmax())].as_py()
        raise operation.error(f"returned document {twice} more than once. Does a join match it several times?")


def apply_answers(operation: Operation, rows: pa.Table, answers: pa.Table) -> pa.Table:
    """The shard after the stage. Documents that the stage adds come last."""
    stage, errors = operation.name, operation.error_column
    if not operation.adds_rows:
        return _without_orphans(rows, _updated(rows, answers, stage), stage)
    if not operation.keeps_parents:
        of_parents = _dropping(pc.unique(answers["id"]), CHUNKED)
    elif errors:  # A row with an error is no child, but the parent's own.
        of_parents = answers.filter(answers[errors].is_valid()).select(["id", errors])
        answers = answers.filter(answers[errors].is_null())
    else:
        of_parents = None
    parts = _updated(rows, of_parents, stage), _children(rows, answers, stage)
    return pa.concat_tables(part.cast(rows.schema) for part in parts)


def _updated(rows: pa.Table, changes: pa.Table | None, stage: str) -> pa.Table:
    """Returned columns are written to the returned rows, and all else stays."""
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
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


def _children(rows: pa.Table, children: pa.Table, stage: str) -> pa.Table:
    """Each child starts as a copy of the parent whose `id` it has."""
    children = children.sort_by("id")  # Stable, so a parent's children stay in the order that numbers them.
    parents = children["id"]
    ids = pa.array(derived_ids(parents.to_pylist(), stage), pa.string())
    copies = rows.take(pc.index_in(parents, rows["id"]))
    for name, values in (("id", ids), ("parent_id", parents)):
        copies = copies.set_column(copies.column_names.index(name), name, values)
    return _updated(copies, children.set_column(children.column_names.index("id"), "id", ids), stage)


def _without_orphans(before: pa.Table, after: pa.Table, stage: str) -> pa.Table:
    """Drops whatever descends from a document that the stage dropped. Only synthetic texts have a valid ancestor."""
    if SYNTHETIC_MODEL not in before.column_names:
        return after
    gone = after.filter(pc.and_(before["is_valid"], pc.invert(after["is_valid"])))
    while (gone := after.filter(pc.is_in(after["parent_id"], gone["id"].combine_chunks()))).num_rows:
        after = _updated(after, _dropping(gone["id"].filter(gone["is_valid"]), PARENT_DROPPED), stage)
    return after


def _dropping(ids: pa.Array | pa.ChunkedArray, reason: str) -> pa.Table:
    return pa.table({"id": ids, "filter_reason": pa.repeat(reason, len(ids))})

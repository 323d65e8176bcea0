"""Applies what a stage returned to a shard's rows."""

import pyarrow as pa
import pyarrow.compute as pc

from calve.tables.derived_ids import CHUNKED, PARENT_DROPPED, SYNTHETIC_MODEL, derived_ids


def apply_changes(rows: pa.Table, changes: pa.Table | None, stage: str, schema: pa.Schema) -> pa.Table:
    """The stage contract: returned columns are written to the returned rows, and all else stays."""
    given = dict(zip(rows.column_names, rows.columns, strict=True))
    columns = {f.name: given[f.name] if f.name in given else pa.nulls(rows.num_rows, f.type) for f in schema}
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


def with_chunks(rows: pa.Table, chunks: pa.Table | None, stage: str, schema: pa.Schema) -> pa.Table:
    """Each parent is dropped in favour of its chunks."""
    if chunks is None:
        return apply_changes(rows, None, stage, schema)
    replaced = pc.unique(chunks["id"])
    verdicts = pa.table({"id": replaced, "filter_reason": pa.repeat(CHUNKED, len(replaced))})
    return _with_children(rows, verdicts, chunks, stage, schema)


def with_synthetic(rows: pa.Table, written: pa.Table | None, errors: str, stage: str, schema: pa.Schema) -> pa.Table:
    """The parents stay. A row with a value in the column `errors` is no child, but the parent's own error."""
    if written is None:
        return apply_changes(rows, None, stage, schema)
    failed = written.filter(written[errors].is_valid()).select(["id", errors])
    return _with_children(rows, failed, written.filter(written[errors].is_null()), stage, schema)


def _with_children(rows: pa.Table, changes: pa.Table, children: pa.Table, stage: str, schema: pa.Schema) -> pa.Table:
    """Each child starts as a copy of the parent whose `id` it has."""
    children = children.sort_by("id")  # Stable, so a parent's children stay in the order that numbers them.
    parents = children["id"]
    ids = pa.array(derived_ids(parents.to_pylist(), stage), pa.string())
    copies = rows.take(pc.index_in(parents, rows["id"]))
    for name, values in (("id", ids), ("parent_id", parents)):
        copies = copies.set_column(copies.column_names.index(name), name, values)
    own = children.set_column(children.column_names.index("id"), "id", ids)
    parts = apply_changes(rows, changes, stage, schema), apply_changes(copies, own, stage, schema)
    return pa.concat_tables(part.cast(schema) for part in parts)


def without_orphans(before: pa.Table, after: pa.Table, stage: str, schema: pa.Schema) -> pa.Table:
    """Drops whatever descends from a document that the stage dropped. Only synthetic texts have a valid ancestor."""
    if SYNTHETIC_MODEL not in before.column_names:
        return after
    gone = after.filter(pc.and_(before["is_valid"], pc.invert(after["is_valid"])))
    while (gone := after.filter(pc.is_in(after["parent_id"], gone["id"].combine_chunks()))).num_rows:
        orphans = gone["id"].filter(gone["is_valid"])
        verdicts = pa.table({"id": orphans, "filter_reason": pa.repeat(PARENT_DROPPED, len(orphans))})
        after = apply_changes(after, verdicts, stage, schema)
    return after

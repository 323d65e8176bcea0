"""A model's outputs as a stage's changes."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from calve.jobs.tasks.compute import changes_schema
from calve.jobs.tasks.step import Step
from calve.tables.columns import ERRORS, LASTING_ERRORS
from calve.tables.content import batches
from calve.tables.files import ShardFile, read_file, read_row_groups
from calve.transforms.api.models import Inference, Item, Output


def changes_from(
    step: Step, inference: Inference, results: ShardFile | None, seen: pa.Table, content: Sequence[ShardFile]
) -> Iterator[pa.Table]:
    """A document with an error gets that, and NULL for the rest."""
    assert inference.rows is not None

    def fields(ids: Sequence[str]) -> Iterator[Item]:
        reads, own = inference.model.reads, seen.filter(pc.is_in(seen["id"], pa.array(ids, pa.string())))
        for batch in batches(own, content, list(dict.fromkeys(["id", *reads]))) if ids else ():
            yield from (Item(row["id"], {name: row[name] for name in reads}) for row in batch.to_pylist())

    for group in read_row_groups(results.path) if results else ():
        found = group.to_pylist()
        outputs: Sequence[Output] = [
            Output(each["id"], json.loads(each["output"]), each["vector"]) for each in found if each["error"] is None
        ]
        reviewed = iter(inference.review(outputs, fields) if inference.review else outputs)
        rows: list[dict[str, Any]] = []
        for each in found:
            if each["error"] is not None:
                rows.append({"id": each["id"], inference.error_column: each["error"]})
            else:
                rows += ({**row, "id": each["id"]} for row in inference.rows(next(reviewed)))
        yield pa.Table.from_pylist(rows, changes_schema(step))


def count_errors(errors: int, results: ShardFile | None) -> dict[str, int]:
    """A stage's notes on so many errors. The changes of a stage that decides say nothing of their kind."""
    lasting = 0
    if errors and results and "is_lasting" in (rows := read_file(results.path)).column_names:
        lasting = rows.filter(pc.and_(rows["is_lasting"], rows["error"].is_valid())).num_rows
    return {ERRORS: errors - lasting, LASTING_ERRORS: lasting}

"""A model's outputs as a stage's changes."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from calve.jobs.tasks.compute import changes_schema
from calve.jobs.tasks.step import Step
from calve.tables.files import ShardFile, read_row_groups
from calve.transforms.models.contract import Inference, Output


def changes_from(step: Step, inference: Inference, results: ShardFile | None) -> Iterator[pa.Table]:
    """A document with an error gets that, and NULL for the rest."""
    assert inference.rows is not None
    for group in read_row_groups(results.path) if results else ():
        rows: list[dict[str, Any]] = []
        for each in group.to_pylist():
            if each["error"] is not None:
                rows.append({"id": each["id"], inference.error_column: each["error"]})
            else:
                output = Output(each["id"], json.loads(each["output"]), each["vector"])
                rows += ({**row, "id": each["id"]} for row in inference.rows(output))
        yield pa.Table.from_pylist(rows, changes_schema(step))

"""What each document would give a model."""

import pyarrow as pa

from calve.catalog.storage import fingerprint
from calve.tables.columns import CONTENT_NAMES
from calve.tables.files import ShardWriter
from calve.tables.json_text import to_json
from calve.tables.receipts import Receipt
from calve.transforms.api.models import Model
from calve.transforms.api.operation import Shard
from calve.transforms.operations.rows import seen_rows

INPUTS_SCHEMA = pa.schema([("shard", pa.int64()), ("id", pa.string()), ("input_id", pa.string())])
ERRORS_SCHEMA = pa.schema([("input_id", pa.string()), ("error", pa.string())])


def input_ids(model: Model, task: Shard) -> pa.Table:
    """Of the rows that the stage sees. No text is read, since `content_id` stands for it."""
    reads = model.reads
    seen = seen_rows(task, reads)
    keys = seen["content_id"]
    if others := [name for name in reads if name not in CONTENT_NAMES]:
        rows = seen.select([*others, *(["content_id"] if len(others) < len(reads) else [])]).to_pylist()
        keys = pa.array([fingerprint(to_json(row)) for row in rows], pa.string())
    return pa.table([pa.repeat(task.documents.shard, seen.num_rows), seen["id"], keys], schema=INPUTS_SCHEMA)


def list_inputs(model: Model, task: Shard) -> Receipt:
    with ShardWriter(task.target.work_folder / "inputs", task.documents.shard, INPUTS_SCHEMA) as writer:
        writer.write(input_ids(model, task))
    return Receipt([writer.file] if writer.file else [])

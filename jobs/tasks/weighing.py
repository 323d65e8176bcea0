"""The tasks that fit DSIR: each shard's counts of features, and their sums."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.storage import StoredPath
from calve.jobs.tasks.shard import ShardTask, seen_rows
from calve.jobs.tasks.step import Where
from calve.tables.content import batches
from calve.tables.files import ShardFile, read_file, write_shard_file
from calve.tables.receipts import Receipt
from calve.transforms.selection.importance import COUNTS_SCHEMA, Importance, count_features


@dataclass(frozen=True)
class SumTask:
    files: Sequence[ShardFile]
    folder: StoredPath


def count_shard(task: ShardTask) -> Receipt:
    """`documents_seen` counts those of the target."""
    step, method = task.step, task.step.operation
    assert isinstance(method, Importance)
    rows = read_file(task.documents.path)
    seen = seen_rows(task, rows)
    target = seen_rows(replace(task, step=replace(step, where=Where(method.target, step.reads))), rows)
    is_target = pc.is_in(seen["id"], target["id"].combine_chunks())
    sides = [seen.filter(is_target), seen.filter(pc.invert(is_target))]
    counts = [np.zeros(method.buckets, np.int64) for _ in sides]
    for side, total in zip(sides, counts, strict=True):
        for batch in batches(side, task.content, ["id", "text"]):
            total += count_features(batch["text"], method.buckets)
    table = pa.table([np.arange(method.buckets), *counts], schema=COUNTS_SCHEMA)
    file = write_shard_file(task.target.work_folder / "counts", task.documents.shard, COUNTS_SCHEMA, table)
    return Receipt([file], documents_in=seen.num_rows, documents_seen=sides[0].num_rows)


def sum_counts(task: SumTask) -> Receipt:
    total = read_file(task.files[0].path)
    for rows in (read_file(file.path) for file in task.files[1:]):
        sums = (pc.add(total[name], rows[name]) for name in ("inside", "outside"))
        total = pa.table([total["bucket"], *sums], schema=COUNTS_SCHEMA)
    return Receipt([write_shard_file(task.folder, 0, COUNTS_SCHEMA, total)])

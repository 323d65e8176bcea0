"""Takes one shard through neighbouring row-local stages while its rows and texts are in memory.

Each stage leaves the file and the receipt that it would have left alone. So the driver finds that work done when the
stage's turn comes, and commits its snapshot as ever.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa

from calve.catalog.errors import CalveError
from calve.jobs.tasks.shard import transform_shard
from calve.tables import receipts
from calve.tables.content import holding_texts
from calve.tables.files import read_file
from calve.tables.receipts import Effort, Receipt
from calve.tables.write_target import WriteTarget
from calve.transforms.api.operation import Operation, Shard


@dataclass(frozen=True)
class Link:
    definition_id: str
    operation: Operation
    target: WriteTarget


@dataclass(frozen=True)
class Chain:
    first: Shard
    links: tuple[Link, ...]
    """The last may be one that only warms a cache."""


def run_chain(chain: Chain) -> Receipt:
    """The first stage's receipt, with every stage's effort."""
    with holding_texts():
        started = time.monotonic()
        receipt, rows = transform_shard(chain.first, read_file(chain.first.documents.path))
        efforts = {chain.first.operation.name: Effort(time.monotonic() - started, receipt.documents_seen)}
        # A stage that fails here does so again in its turn, once those before it are committed.
        with suppress(CalveError):
            efforts.update(_follow(chain, receipt, rows))
    pa.default_memory_pool().release_unused()  # Or an idle worker would keep it while another decides a dedup.
    return replace(receipt, efforts=efforts)


def _follow(chain: Chain, receipt: Receipt, rows: pa.Table) -> Iterator[tuple[str, Effort]]:
    content = chain.first.content
    for link in chain.links:
        started = time.monotonic()
        content += tuple(texts.file for texts in receipt.texts if texts.file)
        task = Shard(link.operation, receipt.files[0], content, link.target)
        if link.operation.chaining == "warms":
            link.operation.warm(task, rows)
            yield link.operation.name, Effort(time.monotonic() - started, 0)
            return
        work, key = link.target.work_folder, task.key(link.definition_id)
        if receipts.find(work, key, {task.documents.shard: content}):
            return
        receipt, rows = transform_shard(task, rows)
        receipts.save(work, key, receipt)
        yield link.operation.name, Effort(time.monotonic() - started, receipt.documents_seen)

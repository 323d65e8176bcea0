"""A shard's part in a stage that compares documents: how they are numbered, ranked and answered for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calve.sql.duck import session
from calve.tables.batching import Numbers
from calve.tables.columns import CONTENT_NAMES
from calve.tables.content import batches
from calve.tables.files import ShardFile, read_file
from calve.transforms.api.context import Planner
from calve.transforms.api.exchange import Exchange, Rows, Side, Source
from calve.transforms.api.operation import SLICES, Operation, Shard
from calve.transforms.dedup.methods import CLUSTER_SIZE, By
from calve.transforms.operations.rows import seen_rows

RANK = pa.field("calve_rank", pa.binary())
ROW_BYTES = 200
"""Of a row with an id, a key and a rank."""
_ROW_BITS = 32
_COMPRESSION = 3
_Operation = TypeVar("_Operation", bound=Operation)


@dataclass(frozen=True)
class Roster:
    """A *node* is one number for a document: the shard's position, and the document's row in the file."""

    position: int
    shard: Shard
    file: ShardFile | None = None
    """It has an `id` for some of the documents, with the `mark` before it."""
    mark: str = ""

    def read(self, schema: pa.Schema) -> pa.Table:
        return read_file(self.file.path, schema.names) if self.file else schema.empty_table()

    def nodes(self, rows: Numbers) -> Numbers:
        return (self.position << _ROW_BITS) + rows

    def ids(self) -> pa.ChunkedArray:
        return self.read(pa.schema([("id", pa.string())]))["id"]

    def texts(self, nodes: Numbers) -> Iterator[pa.Table]:
        """`node` and `text`, in any order."""
        if len(nodes):
            ids = pc.utf8_slice_codeunits(self.ids().take(row_of(nodes)), len(self.mark))
            stored = read_file(self.shard.documents.path, ["id", "content_id"])
            rows = stored.take(pc.index_in(ids, stored["id"])).append_column("node", pa.array(nodes))
            yield from (each.drop_columns("id") for each in batches(rows, self.shard.content, ["id", "node", "text"]))

    @property
    def text_bytes(self) -> int:
        return _COMPRESSION * sum(file.size for file in self.shard.content)

    @property
    def size(self) -> int:
        """The bytes that it takes to go through the documents that the stage sees."""
        operation = self.shard.operation
        reads = {*operation.reads, *(operation.where.reads if operation.where else ())}
        return ROW_BYTES * self.shard.documents.rows + self.text_bytes * bool(reads & {*CONTENT_NAMES})


def ranking(operation: _Operation, planner: Planner, by: By) -> _Operation:
    """The operation with its `prefer` and `by` compiled."""
    counted = [CLUSTER_SIZE.name] if CLUSTER_SIZE.name in planner.documents.names else []
    return replace(
        operation,
        prefer=planner.ordering("prefer", operation.prefer),
        grouping=planner.grouping("by", by) if by else None,
        reads=(*operation.reads, *counted),
    )


def copies(operation: Operation) -> str:
    """The SQL of how many documents one stands for."""
    return f"coalesce({CLUSTER_SIZE.name}, 1)" if CLUSTER_SIZE.name in operation.reads else "1::BIGINT"


def group(operation: Operation) -> str:
    return operation.grouping.sql if operation.grouping else "0::UBIGINT"


def groups_of(shard: Shard, seen: pa.Table) -> Numbers:
    """The number of each row's group. A hash that is XORed with it can equal only those of the same group."""
    if not (grouping := shard.operation.grouping) or not seen.num_rows:
        return np.zeros(seen.num_rows, np.uint64)
    found = pa.concat_tables(selected(shard, seen, f"id, {grouping.sql}", grouping.reads))
    return np.asarray(found[1].take(pc.index_in(seen["id"], found["id"])).to_numpy())


def position_of(nodes: Numbers) -> Numbers:
    return nodes >> _ROW_BITS


def by_node(rows: pa.Table) -> Numbers:
    return position_of(rows["node"].to_numpy())


def row_of(nodes: Numbers) -> Numbers:
    return nodes & ((1 << _ROW_BITS) - 1)


def seen_with(shard: Shard, more: pa.Table | None = None) -> pa.Table:
    """The rows that the stage sees. With `more`, only those whose `id` is in that, and with its other columns."""
    seen = seen_rows(shard, shard.operation.reads)
    if more is None:
        return seen
    seen = seen.take(pc.index_in(more["id"], seen["id"]))
    others = more.drop_columns("id")
    return pa.table([*seen.columns, *others.columns], [*seen.column_names, *others.column_names])


def selected(
    shard: Shard, rows: pa.Table, columns: str, reads: Sequence[str] | None = None, then: str = "SELECT *"
) -> Iterator[pa.Table]:
    """SQL `columns` of some rows of `seen_with`, in batches. `reads` can spare it the text that the stage reads.

    `then` is a query of each batch's columns, with no FROM.
    """
    operation = shard.operation
    names = [*rows.column_names, *(operation.reads if reads is None else reads)]
    for batch in batches(rows, shard.content, list(dict.fromkeys(names))):
        with session({**operation.lookups, "documents": batch}) as database:
            yield database.sql(f"FROM (SELECT {columns} FROM documents) {then}").to_arrow_table()


def from_each(rosters: Sequence[Roster], source: Callable[[Roster], Rows]) -> list[Source]:
    return [partial(source, roster) for roster in rosters]


def to_slices(rosters: Sequence[Roster], receiver: Callable[..., Rows], schema: pa.Schema, **sides: Side) -> Exchange:
    """A stage's last exchange. The receiver gets a shard's roster, and the rows that have its position."""
    own = [roster for roster in rosters if not roster.mark]
    receivers = {roster.shard.documents.shard: partial(receiver, roster) for roster in own}
    return Exchange("verdicts", sides, receivers, schema, sum(roster.size for roster in own), SLICES)

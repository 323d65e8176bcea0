"""How work on the whole corpus is written once for every engine: rows are sent by a key, and met by a function.

The engine moves the rows. What a receiver gets is all the rows of its keys, in any order, so whatever is kept of its
result must be sorted.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from calve.tables.batching import Numbers
from calve.tables.files import ShardFile, read_row_groups

PART_BYTES = 64 << 20
_MANY_PARTS, _GROWTH = 1024, 4
POSITION = pa.field("position", pa.int32())
"""The key by which rows go to a shard's own receiver."""

Rows = Iterable[pa.Table]
Source = Callable[[], Rows]
Receiver = Callable[..., Rows]
"""It is called with a table for each side, by name."""


@dataclass(frozen=True)
class Side:
    """Rows of one kind. Many rows with one key meet in one task, so a source should combine its own first."""

    schema: pa.Schema
    sources: Sequence[Source]
    key: str | Callable[[pa.Table], Numbers]
    """A number, or the hash of a text, modulo the number of receivers is the place of the row's receiver."""


@dataclass(frozen=True)
class Exchange:
    label: str
    sides: Mapping[str, Side]
    receivers: Mapping[int, Receiver]
    """Each that gives any rows makes a file, whose `shard` is its number here."""
    schema: pa.Schema
    size: int
    """About how many bytes the sources and the receivers go through. It decides how many tasks share them."""
    folder: str | None = None
    """The work folder in which the files stay. Without one, they are gone when the stage ends."""
    tally: Callable[[pa.Table], Mapping[str, int]] | None = None
    """Counts things in the rows that are written. The sums are the result's notes."""


def parts_for(size: int) -> int:
    """Parts grow once they are many, since every task that sends has a parcel for each."""
    return max(1, min(-(-size // PART_BYTES), max(_MANY_PARTS, size // PART_BYTES // _GROWTH)))


def spread(receiver: Receiver, size: int) -> dict[int, Receiver]:
    """Enough of one receiver for so many bytes of rows."""
    return dict.fromkeys(range(parts_for(size)), receiver)


def stored(schema: pa.Schema, files: Iterable[ShardFile], key: str | Callable[[pa.Table], Numbers]) -> Side:
    return Side(schema, [partial(read_row_groups, file.path) for file in files], key)


def rows_in(files: Iterable[ShardFile | None]) -> int:
    return sum(file.rows for file in files if file)

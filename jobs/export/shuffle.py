"""Puts an export's documents in the order of a hash, by an exchange in which each receiver sorts one range of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.errors import CalveError
from calve.jobs.export.spill import Spill, fetch_stored
from calve.sql.duck import queried
from calve.tables.files import read_file
from calve.transforms.api.exchange import Exchange, Side

FACT_BYTES = 100
"""About what a document weighs on the way, apart from its sample."""
_PLACE = pa.field("#place", pa.int32())
_SORT_KEYS = pa.schema([("#fraction", pa.float64()), ("#key", pa.string())])


@dataclass(frozen=True)
class Rank:
    """SQL over the sizes. Rows go by `fraction`, which is spread evenly from 0 to 1, and then by `key`."""

    key: str
    fraction: str = "hash_fraction(key, {seed})"


# Not by the shuffle's hash, or what is drawn from a large group would all come first.
FOR_THE_DRAW = Rank("'draw:' || id")
# A mix's repeat is shuffled as if it were another document.
FOR_THE_SHARDS = Rank("CASE WHEN epoch = 0 THEN id ELSE id || '#' || CAST(epoch AS VARCHAR) END")
# Copies come at even steps, so a draw that stops halfway has half of each document's.
COPIES_FOR_THE_DRAW = Rank(FOR_THE_DRAW.key, '(epoch + hash_fraction(key, {seed})) / "#copies" % 1')
# Each later copy strays by up to half a step, or a document would have the same neighbours every time.
COPIES_FOR_THE_SHARDS = Rank(
    FOR_THE_SHARDS.key,
    '(hash_fraction(id, {seed}) + (epoch + sign(epoch) * (hash_fraction(key, {seed}) - 0.5) / 2) / "#copies") % 1',
)


@dataclass(frozen=True)
class Order:
    by: str
    """The column of the sizes whose values are each put in order."""
    ranges: Mapping[str, int]
    """Into how many each of those values is cut."""
    rank: Rank
    seed: int
    facts: pa.Schema
    """The columns of the sizes that are kept."""
    documents: pa.Schema | None = None
    """If the documents travel too."""

    def owners(self) -> list[str]:
        """The value that each range belongs to."""
        return [value for value, count in self.ranges.items() for _ in range(count)]


def ordering(order: Order, spills: Sequence[Spill], size: int) -> Exchange:
    kept = pa.schema([*order.facts, *(order.documents or [])])
    sources = [
        partial(_keyed, order, spill, piece, pieces)
        for spill in spills
        # Or a task would hold a shard's documents as often as a mix repeats them.
        for pieces in [-(-spill.sizes.rows // spill.documents.rows)]
        for piece in range(pieces)
    ]
    side = Side(pa.schema([_PLACE, *_SORT_KEYS, *kept]), sources, _PLACE.name)
    receivers = dict.fromkeys(range(len(order.owners())), _sorted)
    return Exchange("shuffling", {"rows": side}, receivers, kept, size)


def failure(what: str) -> CalveError:
    return CalveError(f"The export {what}")


def _keyed(order: Order, spill: Spill, piece: int, pieces: int) -> Iterator[pa.Table]:
    copies = ["#copies"] if "#copies" in order.rank.fraction else []
    sizes = read_file(spill.sizes.path, list({"id", "epoch", "#line", *copies, order.by, *order.facts.names}))
    sizes = sizes[len(sizes) * piece // pieces : len(sizes) * (piece + 1) // pieces]
    counts = np.array(list(order.ranges.values()))
    fraction = order.rank.fraction.format(seed=order.seed)
    keys = queried(f"SELECT {order.rank.key} AS key, {fraction} AS fraction FROM sizes", sizes=sizes)
    at = pc.index_in(sizes[order.by], pa.array(list(order.ranges), pa.string())).to_numpy()
    places = (np.cumsum(counts) - counts)[at] + (keys["fraction"].to_numpy() * counts[at]).astype(np.int64)
    columns = {_PLACE.name: places, "#fraction": keys["fraction"], "#key": keys["key"]}
    columns |= {name: sizes[name] for name in order.facts.names}
    if order.documents is not None:
        documents = fetch_stored(spill.documents.path, order.documents, sizes["#line"].to_numpy())
        columns |= {name: documents[name] for name in order.documents.names}
    yield pa.table(columns)


def _sorted(rows: pa.Table) -> Iterator[pa.Table]:
    keys = rows.select(_SORT_KEYS.names).combine_chunks()
    order = pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names])
    yield rows.drop_columns([_PLACE.name, *keys.column_names]).take(order)

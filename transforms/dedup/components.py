"""Connected components of a graph of any size. An edge leads from a `high` node to a lower one.

A node's *home* is the part that its hash picks. Each round contracts the edges at each home, and then lets each home
pass on what it knows of its own nodes. Edges never multiply, and a huge component is spread over all the parts.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from calve.tables.batching import Numbers
from calve.tables.files import read_file
from calve.transforms.api.exchange import Exchange, Side, Source, parts_for, rows_in, stored
from calve.transforms.api.operation import Files, Steps

EDGES = pa.schema([("high", pa.int64()), ("low", pa.int64())])
LABELS = pa.schema([("node", pa.int64()), ("label", pa.int64())])
_EDGE_BYTES = 32
_MIX = np.uint64(0x9E3779B97F4A7C15)


def components(sources: Sequence[Source], count: int) -> Steps[list[Source]]:
    """Sources of `LABELS`: each node of about `count` edges, at least once, with the least node of its component."""
    size = count * _EDGE_BYTES
    parts = parts_for(size)
    contracting = dict.fromkeys(range(parts), partial(_contracted, parts))
    passing = {part: partial(_passed_on, part, parts) for part in range(parts)}
    by_high, by_low = partial(_homes_of, "high"), partial(_homes_of, "low")
    edges, before = Side(EDGES, [partial(_combined, parts, source) for source in sources], by_high), None
    files: Files = []
    while count:
        files = (yield Exchange("clusters", {"edges": edges}, contracting, EDGES, size)).files
        if parts == 1 or files == before:
            break
        sides = {"edges": stored(EDGES, files, by_low), "parents": stored(EDGES, files, by_high)}
        passed = (yield Exchange("clusters", sides, passing, EDGES, size)).files
        edges, before, count = stored(EDGES, passed, by_high), files, rows_in(passed)
    return [partial(_labels, file.path) for file in files]


def contract(high: Numbers, low: Numbers, parts: int = 1) -> pa.Table:
    """Each node leads to the least of its component with the same home, and only those to the least of all."""
    nodes, roots = _roots(high, low)
    _, firsts, groups = np.unique(roots * parts + _homes(nodes) % parts, return_index=True, return_inverse=True)
    places = np.arange(len(nodes))
    targets = np.where(firsts[groups] == places, roots, firsts[groups])
    return pa.table([nodes, nodes[targets]], schema=EDGES).filter(targets != places)


def _roots(high: Numbers, low: Numbers) -> tuple[Numbers, Numbers]:
    """The nodes in order, and for each the place of its component's least."""
    from calve.transforms.kernels import union_find

    nodes, places = np.unique(np.concatenate([high, low]), return_inverse=True)
    roots = np.arange(len(nodes))
    union_find.link(roots, places[: len(high)], places[len(high) :])
    union_find.flatten(roots)
    return nodes, roots


def _homes(nodes: Numbers) -> Numbers:
    return (nodes.view(np.uint64) * _MIX >> np.uint64(32)).view(np.int64)


def _homes_of(column: str, edges: pa.Table) -> Numbers:
    return _homes(edges[column].to_numpy())


def _combined(parts: int, source: Source) -> Iterator[pa.Table]:
    """Or all the edges of a high node would go to its one home."""
    return (rows for edges in source() for rows in _contracted(parts, edges))


def _contracted(parts: int, edges: pa.Table) -> Iterator[pa.Table]:
    yield contract(edges["high"].to_numpy(), edges["low"].to_numpy(), parts)


def _passed_on(part: int, parts: int, edges: pa.Table, parents: pa.Table) -> Iterator[pa.Table]:
    """Points the edges that come from other homes at the least node that this home's own nodes lead to."""
    high, low = edges["high"].to_numpy(), edges["low"].to_numpy()
    if parents.num_rows:
        parents = parents.sort_by([("high", "ascending"), ("low", "ascending")])
        own, firsts = np.unique(parents["high"].to_numpy(), return_index=True)
        ends = parents["low"].to_numpy()[firsts]

        def followed(nodes: Numbers) -> Numbers:
            places = np.searchsorted(own, nodes).clip(max=len(own) - 1)
            return np.where(own[places] == nodes, ends[places], nodes)

        while not np.array_equal(further := followed(ends), ends):
            ends = further
        low = np.where(_homes(high) % parts == part, low, followed(low))
    yield contract(high, low, parts)


def _labels(path: str) -> Iterator[pa.Table]:
    edges = read_file(path)
    nodes, roots = _roots(edges["high"].to_numpy(), edges["low"].to_numpy())
    yield pa.table([nodes, nodes[roots]], schema=LABELS)

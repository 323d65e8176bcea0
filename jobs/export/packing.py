"""Best-fit packing: fills a folder's sequences with whole documents, and cuts only those longer than a sequence.

Sorting all documents by length, as best-fit decreasing does, would undo the shuffle and bring a document's copies
together. So the best fit is sought among the next few thousand pieces, which wastes about as little.
"""

import itertools
from bisect import bisect_left, bisect_right, insort
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

LOOKAHEAD = 4096
"""How many places a piece may move forward in the shuffle. The samples depend on it."""
_BATCH_ROWS = 1 << 16


class Piece(NamedTuple):
    """The part of one document that is in one sequence."""

    size: int
    bytes: int
    spill: int
    line: int
    start: int


PIECES = pa.schema([(name, pa.int64()) for name in (*Piece._fields, "sample")])


class _Waiting:
    """The next pieces, by their place in the shuffle and by their size."""

    def __init__(self, pieces: Iterable[Piece]) -> None:
        self._coming, self._seen = iter(pieces), 0
        self._by_place: OrderedDict[int, Piece] = OrderedDict()
        self._by_size: dict[int, deque[int]] = {}
        self._sizes: list[int] = []

    def refill(self) -> bool:
        """Whether any piece is left."""
        end = next(iter(self._by_place), self._seen) + LOOKAHEAD
        for piece in itertools.islice(self._coming, end - self._seen):
            if piece.size not in self._by_size:
                self._by_size[piece.size] = deque()
                insort(self._sizes, piece.size)
            self._by_size[piece.size].append(self._seen)
            self._by_place[self._seen] = piece
            self._seen += 1
        return bool(self._by_place)

    def first_size(self) -> int:
        return next(iter(self._by_place.values())).size

    def largest_within(self, room: int) -> int:
        """0 if none fits."""
        return self._sizes[count - 1] if (count := bisect_right(self._sizes, room)) else 0

    def take(self, size: int) -> Piece:
        """The first of this size."""
        places = self._by_size[size]
        if len(places) == 1:
            del self._by_size[size], self._sizes[bisect_left(self._sizes, size)]
        return self._by_place.pop(places.popleft())


def best_fit(documents: Iterable[pa.Table], length: int) -> Iterator[pa.Table]:
    """From the `size`, `bytes`, `spill` and `line` of documents, their pieces in the order of their `sample`."""
    sequences = enumerate(_sequences(_pieces(documents, length), length))
    rows = ((*piece, sample) for sample, pieces in sequences for piece in pieces)
    while batch := list(itertools.islice(rows, _BATCH_ROWS)):
        yield pa.table(list(np.array(batch, np.int64).T), schema=PIECES)


def _pieces(documents: Iterable[pa.Table], length: int) -> Iterator[Piece]:
    for rows in documents:
        columns = (rows[name].to_numpy().tolist() for name in ("size", "bytes", "spill", "line"))
        for size, weight, spill, line in zip(*columns, strict=True):
            whole = size - size % length
            for start in range(0, whole, length):
                yield Piece(length, weight, spill, line, start)
            if size > whole:  # It may end up far from the rest, which a writer then has to hold for its sake.
                yield Piece(size - whole, weight + 4 * whole, spill, line, whole)


def _sequences(pieces: Iterable[Piece], length: int) -> Iterator[list[Piece]]:
    waiting = _Waiting(pieces)
    while waiting.refill():
        sequence = [waiting.take(waiting.first_size())]
        room = length - sequence[0].size
        while room and waiting.refill() and (size := waiting.largest_within(room)):
            # While there is plenty of room, keeping to the order saves the other sizes for the gaps that need them.
            if size < room and 2 * waiting.first_size() <= room:
                size = waiting.first_size()
            sequence.append(waiting.take(size))
            room -= size
        yield sequence

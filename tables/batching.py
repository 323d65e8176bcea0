"""Cuts rows into pieces by their sizes."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

Numbers = npt.NDArray[np.int64]
_TEXT_KINDS = {kind.id for kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())}


def row_bytes(rows: pa.Table) -> Numbers:
    """A size for each row that depends on its values alone, not on how Arrow holds them."""
    sizes = np.full(rows.num_rows, 8 * rows.num_columns, np.int64)
    for at, kind in enumerate(rows.schema.types):
        is_text = kind.id in _TEXT_KINDS
        if (is_text or pa.types.is_list(kind)) and (column := rows[at]).null_count < len(sizes):
            lengths = pc.binary_length(column) if is_text else pc.list_value_length(column)
            sizes += (1 if is_text else 8) * (lengths.fill_null(0) if column.null_count else lengths).to_numpy()
    return sizes


def as_array(column: pa.ChunkedArray) -> pa.Array:
    """A column's own `combine_chunks` copies even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def split_by_bytes(rows: pa.Table, limit: int) -> Iterator[pa.Table]:
    """Slices of at most `limit` bytes, except that a larger row is a slice of its own."""
    ends = np.cumsum(row_bytes(rows))
    start = 0
    while start < rows.num_rows:
        stop = max(start + 1, int(np.searchsorted(ends, (ends[start - 1] if start else 0) + limit, side="right")))
        yield rows.slice(start, stop - start)
        start = stop


def by_label(labelled: Iterable[tuple[Numbers, pa.Table]]) -> Iterator[tuple[int, Iterator[pa.Table]]]:
    """Regroups a stream of tables by their rows' labels, which must never fall."""

    def runs() -> Iterator[tuple[int, pa.Table]]:
        for labels, rows in labelled:
            for label, start, count in zip(*np.unique(labels, return_index=True, return_counts=True), strict=True):
                yield int(label), rows.slice(start, count)

    for label, members in itertools.groupby(runs(), itemgetter(0)):
        yield label, map(itemgetter(1), members)


def in_parts(
    tables: Iterable[pa.Table], measure: Callable[[pa.Table], Numbers], part_bytes: int
) -> Iterator[tuple[int, Iterator[pa.Table]]]:
    """Numbered parts of a stream. A row is in the part where it starts, however the stream was batched."""

    def labelled() -> Iterator[tuple[Numbers, pa.Table]]:
        filled = 0
        for rows in tables:
            sizes = measure(rows)
            yield (filled + np.cumsum(sizes) - sizes) // part_bytes, rows
            filled += int(sizes.sum())

    return by_label(labelled())

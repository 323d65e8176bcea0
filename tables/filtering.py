"""Picks the rows that have one of some values."""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from calve.tables.files import ShardFile, read_row_groups


def matching_rows(
    columns: Sequence[str], wanted: Mapping[str, Collection[str]], file: ShardFile
) -> list[dict[str, Any]]:
    groups = read_row_groups(file.path, list({*columns, *wanted}))
    return [row for rows in groups for row in rows.filter(has_any(rows, wanted)).select(columns).to_pylist()]


def has_any(rows: pa.Table, wanted: Mapping[str, Collection[str]]) -> pa.ChunkedArray:
    return reduce(pc.or_, (among(rows[name], values) for name, values in wanted.items()))


def among(values: pa.ChunkedArray, wanted: Any) -> pa.ChunkedArray:
    return pc.is_in(values, pa.array(wanted, pa.string()), skip_nulls=True)

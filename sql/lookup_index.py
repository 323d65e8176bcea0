"""Cuts a long lookup down to the rows that can matter to a batch, so that it is not joined anew for each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from calve.sql.duck import session

DIGEST = b"calve.sha256"
"""In a lookup's metadata, the hash of its file. A worker knows it by that from one task to the next."""
SHORT = 5000


@dataclass(frozen=True)
class LookupKey:
    """A query that meets a lookup only in an equality with a value of the document."""

    lookup: str
    keys: str
    """A query for each of the lookup's rows: its side's hash, whether that side is NULL, and whether the row counts."""
    probes: str
    """A query for the hashes of the documents' side."""


@dataclass(frozen=True)
class _Keyed:
    key: LookupKey
    identity: tuple[bytes, str]
    table: pa.Table = field(compare=False)


@dataclass(frozen=True)
class _Index:
    hashes: npt.NDArray[np.uint64]
    rows: npt.NDArray[np.int64]
    always: npt.NDArray[np.int64]
    """One row with a key and one without, since IN also depends on whether there are any such."""


def narrowed(lookups: Mapping[str, pa.Table], keys: Iterable[LookupKey], documents: pa.Table) -> dict[str, pa.Table]:
    tables = dict(lookups)
    for key in keys:
        table = lookups[key.lookup]
        if table.num_rows > SHORT and (digest := (table.schema.metadata or {}).get(DIGEST)):
            index = _index(_Keyed(key, (digest, str(table.schema)), table))
            with session({"documents": documents}) as database:
                probes = np.unique(database.sql(key.probes).to_arrow_table()[0].to_numpy())
            firsts = np.searchsorted(index.hashes, probes)
            sizes = np.searchsorted(index.hashes, probes, "right") - firsts
            found = np.arange(sizes.sum()) + np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes)
            tables[key.lookup] = table.take(np.union1d(index.rows[found], index.always))
    return tables


@lru_cache(maxsize=8)
def _index(keyed: _Keyed) -> _Index:
    with session({keyed.key.lookup: keyed.table}) as database:
        hashes, is_null, counts = (column.to_numpy() for column in database.sql(keyed.key.keys).to_arrow_table())
    rows = np.flatnonzero(counts & ~is_null)
    always = np.append(rows[:1], np.flatnonzero(counts & is_null)[:1])
    rows = rows[np.argsort(hashes[rows])]
    return _Index(hashes[rows], rows, always)

"""Keeps one document of each cluster of near-duplicates, by MinHash LSH."""

from typing import Annotated

from annotated_types import Interval

from calve.catalog.errors import UsageError
from calve.tables.columns import Column
from calve.transforms.dedup import Dedup, MinHash

VERSION = MinHash.version
DEFAULT_BANDS, DEFAULT_ROWS = 14, 8
_Size = Annotated[int, Interval(ge=1, le=1000)]


def near_dedup(
    *,
    prefer: str = "id",
    bands: _Size | None = None,
    rows: _Size | None = None,
    threshold: Annotated[float, Interval(gt=0, lt=1)] | None = None,
    ngram: _Size = 5,
    digits: bool = True,
    seed: int = 1,
) -> Dedup:
    if threshold is not None:
        if bands or rows:
            raise UsageError("Give `threshold`, or `bands` and `rows`, but not both: the threshold chooses them.")
        bands, rows = _bands_for(threshold)
    size = Column("near_cluster_size", "long", "Documents in its cluster of near-duplicates, this one included.")
    minhash = MinHash(bands or DEFAULT_BANDS, rows or DEFAULT_ROWS, ngram, digits, seed)
    return Dedup("near_duplicate", size, prefer, minhash)


def _bands_for(threshold: float) -> tuple[int, int]:
    from datasketch import MinHashLSH

    try:
        index = MinHashLSH(threshold=threshold, num_perm=DEFAULT_BANDS * DEFAULT_ROWS)
    except ValueError:
        raise UsageError(f"A threshold of {threshold} is too high for MinHash. Lower it, or use exact_dedup.") from None
    return index.b, index.r

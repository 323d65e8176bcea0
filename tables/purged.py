"""How a purged document is known again, by hashes that give nothing of it away."""

import hashlib
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

PURGED = "purged"
"""The reason that ingest counts such records under."""
IDENTITY = ("id", "raw_content_id", "source", "source_id", "url")
EMPTY_TEXT_ID = hashlib.sha256(b"").hexdigest()
# No purge writes `source_id`, since a stranger may reuse one. Warehouses of calve 0.1 have such keys, and they hold.
_HASHED = {"url": ("url",), "record": ("url", "source_id"), "source_id": ("source", "source_id")}

Keys = frozenset[str]


def key(kind: str, *values: str) -> str:
    """Ids and text hashes say nothing as they are, and are compared in bulk."""
    if kind in ("id", "raw_content_id"):
        return f"{kind}:{values[0]}"
    return f"{kind}:{hashlib.sha256(chr(0).join(values).encode(errors='surrogatepass')).hexdigest()}"


def is_purged(rows: pa.Table, keys: Keys) -> pa.ChunkedArray:
    """For each of the rows, which need the columns of `IDENTITY`, whether one of the keys is its own."""
    listed = pa.array(keys, pa.string())
    own = [pc.binary_join_element_wise(name, rows[name], ":") for name in ("id", "raw_content_id")]
    kinds = {each.partition(":")[0] for each in keys}
    for kind, names in _HASHED.items():
        if kind in kinds:
            values = zip(*(rows[name].to_pylist() for name in names), strict=True)
            own.append(pa.array([key(kind, *each) if all(each) else None for each in values], pa.string()))
    found = pc.is_in(own[0], listed)
    for column in own[1:]:
        found = pc.or_(found, pc.is_in(column, listed))
    return found


def listed_path(path: str, records: int, without_row: int, reasons: Mapping[str, int]) -> str:
    """A file that held only purged documents is listed by a hash, since its name may be a party's."""
    return key(PURGED, path) if records == without_row and PURGED in reasons else path

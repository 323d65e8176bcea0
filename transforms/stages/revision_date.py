"""Takes a date from the first of some metadata fields that holds one.

It is no SQL rule because no two engines read the same dates.
"""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa

from calve.sql.dates import Period, read_date
from calve.transforms.api.function import stage

VERSION = 2
# A correction has the filing date of the text that it corrects, so the dates of changes come first.
_NAMES = (
    *("corrected", "amended", "revised", "revision", "version", "as_of", "current_through", "modified", "updated"),
    *("effective", "valid_from", "date", "filed", "filing", "decision", "decided", "judgment", "enacted", "issued"),
    *("published", "publication", "created", "timestamp", "year"),
)
_FILLERS = frozenset({"date", "time", "at", "on", "last"})
_WRAPPERS = ("metadata", "meta")
_COLUMNS = {
    "revision_date": ("timestamp", "When the document was made or last revised, in UTC."),
    "revision_date_end": ("timestamp", "The end of the year, month, day or second that revision_date stands for."),
    "revision_date_field": ("string", "The field of metadata that revision_date was read from."),
}


@stage(reads=["metadata"], writes=_COLUMNS)
def revision_date(batch: pa.Table, *, fields: Sequence[str] | None = None) -> pa.Table:
    rows = []
    for metadata in batch["metadata"].to_pylist():
        record = _parsed(metadata)
        given = [(field, _at(record, field)) for field in fields] if fields is not None else _usual_fields(record)
        dated = ((*period, field) for field, value in given if (period := _latest(value)))
        rows.append(dict(zip(_COLUMNS, next(dated, ()), strict=False)))
    types = pa.timestamp("us"), pa.timestamp("us"), pa.string()
    return pa.Table.from_pylist(rows, pa.schema(zip(_COLUMNS, types, strict=True)))


def _parsed(metadata: str | None) -> dict[str, Any]:
    try:
        record = json.loads(metadata or "{}")
    except (ValueError, RecursionError):  # A user's stage may write anything there.
        return {}
    return record if isinstance(record, dict) else {}


def _at(value: Any, field: str) -> Any:
    for key in field.split("."):
        if isinstance(value, list):
            value = {str(at): item for at, item in enumerate(value)}
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _usual_fields(record: dict[str, Any]) -> list[tuple[str, Any]]:
    levels = [("", record), *((f"{key}.", record[key]) for key in _WRAPPERS if isinstance(record.get(key), dict))]
    ranked = [
        (rank, prefix + key, value)
        for prefix, level in levels
        for key, value in level.items()
        if (rank := _rank(key)) is not None
    ]
    return [(field, value) for _, field, value in sorted(ranked, key=lambda each: each[:2])]


@lru_cache(4096)
def _rank(key: str) -> int | None:
    """`dateModified`, `Last-Modified` and `modified_at` are all `modified`."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower())
    name = "_".join(word for word in words if word not in _FILLERS) or "_".join(words)
    if name in ("revision", "version", "filing", "decision", "judgment", "publication") and "date" not in words:
        return None  # Alone, these hold numbers that may look like years.
    return _NAMES.index(name) if name in _NAMES else None


def _latest(value: Any) -> Period | None:
    values = value if isinstance(value, list) else [value]
    periods = (read_date(str(each)) for each in values if isinstance(each, str | int | float))
    return max(filter(None, periods), default=None)

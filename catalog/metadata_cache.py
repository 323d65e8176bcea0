"""Each table's latest metadata file, parsed. It holds the whole history, is asked for often, and never changes."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Self

from pyiceberg.table.metadata import TableMetadata, TableMetadataV2


class _SharedMetadata(TableMetadataV2):
    """An update replaces the parts that it changes, so the deep copy that PyIceberg ends it with can share the rest."""

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self.__copy__()


def metadata_at(location: str, read: Callable[[], TableMetadata]) -> TableMetadata:
    latest = _latest_in(location.rpartition("/")[0])
    if (metadata := latest.get(location)) is None:
        if type(metadata := read()) is TableMetadataV2:
            metadata = _SharedMetadata.model_construct(**dict(metadata))
        latest.clear()
        latest[location] = metadata
    return metadata


@lru_cache(maxsize=32)
def _latest_in(folder: str) -> dict[str, TableMetadata]:
    return {}

"""Each table's latest metadata file, parsed. It holds the whole history, is asked for often, and never changes."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Self

from pydantic import PrivateAttr
from pyiceberg.table.metadata import TableMetadata, TableMetadataV2
from pyiceberg.table.snapshots import Snapshot


class _SharedMetadata(TableMetadataV2):
    """An update replaces the parts that it changes, so a table's successive states can share all the rest."""

    _written: dict[int, tuple[Snapshot, str]] = PrivateAttr(default_factory=dict)
    """The JSON of snapshots, by their ids."""

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self.__copy__()

    def model_dump_json(self, **options: Any) -> str:  # type: ignore[override]
        if options != {"exclude_none": True}:  # As a commit writes it.
            return super().model_dump_json(**options)
        written, parts = self._written, []
        for snapshot in self.snapshots:
            known = written.get(snapshot.snapshot_id)
            if known is None or known[0] is not snapshot:
                known = written[snapshot.snapshot_id] = snapshot, snapshot.model_dump_json()
            parts.append(known[1])
        rest = super().model_dump_json(exclude={"snapshots"})
        return f'{rest.removesuffix("}")},"snapshots":[{",".join(parts)}]}}'

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TableMetadataV2) and vars(self) == vars(other)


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

"""How a purge changes a file of `documents`."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from calve.jobs.maintenance.inventory import among
from calve.tables.files import ShardFile, read_file


class Edit(Protocol):
    removes_rows: ClassVar[bool]

    def touches(self, file: ShardFile) -> bool: ...

    def picks(self, file: ShardFile, rows: pa.Table) -> pa.ChunkedArray: ...

    def apply(self, file: ShardFile, rows: pa.Table) -> pa.Table: ...


@dataclass(frozen=True)
class EditedRows:
    """The rows of some files that an edit changes."""

    valid: int
    dropped: Counter[tuple[str, str]]
    """By stage and reason."""

    @property
    def rows(self) -> int:
        return self.valid + self.dropped.total()


def picked_in(edit: Edit, file: ShardFile) -> EditedRows:
    if not edit.touches(file):
        return EditedRows(0, Counter())
    rows = read_file(file.path)
    rows = rows.filter(edit.picks(file, rows))
    dropped = rows.filter(pc.invert(rows["is_valid"]))
    reasons = zip(dropped["filter_stage"].to_pylist(), dropped["filter_reason"].to_pylist(), strict=True)
    return EditedRows(rows.num_rows - dropped.num_rows, Counter(reasons))


@dataclass(frozen=True)
class Removal:
    ids: Mapping[ShardFile, Collection[str]]
    """Files that another engine compacted are not among them, and need not be: their snapshots give way to calve's."""
    removes_rows: ClassVar[bool] = True

    def touches(self, file: ShardFile) -> bool:
        return file in self.ids

    def picks(self, file: ShardFile, rows: pa.Table) -> pa.ChunkedArray:
        return among(rows["id"], self.ids[file])

    def apply(self, file: ShardFile, rows: pa.Table) -> pa.Table:
        return rows.filter(pc.invert(self.picks(file, rows)))

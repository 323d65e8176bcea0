"""How a purge changes the files of `documents`."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from calve.jobs.engines.protocol import Engine, Result
from calve.jobs.maintenance.spreading import on_engine
from calve.tables.files import ShardFile, by_shard, read_file
from calve.tables.filtering import among


class ShardEdit(Protocol):
    def picks(self, file: ShardFile, rows: pa.Table) -> pa.ChunkedArray: ...

    def apply(self, file: ShardFile, rows: pa.Table) -> pa.Table: ...


class Edit(Protocol):
    removes_rows: ClassVar[bool]

    def touches(self, file: ShardFile) -> bool: ...

    def for_files(self, files: Sequence[ShardFile]) -> Callable[[], ShardEdit]:
        """Of one shard. The function is sent to a task, so it holds no more than those files need."""


@dataclass(frozen=True)
class EditedRows:
    """The rows of some files that an edit changes."""

    valid: int
    dropped: Counter[tuple[str, str]]
    """By stage and reason."""

    @property
    def rows(self) -> int:
        return self.valid + self.dropped.total()


def edit_files(
    engine: Engine, edit: Edit, function: Callable[[ShardEdit, ShardFile], Result], files: Iterable[ShardFile]
) -> dict[ShardFile, Result]:
    """Calls the function on each file that the edit touches, with a task for each shard."""
    tasks = [(edit.for_files(own), own) for own in by_shard(filter(edit.touches, files)).values()]
    return dict(each for own in on_engine(engine, partial(_in_shard, function), tasks) for each in own)


def _in_shard(
    function: Callable[[ShardEdit, ShardFile], Result], task: tuple[Callable[[], ShardEdit], Sequence[ShardFile]]
) -> list[tuple[ShardFile, Result]]:
    edit = task[0]()
    return [(file, function(edit, file)) for file in task[1]]


def picked_in(edit: ShardEdit, file: ShardFile) -> EditedRows:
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

    def for_files(self, files: Sequence[ShardFile]) -> Callable[[], ShardEdit]:
        return partial(Removal, {file: self.ids[file] for file in files})

    def picks(self, file: ShardFile, rows: pa.Table) -> pa.ChunkedArray:
        return among(rows["id"], self.ids[file])

    def apply(self, file: ShardFile, rows: pa.Table) -> pa.Table:
        return rows.filter(pc.invert(self.picks(file, rows)))

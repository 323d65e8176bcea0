"""What models have computed, by model and input. These files stand for weeks of work, so none depends on a commit.

A worker saves small parts under `pending` as it goes, and joins them into a file under `data` when its task ends.
Whoever comes next joins the parts that a killed worker left, and adds to the table the files that it lacks.

Two kinds of row are no outputs: a piece of an output that was never finished, and an error that would come again.
Their `input_id` is the input's, then `#`, and then the piece's name or `error`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from calve.catalog.s3 import reaching
from calve.catalog.storage import Entry, StoredPath, draft_in, files_under, finish, remove, side_path, to_path
from calve.tables.columns import OUTPUT_COLUMNS, Column, arrow_schema
from calve.tables.files import ShardFile, ShardWriter, open_parquet, parquet_writer

PART_SCHEMA = arrow_schema([*OUTPUT_COLUMNS, Column("error", "string")])
LASTING_ERROR = "error"
_Read = TypeVar("_Read")


@dataclass(frozen=True)
class OutputFolder:
    root: StoredPath
    """The table's location."""
    schema: pa.Schema

    @property
    def pending(self) -> StoredPath:
        return side_path(self.root, "pending")

    def data(self, model_id: str) -> StoredPath:
        return self.root / "data" / f"model={model_id}"

    def part(self, model_id: str, task: str, number: int) -> StoredPath:
        return self.pending / model_id / task / f"{number}.parquet"

    def save_part(self, model_id: str, task: str, number: int, rows: pa.Table) -> None:
        path = self.part(model_id, task, number)
        with draft_in(path.parent) as draft:
            with parquet_writer(draft, PART_SCHEMA) as writer:
                writer.write_table(rows)
            finish(draft, path)

    def parts_of(self, model_id: str, task: str) -> list[pa.Table]:
        parts: list[pa.Table] = []
        while (rows := _read_part(str(self.part(model_id, task, len(parts))))) is not None:
            parts.append(rows)
        return parts

    def join(self, model_id: str, parts: Sequence[pa.Table], joined: Sequence[pa.Array] = ()) -> ShardFile | None:
        """Leaves out passing errors, the pieces of finished outputs, and the `input_id`s that are `joined` already."""
        rows = pa.concat_tables([PART_SCHEMA.empty_table(), *parts])
        rows = rows.filter(pc.is_null(rows["error"]))
        known, inputs = pa.chunked_array(joined, pa.string()), input_of(rows["input_id"])
        is_stale = pc.and_(
            pc.not_equal(inputs, rows["input_id"]),
            pc.is_in(inputs, pa.chunked_array([*known.chunks, *rows["input_id"].chunks], pa.string())),
        )
        with ShardWriter(self.data(model_id), 0, self.schema) as writer:
            writer.write(rows.filter(pc.invert(pc.or_(is_stale, pc.is_in(rows["input_id"], known)))))
        return writer.file

    def join_abandoned(self) -> None:
        """A live worker's parts may be among them. It holds its rows in memory too, and loses nothing."""
        by_task: dict[str, list[Entry]] = {}
        for entry in files_under(self.pending):
            if entry.path.endswith(".parquet"):
                by_task.setdefault(entry.path.rpartition("/")[0], []).append(entry)
        for folder, entries in by_task.items():
            model_id, since = folder.split("/")[-2], max(entry.modified for entry in entries)
            # Whoever was killed while removing these parts has joined them.
            later = [each.path for each in files_under(self.data(model_id)) if each.modified >= since]
            parts = [rows for entry in entries if (rows := _read_part(entry.path)) is not None]
            own = pa.concat_tables([PART_SCHEMA.empty_table(), *parts])["input_id"]
            own = pa.chunked_array([*own.chunks, *input_of(own).chunks], pa.string()).combine_chunks()
            stored = (ids for path in later if path.endswith(".parquet") for ids in _input_ids(path))
            self.join(model_id, parts, [ids.filter(pc.is_in(ids, own)) for ids in stored])
            for entry in entries:
                remove(to_path(entry.path))

    def files(self, model_id: str | None, known: Sequence[ShardFile] = ()) -> list[ShardFile]:
        """The joined files, of one model or of all, but for those that are `known`."""
        paths = {file.path for file in known}
        entries = files_under(self.data(model_id) if model_id else self.root / "data")
        fresh = (each for each in entries if each.path.endswith(".parquet") and each.path not in paths)
        counted = ((each, _rows_in(each.path)) for each in fresh if _model_of(each.path))
        return [ShardFile(each.path, 0, rows, each.size) for each, rows in counted if rows]


def row_id(input_id: str, name: str | None) -> str:
    return f"{input_id}#{name}" if name else input_id


def input_of(row_ids: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(row_ids, "#.*", "")


def may_hold(file: ShardFile, model_id: str) -> bool:
    """A file that was rewritten, or that another engine compacted, may hold any model's outputs."""
    return _model_of(file.path) in (None, model_id)


def _model_of(path: str) -> str | None:
    folder = path.split("/")[-3]
    return folder.removeprefix("model=") if folder.startswith("model=") else None


def _rows_in(path: str) -> int | None:
    return _if_sound(path, lambda file: int(file.metadata.num_rows))


def _input_ids(path: str) -> list[pa.Array]:
    return _if_sound(path, lambda file: file.read(["input_id"], use_threads=False)[0].chunks) or []


def _read_part(path: str) -> pa.Table | None:
    return _if_sound(path, lambda file: file.read(use_threads=False))


def _if_sound(path: str, read: Callable[[pq.ParquetFile], _Read]) -> _Read | None:
    """None if a worker has removed the file meanwhile, or if it is damaged. Its rows are then computed again."""
    try:
        with reaching(), open_parquet(path) as file:
            return read(file)
    except (OSError, pa.ArrowInvalid):
        return None

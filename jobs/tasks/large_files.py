"""The steps of ingesting one large file on many workers. Each may be run again, and writes the same files then."""

import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from calve.catalog.errors import CalveError, StorageError
from calve.catalog.storage import StoredPath, draft_in, finish, size_of
from calve.jobs.tasks.ingest import IngestTask, Tally, Written, identified, mapped, sizes_of, within_limit, write_shard
from calve.jobs.tasks.locations import LocalFile, RemoteFile
from calve.jobs.tasks.purge_orders import is_ordered_out
from calve.tables.batching import Numbers, in_parts
from calve.tables.files import read_file
from calve.tables.identity import FileIds
from calve.transforms.api.operation import Content
from calve.transforms.readers.chunks import TooExpansive, in_batches
from calve.transforms.readers.pieces import ROW_GROUPS, Piece, cut, piece_records, trimmed
from calve.transforms.readers.problems import BadFile
from calve.transforms.readers.raw import DAMAGED_FILE, Reading

PURGED_ROW = -1
_GIVEN_UP = "given-up"
_COPIES_UNDER_WAY = 4
_BLOCKS_IN_A_SHARD = 4


@dataclass(frozen=True)
class LargeFile:
    task: IngestTask
    """Of that file alone, and without the stored `content`, which would go to every piece."""
    scratch: StoredPath

    def opened(self) -> AbstractContextManager[IO[bytes]]:
        location = self.task.files[0].location
        assert isinstance(location, LocalFile | RemoteFile)
        return location.opened()

    def path(self, name: str) -> StoredPath:
        return self.scratch / f"{name}.{'arrow' if isinstance(self.scratch, Path) else 'parquet'}"

    def copy_path(self, number: int) -> StoredPath:
        return self.path(f"lines-{number}")

    def give_up(self) -> None:
        """Its tasks that have not begun will do nothing. An engine that was stopped could leave some running."""
        with suppress(OSError):
            _put(self.path(_GIVEN_UP), iter([_as_table([])]))


@dataclass(frozen=True)
class Block:
    """Rows in a scratch file, which wait for their ids and their shard."""

    name: str
    sizes: Numbers
    hashes: npt.NDArray[np.uint64]
    """Two numbers for each row: the first 16 bytes of its text's hash."""


@dataclass
class Parsed:
    blocks: list[Block] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    notes: Counter[str] = field(default_factory=Counter)
    unpacked: int = 0


@dataclass(frozen=True)
class Rows:
    """Some of a block's rows."""

    block: str
    span: range
    marked: Numbers
    """The positions in `span` of the rows that are not the file's first with their text, or are purged."""
    marks: Numbers
    """For each of those, how many rows before it have its text, or else PURGED_ROW."""


def attempt(step: Callable[..., Any], arguments: tuple[LargeFile, Sequence[Any]]) -> Any:
    """None if something is wrong with the file or its records, or if there is no room for scratch files."""
    file, rest = arguments
    try:
        return step(file, *rest) if size_of(file.path(_GIVEN_UP)) is None else None
    except StorageError:
        raise
    except (BadFile, TooExpansive, CalveError, OSError):
        return None


def cut_file(file: LargeFile, piece_bytes: int) -> list[Piece] | None:
    """The one step that a file takes on one core. Threads do its writing, so that only decompression is left."""
    under_way: deque[Future[None]] = deque()

    def keep(number: int, chunks: list[bytes]) -> None:
        if len(under_way) == _COPIES_UNDER_WAY:
            under_way.popleft().result()
        under_way.append(writers.submit(_put, file.copy_path(number), map(_as_table, in_batches(chunks, len))))

    with ThreadPoolExecutor(_COPIES_UNDER_WAY) as writers, file.opened() as opened:
        pieces = cut(opened, file.task.files[0].name, Reading(file.task.options), piece_bytes, keep)
    for writing in under_way:
        writing.result()
    return pieces if len(pieces) > 1 else None


def count_lines(file: LargeFile, piece: Piece) -> Piece:
    with file.opened() as opened:
        return trimmed(opened, piece)


def parse_piece(file: LargeFile, piece: Piece, first: int) -> Parsed | None:
    task, parsed = file.task, Parsed()
    reading = Reading(task.options, parsed.notes)

    def tables() -> Iterator[pa.Table]:
        with file.opened() as opened:
            records = piece_records(opened, task.files[0].name, reading, piece, first, copy)
            for batch in in_batches((within_limit(record, reading) for record in records), attrgetter("size")):
                yield mapped(task, [(0, record) for record in batch], [parsed.tally], parsed.notes)[1]

    def copy(number: int) -> Iterator[bytes]:
        return (cast(bytes, memoryview(chunk.as_buffer()).cast("B")) for chunk in _get(file.copy_path(number))[0])

    def noted(name: str, members: Iterator[pa.Table]) -> Iterator[pa.Table]:
        sizes, hashes = [], []
        for rows in members:
            sizes.append(sizes_of(rows))
            hashes += [key[:32] for key in rows["content_id"].to_pylist()]
            yield rows
        halves = np.frombuffer(bytes.fromhex("".join(hashes)), np.uint64).reshape(-1, 2)
        parsed.blocks.append(Block(name, np.concatenate(sizes), halves))

    for number, members in in_parts(tables(), sizes_of, -(-task.shard_bytes // _BLOCKS_IN_A_SHARD)):
        name = f"rows-{piece.span.start}-{number}"
        _put(file.path(name), noted(name, members))
    parsed.unpacked = reading.unpacked
    is_miscounted = piece.kind == ROW_GROUPS and parsed.tally.records != piece.count
    return None if is_miscounted or DAMAGED_FILE in parsed.tally.dropped else parsed


def find_purged(file: LargeFile, some: Rows) -> dict[int, str | None]:
    """The positions of the rows that a purge has ordered out, with their `filter_reason`s."""
    rows = _with_ids(file, some)
    found = pc.indices_nonzero(is_ordered_out(rows, file.task.purged))
    return dict(zip(found.to_pylist(), rows["filter_reason"].take(found).to_pylist(), strict=True))


def write_part(file: LargeFile, part: int, members: Sequence[Rows], content: Content) -> Written:
    return write_shard(replace(file.task, content=content), part, (_with_ids(file, some) for some in members))


def _with_ids(file: LargeFile, some: Rows) -> pa.Table:
    rows, marks = _get(file.path(some.block))[some.span.start : some.span.stop], np.zeros(len(some.span), np.int64)
    marks[some.marked] = some.marks
    if PURGED_ROW in some.marks:
        rows, marks = rows.filter(marks != PURGED_ROW), marks[marks != PURGED_ROW]
    ids = FileIds(file.task.source, file.task.files[0].name)
    return identified(file.task, rows, ids.of(rows["content_id"].to_pylist(), marks.tolist()))


def _as_table(chunks: Sequence[bytes]) -> pa.Table:
    chunk = b"".join(chunks)  # `pa.array` would copy it once more.
    buffers = [None, pa.py_buffer(np.array([0, len(chunk)], np.int32)), pa.py_buffer(chunk)]
    return pa.table({"bytes": pa.Array.from_buffers(pa.binary(), 1, buffers)})


def _put(path: StoredPath, tables: Iterator[pa.Table]) -> None:
    """Arrow's own layout costs least. A bucket may take nothing but Parquet."""
    plain_parquet = partial(pq.ParquetWriter, compression="none", use_dictionary=False, write_statistics=False)
    first = next(tables)
    with draft_in(path.parent) as draft:
        with (pa.ipc.new_file if isinstance(path, Path) else plain_parquet)(str(draft), first.schema) as writer:
            for rows in itertools.chain([first], tables):
                writer.write_table(rows)
        if isinstance(path, Path):
            draft.replace(path)  # No run reads another's, so it need not outlast the machine.
        else:
            finish(draft, path)


def _get(path: StoredPath) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all() if isinstance(path, Path) else read_file(str(path))

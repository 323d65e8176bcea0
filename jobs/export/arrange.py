"""The passes over an export's sizes: counting them, and cutting each folder's shuffled documents into shards."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from calve.catalog.errors import CalveError, UsageError
from calve.catalog.storage import StoredPath, for_each, json_path
from calve.jobs.export import mixing, packing, sharding, unknown_tokens
from calve.jobs.export.formats import find_format
from calve.jobs.export.options import ExportOptions
from calve.jobs.export.shapes import Layout
from calve.jobs.export.spill import ADDRESSES, WEIGHTS
from calve.jobs.export.store import Store, WorkStore
from calve.jobs.export.write import WriteTask
from calve.sql import duck
from calve.tables.export_manifest import DATA, INDEX
from calve.tables.files import ShardFile, ShardWriter, read_file, read_row_groups, write_shard_file

MOST_FOLDERS = 1000
MEMORY = "1GB"
_BATCH_ROWS = 1 << 16
_MOST_LISTED = 200


@dataclass(frozen=True)
class Sizes:
    paths: Sequence[str]
    options: ExportOptions
    scratch: StoredPath
    threads: int


@dataclass(frozen=True)
class Folder:
    name: str
    documents: int
    size: int
    bytes: int
    shape: int


@dataclass(frozen=True)
class Survey:
    folders: Sequence[Folder]
    contents: Mapping[str, Any]
    garbled: str | None
    """A document that loses much of its text to the unknown token."""


@dataclass(frozen=True)
class FolderPlan:
    folder: Folder
    layout: Layout
    samples: int
    shards: int
    pieces: ShardFile | None
    """With best-fit packing, what each sample holds."""


@dataclass(frozen=True)
class PackTask:
    ranges: Sequence[ShardFile]
    has_addresses: bool
    length: int
    scratch: StoredPath


@dataclass(frozen=True)
class CutTask:
    number: int
    target: FolderPlan
    ranges: Sequence[ShardFile]
    """The folder's documents in order."""
    spills: Mapping[int, str] | None
    """Where they are, if `ranges` hold only their addresses."""
    schema: pa.Schema
    options: ExportOptions
    pad: int
    recipes: StoredPath
    notes: StoredPath
    store: Store | WorkStore | None


def survey(sizes: Sizes) -> Survey:
    with duck.spilling_database(sizes.paths, sizes.scratch, sizes.threads, MEMORY) as database:
        try:
            scan = duck.parquet_scan(sizes.paths)
            database.execute(f'CREATE VIEW sizes AS SELECT *, "#size" AS size, "#bytes" AS bytes FROM {scan}')
            query = "SELECT folder, count(*), sum(size), sum(bytes), bit_or(shape) FROM sizes GROUP BY ALL ORDER BY 1"
            folders = [Folder(*row) for row in database.sql(f"{query} LIMIT {MOST_FOLDERS + 1}").fetchall()]
            if len(folders) > MOST_FOLDERS:
                raise UsageError(
                    f"--by would make more than {MOST_FOLDERS:,} folders. Choose columns with fewer values."
                )
            unknown, garbled = unknown_tokens.totals(database)
            return Survey(folders, _contents(database, sizes.options) | unknown, garbled)
        except duckdb.Error as error:
            raise CalveError(f"The export failed: {duck.explain_error(error)}") from error


def pack(task: PackTask) -> tuple[ShardFile, int]:
    """A folder's pieces, and how many sequences they fill."""
    with ShardWriter(task.scratch, 0, packing.PIECES) as writer:
        for pieces in packing.best_fit(_sizes(task.ranges, task.has_addresses), task.length):
            writer.write(pieces)
    assert writer.file is not None, "a folder has documents"
    return writer.file, pieces["sample"][-1].as_py() + 1


def cut_shards(task: CutTask) -> list[WriteTask]:
    """Each cut depends on the one before, so one task goes through a folder's sizes."""
    options, target, rows = task.options, task.target, _sizes(task.ranges, bool(task.spills))
    paths = task.spills or {file.shard: file.path for file in task.ranges}
    folder, length, first, tasks = target.folder, options.sequence_length, 0, []
    if target.pieces:
        cuts = sharding.whole_sequences(read_row_groups(target.pieces.path), target.shards, target.samples)
    elif length:
        cuts = sharding.packed(rows, target.shards, target.samples, length)
    else:
        cuts = sharding.whole_documents(rows, target.shards, folder.documents, folder.size, _largest(task))
    for number, cut in enumerate(cuts):
        recipe = write_shard_file(task.recipes, task.number, cut.rows.schema, cut.rows)
        files = find_format(options.format).names(number, target.layout.columns)
        tasks.append(
            WriteTask(
                recipe=recipe.path,
                spills={each: paths[each] for each in cut.rows["spill"].unique().to_pylist()},
                schema=task.schema,
                note=json_path(task.notes, f"shard-{task.number}-{number}"),
                format=options.format,
                layout=target.layout,
                files=tuple(str(PurePosixPath(DATA, folder.name, name)) for name in files),
                index=str(PurePosixPath(INDEX, folder.name, f"part-{number:05}.parquet")),
                first_sample=first,
                samples=cut.samples,
                has_tokens=options.has_tokens,
                sequence_length=length,
                skip=cut.skip,
                pad=task.pad,
                store=task.store,
            )
        )
        first += cut.samples
    if first != target.samples:
        raise RuntimeError(f"the shards of '{folder.name}' hold {first} samples, not {target.samples}")
    return tasks


def _read(files: Sequence[ShardFile], columns: Sequence[str]) -> Iterator[tuple[ShardFile, pa.Table]]:
    return zip(files, for_each(lambda path: read_file(str(path), columns), (file.path for file in files)), strict=True)


def _sizes(ranges: Sequence[ShardFile], has_addresses: bool) -> Iterator[pa.Table]:
    for file, rows in _read(ranges, WEIGHTS.names + (ADDRESSES.names if has_addresses else [])):
        own = [] if has_addresses else [np.full(file.rows, file.shard), np.arange(file.rows)]
        rows = pa.table([*rows.columns, *own], ["size", "bytes", "spill", "line"])
        yield from (rows.slice(start, _BATCH_ROWS) for start in range(0, file.rows, _BATCH_ROWS))


def _largest(task: CutTask) -> list[int]:
    found = np.empty(0, np.int64)
    for _, rows in _read(task.ranges, ["#size"]):
        found = np.sort(np.concatenate([found, rows["#size"].to_numpy()]))[-task.target.shards :]
    return list(found[::-1].tolist())


def _contents(database: duck.Database, options: ExportOptions) -> dict[str, Any]:
    """How many documents there are, repeats aside, and how much of the whole each source and licence has."""
    unit, is_repeated = mixing.unit(options), options.repeat is not None
    documents = "count(DISTINCT id)" if options.is_mixed or is_repeated else "count(*)"

    def shares(column: str) -> list[dict[str, Any]]:
        query = f"SELECT {column}, {documents}, sum(size) FROM sizes GROUP BY 1 ORDER BY 3 DESC, 1 LIMIT {_MOST_LISTED}"
        return [dict(zip((column, "documents", unit), row, strict=True)) for row in database.sql(query).fetchall()]

    ((count, size),) = database.sql(f"SELECT {documents}, sum(size) FROM sizes").fetchall()
    contents = {"documents": count, unit: size, "sources": shares("source"), "licenses": shares("license")}
    if is_repeated:
        each = "SELECT count(*) AS times, sum(size) AS size FROM sizes GROUP BY id"
        rows = database.sql(f"SELECT times, count(*), sum(size) FROM ({each}) GROUP BY 1 ORDER BY 1").fetchall()
        contents["repeats"] = {"counts": [dict(zip(("times", "documents", unit), row, strict=True)) for row in rows]}
    return contents

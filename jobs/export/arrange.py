"""The two tasks that see the sizes of all an export's documents: drawing and counting them, and cutting the shards."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from calve.catalog.errors import CalveError, UsageError
from calve.jobs.export import mixing, sharding
from calve.jobs.export.formats import find_format
from calve.jobs.export.options import ExportOptions
from calve.jobs.export.shapes import Layout
from calve.jobs.export.write import WriteTask
from calve.sql import duck
from calve.tables.batching import by_label
from calve.tables.export_manifest import DATA, INDEX
from calve.tables.files import read_row_groups

MOST_FOLDERS = 1000
_SORT_MEMORY = "1GB"
_BATCH_ROWS = 1 << 16
_MOST_LISTED = 200


@dataclass(frozen=True)
class Sizes:
    paths: Sequence[str]
    options: ExportOptions
    scratch: Path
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
    sizes: Sizes
    """Of the documents that were drawn."""
    folders: Sequence[Folder]
    contents: Mapping[str, Any]


@dataclass(frozen=True)
class FolderPlan:
    folder: Folder
    layout: Layout
    samples: int
    shards: int


@dataclass(frozen=True)
class CutTask:
    sizes: Sizes
    targets: Sequence[FolderPlan]
    shuffled: Sequence[str] | None
    """Files that hold the result of `shuffle_query`, if an engine has run it."""
    pad: int
    root: Path | None


def survey(task: tuple[Sizes, Sequence[str]]) -> Survey:
    """The task also names the groups that the mix leaves out."""
    (sizes, other_groups), shares = task, []
    if sizes.options.is_mixed:
        with _opened(sizes) as database:
            shares = mixing.draw(database, sizes.options, other_groups, sizes.scratch / "drawn.parquet")
        sizes = replace(sizes, paths=[str(sizes.scratch / "drawn.parquet")])
    with _opened(sizes) as database:
        query = "SELECT folder, count(*), sum(size), sum(bytes), bit_or(shape) FROM sizes GROUP BY ALL ORDER BY 1"
        folders = [Folder(*row) for row in database.sql(f"{query} LIMIT {MOST_FOLDERS + 1}").fetchall()]
        if len(folders) > MOST_FOLDERS:
            raise UsageError(f"--by would make more than {MOST_FOLDERS:,} folders. Choose columns with fewer values.")
        return Survey(sizes, folders, _contents(database, sizes.options) | {"mix": list(map(asdict, shares))})


def shuffle_query(options: ExportOptions, folders: Sequence[Folder]) -> str:
    # A repeat is shuffled as if it were another document.
    key = "CASE WHEN epoch = 0 THEN id ELSE id || '#' || CAST(epoch AS VARCHAR) END" if options.is_mixed else "id"
    numbers = " ".join(f"WHEN {duck.quote_text(folder.name)} THEN {at}" for at, folder in enumerate(folders))
    return f"""
        SELECT CASE folder {numbers} END AS number, spill, line, size, bytes FROM sizes
        ORDER BY number, hash_fraction({key}, {options.seed}), {key}
    """


def cut_shards(task: CutTask) -> list[list[WriteTask]]:
    """Each folder's tasks."""
    with _opened(task.sizes) as database:
        most = max(target.shards for target in task.targets)
        largest = dict(database.sql(f"SELECT folder, max(size, {most}) FROM sizes GROUP BY ALL").fetchall())
        if task.shuffled is None:
            query = shuffle_query(task.sizes.options, [target.folder for target in task.targets])
            batches = (pa.table(batch) for batch in database.sql(query).to_arrow_reader(_BATCH_ROWS))
        else:
            batches = (rows for path in task.shuffled for rows in read_row_groups(path))
        return [
            _cut_folder(task, at, rows, largest[task.targets[at].folder.name])
            for at, rows in by_label((each["number"].to_numpy(), each) for each in batches)
        ]


def _cut_folder(task: CutTask, at: int, rows: Iterator[pa.Table], largest: Sequence[int]) -> list[WriteTask]:
    options, target = task.sizes.options, task.targets[at]
    folder, length, first, tasks = target.folder, options.sequence_length, 0, []
    cuts = (
        sharding.packed(rows, target.shards, target.samples, length)
        if length
        else sharding.whole_documents(rows, target.shards, folder.documents, folder.size, largest)
    )
    for number, cut in enumerate(cuts):
        recipe = task.sizes.scratch / f"recipe-{at}-{number}.parquet"
        pq.write_table(cut.rows.drop_columns("number"), recipe)
        files = find_format(options.format).names(number, target.layout.columns)
        tasks.append(
            WriteTask(
                recipe=recipe,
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
                root=task.root,
            )
        )
        first += cut.samples
    if first != target.samples:
        raise RuntimeError(f"the shards of '{folder.name}' hold {first} samples, not {target.samples}")
    return tasks


@contextmanager
def _opened(sizes: Sizes) -> Iterator[duck.Database]:
    with duck.connect(sizes.paths, scratch=sizes.scratch, threads=sizes.threads, memory_limit=_SORT_MEMORY) as database:
        try:
            database.execute(f"CREATE VIEW sizes AS FROM {duck.parquet_scan(sizes.paths)}")
            yield database
        except duckdb.Error as error:
            raise CalveError(f"The export failed: {duck.explain_error(error)}") from error


def _contents(database: duck.Database, options: ExportOptions) -> dict[str, Any]:
    """How many documents there are, repeats aside, and how much of the whole each source and licence has."""
    unit, documents = mixing.unit(options), "count(DISTINCT id)" if options.is_mixed else "count(*)"

    def shares(column: str) -> list[dict[str, Any]]:
        query = f"SELECT {column}, {documents}, sum(size) FROM sizes GROUP BY 1 ORDER BY 3 DESC, 1 LIMIT {_MOST_LISTED}"
        return [dict(zip((column, "documents", unit), row, strict=True)) for row in database.sql(query).fetchall()]

    ((count, size),) = database.sql(f"SELECT {documents}, sum(size) FROM sizes").fetchall()
    return {"documents": count, unit: size, "sources": shares("source"), "licenses": shares("license")}

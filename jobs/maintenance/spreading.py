"""How `gc` and `purge` get their work onto an engine.

A task only reads files, or writes new ones that are named by their bytes. So it may run twice, and it needs no lease:
the driver alone commits and deletes.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any

from pyiceberg.table import Table

from calve.catalog.storage import StoredPath
from calve.jobs.engines.protocol import Engine, Result, Task
from calve.jobs.engines.spread import in_order, portions
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile
from calve.tables.filtering import matching_rows
from calve.tables.rewriting import Change, replace_files, rewrite_file
from calve.tables.snapshots import data_folder, files_of


def scan_size(corpus: CorpusTables) -> int:
    """For `gc` and `find`, which have at most an eighth of the work of an export or a purge."""
    return corpus.content_bytes() // 8


def on_engine(engine: Engine, function: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
    """The results in the order of the tasks."""
    shares = portions(list(tasks), 4 * engine.workers)
    return [result for own in in_order(engine, partial(_each, function), shares) for result in own]


def _each(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    return list(map(function, tasks))


def revise_table(engine: Engine, table: Table, change_of: Callable[[ShardFile], Change | None]) -> None:
    """Commits a changed copy of each file for which there is a change."""
    files = files_of(table, table.refresh().current_snapshot())
    revised = on_engine(engine, partial(_revised, data_folder(table), change_of), files)
    replace_files(table, {file: new for file, new in zip(files, revised, strict=True) if new != file})


def _revised(folder: StoredPath, change_of: Callable[[ShardFile], Change | None], file: ShardFile) -> ShardFile | None:
    return rewrite_file(folder, file, change) if (change := change_of(file)) else file


def rows_with(
    engine: Engine, files: Sequence[ShardFile], columns: Sequence[str], **wanted: Collection[str]
) -> list[dict[str, Any]]:
    """The `columns` of the rows in which any of the named ones has a value that is wanted of it."""
    found = on_engine(engine, partial(matching_rows, columns, wanted), files if any(wanted.values()) else ())
    return [row for rows in found for row in rows]

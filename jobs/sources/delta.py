"""Folders that are tables, whose files also hold rows that were deleted or replaced."""

import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from calve.catalog.errors import Place
from calve.jobs.tasks.locations import DeltaFile, SourceFile, failing_as
from calve.transforms.extras import require
from calve.transforms.readers.names import partition_of

_LOG = "_delta_log"


def current_files(files: Sequence[SourceFile], is_folder: Callable[[str], bool], place: Place) -> list[SourceFile]:
    """Without the files that a Delta table's log has replaced."""

    @cache
    def table_above(folder: str) -> str | None:
        while partition_of(posixpath.basename(folder)):
            folder = posixpath.dirname(folder)
        for root in (folder, posixpath.dirname(folder)):
            if is_folder(f"{root}/.hoodie"):
                raise place.error(f"{root} is a Hudi table, which calve cannot read. Write its rows out as Parquet.")
            if is_folder(f"{root}/{_LOG}"):
                return root
        return None

    def table_of(file: SourceFile) -> str | None:
        path = str(file.location)
        if f"/{_LOG}/" in path:
            return path.partition(f"/{_LOG}/")[0]
        return table_above(posixpath.dirname(path)) if file.name.endswith((".parquet", ".bin")) else None

    _refuse_iceberg(files, place)
    tables: dict[str, list[SourceFile]] = {}
    kept: list[SourceFile] = []
    for file in files:
        root = table_of(file)
        (tables.setdefault(root, []) if root else kept).append(file)
    return [*kept, *(each for root, own in tables.items() for each in _live_files(root, own, place))]


def _refuse_iceberg(files: Sequence[SourceFile], place: Place) -> None:
    versions = [file for file in files if file.name.endswith(".metadata.json")]
    if any(posixpath.basename(posixpath.dirname(file.name)) == "metadata" for file in versions[1:]):
        raise place.error("This folder holds an Iceberg table, with its old rows too. Name the table with `table:`.")


def _live_files(root: str, files: Sequence[SourceFile], place: Place) -> Iterator[SourceFile]:
    library = require("deltalake", extra="delta", purpose=f"{root} is a Delta table, and reading one")
    is_plain = os.environ.get("AWS_ENDPOINT_URL", "").startswith("http:")
    with failing_as(f"the Delta table {root}"):
        table = library.DeltaTable(root, storage_options={"allow_http": "true"} if is_plain else None)
        if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            raise place.error(f"The Delta table {root} maps its columns' names, which calve cannot follow.")
        added = {_name(row["path"]): row for row in pa.table(table.get_add_actions(flatten=False)).to_pylist()}
        deleted = {
            _name(path.as_py()): np.flatnonzero(~mask.values.to_numpy(zero_copy_only=False)).astype(np.int64).tobytes()
            for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors())
            for path, mask in zip(batch["filepath"], batch["selection_vector"], strict=True)
        }
    for file in files:
        if (row := added.get(name := _name(file.name))) and f"{_LOG}/" not in file.name:
            location = DeltaFile(file.location, row.get("partition") or {}, deleted.get(name, b""), row["size_bytes"])
            yield replace(file, location=location, stamp=location.stamp())


def _name(path: str) -> str:
    """It holds a UUID. The folders above it are quoted in other ways by each writer."""
    return posixpath.basename(unquote(path))

"""Files in a warehouse, on disk or in S3. They appear whole or not at all, and are never changed afterwards."""

import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path
from typing import Any, TypeVar

from calve.catalog.errors import UsageError
from calve.catalog.s3 import SCHEME, S3Path, reaching

StoredPath = Path | S3Path
_Answer = TypeVar("_Answer")
_REQUESTS_AT_ONCE = 24
"""pyarrow's client keeps 25 connections."""
_S3 = re.compile(r"s3[an]?://")


@dataclass(frozen=True)
class Entry:
    path: str
    size: int
    modified: float


def to_location(path: StoredPath) -> str:
    """The Iceberg location of an absolute path."""
    # PyIceberg cuts a URI at these characters and does not decode escapes, but takes a bare path as it is.
    return str(path) if isinstance(path, S3Path) or set("#?") & set(str(path)) else f"file://{path}"


def is_in_s3(location: str) -> bool:
    return bool(_S3.match(location))


def to_path(location: str) -> StoredPath:
    if scheme := _S3.match(location):
        return S3Path(SCHEME + location[scheme.end() :].rstrip("/"))
    path = location.removeprefix("file:").removeprefix("//")
    if not os.path.isabs(path):
        raise UsageError(f"The corpus is stored at {location}, but calve works with absolute folders and s3:// only.")
    return Path(path)


def user_path(path: str | os.PathLike[str]) -> Path:
    """With `~` expanded. `Path.expanduser` raises for a name such as ~old, where there is no such user."""
    return Path(os.path.expanduser(path))


def is_under(path: str | StoredPath, folder: StoredPath) -> bool:
    return str(path).startswith(f"{folder}/")


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(*parts: Any) -> str:
    """SHA-256 of JSON values. Stored keys are made of it, so its encoding must never change."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


@contextmanager
def draft_in(folder: StoredPath) -> Iterator[Path]:
    """A local name to write under until `finish` gives the file its own. An unfinished draft is removed."""
    local = folder if isinstance(folder, Path) else Path(tempfile.gettempdir())
    local.mkdir(parents=True, exist_ok=True)
    draft = local / f".draft-{uuid.uuid4().hex}"
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def finish(draft: Path, path: StoredPath) -> None:
    """Gives a draft its name. A name stands for one result, so losing a race to it is harmless."""
    with draft.open("rb") as file:
        if isinstance(path, Path):
            os.fsync(file.fileno())
            draft.replace(path)
            return
        # In one write: pyarrow cannot abandon an upload, and would publish the part that an interrupted copy left.
        data = file.read()
        with reaching(), path.file_system.open_output_stream(path.key, compression=None) as stream:
            stream.write(data)


def side_path(table: StoredPath, name: str) -> StoredPath:
    """For a table's files that are no part of it.

    A bucket that a REST catalog manages may take nothing but Parquet files under `data`. So in an object store they go
    there, behind the underscore that makes Spark's clean-ups pass them by, and JSON is wrapped in Parquet.
    """
    return table / name if isinstance(table, Path) else table / "data" / f"_{name}"


def json_path(folder: StoredPath, name: str) -> StoredPath:
    return folder / (f"{name}.json" if isinstance(folder, Path) else f"{name}.json.parquet")


def json_files(folder: StoredPath) -> list[Entry]:
    return [entry for entry in files_under(folder) if entry.path.endswith((".json", ".json.parquet"))]


def write_json(path: StoredPath, value: Any, indent: int | None = None) -> None:
    text = json.dumps(value, indent=indent) + "\n"
    with draft_in(path.parent) as draft:
        if isinstance(path, Path):
            draft.write_text(text)
        else:
            import pyarrow as pa
            import pyarrow.parquet as pq

            pq.write_table(pa.table({"json": [text]}), draft, write_statistics=False, write_page_checksum=True)
        finish(draft, path)


def read_json(path: StoredPath) -> Any:
    """None if the file is missing or damaged."""
    try:
        if isinstance(path, Path):
            return json.loads(path.read_bytes())
        import pyarrow as pa
        import pyarrow.parquet as pq

        with reaching(), open_stored(path) as file:
            wrapped = pq.ParquetFile(pa.BufferReader(file.read()), page_checksum_verification=True)
        return json.loads(wrapped.read(use_threads=False)[0][0].as_py())
    except (OSError, ValueError):
        return None


def open_stored(path: StoredPath) -> Any:
    return path.open("rb") if isinstance(path, Path) else path.file_system.open_input_file(path.key)


def size_of(path: StoredPath) -> int | None:
    """None if there is no such file."""
    if isinstance(path, Path):
        return path.stat().st_size if path.exists() else None
    with reaching():
        size: int | None = path.file_system.get_file_info(path.key).size
    return size


LEASE_CHECKS: ContextVar[tuple[Callable[[], None], ...]] = ContextVar("lease_checks", default=())
"""Each raises if a lease that this command holds has lapsed. Nothing is committed or deleted after that."""


def check_leases() -> None:
    for check in LEASE_CHECKS.get():
        check()


def remove(path: StoredPath) -> None:
    check_leases()
    if isinstance(path, Path):
        path.unlink(missing_ok=True)
        return
    with suppress(FileNotFoundError), reaching():
        path.file_system.delete_file(path.key)


def remove_all(paths: Iterable[str]) -> None:
    for _ in for_each(remove, paths):
        pass


def for_each(function: Callable[[StoredPath], _Answer], paths: Iterable[str]) -> Iterator[_Answer]:
    """The answers, in order. An object store takes long over each request, so it is sent many at once."""
    waiting = map(to_path, paths)
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as helpers:
        while batch := list(islice(waiting, 8 * _REQUESTS_AT_ONCE)):
            if isinstance(batch[0], Path):
                yield from map(function, batch)
            else:  # A thread needs this one's context to check its leases.
                yield from helpers.map(Context.run, [copy_context() for _ in batch], repeat(function), batch)


def remove_folder(folder: StoredPath) -> None:
    """For scratch files, which no table names."""
    with suppress(FileNotFoundError), reaching():
        shutil.rmtree(folder) if isinstance(folder, Path) else folder.file_system.delete_dir(folder.key)


def files_under(folder: StoredPath) -> list[Entry]:
    """Every file in a folder and its subfolders, by name. A missing folder has none."""
    found = []
    if isinstance(folder, S3Path):
        from pyarrow.fs import FileSelector

        with reaching():
            listed = folder.file_system.get_file_info(FileSelector(folder.key, allow_not_found=True, recursive=True))
        found = [Entry(SCHEME + each.path, each.size, each.mtime.timestamp()) for each in listed if each.is_file]
    else:
        for parent, _, names in os.walk(folder):
            for name in names:
                with suppress(FileNotFoundError):  # A draft that has got its name meanwhile.
                    status = os.lstat(path := os.path.join(parent, name))
                    found.append(Entry(path, status.st_size, status.st_mtime))
    return sorted(found, key=lambda entry: entry.path)

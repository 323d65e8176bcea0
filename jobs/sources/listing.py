"""Finds a source's files, on disk or in a remote store."""

import glob
import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from calve.catalog.errors import UsageError
from calve.catalog.storage import user_path
from calve.jobs.engines.spread import Spread, in_threads
from calve.jobs.sources.delta import current_files
from calve.jobs.spec.named_files import missing_file
from calve.jobs.spec.source import Source
from calve.jobs.tasks.locations import (
    LocalFile,
    Location,
    RemoteFile,
    SourceFile,
    failing_as,
    local_stamp,
    remote_stamp,
)
from calve.tables.export_manifest import is_export
from calve.transforms.readers.names import format_by_name, is_about_a_dataset, is_leftover, is_stray

_DATASET_FORMATS = ("jsonl", "parquet", "arrow", "warc", "xlsx")
# In a repository these are settings and test data, and elsewhere they are datasets.
_EITHER_FORMATS = ("json", "csv", "tsv")
_Visit = tuple[str, tuple[str, ...]]
"""A path, and the real paths of the folders that led to it."""


def list_files(
    source: Source, path: str, warnings: list[str], spread: Spread = in_threads
) -> tuple[tuple[SourceFile, ...], str | None]:
    """The files, and the format that they are all in if the job or their mix says so."""
    found = (_remote_files if "://" in path else _local_files)(source, path, spread)
    if not found:
        raise source.place.error(f"{path} matches no file.")
    is_one_file = len(found) == 1 and path.endswith(found[0].name)
    if not is_one_file:
        found = current_files(found, partial(_is_folder, found[0].location), source.place)
    if leftovers := sorted(file.name for file in found if is_leftover(file.name) and not is_one_file):
        warnings.append(f"Source '{source.name}' leaves out caches, backups and unfinished files: {_some(leftovers)}")
        found = [file for file in found if not is_leftover(file.name)]
    if not found:
        raise source.place.error(f"{path} has no file to read, apart from leftovers and a table's old files.")
    files = sorted(found, key=lambda file: file.name.split("/"))
    data = [file for file in files if not is_about_a_dataset(file.name)]
    formats = Counter(format_by_name(file.name) for file in data)
    datasets, either = (sum(formats[name] for name in names) for names in (_DATASET_FORMATS, _EITHER_FORMATS))
    if source.format is None and not datasets and 0 < either < formats["code"]:
        warnings.append(
            f"Source '{source.name}' is read as source code, its JSON and CSV files too. `format` sets that."
        )
        return tuple(files), "code"
    if source.format in (None, *_DATASET_FORMATS, *_EITHER_FORMATS) and (datasets or either) and len(data) < len(files):
        about = [file.name for file in files if is_about_a_dataset(file.name)]
        warnings.append(f"Source '{source.name}' leaves out the files that describe its data: {_some(about)}")
        files = data
    return tuple(files), source.format


def _is_folder(beside: Location, path: str) -> bool:
    if not isinstance(beside, RemoteFile):
        return os.path.isdir(path)
    with suppress(OSError):  # Above the source, there may be no right to look.
        return bool(beside.file_system().isdir(path.partition("://")[2]))
    return False


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")


def _local_files(source: Source, given: str, spread: Spread) -> list[SourceFile]:
    pattern = user_path(given)
    path = source.folder / pattern
    if path.is_file():
        return [_local_file(str(path), path.name)]
    if path.is_dir():
        root, starts = path, [str(path)]
    elif path.exists():
        raise source.place.error(f"{path} is not a regular file. Save the stream to a file first.")
    elif glob.has_magic(given):
        fixed = list(itertools.takewhile(bool, _fixed_parts(source.folder, pattern)))
        root = source.folder.joinpath(*fixed)
        matches = glob.glob(os.path.join(*pattern.parts[len(fixed) :]), root_dir=root, recursive=True)
        wanted = (root / match for match in matches if not any(map(is_stray, Path(match).parts)))
        starts = [str(match) for match in wanted if not _in_own_folder(match, root)]
    else:
        raise missing_file(path, source.place)
    found: dict[str, SourceFile] = {}
    level: list[_Visit] = [(start, ()) for start in starts]
    while level:  # A level of folders at a time, so that each is one job for the engine.
        seen = spread(partial(_visit, os.path.join(root, "")), level)
        found |= {str(each.location): each for each in seen if isinstance(each, SourceFile)}
        level = [each for each in seen if not isinstance(each, SourceFile)]
    return list(found.values())


def _fixed_parts(folder: Path, pattern: Path) -> Iterator[str]:
    """The pattern's parts, with "" for a wildcard. A folder that exists is itself, brackets and all."""
    for part in pattern.parts[:-1]:
        folder /= part
        yield part if folder.is_dir() or not glob.has_magic(part) else ""


def _is_own_folder(folder: Path) -> bool:
    """A warehouse or an export, which `--input .` must not take in."""
    return (folder / "catalog.db").exists() or is_export(folder)


def _in_own_folder(path: Path, root: Path) -> bool:
    folders = [root / parent for parent in path.relative_to(root).parents[:-1]]
    return any(map(_is_own_folder, [*folders, path] if path.is_dir() else folders))


def _visit(root: str, visits: Sequence[_Visit]) -> list[SourceFile | _Visit]:
    """Each file with its size, and for each folder what is in it."""
    found: list[SourceFile | _Visit] = []
    for path, above in visits:
        if not os.path.isdir(path):
            if os.path.isfile(path) or os.path.islink(path):
                found.append(_local_file(path, path[len(root) :]))
        elif (real := os.path.realpath(path)) not in above and not (above and _is_own_folder(Path(path))):
            chain = (*above, real)
            found += [(os.path.join(path, name), chain) for name in os.listdir(path) if not is_stray(name)]
    return found


def _local_file(path: str, name: str) -> SourceFile:
    status = os.stat(path)
    return SourceFile(
        LocalFile(path), os.fsencode(name).decode(errors="backslashreplace"), status.st_size, local_stamp(status)
    )


def _remote_files(source: Source, url: str, spread: Spread) -> list[SourceFile]:
    scheme, _, path = url.partition("://")
    if scheme not in ("s3", "hf") or (scheme == "hf" and not path.startswith("datasets/")):
        raise source.place.error(f"Cannot read {url}. A path is local, or starts with s3:// or hf://datasets/.")
    store = RemoteFile(scheme, path.rstrip("/"))
    with failing_as(url):
        try:
            root, found = _remote_details(store, spread)
        except FileNotFoundError as error:
            raise UsageError(f"{source.place}: There is no {url}, or it is private. {error}") from None
        except Exception as error:
            if type(error).__name__ != "NoCredentialsError":
                raise
            store = replace(store, is_anonymous=True)  # Public buckets need no credentials.
            root, found = _remote_details(store, spread)
    named = {key.removeprefix(root).lstrip("/"): key for key, details in found.items() if details["type"] == "file"}
    return [
        SourceFile(replace(store, path=key), name, found[key]["size"], remote_stamp(found[key]))
        for name, key in named.items()
        if not key.endswith("/") and not any(map(is_stray, name.split("/")))
    ]


def _remote_details(store: RemoteFile, spread: Spread) -> tuple[str, dict[str, Any]]:
    """The folder that names are relative to, and what the store says of each file."""
    system = store.file_system()
    system.invalidate_cache()
    if system.isfile(store.path):
        return store.path.rpartition("/")[0], {store.path: store.details()}
    if not glob.has_magic(store.path) or system.isdir(store.path):
        root, found = store.path, system.find(store.path, maxdepth=1, withdirs=True, detail=True)
    else:
        root = "/".join(itertools.takewhile(lambda part: not glob.has_magic(part), store.path.split("/")))
        found = system.glob(store.path, detail=True)
    folders = [
        key for key, details in found.items() if details["type"] == "directory" and key.rstrip("/") != store.path
    ]
    return root, found | dict(spread(partial(_under, store), folders))


def _under(store: RemoteFile, folders: Sequence[str]) -> list[tuple[str, Any]]:
    with failing_as(store):
        return [item for folder in folders for item in store.file_system().find(folder, detail=True).items()]

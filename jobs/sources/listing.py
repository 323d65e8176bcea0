"""Finds a source's files, on disk or in a remote store."""

import glob
import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from calve.catalog.errors import UsageError
from calve.jobs.delivery.manifest import is_export
from calve.jobs.job_file import missing_file
from calve.jobs.sources.source import Source
from calve.jobs.tasks.locations import LocalFile, RemoteFile, SourceFile, failing_as, local_stamp, remote_stamp
from calve.transforms.readers.names import format_by_name, is_about_a_dataset, is_stray

_DATASET_FORMATS = ("jsonl", "parquet", "arrow", "warc", "xlsx")
# In a repository these are settings and test data, and elsewhere they are datasets.
_EITHER_FORMATS = ("json", "csv", "tsv")


def list_files(source: Source, path: str, warnings: list[str]) -> tuple[tuple[SourceFile, ...], str | None]:
    """The files, and the format that they are all in if the job or their mix says so."""
    found = _remote_files(source, path) if "://" in path else _local_files(source, path)
    if not found:
        raise source.place.error(f"{path} matches no file.")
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


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")


def _local_files(source: Source, given: str) -> list[SourceFile]:
    pattern = Path(given).expanduser()
    path = source.folder / pattern
    if path.is_file():
        return [_local_file(str(path), path.name)]
    if path.is_dir():
        root, found = path, set(_walk(str(path)))
    elif path.exists():
        raise source.place.error(f"{path} is not a regular file. Save the stream to a file first.")
    elif glob.has_magic(given):
        fixed = list(itertools.takewhile(bool, _fixed_parts(source.folder, pattern)))
        root = source.folder.joinpath(*fixed)
        matches = glob.glob(os.path.join(*pattern.parts[len(fixed) :]), root_dir=root, recursive=True)
        wanted = (root / match for match in matches if not any(map(is_stray, Path(match).parts)))
        found = {file for match in wanted if not _in_own_folder(match, root) for file in _walk(str(match))}
    else:
        raise missing_file(path, source.place)
    return [_local_file(file, file[len(os.path.join(root, "")) :]) for file in found]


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


def _walk(path: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    if not os.path.isdir(path):
        if os.path.isfile(path) or os.path.islink(path):
            yield path
    elif (real := os.path.realpath(path)) not in above and not (above and _is_own_folder(Path(path))):
        for name in os.listdir(path):
            if not is_stray(name):
                yield from _walk(os.path.join(path, name), (*above, real))


def _local_file(path: str, name: str) -> SourceFile:
    status = os.stat(path)
    return SourceFile(
        LocalFile(path), os.fsencode(name).decode(errors="backslashreplace"), status.st_size, local_stamp(status)
    )


def _remote_files(source: Source, url: str) -> list[SourceFile]:
    scheme, _, path = url.partition("://")
    if scheme not in ("s3", "hf") or (scheme == "hf" and not path.startswith("datasets/")):
        raise source.place.error(f"Cannot read {url}. A path is local, or starts with s3:// or hf://datasets/.")
    store = RemoteFile(scheme, path.rstrip("/"))
    with failing_as(url):
        try:
            root, found = _remote_details(store)
        except FileNotFoundError as error:
            raise UsageError(f"{source.place}: There is no {url}, or it is private. {error}") from None
        except Exception as error:
            if type(error).__name__ != "NoCredentialsError":
                raise
            store = replace(store, is_anonymous=True)  # Public buckets need no credentials.
            root, found = _remote_details(store)
    named = {key.removeprefix(root).lstrip("/"): key for key, details in found.items() if details["type"] == "file"}
    return [
        SourceFile(replace(store, path=key), name, found[key]["size"], remote_stamp(found[key]))
        for name, key in named.items()
        if not key.endswith("/") and not any(map(is_stray, name.split("/")))
    ]


def _remote_details(store: RemoteFile) -> tuple[str, dict[str, Any]]:
    """The folder that names are relative to, and what the store says of each file."""
    system = store.file_system()
    system.invalidate_cache()
    if system.isfile(store.path):
        return store.path.rpartition("/")[0], {store.path: store.details()}
    if not glob.has_magic(store.path) or system.isdir(store.path):
        return store.path, system.find(store.path, detail=True)
    root = "/".join(itertools.takewhile(lambda part: not glob.has_magic(part), store.path.split("/")))
    found = system.glob(store.path, detail=True)
    for folder in [key for key, details in found.items() if details["type"] == "directory"]:
        found |= system.find(folder, detail=True)
    return root, found

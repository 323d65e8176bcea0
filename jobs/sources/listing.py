"""Finds a source's files."""

import glob
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from calve.jobs.job_file import missing_file
from calve.jobs.manifest import is_export
from calve.jobs.sources.source import Source
from calve.jobs.tasks.ingest import SourceFile, stamp_of
from calve.transforms.readers.records import is_data_file

_MARKERS = ("_SUCCESS", "_metadata", "_common_metadata")


def list_files(source: Source, warnings: list[str]) -> tuple[SourceFile, ...]:
    if "://" in source.path:
        raise source.place.error(f"{source.path} is not a local path. Sources are local files, folders or globs.")
    pattern = Path(source.path).expanduser()
    path = source.folder / pattern
    if path.is_file():
        return (_source_file(path, path.parent),)
    if path.is_dir():
        root, found = path, set(_walk(path))
    elif path.exists():
        raise source.place.error(f"{path} is not a regular file. Save the stream to a file first.")
    elif glob.has_magic(source.path):
        fixed = list(itertools.takewhile(bool, _fixed_parts(source.folder, pattern)))
        root = source.folder.joinpath(*fixed)
        matches = glob.glob(os.path.join(*pattern.parts[len(fixed) :]), root_dir=root, recursive=True)
        found = {file for match in matches for file in _walk(root / match) if not _in_own_folder(file, root)}
    else:
        raise missing_file(path, source.place)

    files = sorted(filter(is_data_file, found))
    if others := sorted(found.difference(files)):
        names = ", ".join(file.name for file in others[:3]) + (", ..." if len(others) > 3 else "")
        warnings.append(f"Source '{source.name}' skips {len(others)} file(s), neither JSON Lines nor Parquet: {names}")
    if not files:
        raise source.place.error(f"{path} matches no JSON Lines or Parquet file.")
    return tuple(_source_file(file, root) for file in files)


def _fixed_parts(folder: Path, pattern: Path) -> Iterator[str]:
    """The pattern's parts, with "" for a wildcard. A folder that exists is itself, brackets and all."""
    for part in pattern.parts[:-1]:
        folder /= part
        yield part if folder.is_dir() or not glob.has_magic(part) else ""


def _is_own_folder(folder: Path) -> bool:
    """A warehouse or an export, which `--input .` must not take in."""
    return (folder / "catalog.db").exists() or is_export(folder)


def _in_own_folder(file: Path, root: Path) -> bool:
    return any(_is_own_folder(root / parent) for parent in file.relative_to(root).parents[:-1])


def _walk(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if not path.is_dir():
        if path.name not in _MARKERS and (path.is_file() or path.is_symlink()):
            yield path
    elif (real := path.resolve()) not in above and not (above and _is_own_folder(path)):
        for child in path.iterdir():
            if not child.name.startswith("."):
                yield from _walk(child, (*above, real))


def _source_file(path: Path, root: Path) -> SourceFile:
    status = path.stat()
    name = os.fsencode(path.relative_to(root).as_posix()).decode(errors="backslashreplace")
    return SourceFile(path, name, status.st_size, stamp_of(status))

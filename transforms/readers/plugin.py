"""The readers that other packages add, and which files they read.

An entry's name is both a `format` and the suffix of its files, so a plug-in is imported only if a source needs it.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from calve.catalog.errors import CalveError, UsageError
from calve.tables.json_text import as_text
from calve.transforms.plugins import READERS, running
from calve.transforms.readers.chunks import Chunks
from calve.transforms.readers.json_lines import json_lines_records
from calve.transforms.readers.names import BUILT_IN_FORMATS, format_by_name, plain_name
from calve.transforms.readers.part import Part, seekable
from calve.transforms.readers.problems import BadFile
from calve.transforms.readers.raw import RawRecord, Reading

Read = Callable[[IO[bytes]], Iterable[dict[str, Any]]]


@dataclass(frozen=True)
class Reader:
    function: Read
    version: int

    def __call__(self, file: IO[bytes]) -> Iterable[dict[str, Any]]:
        return self.function(file)


def reader(*, version: int) -> Callable[[Read], Reader]:
    """Makes a reader of a function that takes a binary file and yields a dict for each record.

    Raise the `version` whenever the same file would give other records. A ValueError says that the file is damaged.
    """
    return partial(Reader, version=version)


def plugin_of(path: str, format: str | None, plugins: Collection[str]) -> str | None:
    """The one that reads this very file. A source's `format` is that of an archive's members, not of the archive."""
    if not plugins or (format and _is_archive(path)):
        return None
    fitting = (name for name in plugins if (name == format if format else plain_name(path).endswith(f".{name}")))
    return max(fitting, key=len, default=None)


def plugins_for(path: str, format: str | None, plugins: Collection[str]) -> list[str]:
    """Those that may read a source file or its members. Their versions are in its key, so no others may."""
    if name := plugin_of(path, format, plugins):
        return [name]
    return [name for name in plugins if format in (None, name) and _is_archive(path)]


def plugin_versions(paths: Iterable[str], format: str | None) -> Mapping[str, int]:
    installed = [name for name in READERS.names() if name not in BUILT_IN_FORMATS]
    if dotted := next((name for name in installed if name.startswith(".")), None):
        raise UsageError(f"The package {READERS.package(dotted)} must name its reader '{dotted}' without the dot.")
    needed = {name for path in paths for name in plugins_for(path, format, installed)} if installed else ()
    return {name: READERS.load(name, Reader).version for name in sorted(needed)}


def plugin_records(part: Part, reading: Reading) -> Iterator[RawRecord]:
    """By way of JSON Lines, which holds them to the same types and limits as any other records."""
    return json_lines_records(_lines(part, reading), reading)


def _lines(part: Part, reading: Reading) -> Chunks:
    read, planned = READERS.load(part.format, Reader), reading.options.plugins[part.format]
    if read.version != planned:
        raise CalveError(f"A worker has version {read.version} of the reader '{part.format}', but the run {planned}.")
    records = None
    with seekable(part, reading) as file:
        while True:
            with running(f"The reader '{part.format}' failed on {part.path}"):
                try:
                    records = records or iter(read(file))
                    record = next(records)
                except StopIteration:
                    return
                except ValueError as error:
                    damage = BadFile(str(error))
                    break
                if not isinstance(record, dict):
                    raise TypeError(f"it must yield a dict for each record, but gave a {type(record).__name__}")
                line = json.dumps(record, ensure_ascii=False, default=as_text) + "\n"
            yield line.encode(errors="backslashreplace")
    raise damage


def _is_archive(path: str) -> bool:
    return format_by_name(path) in ("zip", "tar")

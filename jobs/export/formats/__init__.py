"""The file formats of exports. Each writes samples, and reads them back in canonical form."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from calve.tables.columns import Column
from calve.transforms.plugins import FORMATS

Columns = Sequence[Column]
BINARY = "application/octet-stream"


@dataclass(frozen=True)
class Format:
    names: Callable[[int, Columns], list[str]]
    """The files of the shard with this number."""
    write: Callable[[Sequence[Path], Columns, range, Iterable[pa.Table]], None]
    """Takes the samples' positions in their folder, and the samples."""
    read: Callable[[Sequence[Path], Columns], Iterator[pa.Table]]
    media_type: str
    text_ratio: float = 1
    token_ratio: float = 1
    sample_bytes: int = 0
    """With the two ratios, about how large samples become on disk."""
    prepare: Callable[[pa.Table, Columns], pa.Table] = lambda samples, _: samples
    """Replaces what the format cannot hold."""


def find_format(name: str) -> Format:
    found: Format = FORMATS.load(name, Format)
    return found


def one_file(pattern: str) -> Callable[[int, Columns], list[str]]:
    return lambda number, _: [pattern.format(number)]

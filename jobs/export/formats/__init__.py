"""The file formats of exports. Each writes samples, and reads them back in canonical form."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from calve.jobs.export.formats import jsonl, mds, megatron, parquet, webdataset
from calve.tables.columns import Column

Columns = Sequence[Column]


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


def _one_file(pattern: str) -> Callable[[int, Columns], list[str]]:
    return lambda number, _: [pattern.format(number)]


_PARQUET, _BINARY = "application/x-parquet", "application/octet-stream"
FORMATS = {
    "parquet": Format(_one_file("part-{:05}.parquet"), parquet.write, parquet.read, _PARQUET, 0.45, 0.9),
    "jsonl": Format(_one_file("part-{:05}.jsonl"), jsonl.write, jsonl.read, "application/jsonlines", 1.05, 2.3, 40),
    "mds": Format(_one_file("shard.{:05}.mds"), mds.write, mds.read, _BINARY, prepare=mds.without_nulls),
    "webdataset": Format(
        _one_file("shard-{:05}.tar"), webdataset.write, webdataset.read, "application/x-tar", sample_bytes=1600
    ),
    "megatron": Format(megatron.names, megatron.write, megatron.read, _BINARY, 0),
    "iceberg": Format(_one_file("part-{:05}.parquet"), parquet.write_for_iceberg, parquet.read, _PARQUET, 0.45, 0.9),
}

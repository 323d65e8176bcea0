"""The formats that other packages add. They see each sample as the dict that a line of JSON Lines holds."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from calve.catalog.counting import amount
from calve.catalog.errors import CalveError
from calve.jobs.export.formats import BINARY, Columns, Format, one_file
from calve.jobs.export.formats.jsonl import objects
from calve.jobs.export.samples import Digest, canonical, from_values
from calve.transforms.plugins import running
from calve.transforms.readers.chunks import in_batches

Sample = dict[str, Any]


def export_format(
    *,
    suffix: str,
    write: Callable[[Path, Iterator[Sample]], None],
    read: Callable[[Path], Iterable[Sample]],
    media_type: str = BINARY,
) -> Format:
    """Makes an export format. `write` puts one shard's samples into a file, and `read` gives them back in order."""

    def write_shard(paths: Sequence[Path], columns: Columns, _: range, batches: Iterable[pa.Table]) -> None:
        given, stored = Digest(columns), Digest(columns)

        def each_sample() -> Iterator[Sample]:
            for batch in batches:
                given.update(canonical(batch, columns))
                yield from map(json.loads, objects(batch, columns))

        samples = each_sample()
        with running(f"The export format's `write` failed on {paths[0].name}"):
            write(paths[0], samples)
            if next(samples, None) is not None:
                raise ValueError("it left samples unwritten")
        for rows in read_shard(paths, columns):
            stored.update(rows)
        if stored.parts() != given.parts():
            raise CalveError(
                f"The export format's `write` failed on {paths[0].name}: it was given {amount(given.rows, 'samples')}, "
                f"and `read` gives back {'others' if stored.rows == given.rows else f'{stored.rows:,}'}."
            )

    def read_shard(paths: Sequence[Path], columns: Columns) -> Iterator[pa.Table]:
        with running("the export format's `read` failed"):
            for samples in in_batches(read(paths[0]), lambda sample: len(str(sample))):
                yield from_values(samples, columns)

    return Format(one_file("part-{:05}" + suffix), write_shard, read_shard, media_type)

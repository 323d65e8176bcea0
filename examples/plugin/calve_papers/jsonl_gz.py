"""Exports JSON Lines, compressed with gzip."""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import calve


def write(path: Path, samples: Iterator[dict[str, Any]]) -> None:
    with gzip.GzipFile(path, "wb", mtime=0) as file:  # Without the time, the same samples give the same bytes.
        file.writelines(f"{json.dumps(sample)}\n".encode() for sample in samples)


def read(path: Path) -> Iterator[dict[str, Any]]:
    with gzip.open(path) as file:
        yield from map(json.loads, file)


FORMAT = calve.export_format(suffix=".jsonl.gz", write=write, read=read, media_type="application/gzip")

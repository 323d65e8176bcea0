"""An export as a torch dataset. Each rank takes one stretch of the samples, and each of its workers a part of that."""

import itertools
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from calve.catalog.errors import UsageError, suggestion
from calve.jobs.export.formats import find_format
from calve.jobs.export.formats.mds import without_nulls
from calve.jobs.export.samples import dtype_of, flat
from calve.jobs.export.store import FolderStore, store_at
from calve.jobs.export.verify import file_problem, read_manifest
from calve.tables.columns import Column
from calve.tables.export_manifest import DATA, Manifest, failure, is_best_fit

Sample = dict[str, Any]
_NO_LOSS = -100
"""The label that torch's cross entropy ignores."""


class ExportDataset(torch.utils.data.IterableDataset):  # type: ignore[misc]
    def __init__(self, location: str, manifest: Manifest, folder: Manifest, positions: range) -> None:
        self._location, self._format, self._positions = location, manifest["format"], positions
        self._columns, self._shards = [Column(**column) for column in folder["columns"]], folder["shards"]
        self._files = {file["path"]: file for file in manifest["files"]}
        self._is_best_fit = is_best_fit(manifest)

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[Sample]:
        worker = torch.utils.data.get_worker_info()
        own = _share(self._positions, worker.id, worker.num_workers) if worker else self._positions
        first = 0
        for shard in self._shards:
            if wanted := range(max(own.start - first, 0), min(own.stop - first, shard["samples"])):
                yield from self._read(shard, wanted)
            first += shard["samples"]

    def _read(self, shard: Manifest, wanted: range) -> Iterator[Sample]:
        # A store of its own, since a client of S3 does not outlive a fork.
        with store_at(self._location).local(shard["files"]) as root:
            if problems := [problem for name in shard["files"] if (problem := file_problem(root, self._files[name]))]:
                raise failure(self._location, problems)
            first = 0
            for rows in find_format(self._format).read([root / name for name in shard["files"]], self._columns):
                own = without_nulls(rows[max(wanted.start - first, 0) : wanted.stop - first], self._columns)
                for values in zip(*(_values(own[each.name], each) for each in self._columns), strict=True):
                    sample = dict(zip(own.column_names, values, strict=True))
                    yield _for_training(sample) if self._is_best_fit else sample
                if (first := first + rows.num_rows) >= wanted.stop:
                    return
        raise failure(self._location, [f"{shard['files'][0]} has fewer samples than the manifest says"])


def open_export(
    place: str | os.PathLike[str],
    part: str | None,
    rank: int | None,
    world_size: int | None,
    *,
    drop_last: bool,
    warn: Callable[[str], None],
) -> ExportDataset:
    store = store_at(place)
    manifest = read_manifest(store)
    find_format(manifest["format"])
    folder, (rank, ranks) = _folder(manifest, part), _place_among_ranks(rank, world_size)
    samples = sum(shard["samples"] for shard in folder["shards"])
    if (spare := samples % ranks) and not drop_last and rank == 0:
        warn(
            f"{ranks:,} ranks cannot share {samples:,} samples evenly, so {spare:,} of them get one more. If they wait "
            "for each other at every step, give drop_last=True."
        )
    location = Path(store.location).absolute() if isinstance(store, FolderStore) else store.location
    return ExportDataset(str(location), manifest, folder, _share(range(samples - spare * drop_last), rank, ranks))


def _folder(manifest: Manifest, part: str | None) -> Manifest:
    """Several are never joined, since one may be a test set."""
    folders: dict[str, Manifest] = {each["path"].removeprefix(f"{DATA}/"): each for each in manifest["folders"]}
    if part is None and len(folders) > 1:
        raise UsageError(f"The export has several parts. Give one of them as `part`: {', '.join(folders)}.")
    if part is not None and part not in folders:
        raise UsageError(f"The export has no part '{part}'. {suggestion(part, folders)}")
    return folders[part or next(iter(folders))]


def _place_among_ranks(rank: int | None, ranks: int | None) -> tuple[int, int]:
    if rank is None and ranks is None:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        if "WORLD_SIZE" not in os.environ:
            return 0, 1
        given = (os.environ.get(name, "") for name in ("RANK", "WORLD_SIZE"))
        rank, ranks = (int(each) if each.isdecimal() else None for each in given)
    if rank is None or ranks is None or not 0 <= rank < ranks:
        raise UsageError(f"Give both `world_size` and a `rank` from 0 to one less, not {ranks} and {rank}.")
    return rank, ranks


def _share(positions: range, taker: int, takers: int) -> range:
    return positions[len(positions) * taker // takers : len(positions) * (taker + 1) // takers]


def _for_training(sample: Sample) -> Sample:
    """`position_ids` stand for `seq_lengths`, which differ in number and so could not be stacked into a batch."""
    lengths = sample.pop("seq_lengths")
    starts = torch.repeat_interleave(lengths.cumsum(0) - lengths, lengths)
    positions = torch.arange(len(starts)) - starts
    # A piece's first token would be predicted from the document before it.
    is_ignored = (sample["assistant_masks"] == 0) | (positions == 0)
    return sample | {"position_ids": positions, "labels": sample["input_ids"].masked_fill(is_ignored, _NO_LOSS)}


def _values(canonical: pa.ChunkedArray, column: Column) -> list[Any]:
    if dtype_of(column) is None:
        texts: list[Any] = canonical.to_pylist()
        return texts if column.type == "string" else list(map(json.loads, texts))
    values, offsets = flat(canonical)
    # Each is a copy, or a worker would send its whole batch along with every sample.
    return [torch.from_numpy(values[a:b].astype(np.int64)) for a, b in itertools.pairwise(offsets)]

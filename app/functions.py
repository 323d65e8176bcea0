"""The part of the Python API that needs no corpus. Like `Corpus`'s methods, each function imports what it needs."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calve.progress import showing_progress, warn

if TYPE_CHECKING:
    import calve
    from calve.jobs.export.staging import Staged

PathLike = str | os.PathLike[str]
JobLike = PathLike | Mapping[str, Any]
Inputs = Sequence[PathLike] | PathLike | Mapping[str, Any]


def corpora(*, warehouse: PathLike | None = None, catalog: str | None = None) -> list[calve.CorpusEntry]:
    """The corpora of a warehouse or a catalog, each with its current version."""
    from calve.jobs.maintenance.corpora import list_corpora
    from calve.tables.warehouses import open_catalog

    return list_corpora(open_catalog(warehouse, catalog, create=False, read_only=True))


def torch_dataset(
    folder: PathLike,
    *,
    part: str | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    drop_last: bool = False,
) -> Any:
    """An export as a torch `IterableDataset`, which gives each sample to one worker of one rank.

    `part` names one folder of an export that has several. By default the ranks are those of `torch.distributed` or
    torchrun. Their counts may differ by one sample, unless `drop_last` leaves the spare ones out.
    """
    from calve.transforms.extras import require

    require("torch", extra="torch", purpose="A torch dataset")
    from calve.jobs.export.torch_dataset import open_export

    return open_export(folder, part, rank, world_size, drop_last=drop_last, warn=warn)


def run_tests(*paths: PathLike) -> list[calve.StageTestResult]:
    """Runs the unit tests in some files or folders, by default the current one. It needs no catalog."""
    from calve.jobs.testing.stage_tests import run_test_files

    return run_test_files([os.fspath(path) for path in paths])


def fetch(
    job: JobLike, folder: PathLike | None = None, *, settings: Mapping[str, Any] | None = None
) -> list[calve.Fetched]:
    """Downloads every model and tokenizer that a job names, into `folder` or else into the Hugging Face cache."""
    from calve.jobs.models import fetching
    from calve.jobs.spec.job_file import load_job

    loaded = load_job(job, (), settings, needs_sources=False)
    return list(fetching.fetch(loaded, None if folder is None else Path(folder).absolute()))


def verify(
    folder: PathLike,
    *,
    key: PathLike | None = None,
    node: str | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> calve.Export:
    """Checks an export's files, counts and digest, in a folder or S3.

    Raises VerificationError with each difference.
    `key` is the public key that must have signed it. `node`, such as "0/8", checks a share that `stage_export` made.
    """
    from calve.jobs.engines.pools import engine_for_size
    from calve.jobs.export.store import store_at
    from calve.jobs.export.verify import read_manifest, verify_export
    from calve.tables.export_manifest import size_of_files

    store, trusted = store_at(folder), None if key is None else Path(key)
    size = size_of_files(read_manifest(store))
    with showing_progress(progress) as watcher, engine_for_size(size, workers=workers) as engine:
        return verify_export(store, key=trusted, node=node, engine=engine, progress=watcher)


def stage_export(
    source: PathLike,
    destination: PathLike,
    *,
    key: PathLike | None = None,
    node: str | None = None,
    progress: bool = False,
) -> Staged:
    """Copies an export between folders or s3:// URLs, checking each file. Run again, it goes on where it stopped."""
    from calve.jobs.export.staging import stage

    with showing_progress(progress) as watcher:
        trusted = None if key is None else Path(key)
        return stage(os.fspath(source), os.fspath(destination), key=trusted, node=node, progress=watcher)


def init(folder: PathLike, *, inputs: Inputs, recipe: str = "fineweb", corpus: str | None = None) -> list[Path]:
    """Looks at the data, and writes a job file and the recipe's rules to edit. Returns the files, the job first."""
    from calve.jobs.sources.new_project import write_project
    from calve.jobs.spec.source import path_list

    return write_project(Path(folder), path_list(inputs), recipe, corpus)

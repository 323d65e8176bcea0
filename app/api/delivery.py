"""Exports, and what is done with them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calve.api.base import CorpusBase, PathLike, Ref
from calve.catalog.errors import UsageError
from calve.progress import showing_progress

if TYPE_CHECKING:
    from calve.jobs.engines.protocol import Engine, Pool
    from calve.jobs.export.records import ExportRecord
    from calve.jobs.export.staging import Staged
    from calve.tables.export_manifest import Export

_WORTH_A_WORKER = 16 << 20


class Delivery(CorpusBase):
    def export(
        self,
        folder: PathLike,
        *,
        at: Ref | None = None,
        job: PathLike | None = None,
        name: str | None = None,
        engine: str | None = None,
        address: str | None = None,
        workers: int | None = None,
        progress: bool = False,
        **options: Any,
    ) -> Export:
        """Writes a snapshot's valid documents as an artifact, pins the snapshot, and records the delivery.

        `options` are those of `calve export`, as in format="mds", tokenizer="openai-community/gpt2", readers=8.
        With `job`, they replace values of the export that the job file declares under `name`.
        """
        from calve.jobs.export.export import export_snapshot
        from calve.jobs.export.options import declared_options, read_options
        from calve.jobs.spec.job_file import load_job
        from calve.tables.locking import writing

        if "://" in os.fspath(folder):
            raise UsageError(f"An export is written to a local folder. `calve stage` then copies it to {folder}.")
        pools: Sequence[Pool] = ()
        if job is not None:
            loaded = load_job(job, needs_sources=False)
            pools = loaded.pools
            chosen, self.name = declared_options(loaded, name, options), self.name or loaded.corpus
        elif name is not None:
            raise UsageError("--name picks one of the exports that a job declares. Give the job with --job.")
        else:
            chosen = read_options(options)
        corpus = self._open()[1]
        size = sum(file.size for files in corpus.content_files().values() for file in files)
        with (
            writing(corpus),
            showing_progress(progress) as watcher,
            _engine(workers, size, pools, engine, address) as chosen_engine,
        ):
            return export_snapshot(corpus, Path(folder), at, chosen, chosen_engine, watcher)

    def exports(self, *, recipient: str | None = None) -> list[ExportRecord]:
        """Who got what, newest first."""
        from calve.jobs.export.records import export_records

        return [each for each in reversed(export_records(self._open()[1])) if recipient in (None, each.recipient)]

    def reproduce(
        self, folder: PathLike, *, key: PathLike | None = None, workers: int | None = None, progress: bool = False
    ) -> Export:
        """Verifies an export, and then builds its samples again. Raises VerificationError if they differ."""
        from calve.jobs.export.reproduce import reproduce

        export = verify(folder, key=key, workers=workers, progress=progress)
        self.name = self.name or export.manifest["corpus"]
        corpus = self._open()[1]
        with showing_progress(progress) as watcher, _engine(workers, _size_of(folder)) as engine:
            reproduce(corpus, Path(folder), export.manifest, engine, watcher)
        return export


def verify(
    folder: PathLike,
    *,
    key: PathLike | None = None,
    node: str | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Export:
    """Checks an export's files, counts and digest, offline. Raises VerificationError with each difference.

    `key` is the public key that must have signed it. `node`, such as "0/8", checks a share that `stage_export` made.
    """
    from calve.jobs.export.verify import verify_export

    if "://" in os.fspath(folder):
        raise UsageError(f"Only a local folder can be verified. `calve stage` checks each file as it copies {folder}.")
    with showing_progress(progress) as watcher, _engine(workers, _size_of(folder)) as engine:
        trusted = None if key is None else Path(key)
        return verify_export(Path(folder), key=trusted, node=node, engine=engine, progress=watcher)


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


def _size_of(folder: PathLike) -> int:
    return sum(path.stat().st_size for path in Path(folder, "data").rglob("*") if path.is_file())


@contextmanager
def _engine(
    workers: int | None, size: int, pools: Sequence[Pool] = (), engine: str | None = None, address: str | None = None
) -> Iterator[Engine]:
    from calve.jobs.engines.local import available_cores
    from calve.jobs.engines.pools import SHUFFLE, EnginePools

    if workers is None and engine in (None, "local") and not pools:
        # A small job is done before a worker would have started.
        workers = min(available_cores(), 1 + size // _WORTH_A_WORKER)
    with EnginePools(pools, engine, address, workers) as engines:
        yield engines.engine_for(SHUFFLE)

"""The Python API. The command line is a thin layer over it.

Each method imports what it needs, so that a query does not wait for the machinery of a run.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calve.catalog.errors import UsageError, suggestion
from calve.progress import showing_progress

if TYPE_CHECKING:
    import pyarrow as pa

    from calve.catalog.connection import Connection
    from calve.jobs.manifest import Export
    from calve.jobs.run import RunResult
    from calve.tables.corpus import CorpusTables
    from calve.tables.history import Version

ENGINES = ("local",)
_Path = str | os.PathLike[str]


class Corpus:
    """A corpus in a warehouse or a catalog. Nothing is opened or created until a method needs it.

    `name` may be left out when the job names the corpus, or when there is only one. `warehouse` is a folder, by
    default $CALVE_WAREHOUSE or ./warehouse; `catalog` instead names a catalog in PyIceberg's configuration.
    """

    def __init__(self, name: str | None = None, *, warehouse: _Path | None = None, catalog: str | None = None) -> None:
        self.name = name
        self._warehouse, self._catalog = warehouse, catalog

    def __repr__(self) -> str:
        return f"Corpus({self.name!r}, warehouse={self._warehouse!r}, catalog={self._catalog!r})"

    def run(
        self,
        job: _Path,
        *,
        inputs: Sequence[_Path] | _Path = (),
        settings: Mapping[str, Any] | None = None,
        engine: str = "local",
        workers: int | None = None,
        tag: str | None = None,
        progress: bool = False,
    ) -> RunResult:
        """Runs a job file or a built-in recipe, and publishes a version if anything changed.

        `inputs` replace the job's sources, and `settings` change options: {"gopher_quality.min_words": 30}.
        """
        from calve.catalog.refs import check_tag_name
        from calve.jobs.job_file import load_job
        from calve.jobs.local_engine import LocalEngine, available_cores
        from calve.jobs.plan import plan_job
        from calve.jobs.run import run_plan
        from calve.tables.corpus import check_corpus_name, open_or_create_corpus

        if engine not in ENGINES:
            raise UsageError(f"There is no engine '{engine}'. {suggestion(engine, ENGINES)}")
        if workers is not None and workers < 1:
            raise UsageError("A run needs at least one worker.")
        if tag is not None:
            check_tag_name(tag)
        loaded = load_job(job, [inputs] if isinstance(inputs, str | os.PathLike) else inputs, settings)
        name = self.name or loaded.corpus
        if name is not None:
            check_corpus_name(name)
        plan = plan_job(loaded)
        connection = self._connect(create=True)
        corpus = open_or_create_corpus(connection, name or _default_name(connection, loaded.name))
        self.name = corpus.name
        with showing_progress(progress) as watcher, LocalEngine(workers or available_cores()) as placer:
            for warning in plan.warnings:
                watcher.warn(warning)
            return run_plan(corpus, plan, placer, watcher, tag)

    def sql(self, query: str, *, at: str | int | datetime | None = None) -> pa.Table:
        """A query's result. `at` is a snapshot id, a version, VERSION/STAGE, a tag or a time; by default, `main`."""
        with self.sql_batches(query, at=at) as batches:
            return batches.read_all()

    @contextmanager
    def sql_batches(self, query: str, *, at: str | int | datetime | None = None) -> Iterator[pa.RecordBatchReader]:
        """Like `sql`, for results that do not fit in memory: `with corpus.sql_batches(query) as batches: ...`."""
        from calve.sql.query import run_query

        with run_query(*self._open(), query, at) as batches:
            yield batches

    def log(self) -> list[Version]:
        """The published versions and their stages, newest first."""
        from calve.tables.history import version_log

        return version_log(self._open()[1].documents)

    def export(
        self,
        folder: _Path,
        *,
        at: str | int | datetime | None = None,
        format: str = "parquet",
        columns: Sequence[str] = (),
        seed: int = 0,
        progress: bool = False,
    ) -> Export:
        """Writes a snapshot's valid documents, shuffled by `seed`, with a manifest. `columns` join the usual ones."""
        from calve.jobs.export import export_snapshot

        corpus = self._open()[1]
        with showing_progress(progress) as watcher:
            return export_snapshot(
                corpus, Path(folder), at=at, format=format, columns=columns, seed=seed, progress=watcher
            )

    def _connect(self, *, create: bool) -> Connection:
        from calve.catalog.connection import connect

        return connect(self._warehouse, self._catalog, create=create)

    def _open(self) -> tuple[Connection, CorpusTables]:
        from calve.tables.corpus import open_corpus

        connection = self._connect(create=False)
        return connection, open_corpus(connection, self.name)


def verify(folder: _Path) -> Export:
    """Checks an export's files, counts and digest, offline. Raises VerificationError with each difference."""
    from calve.jobs.verify import verify_export

    return verify_export(Path(folder))


def _default_name(connection: Connection, job_name: str) -> str:
    """The only corpus there is, or else one named after the job."""
    from calve.tables.corpus import corpus_names

    names = corpus_names(connection)
    own = re.sub(r"[^a-z0-9_]|^(?=[0-9])", "_", job_name.lower())
    if len(names) > 1 and own not in names:
        raise UsageError(f"There are several corpora in {connection}. Give --corpus: {', '.join(names)} or a new one.")
    return names[0] if len(names) == 1 else own

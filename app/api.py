"""`Corpus`, which is most of the Python API. The command line is a thin layer over it.

Each method imports what it needs, so that a query does not wait for the machinery of a run.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calve.catalog.errors import UsageError
from calve.functions import Inputs, JobLike, PathLike, verify
from calve.progress import showing_progress, warn

if TYPE_CHECKING:
    import pyarrow as pa

    import calve
    from calve.catalog.connection import Connection
    from calve.jobs.explore.view import SnapshotView
    from calve.jobs.spec.job import Job
    from calve.tables.corpus import CorpusTables

Ref = str | int | datetime


class Corpus:
    """A corpus in a warehouse or a catalog. Nothing is opened or created until a method needs it.

    `name` may be left out when the job names the corpus, or when there is only one. `warehouse` is a folder, by
    default $CALVE_WAREHOUSE or ./warehouse; `catalog` instead names a catalog in PyIceberg's configuration.
    """

    def __init__(
        self, name: str | None = None, *, warehouse: PathLike | None = None, catalog: str | None = None
    ) -> None:
        self.name = name
        self._warehouse, self._catalog = warehouse, catalog

    def __repr__(self) -> str:
        return f"Corpus({self.name!r}, warehouse={self._warehouse!r}, catalog={self._catalog!r})"

    def run(
        self,
        job: JobLike,
        *,
        inputs: Inputs = (),
        settings: Mapping[str, Any] | None = None,
        engine: str | None = None,
        address: str | None = None,
        workers: int | None = None,
        tag: str | None = None,
        branch: str | None = None,
        sample: int | None = None,
        until: str | None = None,
        recompute: Sequence[str] = (),
        salvage: bool = False,
        accept_drift: bool = False,
        accept_loss: bool = False,
        allow_unredacted: bool = False,
        progress: bool = False,
    ) -> calve.RunResult:
        """Runs a job, and publishes a version if anything changed and the audits pass.

        The job is a file, a built-in recipe, or a dict with a job file's keys, whose stages may also be functions.
        `inputs` replace the job's sources: paths, or a dict from names to paths, frames and datasets.
        `settings` change options: {"gopher_quality.min_words": 30}.
        With `branch` the result goes there, and `main` stays. `sample` or `until` makes the run a pilot, which never
        publishes. `salvage` keeps all that can be read of damaged sources. An `engine` (local, ray or spark, with its
        cluster's `address`) takes all the work, in place of the job's pools. `accept_loss` publishes although most of
        a source has vanished. In a corpus that has a `pii` stage, errors quote documents only with `allow_unredacted`.
        The stages named in `recompute` are computed again although nothing has changed.
        """
        from calve.jobs.engines.pools import EnginePools
        from calve.jobs.launch import must_withhold, ready_to_run
        from calve.jobs.runner.run import RunOptions

        loaded = self._load(job, inputs, settings, salvage, recompute)
        label = "a job in Python" if isinstance(job, Mapping) else os.fspath(job)
        is_pilot, withholds = sample is not None or until is not None, not allow_unredacted and must_withhold(loaded)
        options = RunOptions(label, tag, branch, is_pilot, accept_drift, accept_loss, withholds)
        pools = EnginePools(loaded.pools, engine, address, workers)
        with ready_to_run(loaded, self._connect, pools, options, sample, until) as (name, run):
            self.name = name
            with showing_progress(progress) as watcher:
                return run(watcher)

    def plan(
        self,
        job: JobLike,
        *,
        inputs: Inputs = (),
        settings: Mapping[str, Any] | None = None,
        recompute: Sequence[str] = (),
        salvage: bool = False,
        price: float | None = None,
    ) -> calve.RunPlan:
        """What `run` would do with the same arguments, and why. Nothing is written.

        `price` is that of an hour of a GPU, or of a worker that has none.
        """
        from calve.jobs.launch import preview_job

        return preview_job(self._load(job, inputs, settings, salvage, recompute), price)

    def status(self) -> calve.Status:
        """The current version, and the runs that are going, or that ended without finishing."""
        from calve.catalog.refs import versions
        from calve.jobs.runner.status import Status, unfinished_runs

        corpus = self._tables()
        newest = next(reversed(versions(corpus.documents.metadata)), None)
        return Status(corpus.name, newest, tuple(unfinished_runs(corpus.work_folder)))

    def tag(self, name: str, *, at: Ref | None = None) -> calve.NamedRef:
        """Gives a snapshot a name that never moves. By default it is `main`'s."""
        from calve.tables.versioning import tag_snapshot

        return tag_snapshot(self._tables().documents, name, at)

    def refs(self) -> list[calve.NamedRef]:
        """The tags and branches, besides `main`, the versions and their stages."""
        from calve.tables.versioning import named_refs

        return named_refs(self._tables().documents)

    def delete_ref(self, name: str) -> calve.NamedRef:
        """Removes the name of a tag or a branch, and no data."""
        from calve.tables.versioning import delete_ref

        return delete_ref(self._tables().documents, name)

    def rollback(self, ref: Ref) -> calve.Rollback:
        """Publishes an earlier version's snapshot again, as the next version. Nothing is computed or lost."""
        from calve.tables.versioning import roll_back

        return roll_back(self._tables().documents, ref)

    def train(
        self,
        folder: PathLike,
        *,
        positive: str | None = None,
        negative: str | None = None,
        score: str | None = None,
        at: Ref | None = None,
        kind: str = "fasttext",
        base: str | None = None,
        epochs: int | None = None,
        held_out: float = 0.2,
        seed: int = 0,
        progress: bool = False,
    ) -> calve.TrainedModel:
        """Trains a classifier into a new folder, for a `fasttext` stage or, of `kind` transformer, a `classify` stage.

        `positive` and `negative` are queries that return `text`. `score` is instead a column, or a query that returns
        `text` and `score`. Check the result's `is_better_than_chance` before you use the model.
        """
        from calve.jobs.models.training import Recipe, train
        from calve.tables.locking import writing

        recipe = Recipe(positive, negative, score, kind, base, epochs, held_out, seed)
        corpus = self._tables()
        with writing(corpus), showing_progress(progress) as watcher:
            return train(corpus, Path(folder), at, recipe, watcher)

    def ablate(
        self,
        *arms: Ref,
        eval: Sequence[PathLike] | PathLike | Mapping[str, PathLike],
        fields: Sequence[str] | str = (),
        random_drop: bool = False,
        preset: str | None = None,
        tokens: int | str | None = None,
        seeds: int | None = None,
        seed: int = 0,
        tokenizer: PathLike | None = None,
        engine: str | None = None,
        address: str | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> calve.Ablation:
        """Trains the same small model on each arm, measures it on the files in `eval`, and says which arm is better.

        An arm is a ref, or a ref with what an export would select: "v2 where score > 3", "v2 mix web=3,code=1".
        `random_drop` adds an arm that drops as many documents at random. Runs that are stored are not trained again.
        """
        from calve.jobs.ablation.ablate import AblationRequest, ablate
        from calve.jobs.engines.pools import EnginePools
        from calve.tables.locking import writing

        listed = [f"{name}={os.fspath(path)}" for name, path in eval.items()] if isinstance(eval, Mapping) else eval
        paths = [os.fspath(each) for each in ([listed] if isinstance(listed, str | os.PathLike) else listed)]
        names, given = [fields] if isinstance(fields, str) else fields, tokenizer and os.fspath(tokenizer)
        request = AblationRequest(arms, paths, names, random_drop, preset, given or None, tokens, seeds, seed)
        corpus = self._tables()
        with writing(corpus), showing_progress(progress) as watcher, EnginePools((), engine, address, workers) as pools:
            return ablate(corpus, request, pools, watcher)

    def fit_languages(
        self,
        path: PathLike,
        *,
        where: str = "is_valid",
        at: Ref | None = None,
        base: PathLike | None = None,
        min_texts: int = 50,
    ) -> calve.FittedLanguages:
        """Writes a table for the recipe `multilingual` to a new CSV file, fitted to the documents that `where` picks.

        A language with fewer than `min_texts` of them keeps its row of `base`, which by default is the recipe's table.
        """
        from calve.catalog.storage import user_path
        from calve.jobs.models.language_fitting import fit_languages

        start = None if base is None else user_path(base)
        return fit_languages(self._tables(read_only=True), user_path(path), at, where, start, min_texts)

    def tune(
        self,
        stage: str,
        *,
        job: JobLike = "job.yaml",
        inputs: Inputs = (),
        settings: Mapping[str, Any] | None = None,
        sample: int = 256,
        tolerance: float = 0.1,
        engine: str | None = None,
        address: str | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> calve.Tuning:
        """Times a model stage's settings on `sample` documents, and saves the best for its model and device."""
        from calve.jobs.engines.pools import EnginePools
        from calve.jobs.models.tuning import pilot_for, tune
        from calve.tables.locking import writing

        loaded = self._load(job, inputs, settings)
        planned, pilot = pilot_for(loaded, stage, sample, tolerance)
        run = partial(self.run, job, inputs=inputs, settings=settings, progress=progress)
        given = run(engine=engine, address=address, workers=workers, **pilot).snapshot_id
        corpus, pools = self._tables(), EnginePools(loaded.pools, engine, address, workers)
        with writing(corpus), showing_progress(progress) as watcher, pools:
            return tune(corpus, planned, given, pools, watcher, sample, tolerance)

    def sql(
        self,
        query: str,
        *,
        at: Ref | None = None,
        engine: str = "duckdb",
        address: str | None = None,
        lookups: Mapping[str, PathLike] | None = None,
    ) -> pa.Table:
        """A query's result. `at` is a snapshot id, a version, VERSION/STAGE, a tag or a time; by default, `main`.

        The query is in DuckDB's SQL, also when the `engine` is spark or trino, whose `address` may be given.
        With DuckDB it can also read `lookups`, which are files by name, and the recipe's own that the version ran with.
        """
        with self.sql_batches(query, at=at, engine=engine, address=address, lookups=lookups) as batches:
            return batches.read_all()

    @contextmanager
    def sql_batches(
        self,
        query: str,
        *,
        at: Ref | None = None,
        engine: str = "duckdb",
        address: str | None = None,
        lookups: Mapping[str, PathLike] | None = None,
    ) -> Iterator[pa.RecordBatchReader]:
        """Like `sql`, for results that do not fit in memory: `with corpus.sql_batches(query) as batches: ...`."""
        if isinstance(at, str) and at.startswith("export/"):
            from calve.jobs.export.records import warn_of_purges

            warn_of_purges(self._tables(read_only=True), at, warn)
        if engine == "duckdb":
            from calve.sql.query import run_query

            if address is not None:
                raise UsageError("--address goes with --engine spark or --engine trino.")
            corpus = self._tables(read_only=True)
            with run_query(corpus.connection, corpus, query, at, self._lookups(query, at, lookups or {})) as batches:
                yield batches
        elif lookups:
            raise UsageError("--lookup goes with --engine duckdb.")
        else:
            from calve.jobs.engines.queries import query_engine

            with query_engine(self._tables(), query, at, engine, address, warn) as batches:
                yield batches

    def explain(self, query: str, *, engine: str, at: Ref | None = None, address: str | None = None) -> str:
        """The query as plain SQL for spark or trino, with each table pinned to a snapshot id."""
        from calve.jobs.engines.queries import plain_sql

        return plain_sql(self._tables(), query, at, engine, address, warn).translated.sql

    def engine_settings(self, engine: str) -> dict[str, str]:
        """What leads spark or trino to this catalog. Each secret stands as an environment variable's name."""
        from calve.jobs.engines.queries import settings_for

        return settings_for(self._connect(), engine)

    def log(self) -> list[calve.Version]:
        """The published versions and their stages, newest first."""
        from calve.tables.history import version_log

        return version_log(self._tables(read_only=True).documents)

    def columns(self, *, at: Ref | None = None) -> list[calve.ColumnEntry]:
        """The columns of `documents`, with their meanings and the stages that add them."""
        from calve.jobs.explore.dictionary import column_dictionary

        return column_dictionary(self._view(at))

    def try_rule(
        self,
        rule: PathLike | None = None,
        *,
        keep: bool = False,
        settings: Mapping[str, Any] | None = None,
        sweep: str | bool = False,
        values: Sequence[Any] = (),
        at: Ref | None = None,
        samples: int = 3,
        lookups: Mapping[str, PathLike] | None = None,
    ) -> calve.Trial:
        """What a rule would drop, or what other `settings` of the job's rules would lose and gain.

        `rule` is a .sql file, a SELECT, or a predicate that says what to drop, or with `keep` what to keep. `sweep`
        names an option to try at each of `values`, or at values that suit the data.
        """
        from calve.catalog.storage import user_path
        from calve.jobs.explore.trial import TrialRequest, try_rule

        paths = {name: user_path(path) for name, path in (lookups or {}).items()}
        text = None if rule is None else os.fspath(rule)
        return try_rule(self._view(at), TrialRequest(text, keep, settings, sweep, values, samples, paths))

    def why(self, document: str, *, at: Ref | None = None) -> calve.Explanation:
        """What each stage did to the documents that have this id, URL, source id or origin."""
        from calve.jobs.explore.explanation import explain

        return explain(self._view(at), str(document))

    def find(
        self,
        *phrases: str,
        file: PathLike | None = None,
        regex: bool = False,
        at: Ref | None = None,
        engine: str | None = None,
        address: str | None = None,
        workers: int | None = None,
    ) -> calve.Findings:
        """The documents that hold any of the phrases in any version, what became of them, and who was given them.

        Case, accents and spacing do not count. `file` has a phrase on each line. With `regex` they are patterns.
        """
        from calve.jobs.engines.pools import engine_for_size
        from calve.jobs.explore.search import find, phrases_in
        from calve.jobs.maintenance.spreading import scan_size

        corpus, listed = self._tables(read_only=True), [] if file is None else phrases_in(file)
        with engine_for_size(scan_size(corpus), engine, address, workers) as chosen:
            return find(corpus, chosen, [*phrases, *listed], regex=regex, at=at)

    def diff(self, old: Ref | None = None, new: Ref | None = None, *, samples: int = 3) -> calve.Difference:
        """How two snapshots differ. By default `new` is `main`, and `old` is the version before `new`."""
        from calve.jobs.explore.difference import compare_refs

        return compare_refs(self._tables(read_only=True), old, new, samples)

    def report(
        self,
        path: PathLike = "report.html",
        *,
        at: Ref | None = None,
        text: bool = True,
        allow_unredacted: bool = False,
    ) -> Path:
        """Writes one self-contained HTML file. Without `text`, it holds nothing that a document's author wrote.

        Of a corpus that has a `pii` stage it shows only redacted documents, unless `allow_unredacted`.
        """
        from calve.web.report import write_report

        write_report(self._view(at), Path(path), text=text, allow_unredacted=allow_unredacted)
        return Path(path)

    @contextmanager
    def ui(self, *, port: int = 0) -> Iterator[str]:
        """Serves the read-only local page while the block runs: `with corpus.ui() as url: ...`."""
        from calve.web.server import serving
        from calve.web.site import Site

        self.name = self._tables(read_only=True).name
        with serving(Site(partial(self._tables, read_only=True)), port) as url:
            yield url

    def export(
        self,
        folder: PathLike,
        *,
        at: Ref | None = None,
        job: JobLike | None = None,
        name: str | None = None,
        engine: str | None = None,
        address: str | None = None,
        workers: int | None = None,
        progress: bool = False,
        **options: Any,
    ) -> calve.Export:
        """Writes a snapshot's valid documents as an artifact, pins the snapshot, and records the delivery.

        `folder` may be an s3:// URL.
        `options` are those of `calve export`, as in format="mds", tokenizer="openai-community/gpt2", readers=8.
        With `job`, they replace values of the export that the job file declares under `name`.
        """
        from calve.jobs.engines.pools import engine_for_size
        from calve.jobs.export.export import export_snapshot
        from calve.jobs.export.options import declared_options, read_options
        from calve.jobs.export.store import store_at
        from calve.jobs.spec.job_file import load_job
        from calve.tables.locking import writing

        store, loaded = store_at(folder), None if job is None else load_job(job, needs_sources=False)
        if loaded is None and name is not None:
            raise UsageError("--name picks one of the exports that a job declares. Give the job with --job.")
        chosen = declared_options(loaded, name, options) if loaded else read_options(options)
        self.name = self.name or (loaded.corpus if loaded else None)
        corpus = self._tables()
        placed = engine_for_size(corpus.content_bytes(), engine, address, workers, loaded.pools if loaded else ())
        with writing(corpus), showing_progress(progress) as watcher, placed as chosen_engine:
            return export_snapshot(corpus, store, at, chosen, chosen_engine, watcher)

    def to_huggingface(
        self,
        *,
        at: Ref | None = None,
        columns: Sequence[str] = (),
        dropped: bool = False,
        allow_unredacted: bool = False,
    ) -> Any:
        """A snapshot's valid documents as a streaming `datasets.IterableDataset`.

        It has an export's columns, and any other `columns`. With `dropped`, it has the dropped documents too.
        """
        return self._dataset("huggingface", at, columns, dropped, allow_unredacted)

    def to_ray(
        self,
        *,
        at: Ref | None = None,
        columns: Sequence[str] = (),
        dropped: bool = False,
        allow_unredacted: bool = False,
    ) -> Any:
        """The same as a `ray.data.Dataset`, on the Ray that this process has joined, or else on a new one."""
        return self._dataset("ray", at, columns, dropped, allow_unredacted)

    def to_spark(
        self,
        *,
        at: Ref | None = None,
        columns: Sequence[str] = (),
        dropped: bool = False,
        allow_unredacted: bool = False,
    ) -> Any:
        """The same as a DataFrame, in the active Spark session, or else in a new one."""
        return self._dataset("spark", at, columns, dropped, allow_unredacted)

    def exports(self, *, recipient: str | None = None) -> list[calve.ExportRecord]:
        """Who got what, newest first."""
        from calve.jobs.export.records import export_records

        return [each for each in reversed(export_records(self._tables())) if recipient in (None, each.recipient)]

    def reproduce(
        self, folder: PathLike, *, key: PathLike | None = None, workers: int | None = None, progress: bool = False
    ) -> calve.Export:
        """Verifies an export, and then builds its samples again. Raises VerificationError if they differ."""
        from calve.jobs.engines.pools import engine_for_size
        from calve.jobs.export.reproduce import reproduce
        from calve.jobs.export.store import store_at
        from calve.tables.export_manifest import size_of_files

        export = verify(folder, key=key, workers=workers, progress=progress)
        self.name = self.name or export.manifest["corpus"]
        corpus, size = self._tables(), size_of_files(export.manifest)
        with showing_progress(progress) as watcher, engine_for_size(size, workers=workers) as engine:
            reproduce(corpus, store_at(folder), export.manifest, engine, watcher)
        return export

    def gc(
        self,
        *,
        keep_versions: int | None = None,
        older_than: float | None = None,
        model_outputs: bool = False,
        yes: bool = False,
        engine: str | None = None,
        address: str | None = None,
        workers: int | None = None,
    ) -> calve.Cleanup:
        """Deletes the snapshots, files and texts that no version, tag, export or unfinished run needs.

        Versions go too if they are not among the newest `keep_versions`, and are `older_than` so many days. What
        models have computed stays, unless `model_outputs` is set.
        """
        from calve.jobs.engines.pools import engine_for_size
        from calve.jobs.maintenance.gc import collect_garbage
        from calve.jobs.maintenance.spreading import scan_size

        corpus = self._tables()
        with engine_for_size(scan_size(corpus), engine, address, workers) as chosen:
            return collect_garbage(corpus, chosen, keep_versions, older_than, model_outputs=model_outputs, yes=yes)

    def purge(
        self,
        *documents: str,
        where: str | None = None,
        at: Ref | None = None,
        unredacted: bool = False,
        reason: str | None = None,
        yes: bool = False,
        engine: str | None = None,
        address: str | None = None,
        workers: int | None = None,
    ) -> calve.Purge:
        """Erases documents and their copies from every version, here and in derived corpora, and keeps them out.

        They are named by id, URL or source id, or by a condition `where`, which looks at every version or only `at`
        one. With `unredacted`, all that has not passed a `pii` stage is erased instead, and again after each run.
        """
        from calve.jobs.engines.pools import engine_for_size
        from calve.jobs.maintenance.purge import PurgeRequest, purge

        request = PurgeRequest(list(map(str, documents)), where, at, unredacted, reason)
        corpus = self._tables()
        with engine_for_size(corpus.content_bytes(), engine, address, workers) as chosen:
            return purge(corpus, chosen, request, yes=yes)

    def delete(self, *, yes: bool = False, accept_loss: bool = False) -> calve.Deletion:
        """Deletes the whole corpus. One that has deliveries, purges or derived corpora needs `accept_loss` too."""
        from calve.jobs.maintenance.deletion import delete_corpus

        if self.name is None:
            raise UsageError("Name the corpus to delete, even if it is the only one.")
        return delete_corpus(self._connect(), self.name, yes=yes, accept_loss=accept_loss)

    def copy(
        self, warehouse: PathLike | None = None, *, catalog: str | None = None, progress: bool = False
    ) -> calve.Copy:
        """Copies the corpus, with all its versions and records, into another `warehouse` or `catalog`.

        Called again, it brings the copy up to date, erasures included. It refuses to undo what was done in the copy.
        """
        from calve.jobs.maintenance.copying import check_destination, copy_corpus
        from calve.tables.warehouses import open_catalog

        check_destination(warehouse, catalog)
        corpus = self._tables()
        with showing_progress(progress) as watcher:
            return copy_corpus(corpus, open_catalog(warehouse or None, catalog or None, create=True), watcher)

    def relocate(self) -> calve.Relocation:
        """Makes a warehouse that was moved, or copied file by file, work in its new folder, with all its corpora."""
        from calve.catalog.connection import connect
        from calve.jobs.maintenance.relocation import relocate

        return relocate(connect(self._warehouse, self._catalog, create=False))

    def _connect(self, *, create: bool = False, read_only: bool = False) -> Connection:
        from calve.tables.warehouses import open_catalog

        return open_catalog(self._warehouse, self._catalog, create=create, read_only=read_only)

    def _tables(self, *, read_only: bool = False) -> CorpusTables:
        from calve.tables.corpus import open_corpus

        return open_corpus(self._connect(read_only=read_only), self.name)

    def _load(
        self,
        job: JobLike,
        inputs: Inputs,
        settings: Mapping[str, Any] | None,
        salvage: bool = False,
        recompute: Sequence[str] = (),
    ) -> Job:
        from calve.jobs.launch import for_corpus
        from calve.jobs.spec.job_file import load_job

        return for_corpus(load_job(job, inputs, settings), self.name, self._connect, salvage, recompute)

    def _lookups(self, query: str, at: Ref | None, given: Mapping[str, PathLike]) -> dict[str, pa.Table]:
        if not given and "languages" not in query.lower():  # Other queries need not load the readers.
            return {}
        from calve.catalog.storage import user_path
        from calve.jobs.explore.version_lookups import query_lookups

        return query_lookups(self._view(at), {name: user_path(path) for name, path in given.items()})

    def _dataset(self, library: str, at: Ref | None, columns: Sequence[str], dropped: bool, is_allowed: bool) -> Any:
        from calve.jobs.export.snapshot_datasets import LIBRARIES, snapshot_rows

        corpus = self._tables(read_only=True)
        rows = snapshot_rows(corpus, at, columns, dropped=dropped, allow_unredacted=is_allowed, warn=warn)
        return LIBRARIES[library](rows)

    def _view(self, at: Ref | None) -> SnapshotView:
        from calve.jobs.explore.view import SnapshotView

        return SnapshotView(self._tables(read_only=True), at)

"""`gc` and `purge` give the same result on any engine, and leave no shard for the driver to read."""

import json
import pickle
import shutil
from contextlib import contextmanager

import pyarrow.compute as pc
import pytest
from decoded import files_with
from helpers import Project, numbered, prose
from scripted_server import said, scripted_server

import calve
from calve.jobs.engines.local import LocalEngine
from calve.jobs.engines.protocol import WorkerDied
from calve.jobs.tasks.remote_call import RemoteCall, unpack
from calve.tables import files

SECRET, EMAIL = "Xanthippe", "jane.roe@example.com"
SEALED = {"id": "sealed", "url": "https://example.org/sealed", "text": f"{SECRET} v. Doe. {prose(7, 12)}"}
SHARDED = ("documents", "content", "model_outputs", "source_files", "exported_documents")


class Distant(LocalEngine):
    """It shares no object with the driver, answers in reverse, and runs every other task twice."""

    def __init__(self, _):
        super().__init__(2)

    def map(self, function, tasks):
        for position in reversed(range(len(tasks))):
            for _ in range(2 - position % 2):
                call, task = pickle.loads(pickle.dumps((RemoteCall.of(function), tasks[position])))
                outcome = pickle.loads(pickle.dumps(call(task)))
            yield position, unpack(outcome)

    def exchange(self, ends, tasks):
        sent = [parcels for _, own in self.map(ends.send, tasks) for parcels in own]
        parts = [[each.filter(pc.field("part") == part) for each in sent] for part in range(ends.route.parts)]
        return [outcome for _, outcome in self.map(ends.receive, parts)]


@contextmanager
def on(engine):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("calve.jobs.engines.pools.LocalEngine", engine)
        patch.setattr("calve.jobs.maintenance.conditions._QUERY_BYTES", 1)
        yield


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Two versions of several shards, a model's outputs, an export and a derived corpus."""
    project = Project(tmp_path_factory.mktemp("upkeep"))
    with scripted_server() as server, pytest.MonkeyPatch.context() as patch:
        patch.setattr("calve.jobs.sources.placement.SMALLEST_SHARD", 6000)
        server.answer = lambda prompt: said(json.dumps({"reason": SECRET if SECRET in prompt else "Fine", "score": 1}))
        stages = "use: pii", f"{{use: judge, with: {{model: m, server: '{server.url}'}}}}"
        for first in (0, 3):
            rows = [*numbered(20, first), SEALED, f"Write to {EMAIL}.", SEALED["text"] + "\n"]
            project.records("data/a.jsonl", rows)
            project.run(*stages)
        child = project.write("child.yaml", "sources: [{name: docs, table: test.documents}]\nstages: []")
        calve.Corpus("child", warehouse=project.warehouse).run(child, workers=1)
    project.corpus.export(project.folder / "out", workers=1)
    assert project.values("SELECT count(DISTINCT shard) FROM documents")[0] > 2
    assert files_with(project.warehouse / "test" / "model_outputs", SECRET)
    shutil.copytree(project.warehouse, project.folder / "saved")
    return project


def restored(project):
    shutil.rmtree(project.warehouse)
    shutil.copytree(project.folder / "saved", project.warehouse)
    return project


def upkeep(project, **engine):
    """What the commands say, and the files that they leave, whose names are the hashes of their bytes."""
    corpus, options = restored(project).corpus, {"yes": True, **engine}
    return (
        corpus.gc(keep_versions=1, **options),
        corpus.purge(unredacted=True, **options),
        corpus.purge(SEALED["url"], where="text LIKE 'Document 9.%'", **options),
        {path for table in SHARDED for path in project.warehouse.glob(f"*/{table}/data/**/*.parquet")},
    )


@pytest.fixture(scope="module")
def expected(original):
    cleanup, blanked, purged, _ = found = upkeep(original, workers=1)
    assert cleanup.texts and blanked.snapshots and purged.exports
    assert len(purged.documents) == len(purged.derived[0].documents) == 3
    assert files_with(original.warehouse, SECRET) == files_with(original.warehouse, EMAIL) == []
    return found


@pytest.mark.slow
def test_tasks_may_be_pickled_and_run_twice(original, expected, small_parts):
    with on(Distant):
        assert upkeep(original) == expected


@pytest.mark.heavy
def test_with_workers_the_driver_reads_no_shard(original, expected, monkeypatch):
    read, parquet_file = [], files.pq.ParquetFile
    monkeypatch.setattr(files.pq, "ParquetFile", lambda path, **how: read.append(path) or parquet_file(path, **how))
    assert upkeep(original, workers=2) == expected
    assert read and not [path for path in read if any(f"/{table}/data/" in str(path) for table in SHARDED)]


def test_a_condition_with_a_subquery_sees_all_the_shards(original):
    where = "length(text) = (SELECT min(length(text)) FROM documents)"
    with on(Distant):
        assert len(restored(original).corpus.purge(where=where, at="main").documents) == 1


def test_an_engine_that_loses_a_task_fails_the_purge(original):
    class Forgetful(LocalEngine):
        def map(self, function, tasks):
            return super().map(function, tasks[:-1])

    with on(Forgetful), pytest.raises(RuntimeError, match="the engine ran"):
        restored(original).corpus.purge("sealed", yes=True)


@pytest.mark.slow
def test_a_run_whose_engine_is_lost_still_ends_by_erasing_raw_text(project, monkeypatch):
    class Lost(LocalEngine):
        def map(self, *arguments):
            if files_with(project.warehouse / "test" / "content", EMAIL):
                raise WorkerDied("The cluster is gone.")
            return super().map(*arguments)

    monkeypatch.setattr("calve.jobs.maintenance.after_run.WORTH_A_WORKER", 0)
    project.records("data/a.jsonl", ["Nothing personal."])
    project.run("use: pii")
    project.corpus.purge(unredacted=True, yes=True)
    project.records("data/b.jsonl", [f"Write to {EMAIL}."])
    with on(Lost), pytest.raises(calve.CalveError, match="The cluster is gone"):
        project.run("use: pii")
    assert files_with(project.warehouse, EMAIL) == []


def test_a_small_corpus_starts_no_worker(original, monkeypatch):
    monkeypatch.delattr("calve.jobs.engines.local._Crew._start")
    corpus = restored(original).corpus
    assert corpus.gc(keep_versions=1).texts and corpus.purge("sealed").documents

"""A command whose lease has lapsed neither commits nor deletes, on a real S3 server."""

import os
import time
from contextvars import Context
from dataclasses import replace

import pytest
from decoded import files_with
from helpers import numbered
from lakehouse import read_configuration, running_lakehouse
from pyiceberg.catalog import load_catalog
from pyiceberg.catalog.sql import SqlCatalog
from services import program

import calve
from calve.jobs.maintenance import sweep
from calve.jobs.runner import run
from calve.tables import locking
from calve.tables.snapshots import fence

pytestmark = pytest.mark.heavy


@pytest.fixture
def corpus(s3_server, project, monkeypatch):
    place = f"s3://lake/{project.folder.name}"
    settings = {"TYPE": "sql", "URI": f"sqlite:///{project.folder}/catalog.db", "WAREHOUSE": place}
    settings |= {"S3__ENDPOINT": os.environ["AWS_ENDPOINT_URL"], "S3__REGION": "us-east-1"}
    with monkeypatch.context() as patch:
        for key, value in settings.items():
            patch.setenv(f"PYICEBERG_CATALOG__LEASED__{key}", value)
        read_configuration()
        project.records("data/a.jsonl", numbered(3))
        yield calve.Corpus("test", catalog="leased")
    read_configuration()


def sleeps_before(patch, module, name, meanwhile=lambda: None, when=lambda *_: True):
    """The machine sleeps for an hour before that function, once, and its lease is renewed as soon as it wakes."""
    listed = locking.files_under

    class Clock:
        late, sleep = 0, time.sleep

        def time():
            return time.time() + Clock.late

    def an_hour_later(folder):
        return [replace(each, modified=0) if "/writing-" in each.path else each for each in listed(folder)]

    def after_a_sleep(*arguments, real=getattr(module, name), **options):  # noqa: B008
        if not Clock.late and when(*arguments):
            Clock.late = 3600
            time.sleep(0.2)
            with pytest.MonkeyPatch.context() as later:
                later.setattr(locking, "files_under", an_hour_later)
                Context().run(meanwhile)
        return real(*arguments, **options)

    patch.setattr(locking, "time", Clock)
    patch.setattr(locking, "RENEWAL_SECONDS", 0.05)
    patch.setattr(module, name, after_a_sleep)


def test_a_run_does_not_publish(corpus, project, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(calve.StorageError, match="could not renew its lease"):
        sleeps_before(patch, run, "publish")
        corpus.run(project.job(), workers=1)
    assert corpus.log() == []
    assert corpus.run("job.yaml", workers=1).version == "v1"


def test_gc_deletes_nothing_more(corpus, project, monkeypatch):
    for text in ("upper(text)", "lower(text)"):
        project.write("rule.sql", f"SELECT id, {text} AS text FROM documents")
        corpus.run(project.job("sql: rule.sql"), workers=1)
    with monkeypatch.context() as patch, pytest.raises(calve.StorageError, match="could not renew its lease"):
        sleeps_before(patch, sweep, "spare_files")
        corpus.gc(keep_versions=1, yes=True)
    assert corpus.gc(keep_versions=1, yes=True).files > 0


def test_a_purge_whose_workers_outlast_its_lease_fails_and_can_be_finished(corpus, project, monkeypatch):
    corpus.run(project.job(), workers=1)
    texts = "SELECT count(*) FROM content"
    before = corpus.sql(texts)[0][0].as_py()
    with monkeypatch.context() as patch, pytest.raises(calve.StorageError, match="could not renew its lease"):
        sleeps_before(patch, sweep, "idle_shards")
        corpus.purge("1", yes=True, workers=2)
    assert corpus.sql(texts)[0][0].as_py() == before
    corpus.purge("1", yes=True, workers=2)
    assert corpus.sql(texts)[0][0].as_py() == before - 1


@pytest.mark.parametrize("table", ["content", "source_files", "documents"])
def test_a_commit_that_was_under_way_does_not_name_what_was_deleted_meanwhile(corpus, project, monkeypatch, table):
    project.records("data/b.jsonl", [{"id": "gone", "text": " ".join(["Something else entirely."] * 9)}])
    corpus.run(project.job(), workers=1)
    corpus.purge("gone", yes=True)
    project.records("data/c.jsonl", numbered(3, 3))

    def adds_a_snapshot(_, own, __, updates):
        return own.name()[1] == table and updates[0].action == "add-snapshot"

    with monkeypatch.context() as patch, pytest.raises(calve.StorageError, match="could not renew its lease"):
        sleeps_before(patch, SqlCatalog, "commit_table", lambda: corpus.purge("gone", yes=True), adds_a_snapshot)
        corpus.run("job.yaml", workers=1)
    corpus.run("job.yaml", workers=1)
    corpus.gc(yes=True)
    assert corpus.export("out").documents == 6


def test_a_run_that_slept_through_a_purge_erases_what_it_wrote_after_it(corpus, project, monkeypatch, s3_server):
    corpus.run(project.job(), workers=1)
    project.records("data/b.jsonl", numbered(4))
    with monkeypatch.context() as patch, pytest.raises(calve.StorageError, match="could not renew its lease"):
        sleeps_before(patch, run, "execute_ingest", lambda: corpus.purge("1", yes=True))
        corpus.run("job.yaml", workers=1)
    s3_server.get(f"lake/{project.folder.name}", "stored", recursive=True)
    assert files_with(project.folder / "stored", "Document 2.")
    assert files_with(project.folder / "stored", "Document 1.") == []


def test_a_lease_that_was_removed_before_it_was_held_is_said_to_have_lapsed(corpus, project, monkeypatch):
    corpus.run(project.job(), workers=1)
    with monkeypatch.context() as patch, pytest.raises(calve.StorageError, match="could not renew its lease"):
        sleeps_before(patch, locking, "files_under", lambda: corpus.gc(yes=True))
        corpus.run("job.yaml", workers=1)


def test_a_real_rest_catalog_takes_a_fence_and_changes_nothing_else(project, tmp_path, monkeypatch):
    program("weed")
    with running_lakehouse(tmp_path / "services", "s3") as lake, monkeypatch.context() as patch:
        patch.setenv("PYICEBERG_HOME", lake.environment["PYICEBERG_HOME"])
        read_configuration()
        project.records("data/a.jsonl", numbered(3))
        calve.Corpus("test", catalog="rest").run(project.job(), workers=1)
        table = load_catalog("rest").load_table("test.documents")
        before = table.metadata
        fence(table)
        after = table.refresh().metadata
    read_configuration()
    assert (after.refs, after.snapshots) == (before.refs, before.snapshots)
    assert after.last_sequence_number == before.last_sequence_number + 1

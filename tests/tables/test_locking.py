"""A command whose lease has lapsed neither commits nor deletes, on a real S3 server."""

import os
import time

import pytest
from helpers import numbered
from lakehouse import read_configuration

import calve
from calve.jobs.maintenance import sweep
from calve.jobs.runner import run
from calve.tables import locking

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


def sleeps_before(patch, module, name):
    """The machine sleeps for an hour before that function, and its lease is renewed as soon as it wakes."""

    class Clock:
        late, sleep = 0, time.sleep

        def time():
            return time.time() + Clock.late

    def after_a_sleep(*arguments, real=getattr(module, name), **options):  # noqa: B008
        Clock.late = 3600
        time.sleep(0.2)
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

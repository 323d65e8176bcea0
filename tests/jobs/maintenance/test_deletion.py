"""Listing corpora, and deleting one."""

import itertools
import os

import pyarrow as pa
import pytest
from helpers import numbered
from lakehouse import read_configuration
from pyiceberg.catalog.sql import SqlCatalog
from rest_catalog import rest_catalog

import calve
from calve.jobs.maintenance import deletion
from calve.tables.locking import writing


@pytest.fixture
def made(project):
    project.records("data/a.jsonl", numbered(4))
    project.run()
    return project


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "catalog.db"}


def states(**where):
    return {each.name: each.state for each in calve.corpora(**where)}


def catalog_of(project):
    return SqlCatalog("calve", uri=f"sqlite:///{project.warehouse}/catalog.db", warehouse=str(project.warehouse))


@pytest.mark.slow
def test_only_the_named_corpus_goes_and_only_with_yes(made):
    made.run("drop: source_id = '0'")
    calve.Corpus("test_2").run("job.yaml", workers=1, until="ingest")
    catalog_of(made).create_table("test.notes", pa.schema([("a", pa.string())]), str(made.warehouse / "test/notes"))
    made.write("elsewhere/kept.txt", "Mine.")
    (made.warehouse / "test/content/data/link").symlink_to(made.folder / "elsewhere")
    listed = made.cli("corpora", "--json").json
    assert [(each["name"], each["state"], each["version"], each["documents"], each["versions"]) for each in listed] == [
        ("test", "published", "v2", 3, 2),
        ("test_2", "unpublished", None, None, 0),
    ]
    assert made.cli("corpora").out.splitlines()[2].split()[:3] == ["test", "v2", "3"]

    before = files(made.folder)
    assert "Versions that go: v1, v2." in made.cli("delete", "test").out
    assert "Did you mean 'test'" in made.cli("delete", "tesst", "--yes").err
    assert made.cli("delete", "test", "--corpus", "test_2", "--yes").status == 2
    with pytest.raises(calve.UsageError, match="Name the corpus"):
        calve.Corpus().delete(yes=True)
    with writing(made.corpus._tables()), pytest.raises(calve.ConflictError, match="is working on corpus"):
        made.corpus.delete(yes=True)
    assert files(made.folder) == before

    result = made.corpus.delete(yes=True)
    own = {path for path in before if path.is_relative_to(made.warehouse / "test") and "notes" not in path.parts}
    assert (result.files, result.bytes) == (len(own), sum(len(before[path]) for path in own))
    assert files(made.folder) == {path: data for path, data in before.items() if path not in own}
    assert catalog_of(made).list_tables("test") == [("test", "notes")] and states() == {"test_2": "unpublished"}
    assert made.run().version == "v1"


def test_a_folder_that_another_table_uses_is_not_deleted(made):
    catalog, before = catalog_of(made), files(made.folder)
    catalog.register_table("test.texts", made.iceberg("content").metadata_location)
    with pytest.raises(calve.CalveError, match=r"also holds the table test\.texts"):
        made.corpus.delete(yes=True)
    assert files(made.folder) == before and states() == {"test": "published"}


def test_a_corpus_whose_disk_is_away_keeps_its_names(made):
    (made.warehouse / "test").rename("away")
    with pytest.raises(calve.CalveError, match="cannot tell what would be lost"):
        made.corpus.delete(yes=True)
    os.rename("away", made.warehouse / "test")
    assert made.values("SELECT count(*) FROM documents") == [4]


@pytest.mark.slow
def test_what_cannot_be_made_again_is_not_lost_silently(made):
    made.corpus.export("out", recipient="acme")
    made.corpus.purge("1", yes=True)
    derived = calve.Corpus("derived")
    derived.run(made.write("derived.yaml", "sources: [{name: a, table: test.documents}]\nstages: []"), workers=1)
    shown = made.cli("delete", "test").out
    assert all(each in shown for each in ("of 1 export,", "of 1 purge.", "source of derived", "acme", "--accept-loss"))
    refused = made.cli("delete", "test", "--yes")
    assert refused.status == 2 and "of 1 purge." in refused.err and states()["test"] == "published"

    result = made.corpus.delete(yes=True, accept_loss=True)
    assert (result.derived, result.exports[0].recipient) == (("derived",), "acme")
    assert calve.verify("out").documents == 4 and derived.sql("FROM documents").num_rows == 3
    derived.run(made.write("derived.yaml", "sources: [{name: a, path: data}]\nstages: []"), workers=1, accept_loss=True)
    assert derived.sql("SELECT source_id FROM documents ORDER BY 1")[0].to_pylist() == ["0", "2", "3"]
    assert derived.purge("2", yes=True).documents


def cut_short(patch, after):
    """Stops at the step with this number: before it if that is even, and otherwise after it."""
    steps = itertools.count()

    def stopping(function):
        def call(*arguments):
            if next(steps) == after:
                raise KeyboardInterrupt
            function(*arguments)
            if next(steps) == after:
                raise KeyboardInterrupt

        return call

    for name in ("remove_all", "remove_folder"):
        patch.setattr(deletion, name, stopping(getattr(deletion, name)))


@pytest.mark.parametrize("after", [0, 3, 4, 13, 15])
def test_a_deletion_that_was_cut_short_is_finished_by_another(made, monkeypatch, after):
    opened = made.corpus._tables()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        cut_short(patch, after)
        made.corpus.delete(yes=True)
    assert states()["test"] in ("partly deleted", "damaged")
    assert made.cli("sql", "FROM documents").status and made.cli("run", "job.yaml").status
    with pytest.raises((calve.CalveError, FileNotFoundError)), writing(opened):  # A run that was waiting.
        pass
    assert made.cli("delete", "test", "--yes").status == 0
    assert os.listdir(made.warehouse) == ["catalog.db"] and catalog_of(made).list_namespaces() == []


def test_a_catalog_that_refuses_to_drop_says_so_and_keeps_the_namespace(project):
    project.records("data/a.jsonl", numbered(3))
    with rest_catalog(project.folder) as server:
        corpus = calve.Corpus("test", catalog="mock")
        corpus.run(project.job(), workers=1)
        server.refuses = lambda method, _: 403 if method == "DELETE" else None
        with pytest.raises(calve.StorageError, match="does not let this user drop a table"):
            corpus.delete(yes=True)
        server.refuses = lambda *_: None
        corpus.delete(yes=True)
        assert server.tables.list_tables("test") == [] and files(project.folder / "served") == {}


@pytest.mark.heavy
def test_in_s3(s3_server, project, monkeypatch):
    place = f"lake/{project.folder.name}"
    settings = {"TYPE": "sql", "URI": f"sqlite:///{project.folder}/catalog.db", "WAREHOUSE": f"s3://{place}"}
    settings |= {"S3__ENDPOINT": os.environ["AWS_ENDPOINT_URL"], "S3__REGION": "us-east-1"}

    def objects():
        s3_server.invalidate_cache()
        return {key for key, each in s3_server.find(place, detail=True).items() if each["size"]}

    project.records("data/a.jsonl", numbered(3))
    with monkeypatch.context() as patch:
        for key, value in settings.items():
            patch.setenv(f"PYICEBERG_CATALOG__DELETED__{key}", value)
        read_configuration()
        corpus, other = (calve.Corpus(name, catalog="deleted") for name in ("test", "test_2"))
        other.run(project.job(), workers=1)
        others = objects()
        corpus.run("job.yaml", workers=1)
        with writing(corpus._tables()), pytest.raises(calve.ConflictError):
            corpus.delete(yes=True)
        for after in (3, 11):
            with monkeypatch.context() as stop, pytest.raises(KeyboardInterrupt):
                cut_short(stop, after)
                corpus.delete(yes=True)
        corpus.delete(yes=True)
        assert objects() == others and states(catalog="deleted") == {"test_2": "published"}
    read_configuration()

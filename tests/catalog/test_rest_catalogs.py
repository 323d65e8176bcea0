"""REST catalogs that refuse or throttle, and those that cannot hold a corpus."""

import itertools
import time

import pytest
from helpers import numbered
from rest_catalog import rest_catalog

import calve


@pytest.fixture
def catalog(project):
    project.records("data/a.jsonl", numbered(3))
    with rest_catalog(project.folder) as server:
        yield server


def run(project):
    return calve.Corpus("test", catalog="mock").run(project.job(), workers=1)


@pytest.mark.slow
def test_a_user_needs_no_right_to_make_namespaces_nor_to_see_those_of_others(project, catalog):
    closed = {("POST", "namespaces"), ("GET", "namespaces/payroll/tables")}
    catalog.refuses = lambda *request: 403 if request in closed or "payroll/" in request[1] else None
    catalog.tables.create_namespace("payroll")
    with pytest.raises(calve.StorageError, match="Catalog 'mock' does not let this user create a namespace"):
        run(project)
    catalog.tables.create_namespace("test")
    assert run(project).version == "v1"
    corpus = calve.Corpus(catalog="mock")
    assert corpus.sql("FROM documents").num_rows == 3
    with pytest.raises(calve.StorageError, match="may be a corpus in 'payroll' that derives from this one"):
        corpus.purge("1", yes=True)


def test_any_request_may_be_one_too_many(project, catalog, monkeypatch):
    turns = itertools.cycle([429, None, None])
    catalog.refuses = lambda *_: next(turns)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    assert run(project).version == "v1"
    assert {method for method, _ in catalog.requests[::3]} == {"GET", "POST"}


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"nessie.is-nessie-catalog": "true"}, "is Nessie"),
        ({"warehouse": "arn:aws:s3tables:eu-west-1:111122223333:bucket/corpora"}, "Amazon S3 Tables"),
        ({"warehouse": "111122223333:s3tablescatalog/corpora"}, "Amazon S3 Tables"),
        ({"warehouse": "gs://corpora"}, "Google Cloud Storage"),
        ({"warehouse": "abfss://corpora@account.dfs.core.windows.net"}, "Azure"),
    ],
)
def test_what_the_configuration_rules_out_is_refused_before_any_write(project, catalog, settings, name):
    catalog.overrides = settings
    with pytest.raises(calve.UsageError, match=name):
        run(project)
    assert {method for method, _ in catalog.requests} == {"GET"}


@pytest.mark.parametrize(("place", "name"), [("gs://corpora/t", "Google"), ("s3://1f-x--table-s3", "S3 Tables")])
def test_what_only_a_table_shows_is_refused_and_leaves_nothing(project, catalog, place, name):
    catalog.describe = lambda table: table | {"metadata": table["metadata"] | {"location": place}}
    with pytest.raises(calve.UsageError, match=name):
        run(project)
    assert catalog.tables.list_namespaces() == []

"""Keys that a REST catalog vends, and a store's refusals, on a real S3 server."""

import os
import pickle
import time
from types import SimpleNamespace

import pyarrow as pa
import pytest
from helpers import numbered
from lakehouse import s3_proxy
from rest_catalog import Vault, rest_catalog

import calve
from calve.catalog import s3
from calve.catalog.storage import files_under, to_path
from calve.jobs.runner import run
from calve.jobs.tasks.remote_call import RemoteCall
from calve.tables import files

pytestmark = pytest.mark.heavy
TEXTS = "SELECT text FROM documents ORDER BY text"
SLOW = """
    import time
    import calve

    @calve.stage(reads=["text"], writes={"mark": "long"})
    def slow(batch):
        time.sleep(5)
        return {"mark": [1] * batch.num_rows}
"""


@pytest.fixture
def lake(s3_server, project, monkeypatch):
    """The catalog's vended keys are the only ones that work, and the only ones that calve has."""
    store = {"s3.endpoint": os.environ["AWS_ENDPOINT_URL"], "s3.region": "us-east-1"}
    store |= {"s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"]}
    store |= {"s3.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"]}
    warehouse = f"s3://lake/{project.folder.name}"
    monkeypatch.setattr(s3, "_known", {})
    with s3_proxy(store["s3.endpoint"]) as proxy, rest_catalog(project.folder, warehouse, **store) as catalog:
        vault = Vault(proxy, 3600)
        catalog.describe = vault.describe
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
        project.records("data/a.jsonl", numbered(30))
        corpus = calve.Corpus("test", catalog="mock")
        yield SimpleNamespace(corpus=corpus, catalog=catalog, vault=vault, proxy=proxy, store=store, path=warehouse)


def texts(corpus):
    return corpus.sql(TEXTS)["text"].to_pylist()


def test_each_table_is_reached_with_its_own_keys(lake, project, small_shards):
    lake.corpus.run(project.job("use: exact_dedup"), workers=2)
    lake.corpus.purge("0", yes=True)
    lake.corpus.gc(yes=True)
    assert texts(lake.corpus) == sorted(each["text"] for each in numbered(29, 1))
    assert lake.corpus.export("out").documents == 29
    assert lake.vault.refused == []


def test_a_worker_and_the_driver_outlast_their_keys(lake, project):
    lake.vault.seconds = 4
    project.write("slow.py", SLOW)
    lake.corpus.run(project.job("python: slow.py:slow"), workers=2)
    assert lake.corpus.sql("SELECT sum(mark)::INT AS n FROM documents").to_pylist() == [{"n": 30}]
    assert lake.vault.refused == []
    assert sum(path == "config" for _, path in lake.catalog.requests) >= 3, "a worker asked the catalog itself"


def an_hour_passes(lake, monkeypatch):
    lake.vault.keys = {key: (folder, 0) for key, (folder, _) in lake.vault.keys.items()}
    monkeypatch.setattr(s3, "time", SimpleNamespace(time=lambda: time.time() + 3600))
    lake.vault.seconds += 3600


@pytest.mark.parametrize("tells_expiry", [True, False])
def test_an_open_file_outlasts_its_keys(lake, project, monkeypatch, tells_expiry):
    lake.vault.tells_expiry = tells_expiry
    monkeypatch.setattr(files, "ROW_GROUP_BYTES", 1000)
    lake.corpus.run(project.job(), workers=1)
    (path,) = [each.path for each in files_under(to_path(f"{lake.path}/test/content") / "data")]
    groups, of_duckdb = files.read_row_groups(path), s3.duckdb_file_system().open(path)
    first, start = next(groups), of_duckdb.read(1)
    an_hour_passes(lake, monkeypatch)
    assert first.num_rows < first.num_rows + sum(rows.num_rows for rows in groups) == 30
    assert start + of_duckdb.read(3) == b"PAR1"
    assert lake.vault.refused == []


def test_keys_that_end_early_are_renewed_and_good_ones_outlast_the_catalog(lake, project, monkeypatch):
    lake.corpus.run(project.job(), workers=1)
    folder = to_path(f"{lake.path}/test/content")
    lake.vault.keys.clear()
    listed, error = RemoteCall.of(files_under)(folder)
    assert listed and error is None and len(lake.vault.refused) == 1

    lake.catalog.refuses = lambda *_: 503
    monkeypatch.setattr(time, "sleep", lambda _: None)
    monkeypatch.setattr(s3, "time", SimpleNamespace(time=lambda: time.time() + 2000))
    assert files_under(folder) == listed
    an_hour_passes(lake, monkeypatch)
    with pytest.raises(calve.StorageError, match="Catalog 'mock' does not answer"):
        files_under(folder)


def test_a_source_table_is_read_with_fresh_keys(lake, project, monkeypatch):
    rows = pa.Table.from_pylist(numbered(3))
    lake.catalog.tables.create_namespace("raw")
    lake.catalog.tables.create_table("raw.pages", rows.schema).append(rows)
    execute = run.execute_ingest
    monkeypatch.setattr(run, "execute_ingest", lambda *each: an_hour_passes(lake, monkeypatch) or execute(*each))
    lake.corpus.run(project.write("job.yaml", "sources: [{name: pages, table: raw.pages}]\nstages: []"), workers=1)
    assert texts(lake.corpus) == rows["text"].to_pylist() and lake.vault.refused == []


def test_a_refusal_is_not_called_an_outage_nor_tried_again(lake, project, monkeypatch):
    lake.catalog.describe = lambda table: table
    lake.catalog.overrides = lake.store | lake.vault.store
    refused = []

    def admit(method, path, headers):
        if method == "PUT" and "/content/data/" in path:
            refused.append(path)
            return 403, "AccessDenied"
        return headers

    lake.proxy.admit = admit
    with pytest.raises(calve.StorageError, match=r"refused a request.*ACCESS_DENIED.*Check the bucket"):
        lake.corpus.run(project.job(), workers=1)
    assert len(refused) == 1


def test_remote_signing_is_refused_and_leaves_nothing(lake, project):
    lake.catalog.describe = lambda table: table | {"config": lake.vault.store | {"s3.signer": "S3V4RestSigner"}}
    lake.catalog.overrides = {"s3.anonymous": "true"}
    with pytest.raises(calve.UsageError, match=r"remote signing.*vend credentials"):
        lake.corpus.run(project.job(), workers=1)
    assert lake.catalog.tables.list_namespaces() == []

    lake.catalog.overrides, lake.proxy.admit = lake.store, lambda method, path, headers: headers
    assert lake.corpus.run("job.yaml", workers=1).version == "v1"


def test_keys_from_the_environment_travel_with_tasks(lake, project, monkeypatch):
    lake.catalog.describe = lambda table: table | {"config": lake.vault.store}
    lake.proxy.admit = lambda method, path, headers: headers
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", lake.store["s3.access-key-id"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", lake.store["s3.secret-access-key"])
    lake.corpus.run(project.job(), workers=1)
    sent = {pickle.loads(access.options)["secret_key"] for access in s3.known_clients().values()}
    assert sent == {lake.store["s3.secret-access-key"]}


def test_engines_are_told_what_only_a_table_shows(lake, project):
    lake.corpus.run(project.job(), workers=1)
    trino, spark = map(lake.corpus.engine_settings, ("trino", "spark"))
    expected = {"iceberg.rest-catalog.vended-credentials-enabled": "true", "fs.native-s3.enabled": "true"}
    assert (expected | lake.vault.store).items() <= trino.items()
    assert spark["spark.sql.catalog.mock.header.X-Iceberg-Access-Delegation"] == "vended-credentials"
    assert spark["spark.sql.catalog.mock.s3.endpoint"] == lake.proxy.url
    assert "aws-bundle" in spark["spark.jars.packages"] and "VENDED" not in f"{trino}{spark}"


def test_gc_sends_its_deletions_together(lake, project, small_shards, monkeypatch):
    for text in ("upper(text)", "lower(text)"):
        project.write("rule.sql", f"SELECT id, {text} AS text FROM documents")
        lake.corpus.run(project.job("sql: rule.sql"), workers=1)
    waiting, most = [], []

    def is_slow(method, path):
        if method == "DELETE":
            waiting.append(path)
            most.append(len(waiting))
            time.sleep(0.2)
            waiting.remove(path)

    lake.proxy.fails = is_slow
    assert lake.corpus.gc(keep_versions=1, yes=True).files > 10
    assert max(most) > 4 and lake.corpus.gc(keep_versions=1).files == 0

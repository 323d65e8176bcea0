"""Exports that go straight to S3."""

import json
import os
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
from exported import byte_tokenizer, contents, make_corpus
from helpers import prose
from lakehouse import read_configuration

import calve
from calve.jobs.export import build, prefix, spill
from calve.jobs.export.store import BucketStore

heavy = pytest.mark.heavy


@pytest.fixture
def url(s3_server):
    return f"s3://lake/deliveries/{uuid.uuid4().hex} [1]"


@pytest.fixture
def corpus_in_s3(s3_server, project, monkeypatch):
    settings = {"TYPE": "sql", "URI": f"sqlite:///{project.folder}/s3.db", "WAREHOUSE": "s3://lake/exporting"}
    settings |= {"S3__ENDPOINT": os.environ["AWS_ENDPOINT_URL"], "S3__REGION": "us-east-1"}
    settings |= {f"S3__{name}": os.environ[f"AWS_{name}"] for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY")}
    with monkeypatch.context() as patch:
        for key, value in settings.items():
            patch.setenv(f"PYICEBERG_CATALOG__REMOTE__{key}", value)
        read_configuration()
        yield calve.Corpus("test", catalog="remote")
    read_configuration()


def objects(s3, url):
    return {key.removeprefix(f"{url[5:]}/"): s3.cat_file(key) for key in s3.find(url)}


def stopped(corpus, url, error=KeyboardInterrupt, **options):
    """At the third shard."""
    real, calls = build.write_shard, []

    def write_shard(task):
        calls.append(task)
        if len(calls) == 3:
            raise error
        return real(task)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(error):
        patch.setattr(build, "write_shard", write_shard)
        corpus.export(url, readers=4, workers=1, **options)


@pytest.mark.parametrize("place", ["gs://lake/out", "s3://", "s3:///out"])
def test_a_url_that_names_no_bucket_is_refused(shared, place):
    for command in ("export", "verify"):
        outcome = shared.cli(command, place)
        assert outcome.status == 2 and "s3://BUCKET/PREFIX" in outcome.err
    assert not os.listdir()


@pytest.mark.slow
@heavy
@pytest.mark.parametrize("format", ["mds", "iceberg"])
def test_the_files_are_those_of_a_folder(shared, s3_server, url, format):
    shared.cli("keygen", "maker")
    tokenizer = byte_tokenizer(Path("plain"))
    options = {"format": format, "tokenizer": tokenizer, "readers": 2, "sign": "maker", "where": "source <> 'pairs'"}
    for number, recipient in enumerate([url, f"not {url}"]):
        shared.corpus.export(f"earlier{number}", recipient=recipient)
    local = shared.corpus.export("out", recipient=f"not {url}", **options)
    remote = shared.corpus.export(url + "/", recipient=url, workers=2, **options)
    assert objects(s3_server, url) == contents("out") and remote.path == url
    assert Path("out/removed.txt").read_text() and shared.corpus.exports(recipient=url)[0].path == url
    assert shared.cli("verify", url, "--key", "maker.pub", "--reproduce", "--json").json["digest"] == local.digest
    assert shared.corpus.export(url, recipient=url, **options) == remote


@heavy
def test_verify_names_each_difference(shared, s3_server, url):
    shared.corpus.export(url, readers=2)
    s3_server.pipe_file(f"{url}/data/part-00000.parquet", b"other")
    s3_server.pipe_file(f"{url}/notes.txt", b"mine")
    s3_server.rm_file(f"{url}/index/part-00001.parquet")
    with pytest.raises(calve.VerificationError) as failure:
        calve.verify(url)
    expected = ["data/part-00000.parquet was changed", "index/part-00001.parquet is missing", "notes.txt is extra"]
    assert list(failure.value.problems) == expected


@pytest.mark.slow
@heavy
def test_nothing_is_overwritten(shared, s3_server, url, tmp_path):
    shared.corpus.export(f"{url}/whole")
    s3_server.pipe_file(f"{url}/mine/README.md", b"mine")
    stopped(make_corpus(tmp_path / "other").corpus, f"{url}/begun")
    before = objects(s3_server, url)
    held = {"whole": "another export", "mine": "other files", "mine/README.md": "other files", "begun": "an unfinished"}
    for name, what in held.items():
        with pytest.raises(calve.UsageError, match=f"holds {what}"):
            shared.corpus.export(f"{url}/{name}", seed=3)
    with pytest.raises(calve.CalveError, match="No valid document"):
        shared.corpus.export(f"{url}/new", where="n < 0")
    with pytest.raises(calve.CalveError, match="Check that the bucket exists"):
        shared.corpus.export("s3://no-such-bucket/out")
    assert objects(s3_server, url) == before


@heavy
def test_of_two_that_begin_at_once_the_later_leaves(shared, s3_server, url, monkeypatch):
    real = BucketStore.write

    def raced(store, name, blocks):
        s3_server.pipe_file(f"{url}/.calve-unfinished/rival", b"")
        real(store, name, blocks)

    monkeypatch.setattr(BucketStore, "write", raced)
    with pytest.raises(calve.ConflictError, match="Something else is writing"):
        shared.corpus.export(url)
    assert list(objects(s3_server, url)) == [".calve-unfinished/rival"]


@heavy
def test_a_second_export_of_the_corpus_waits_and_clears_nothing(shared, url, monkeypatch):
    real = build.write_shard

    def give_up(_):
        raise TimeoutError

    def meanwhile(task):
        written = real(task)
        with pytest.raises(TimeoutError):
            shared.corpus.export(url, seed=1)
        return written

    monkeypatch.setattr(prefix, "time", SimpleNamespace(sleep=give_up))
    monkeypatch.setattr(build, "write_shard", meanwhile)
    assert shared.corpus.export(url, workers=1) == calve.verify(url)


@heavy
@pytest.mark.parametrize("error", [KeyboardInterrupt, calve.StorageError])
def test_a_stopped_export_is_not_whole_and_resumes(shared, s3_server, url, monkeypatch, error):
    shared.corpus.export("whole", readers=4)
    stopped(shared.corpus, url, error)
    with pytest.raises(calve.VerificationError, match=r"manifest\.json is missing"):
        calve.verify(url)
    s3_server.pipe_file(f"{url}/data/part-00001.parquet", b"half")
    real, written = BucketStore.write, []
    monkeypatch.setattr(BucketStore, "write", lambda store, name, data: written.append(name) or real(store, name, data))
    monkeypatch.setattr(spill, "read_file", None)
    shared.corpus.export(url, readers=4, workers=1)
    assert objects(s3_server, url) == contents("whole") and written[-1] == "manifest.json"
    assert [name for name in written if name.startswith("data/")] == [f"data/part-0000{n}.parquet" for n in (1, 2, 3)]
    assert not list(shared.warehouse.rglob("*.arrow"))


@heavy
def test_an_export_that_stopped_after_its_manifest_is_tidied(shared, url, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(prefix.PrefixDestination, "tidy", lambda _: None)
        export = shared.corpus.export(url)
    assert shared.corpus.export(url) == export == calve.verify(url)


@heavy
@pytest.mark.parametrize("command", ["gc", "purge"])
def test_gc_and_purge_clear_what_a_killed_export_left(project, s3_server, url, command):
    project.records("data/a.jsonl", [prose(seed) for seed in range(9)])
    project.run()
    stopped(project.corpus, url, format="jsonl")
    assert list(project.warehouse.rglob("*.arrow"))
    chosen = [project.values("SELECT min(id) FROM documents")[0]] if command == "purge" else []
    assert project.cli(command, *chosen, "--yes").status == 0
    assert not [path for path in project.warehouse.glob("**/work/exports/**/*") if path.is_file()]
    project.corpus.export(url)
    assert calve.verify(url).documents == 9 - (command == "purge")


@pytest.mark.slow
@heavy
def test_workers_need_no_path_of_the_driver(project, corpus_in_s3, s3_server, url, monkeypatch, small_shards):
    """The warehouse is in S3 too, so the documents go through the exchange."""
    monkeypatch.setattr("calve.transforms.api.exchange.PART_BYTES", 20_000)
    chats = [
        {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": prose(n)}]} for n in (1, 2)
    ]
    project.records("data/a.jsonl", [prose(seed) for seed in range(40)])
    project.records("data/b.jsonl", map(json.dumps, chats))
    options = {"tokenizer": byte_tokenizer(Path("plain")), "tokens": 40_000, "max_epochs": 9, "readers": 3}
    project.run()
    local = project.corpus.export("out", **options)
    (corpus := corpus_in_s3).run("job.yaml", workers=1)
    real = build.spill

    def elsewhere(task):
        for path in task.encoder.tokenizer.files.values():
            path.unlink(missing_ok=True)
        return real(task)

    with monkeypatch.context() as patch:
        patch.setattr(build, "spill", elsewhere)
        assert corpus.export(url, workers=1, **options).digest == local.digest
    assert corpus.export(f"{url}-again", workers=2, **options).digest == corpus.reproduce(url).digest
    assert not [key for key in s3_server.find("lake/exporting") if "/_work/exports/" in key and key[-1] != "/"]

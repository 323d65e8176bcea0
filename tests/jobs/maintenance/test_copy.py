"""`copy` and `relocate`."""

import json
import os
import shlex
import shutil
import tarfile

import pytest
from decoded import files_with, plain_rows
from helpers import Project, computed, numbered
from lakehouse import read_configuration, running_lakehouse
from pyiceberg.catalog import load_catalog
from pyiceberg.catalog.sql import SqlCatalog
from rest_catalog import rest_catalog
from scripted_server import said
from services import program
from stored_format import FIXTURES

import calve
from calve.catalog.refs import made_at
from calve.jobs.maintenance import copying
from calve.tables.locking import writing

SECRET = "Xanthippe"
STAGES = "keep: n < 5", "use: near_dedup"


class Killed(BaseException):
    pass


def kill(*_, **__):
    raise Killed


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def history(corpus):
    query = "SELECT * FROM documents ORDER BY id"
    return corpus.log(), corpus.refs(), [corpus.sql(query, at=each.name).to_pylist() for each in corpus.log()]


def run(project, *stages):
    return project.run(*stages, source="columns: {n: n}")


@pytest.fixture
def source(project):
    project.records("data/a.jsonl", [{"id": "sealed", "text": f"{SECRET} v. Doe.", "n": 0}, *numbered(6)])
    run(project, STAGES[0])
    return project


@pytest.fixture
def backup(tmp_path):
    return Project(tmp_path / "back up")


@pytest.mark.slow
@pytest.mark.parametrize("place", ["elsewhere", "above"])
def test_a_warehouse_that_was_copied_by_hand_never_touches_the_original(project, place, monkeypatch):
    original = Project(project.folder / "top" / "warehouse")
    original.records("data/a.jsonl", [{"id": "sealed", "text": SECRET, "n": 0}, *numbered(6)])
    run(original, STAGES[0])
    catalog = SqlCatalog("calve", uri=f"sqlite:///{original.warehouse}/catalog.db", warehouse=str(original.warehouse))
    catalog.create_namespace("own")
    rows = original.corpus.sql("SELECT text FROM documents")
    catalog.create_table("own.notes", rows.schema, str(original.warehouse / "own")).append(rows)
    other = Project(project.folder / ("top" if place == "above" else "new place"))
    shutil.copytree(original.warehouse, other.warehouse, dirs_exist_ok=True)
    before, expected = contents(original.warehouse), history(original.corpus)

    for command in (["gc", "--yes"], ["purge", "sealed", "--yes"], ["log"], ["run", original.folder / "job.yaml"]):
        refusal = project.cli(*command, "--warehouse", other.warehouse)
        assert refusal.status == 1 and f"was moved or copied from {original.warehouse}" in refusal.err
    with monkeypatch.context() as patch, pytest.raises(calve.CalveError, match="was moved or copied"):
        settings = {"catalog": {"calve": {"uri": f"sqlite:///{other.warehouse}/catalog.db"}}}
        patch.setattr("pyiceberg.catalog._ENV_CONFIG.config", settings)
        calve.Corpus(catalog="calve").gc(yes=True)
    assert project.cli(*shlex.split(refusal.err.splitlines()[-1])[1:]).status == 0
    assert history(other.corpus) == expected
    assert not files_with(other.warehouse / "test", str(original.warehouse))
    notes = SqlCatalog("calve", uri=f"sqlite:///{other.warehouse}/catalog.db").load_table("own.notes").scan()
    assert [each.file.file_path.startswith(f"file://{other.warehouse}/own") for each in notes.plan_files()] == [True]
    assert notes.to_arrow().num_rows == 7
    other.corpus.purge("sealed", yes=True)
    other.corpus.gc(yes=True)
    assert not files_with(other.warehouse / "test", SECRET)
    assert contents(original.warehouse) == before


def test_a_moved_warehouse_is_relocated_despite_a_kill_and_reuses_its_work(source, backup, monkeypatch):
    expected = history(source.corpus)
    backup.folder.mkdir()
    source.warehouse.rename(backup.warehouse)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("calve.jobs.maintenance.relocation.repoint", kill)
        backup.corpus.relocate()
    with pytest.raises(calve.CalveError, match="calve relocate"):
        backup.corpus.log()
    assert "test.documents" in backup.corpus.relocate().tables
    assert backup.corpus.relocate().tables == () and history(backup.corpus) == expected
    source.records("data/b.jsonl", numbered(1, 10))
    assert set(computed(backup.corpus.run("job.yaml", workers=1)).values()) == {1}
    assert not source.warehouse.exists()


def test_relocating_names_a_file_that_did_not_arrive(source, backup):
    shutil.copytree(source.warehouse, backup.warehouse)
    (path,) = backup.warehouse.glob("test/content/data/*/*.parquet")
    path.unlink()
    with pytest.raises(calve.CalveError, match=f"did not arrive whole.*{path.name}"):
        backup.corpus.relocate()


@pytest.mark.slow
def test_the_first_formats_warehouse_is_relocated_and_copied_whole(project, tmp_path, server, monkeypatch):
    monkeypatch.setenv("JUDGE_SERVER", server.url)
    with tarfile.open(FIXTURES / "format-1.tar.xz") as archive:
        archive.extractall(filter="data")
    copy = Project(tmp_path / "copy")
    project.corpus.relocate()
    assert project.cli("copy", copy.warehouse, "--json").json["versions"] == ["v1", "v2", "v3"]
    for name in ("documents", "content", "purged_keys", "exports", "model_outputs"):
        old, new = (each.iceberg(name).metadata for each in (project, copy))
        same = "table_uuid", "schemas", "refs", "snapshot_log", "last_column_id", "last_sequence_number"
        assert [getattr(new, key) for key in same] == [getattr(old, key) for key in same]
        assert old.properties.items() <= new.properties.items()
    texts = plain_rows(project, "v1")
    shutil.rmtree(project.warehouse)

    rows = json.loads((project.folder / "rows.json").read_text())
    assert {each.name: copy.everything(each.name) for each in copy.corpus.log()} == rows
    assert plain_rows(copy, "v1") == texts
    digest = copy.corpus.reproduce("export").digest
    assert copy.corpus.export("again", at="delivered", format="jsonl").digest == digest
    copy.corpus.run("job.yaml", workers=1)
    assert not server.requests and len(copy.everything()) == len(rows["v1"])


@pytest.mark.slow
def test_a_copy_follows_runs_and_purges_and_can_be_copied_back(source, backup):
    first = source.corpus.copy(backup.warehouse)
    assert first.files and files_with(backup.warehouse, SECRET)
    before = contents(backup.warehouse)
    assert source.corpus.copy(backup.warehouse).files == 0 and contents(backup.warehouse) == before

    run(source, *STAGES)
    source.corpus.copy(backup.warehouse)
    own, copied = ({path.name for path in each.warehouse.rglob("work/**/*.*")} for each in (source, backup))
    assert own == copied and any(name.endswith(".parquet") for name in own)
    source.corpus.tag("kept")
    source.corpus.purge("sealed", yes=True)
    assert source.corpus.copy(backup.warehouse).deleted_files
    assert history(backup.corpus) == history(source.corpus)
    assert not files_with(backup.warehouse, SECRET) and not files_with(backup.warehouse, str(source.warehouse))

    source.records("data/b.jsonl", numbered(1, 10))
    backup.corpus.run("job.yaml", workers=1)
    assert not files_with(backup.warehouse, SECRET)
    backup.corpus.copy(source.warehouse)
    assert history(source.corpus) == history(backup.corpus) and source.corpus.log()[0].name == "v3"


@pytest.mark.slow
def test_outputs_that_were_never_committed_are_not_paid_for_again(source, backup, server, monkeypatch):
    server.answer = lambda prompt: said('{"reason": "Fine.", "score": 1}')
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("calve.tables.model_tables.append_files", lambda *_: server.requests and kill())
        run(source, STAGES[0], f"{{use: judge, with: {{model: m, server: '{server.url}'}}}}")
    paid = len(server.requests)
    assert paid == 6 and not source.iceberg("model_outputs").scan().to_arrow().num_rows
    source.corpus.copy(backup.warehouse)
    shutil.rmtree(source.warehouse)
    assert set(computed(backup.corpus.run("job.yaml", workers=1)).values()) == {0}
    assert len(server.requests) == paid


@pytest.mark.slow
def test_a_killed_copy_is_never_half_visible(source, backup, monkeypatch):
    def killed_at(step):
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(copying, step, kill)
            source.corpus.copy(backup.warehouse)

    for step in ("finish", "switch"):
        killed_at(step)
        for use in (backup.corpus.log, lambda: backup.corpus.run("job.yaml", workers=1)):
            with pytest.raises(calve.CalveError, match="a copy that has not finished"):
                use()
    assert source.corpus.copy(backup.warehouse).files == 0
    old = history(source.corpus)
    source.corpus.purge("sealed", yes=True)
    killed_at("switch")
    assert history(backup.corpus) == old
    killed_at("open_corpus")
    assert history(backup.corpus) == history(source.corpus)
    source.corpus.copy(backup.warehouse)
    assert not files_with(backup.warehouse, SECRET)


@pytest.mark.parametrize("pattern", ["*-m0.avro", "snap-*.avro"])
def test_manifests_that_were_cut_short_on_their_way_are_written_again(source, backup, monkeypatch, pattern):
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("calve.jobs.maintenance.copying.switch", kill)
        source.corpus.copy(backup.warehouse)
    manifests = list(backup.warehouse.rglob(pattern))
    assert manifests
    for path in manifests:
        path.write_bytes(path.read_bytes()[:-40])
    source.corpus.copy(backup.warehouse)
    assert history(backup.corpus) == history(source.corpus)


@pytest.mark.slow
def test_a_destination_with_work_of_its_own_is_refused(source, backup, tmp_path):
    def refused(origin, target, why):
        before = contents(target.warehouse)
        with pytest.raises(calve.CalveError, match=why):
            origin.corpus.copy(target.warehouse)
        assert contents(target.warehouse) == before

    stale, other = Project(tmp_path / "stale"), Project(tmp_path / "other")
    refused(source, source, "where the corpus itself is")
    other.corpus.run("job.yaml", workers=1)
    refused(source, other, "another corpus called 'test'")
    source.corpus.copy(stale.warehouse)
    source.corpus.tag("new")
    source.corpus.copy(backup.warehouse)
    refused(stale, backup, "changes to its table documents")
    refused(stale, source, "a table documents that `calve copy` did not make")
    backup.corpus.tag("own")
    refused(source, backup, "changes to its table documents")
    stale.corpus.purge("sealed", yes=True)
    refused(source, stale, "a purge that this one lacks")

    (other.warehouse / "catalog.db").unlink()
    before = contents(other.warehouse / "test")
    with pytest.raises(calve.UsageError, match="no part of this copy"):
        source.corpus.copy(other.warehouse)
    assert contents(other.warehouse / "test") == before


def test_a_copy_by_hand_that_cannot_take_a_purge_says_what_it_still_holds(source, backup):
    shutil.copytree(source.warehouse, backup.warehouse)
    backup.corpus.relocate()
    source.corpus.purge("sealed", yes=True)
    with pytest.raises(calve.ConflictError, match=r"`calve copy` did not make.*still holds what was purged"):
        source.corpus.copy(backup.warehouse)


@pytest.mark.slow
def test_warehouses_and_exports_stay_out_of_each_other(source):
    source.corpus.export("out")
    before = contents(source.folder)
    for place in ("out", "out/data/backup"):
        with pytest.raises(calve.UsageError, match="is an export"):
            source.corpus.copy(place)
        with pytest.raises(calve.UsageError, match="is an export"):
            calve.Corpus("test", warehouse=place).run("job.yaml")
    with pytest.raises(calve.UsageError, match="is a file"):
        source.corpus.copy("job.yaml")
    assert contents(source.folder) == before
    calve.Corpus("other", warehouse=source.warehouse).run("job.yaml", workers=1)
    for table in ("test/documents", "other/content"):
        with pytest.raises(calve.UsageError, match="inside the table"):
            source.corpus.export(source.warehouse / table / "data/out")
    assert source.corpus.export(source.warehouse / "test/out").documents


@pytest.mark.slow
def test_damage_is_not_copied_and_a_busy_destination_is_left_alone(source, backup):
    source.corpus.copy(backup.warehouse)
    with writing(backup.corpus._tables()), pytest.raises(calve.ConflictError, match="is working on corpus"):
        source.corpus.copy(backup.warehouse)
    (path,) = source.warehouse.glob("test/content/data/*/*.parquet")
    path.write_bytes(path.read_bytes()[::-1])
    with pytest.raises(calve.CalveError, match=f"{path.name} is missing or damaged"):
        source.corpus.copy("second")
    path.unlink()
    assert backup.corpus.copy(source.warehouse).files == 1
    expected = history(backup.corpus)
    assert history(source.corpus) == expected

    for path in source.warehouse.glob("test/content/metadata/*-m0.avro"):
        data = path.read_bytes()
        path.write_bytes(data[: data.index(data[-16:]) + 16])  # Its header alone.
    with pytest.raises(calve.CalveError, match="is damaged"):
        source.corpus.copy(backup.warehouse)
    assert history(backup.corpus) == expected


@pytest.mark.heavy
def test_a_rest_catalog_is_changed_by_commits_and_is_closed_between_them(source, backup, tmp_path):
    with rest_catalog(tmp_path) as catalog:
        copy = calve.Corpus("test", catalog="mock")
        exported = source.corpus.export("first", format="jsonl", workers=1).manifest
        source.corpus.copy(catalog="mock")
        assert history(copy) == history(source.corpus)
        arrived, original = (
            each.current_snapshot() for each in (catalog.tables.load_table("test.documents"), source.iceberg())
        )
        assert arrived.timestamp_ms > made_at(arrived) == original.timestamp_ms
        again = copy.export("second", format="jsonl", workers=1).manifest
        assert (again["table_uuid"], again["digest"]) == (exported["table_uuid"], exported["digest"])
        copy.copy(source.warehouse)
        assert len(source.corpus.exports()) == 2

        run(source, STAGES[0], "use: readability")
        source.corpus.purge("sealed", yes=True)
        catalog.refuses = lambda method, path: 403 if method == "POST" and path.endswith("/purges") else None
        with pytest.raises(calve.StorageError, match="change a table"):
            source.corpus.copy(catalog="mock")
        with pytest.raises(calve.CalveError, match="a copy that has not finished"):
            copy.log()
        catalog.refuses = lambda *_: None
        source.corpus.copy(catalog="mock")
        assert history(copy) == history(source.corpus) and not files_with(tmp_path / "served", SECRET)
        assert "DELETE" not in dict(catalog.requests)
        copy.copy(backup.warehouse)
        assert backup.iceberg().metadata.table_uuid == source.iceberg().metadata.table_uuid


@pytest.mark.heavy
def test_to_s3_and_back(source, backup, s3_server, monkeypatch, tmp_path):
    settings = {"URI": f"sqlite:///{tmp_path}/lake.db", "WAREHOUSE": "s3://lake/copied", "S3__REGION": "us-east-1"}
    names = {"ENDPOINT": "ENDPOINT_URL", "ACCESS_KEY_ID": "ACCESS_KEY_ID", "SECRET_ACCESS_KEY": "SECRET_ACCESS_KEY"}
    with monkeypatch.context() as patch:
        for key, value in (settings | {f"S3__{key}": os.environ[f"AWS_{name}"] for key, name in names.items()}).items():
            patch.setenv(f"PYICEBERG_CATALOG__COPIED__{key}", value)
        read_configuration()
        remote = calve.Corpus("test", catalog="copied")
        source.corpus.copy(catalog="copied")
        source.corpus.purge("sealed", yes=True)
        run(source, *STAGES)
        source.corpus.copy(catalog="copied")
        assert history(remote) == history(source.corpus)
        s3_server.get("lake/copied", str(tmp_path / "objects"), recursive=True)
        assert files_with(tmp_path / "objects", "Document 3") and not files_with(tmp_path / "objects", SECRET)

        for number, corpus in ((10, remote), (11, backup.corpus)):
            source.records(f"data/{number}.jsonl", numbered(1, number))
            assert computed(corpus.run("job.yaml", workers=1))["ingest"] == 1
            if corpus is remote:
                remote.copy(backup.warehouse)
                assert history(backup.corpus) == history(remote)
    read_configuration()


@pytest.mark.heavy
def test_a_real_rest_catalog_that_numbers_fields_its_own_way(source, tmp_path, monkeypatch):
    """It also takes only the usual names of manifests, and deletes the files of a table that is dropped."""
    program("weed")
    with running_lakehouse(tmp_path / "lake", "s3") as lake, monkeypatch.context() as patch:
        for key, value in lake.environment.items():
            patch.setenv(key, value)
        read_configuration()
        remote = calve.Corpus("test", catalog="rest")
        source.corpus.copy(catalog="rest")
        source.corpus.purge("sealed", yes=True)
        run(source, STAGES[0], "use: readability")
        source.corpus.copy(catalog="rest")
        assert history(remote) == history(source.corpus)
        purges = load_catalog("rest").load_table("test.purges").scan().to_arrow()
        assert purges.to_pylist() == source.iceberg("purges").scan().to_arrow().to_pylist()
        lake.s3().get("tables/test", str(tmp_path / "objects"), recursive=True)
        assert files_with(tmp_path / "objects", "Document 3") and not files_with(tmp_path / "objects", SECRET)
        source.records("data/b.jsonl", numbered(1, 10))
        assert list(computed(remote.run("job.yaml", workers=1)).values()) == [1, 1, 0]
        remote.copy(source.warehouse)
        assert history(source.corpus) == history(remote)
    read_configuration()

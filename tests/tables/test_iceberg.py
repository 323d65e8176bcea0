"""The tables as any Iceberg reader sees them, and each way in which they have been seen to go wrong."""

import hashlib
import json
import shutil
import sqlite3
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import Project, numbered
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.expressions import EqualTo
from sqlalchemy.exc import OperationalError

import calve
from calve.catalog.connection import connect
from calve.tables.columns import DOCUMENT_COLUMNS, Column
from calve.tables.content import TextWriter, content_ids
from calve.tables.corpus import append_texts, open_or_create_corpus
from calve.tables.schemas import columns_of, file_schema, register_schemas
from calve.tables.snapshots import data_folder

NUMBERED = "columns: {n: n}"
PLAIN_READER = """
import json, sys
from pyiceberg.catalog.sql import SqlCatalog
catalog = SqlCatalog("calve", uri="sqlite:///warehouse/catalog.db")
documents, content = catalog.load_table("test.documents"), catalog.load_table("test.content").scan().to_arrow()
found = {}
for name in documents.refs():
    if name.startswith("v1/"):
        rows = documents.scan(snapshot_id=documents.snapshot_by_name(name).snapshot_id).to_arrow()
        texts = {(row["shard"], row["content_id"]): row for row in content.to_pylist()}
        found[name] = sorted((row | texts[row["shard"], row["content_id"]] for row in rows.to_pylist()), key=str)
assert "calve" not in sys.modules
print(json.dumps(found))
"""


def score(project, expression):
    project.write("score.sql", f"SELECT id, {expression} AS score FROM documents")
    return "sql: score.sql"


@pytest.fixture
def data(project):
    project.records("data/a.jsonl", numbered(30))


@pytest.mark.slow
def test_plain_pyiceberg_reads_every_stage(project, data, small_shards):
    project.write("shout.sql", "SELECT id, upper(text) AS text, [n, 1] AS pair FROM documents WHERE n % 2 = 0")
    result = project.run(score(project, "n / 2"), "keep: n < 20", "sql: shout.sql", "use: exact_dedup", source=NUMBERED)
    plain = json.loads(subprocess.check_output([sys.executable, "-c", PLAIN_READER]))
    assert set(plain) == {f"v1/{stage.name}" for stage in result.stages}
    for name, rows in plain.items():
        assert rows == sorted(project.corpus.sql("SELECT * FROM documents", at=name).to_pylist(), key=lambda r: r["id"])
        assert len(rows) == 30
        assert all(row["content_id"] == hashlib.sha256(row["text"].encode()).hexdigest() for row in rows)
    assert "score" not in plain["v1/ingest"][0] and "pair" not in plain["v1/keep"][0]
    assert sum(row["text"].isupper() for row in plain["v1/shout"]) == 10
    assert project.iceberg("content").scan().count() == 40
    assert len({row["shard"] for row in plain["v1/ingest"]}) > 1


def test_tables_are_format_2_partitioned_and_described(project, data):
    project.write("size.sql", "-- How long.\nSELECT id,\n length(text) AS size -- Characters.\nFROM documents")
    project.run("sql: size.sql", "use: text_signals")
    table = project.iceberg()
    assert table.format_version == 2 and [field.name for field in table.spec().fields] == ["shard"]
    assert all(field.doc for field in table.schema().fields)
    size = table.schema().find_field("size")
    assert (str(size.field_type), size.doc) == ("long", "Characters.")
    assert table.scan(EqualTo("shard", 0)).to_arrow().num_rows == 30


def test_an_unpublished_retyping_leaves_main_readable(project, data):
    project.run(score(project, "n"), source=NUMBERED)
    with pytest.raises(calve.CalveError, match="Stage 'keep' failed"):
        project.run(score(project, "'x' || n"), "keep: CAST(score AS INT) > 0", source=NUMBERED)
    assert sorted(project.iceberg().scan().to_arrow()["score"].to_pylist()) == list(range(30))
    (branch,) = [name for name in project.iceberg().refs() if name.startswith("run/")]
    assert project.values("SELECT min(score) FROM documents", at=branch) == ["x0"]


def test_a_column_that_comes_back_reads_its_reused_files(project, data):
    project.run(score(project, "n"), source=NUMBERED)
    project.run(source=NUMBERED)
    assert "score" not in project.iceberg().schema().column_names
    project.run(score(project, "'x'"), source=NUMBERED)
    assert project.run(score(project, "n"), source=NUMBERED).stages[-1].documents_computed == 0
    assert sorted(project.iceberg().scan().to_arrow()["score"].to_pylist()) == list(range(30))


def race(monkeypatch, table, rival):
    """Lets `rival` commit between `table`'s next decision and its commit."""
    commit = table.catalog.commit_table

    def late(*arguments):
        monkeypatch.undo()
        rival()
        return commit(*arguments)

    monkeypatch.setattr(table.catalog, "commit_table", late)


@pytest.fixture
def two_writers(tmp_path):
    return [open_or_create_corpus(connect(tmp_path, None, create=True), "test") for _ in range(2)]


def test_a_retried_or_racing_append_never_doubles_a_text(two_writers, monkeypatch):
    def pending(*texts):
        with TextWriter(data_folder(ours), 0, file_schema(ours.schema()), ()) as writer:
            writer.add(content_ids(pa.array(texts)), pa.array(texts))
        return [writer.new_texts()]

    ours, theirs = (corpus.content for corpus in two_writers)
    race(monkeypatch, ours, lambda: append_texts(theirs, pending("b", "c")))
    append_texts(ours, pending("a", "b"))
    append_texts(ours, pending("a", "b"))
    append_texts(ours, pending("b", "c"))
    assert sorted(ours.refresh().scan().to_arrow()["text"].to_pylist()) == ["a", "b", "c"]
    assert ours.properties["commit.retry.num-retries"] == "0"


def test_racing_schemas_get_ids_of_their_own(two_writers, monkeypatch):
    ours, theirs = (corpus.documents for corpus in two_writers)
    one, other = Column("one", "long"), Column("other", "list<string>")
    register_schemas(ours, [[*DOCUMENT_COLUMNS, one, other]])
    race(monkeypatch, ours, lambda: register_schemas(theirs, [[*DOCUMENT_COLUMNS, other]]))
    (schema,) = register_schemas(ours, [[*DOCUMENT_COLUMNS, one]])
    assert columns_of(ours.refresh().schemas()[schema.schema_id])[-1] == one
    assert sorted(schema.schema_id for schema in ours.metadata.schemas) == [0, 1, 2, 3]


@pytest.mark.parametrize("damage", ["doubled", "missing"])
def test_a_doubled_or_missing_text_is_an_error(project, data, damage):
    project.run()
    content = project.iceberg("content")
    row = content.scan(limit=1).to_arrow()
    content.append(row) if damage == "doubled" else content.delete(EqualTo("content_id", row["content_id"][0].as_py()))
    with pytest.raises(calve.CalveError, match="content table"):
        project.run("keep: length(text) > 1")
    with pytest.raises(calve.CalveError, match="content table"):
        project.run("keep: length(text) > (SELECT min(length(text)) FROM documents)")
    with pytest.raises(calve.CalveError, match="content table"):
        project.corpus.export("out")
    assert not (project.folder / "out").exists()


@pytest.mark.slow
def test_of_two_runs_one_publishes_and_the_other_says_so(project, data):
    project.write("rival.yaml", "corpus: test\nsources: [{name: docs, path: data}]\nstages: [{keep: 'true'}]")
    project.write(
        "race.py",
        """
        import calve

        @calve.stage(reads=[], writes={}, per="corpus", untracked=["."])
        def race(documents):
            calve.Corpus().run("rival.yaml", workers=1)
        """,
    )
    with pytest.raises(calve.ConflictError, match="Another run published"):
        project.run("python: race.py:race")
    (version,) = project.corpus.log()
    assert (version.name, version.stages[-1].name) == ("v1", "keep")
    assert project.iceberg().current_snapshot().snapshot_id == version.snapshot_id
    again = project.run("python: race.py:race")
    assert (again.version, again.stages[-1].documents_computed) == ("v2", 0)
    assert project.corpus.log()[1] == version


def test_expiry_spares_every_stage_of_every_version(project, data):
    project.run("keep: n < 20", "drop: n < 5", source=NUMBERED)
    project.run("keep: n < 10", "drop: n < 5", source=NUMBERED)
    log, before = project.corpus.log(), project.everything("v1/keep")
    snapshots = len(project.iceberg().snapshots())
    project.iceberg().maintenance.expire_snapshots().older_than(datetime.now(UTC) + timedelta(days=1)).commit()
    shutil.rmtree(project.warehouse / "test/documents/work")
    assert len(project.iceberg().snapshots()) == snapshots - 1
    assert (project.corpus.log(), project.everything("v1/keep")) == (log, before)
    assert not project.run("keep: n < 10", "drop: n < 5", source=NUMBERED).changed


def test_no_text_reaches_metadata_or_footers(project):
    project.records("data/a.jsonl", [{"text": "aaa secret", "url": "aaa secret", "note": "aaa secret"}])
    project.run()
    for name in ("documents", "content"):
        for task in project.iceberg(name).scan().plan_files():
            assert not task.file.lower_bounds and not task.file.upper_bounds
            group = pq.read_metadata(task.file.file_path.removeprefix("file://")).row_group(0)
            described = {
                group.column(i).path_in_schema for i in range(group.num_columns) if group.column(i).is_stats_set
            }
            assert "shard" in described and described <= {"shard", "source", "is_valid"}
    assert not any(b"secret" in path.read_bytes() for path in project.warehouse.rglob("*.json"))


def test_another_engines_commit_to_main_stops_the_next_run(project, data):
    version = project.run()
    project.iceberg().delete(EqualTo("source_id", "3"))
    with pytest.raises(calve.ConflictError, match=f"would undo it.*{version.snapshot_id}"):
        project.run("keep: 'true'")
    assert project.values("SELECT count(*) FROM documents") == [29]


def test_a_damaged_file_is_named(project, data):
    project.run()
    (path,) = project.warehouse.glob("test/content/data/*/*.parquet")
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(calve.CalveError, match=f"{path.name} is missing or damaged"):
        project.run("keep: length(text) > 1")


def test_a_newer_format_and_a_copied_warehouse_are_refused(project, data):
    project.run()
    shutil.copytree(project.warehouse, "copy")
    with pytest.raises(calve.CalveError, match="was moved or copied"):
        calve.Corpus(warehouse="copy").log()
    project.iceberg().transaction().set_properties({"calve.format-version": "2"}).commit_transaction()
    with pytest.raises(calve.CalveError, match="Upgrade calve"):
        project.corpus.log()


@pytest.mark.parametrize("name", ["a b [é]'*", "50%20 #1?"])
def test_awkward_folder_names(tmp_path, name):
    project = Project(tmp_path / name)
    project.records("data/[x] ü.jsonl", ["same", "same", "other"])
    project.run("use: exact_dedup")
    assert (project.warehouse / "catalog.db").exists()
    assert project.corpus.export(project.folder / "out").documents == 2
    assert project.values("SELECT min(origin) FROM documents") == ["[x] ü.jsonl:1"]


@pytest.mark.slow
def test_a_catalog_from_pyicebergs_configuration(project, data):
    settings = {
        "PYICEBERG_CATALOG__LAKE__URI": f"sqlite:///{project.folder}/lake.db",
        "PYICEBERG_CATALOG__LAKE__WAREHOUSE": f"file://{project.folder}/lake",
    }
    assert project.start("run", project.job(), "--catalog", "lake", "--workers", 1, **settings).wait() == 0
    query = project.start("--catalog", "lake", "sql", "SELECT count(text) AS n FROM documents", "--json", **settings)
    assert query.communicate()[0] == '[{"n":30}]\n'
    assert not project.warehouse.exists()


@pytest.mark.parametrize("method", ["create_namespace", "create_table", "commit_table"])
def test_a_sqlite_catalog_that_cannot_write_says_so(project, data, monkeypatch, method):
    def full(*_, **__):
        raise OperationalError("INSERT", None, sqlite3.OperationalError("database or disk is full"))

    with monkeypatch.context() as patch, pytest.raises(calve.StorageError, match="disk is full"):
        patch.setattr(SqlCatalog, method, full)
        project.run()
    assert project.run().version == "v1"


def test_a_store_that_fails_while_a_manifest_is_made_is_named_as_the_cause(project, monkeypatch):
    def away(*_):
        raise calve.StorageError("The object store failed.")

    project.records("data/a.jsonl", numbered(3))
    monkeypatch.setattr("calve.tables.snapshots.read_file", away)
    with pytest.raises(calve.StorageError, match="The object store failed"):
        project.run()

"""What must not grow with a corpus's age, its stages or its size."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import Project, computed, numbered
from pyiceberg.table.metadata import TableMetadataV2

import calve
from calve.catalog.connection import connect
from calve.jobs.tasks import ingest
from calve.tables import side_tables

NUMBERED = "columns: {n: n}"
LOUD = "SELECT id, upper(text) AS text, n * 2 AS twice FROM documents WHERE n % 2 = 1"
STAGES = ["keep: n % 5 <> 0", "sql: loud.sql", "use: exact_dedup", "drop: n % 7 = 0"]


def shards(project, at=None):
    return project.values("SELECT count(DISTINCT shard) FROM documents", at)[0]


def append(project, day, *stages):
    project.records(f"data/{9 - day}.jsonl", numbered(4, 4 * day))
    return project.run(*stages, source=NUMBERED)


@pytest.fixture
def three_at_once(monkeypatch):
    monkeypatch.setattr("calve.jobs.runner.merging.AT_ONCE", 3)


@pytest.mark.slow
def test_small_shards_are_merged_and_nothing_is_computed_again(project, three_at_once):
    project.write("loud.sql", LOUD)
    rows, counts = {}, []
    for day in range(5):
        result = append(project, day, *STAGES)
        work = computed(result)
        assert (work["ingest"], work["keep"]) == (4, 4) and max(work["loud"], work["drop"]) <= 4
        rows[result.version] = project.everything()
        counts.append(shards(project))
    assert counts == [1, 2, 3, 2, 3]
    change = project.corpus.diff("v3", "v4").total
    assert (change.added, change.removed, change.rewritten, change.rescored) == (2, 0, 0, 0)
    fresh = Project(project.folder / "fresh")
    again = fresh.corpus.run(project.folder / "job.yaml", workers=1)
    assert fresh.everything() == rows["v5"]
    assert [(s.documents_in, s.dropped) for s in again.stages] == [(s.documents_in, s.dropped) for s in result.stages]
    sizes = [[stage.text_bytes for stage in each.stages] for each in (again, result)]
    assert sizes[0] == sizes[1] and sum(map(bool, sizes[0])) == 1
    assert {version: project.everything(version) for version in rows} == rows

    project.corpus.purge("1", yes=True)
    project.corpus.gc(keep_versions=1, yes=True)
    assert project.values("SELECT count(DISTINCT shard) FROM content") == [3]
    (project.folder / "data/8.jsonl").unlink()
    shutil.rmtree(project.warehouse / "test/documents/work")
    project.run(*STAGES, source=NUMBERED)
    assert project.everything() == [row for row in rows["v5"] if row["n"] not in (1, 4, 5, 6, 7)]


@pytest.mark.slow
def test_a_corpus_that_another_reads_keeps_its_shards_and_so_the_other_its_ids(project, three_at_once):
    derived = calve.Corpus("derived", warehouse=project.warehouse)
    job = project.write("derived.yaml", "sources: [{name: all, table: test.documents}]\nstages: []")
    for day in range(3):
        append(project, day)
    derived.run(job, workers=1)
    append(project, 3)
    assert computed(derived.run(job, workers=1)) == {"ingest": 4}


@pytest.mark.slow
def test_a_run_that_dies_after_a_merge_resumes(project, three_at_once, monkeypatch):
    project.write("loud.sql", LOUD)
    for day in range(3):
        append(project, day, "sql: loud.sql")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("calve.jobs.runner.run.execute_ingest", lambda *_: 1 / 0)
        append(project, 3, "sql: loud.sql")
    project.corpus.gc(yes=True)
    assert computed(append(project, 3, "sql: loud.sql")) == {"ingest": 4, "loud": 4}
    assert project.rows("SELECT count(DISTINCT shard), count(*), count_if(text = upper(text)) FROM documents") == [
        (2, 16, 8)
    ]


@pytest.mark.slow
def test_metadata_keeps_to_a_few_files_and_an_append_reads_a_few(project, monkeypatch):
    for day in range(7):
        append(project, day)
    read, read_file = set(), side_tables.read_file
    monkeypatch.setattr(side_tables, "read_file", lambda path, *rest: read.add(path) or read_file(path, *rest))
    append(project, 7)
    assert sum("/source_files/" in path for path in read) == 2  # This ingest's listing, and the last one's.
    definitions = project.iceberg("definitions").scan()
    assert (len(definitions.plan_files()), definitions.to_arrow().num_rows) == (1, 8)
    assert project.values("SELECT count(*) FROM definitions FOR VERSION AS OF 'v3'") == [3]
    content = project.iceberg("content")
    assert len(content.current_snapshot().manifests(content.io)) == 1
    assert content.scan().count() == 32
    assert project.values("SELECT count(*) FROM content FOR VERSION AS OF 'v3'") == [12]
    assert len(list(project.warehouse.glob("test/documents/metadata/*.json"))) == 11
    project.corpus.gc(yes=True)
    assert len(list(project.warehouse.glob("test/*/metadata/*.json"))) == 4
    assert len(project.everything("v2")) == 8


@pytest.mark.slow
def test_the_metadata_that_is_written_is_what_pyiceberg_would_write(project):
    for day in range(3):
        append(project, day, "keep: n > 0")
    project.corpus.gc(keep_versions=2, yes=True)  # The oldest snapshot that stays loses its parent.
    remembered = connect(project.warehouse, None, create=False).catalog.load_table("test.documents").metadata
    stored = project.iceberg()
    assert stored.snapshot_by_name("v2/ingest").parent_snapshot_id is None
    assert json.loads(Path(stored.metadata_location.removeprefix("file://")).read_text()) == json.loads(
        TableMetadataV2.model_dump_json(remembered)
    )


@pytest.mark.slow
def test_a_stage_that_changes_no_value_in_a_shard_keeps_its_file(project):
    project.records("data/a.jsonl", numbered(4))
    project.write("none.sql", "SELECT id, CASE WHEN n < 0 THEN [n] END AS none FROM documents")
    project.write("twice.sql", "SELECT id, 2 * n AS twice FROM documents")
    stages = "use: extract", "{use: readability, where: n < 0}", "sql: none.sql", "keep: n >= 0", "sql: twice.sql"
    result = project.run(*stages, source=NUMBERED)
    scans = [project.iceberg().scan(snapshot_id=stage.snapshot_id) for stage in result.stages]
    files = [task.file.file_path for scan in scans for task in scan.plan_files()]
    assert len(set(files[:-1])) == 1 and files[-1] != files[0]
    assert "none" not in scans[2].to_arrow().column_names and scans[3].to_arrow()["none"].null_count == 4

    # Another corpus gets the columns of the stage that it reads, and not those of the file.
    derived = calve.Corpus("derived", warehouse=project.warehouse)
    for stage, wanted in (("ingest", set()), ("none", {"none"})):
        sources = f"sources: [{{name: all, table: test.documents, at: v1/{stage}}}]\nstages: []"
        derived.run(project.write("derived.yaml", sources), workers=1)
        fields = json.loads(derived.sql("SELECT metadata FROM documents")[0][0].as_py())
        assert fields.keys() & {"none", "twice"} == wanted


@pytest.mark.slow
def test_a_file_from_an_earlier_job_is_stored_once_for_all_new_columns(project):
    project.records("data/a.jsonl", numbered(4))
    project.records("data/b.jsonl", numbered(4, 4))
    project.run(source=NUMBERED)
    project.records("data/c.jsonl", numbered(4, 8))

    def run(value):
        project.write("one.sql", f"SELECT id, {value} AS one FROM documents")
        project.write("two.sql", "SELECT id, [n] AS two FROM documents")
        return project.run("keep: n >= 8", "sql: one.sql", "sql: two.sql", source=NUMBERED, accept_drift=True)

    table = project.iceberg
    scans = [table().scan(snapshot_id=stage.snapshot_id) for stage in run("n").stages[1:]]
    kept, one, two = (task.file.file_path for scan in scans for task in scan.plan_files() if not task.file.partition[0])
    assert kept != one == two
    assert "one" not in scans[0].to_arrow().column_names and "one" not in project.everything("v2/keep")[0]
    assert scans[2].to_arrow()["two"].null_count == 8
    run("['x']")
    assert project.rows("SELECT one, count(*) FROM documents GROUP BY 1 ORDER BY 2") == [(["x"], 4), (None, 8)]
    assert table().scan().to_arrow()["one"].null_count == 8


@pytest.mark.parametrize("files", [1, 4])
def test_a_source_that_is_sure_to_fail_is_not_read_to_its_end(project, small_shards, monkeypatch, files):
    monkeypatch.setattr("calve.transforms.readers.chunks._BATCH_RECORDS", 10)
    for part in range(files):
        path = project.records(f"data/{part}.jsonl", numbered(200 // files, 200 * part))
    path.write_bytes(b"{\n" * 3 + path.read_bytes() + b"\n" * 500)  # The largest is read first.
    mapped, map_records = [], ingest.map_records
    monkeypatch.setattr(ingest, "map_records", lambda batch, *rest: mapped.extend(batch) or map_records(batch, *rest))
    with pytest.raises(calve.CalveError, match=rf"3 bad records of the 10 read so far.*\n  {path.name}:1: invalid"):
        project.run(source="max_bad_records: 2")
    assert len(mapped) == 10
    assert project.run(source="max_bad_records: 3").stages[0].documents_out == 200


@pytest.mark.slow
def test_a_limit_reads_only_the_shards_that_it_needs(project, small_shards):
    project.records("data/a.jsonl", numbered(80))
    project.run(source=NUMBERED)
    assert shards(project) > 6
    assert sorted(project.values("SELECT n FROM documents WHERE text <> '' AND n % 30 = 19 LIMIT 9")) == [19, 49, 79]
    assert len(set(project.values("SELECT text FROM documents FOR VERSION AS OF 'v1' LIMIT 33"))) == 33
    assert project.corpus.sql("SELECT text FROM documents LIMIT 0").column_names == ["text"]
    for query, expected in {
        "SELECT count(text) FROM documents LIMIT 1": [80],
        "SELECT n FROM documents WHERE text <> '' ORDER BY n DESC LIMIT 1": [79],
        "SELECT n FROM (FROM documents WHERE text <> '' ORDER BY n DESC) LIMIT 1": [79],
        "SELECT count(text) OVER () FROM documents LIMIT 1": [80],
        "SELECT DISTINCT text[:3] FROM documents LIMIT 2": ["Doc"],
    }.items():
        assert project.values(query) == expected
    assert len(project.values("SELECT text FROM documents LIMIT 5 OFFSET 78")) == 2
    assert len(project.values("SELECT text FROM documents LIMIT 50%")) == 40
    for path in project.warehouse.glob("test/*/data/shard=[1-9]*/*.parquet"):
        path.write_bytes(b"")
    assert len(project.values("SELECT text FROM documents LIMIT 3")) == 3
    with pytest.raises(calve.CalveError):
        project.values("SELECT text FROM documents LIMIT 70")

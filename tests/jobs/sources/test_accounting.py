"""Nothing is lost silently: each record is a row or is counted, and damage fails the run."""

import gzip
import json

import pytest
from source_files import jsonl, parquet, response, tarred, warc_record, workbook, zipped

import calve

ROWS = [{"text": f"row {n}"} for n in range(2000)]


def test_each_files_records_add_up(project):
    project.write("data/crawl.warc", warc_record(b"GET", "request") + warc_record(response("<p>page")))
    project.write("data/é [1].jsonl", jsonl([{"text": "kept"}, {"text": "no"}]) + b"{\n")
    project.write("data/broken.pdf", "%PDF-1.4 and no more")
    project.write("data/photo.jpg", b"\xff\xd8" + bytes(50))
    project.write("data/empty.csv", "")
    project.write("data/README.md", "About this data")
    outcome = project.cli("run", project.job(source="where: text <> 'no'"), "--workers", 1)
    query = """SELECT path, records, excluded, (SELECT count(*) FROM documents WHERE starts_with(origin, path)), reasons
        FROM source_files ORDER BY path"""
    assert [(*row[:4], json.loads(row[4])) for row in project.rows(query)] == [
        ("broken.pdf", 1, 0, 1, {"damaged_pdf": 1}),
        ("crawl.warc", 2, 1, 1, {"warc_request": 1}),
        ("empty.csv", 0, 0, 0, {}),
        ("photo.jpg", 1, 1, 0, {"unsupported_file": 1}),
        ("é [1].jsonl", 3, 1, 2, {"invalid_json": 1, "excluded_by_where": 1}),
    ]
    assert "7 records read = 4 rows written + 3 counted" in outcome.out
    assert "README.md" in outcome.err


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.json", json.dumps(ROWS).encode()[:-30]),
        ("a.parquet", parquet(ROWS)[:-30]),
        ("a.zip", zipped({"a.jsonl": jsonl(ROWS)})[:-30]),
        ("a.tar", tarred({"a.txt": b"one", "b.txt": b"two"})[:1024]),
        ("a.xlsx", workbook(Sheet=[["text"], ["a"]])[:-30]),
        ("a.xlsx", b"<html>Please sign in</html>"),
        ("a.warc.gz", gzip.compress(warc_record(response("<p>page")))[:-30]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_fails_the_run_by_name_and_offset(project, name, data):
    project.write(f"data/{name}", data)
    with pytest.raises(calve.CalveError, match=rf"Cannot read {name} .*offset {len(data)}: .*\n.*--salvage"):
        project.run()


def test_salvage_keeps_what_could_be_read_and_reads_nothing_again(project):
    project.write("data/a.jsonl.gz", gzip.compress(jsonl(ROWS))[:-400])
    assert project.cli("run", project.job(), "--workers", 1).status == 1
    (ingest,) = project.cli("run", "job.yaml", "--workers", 1, "--salvage", "--json").json["stages"]
    texts = project.values("SELECT text FROM documents WHERE is_valid ORDER BY length(text), text")
    assert len(texts) > 1500 and texts == [row["text"] for row in ROWS[: len(texts)]]
    assert (ingest["documents_computed"], ingest["dropped"]) == (0, {"damaged_file": 1})
    assert project.cli("run", "job.yaml", "--workers", 1).status == 1


@pytest.mark.parametrize(
    ("bad", "allowance", "passes"),
    [(100, "", True), (150, "", False), (150, "0.1", True), (3, "3", True), (3, "2", False), (1, "0", False)],
)
def test_a_source_allows_only_so_many_bad_records(project, bad, allowance, passes):
    project.write("data/a.jsonl", jsonl(ROWS) + b"{\n" * bad)
    source = allowance and f"max_bad_records: {allowance}"
    if passes:
        assert project.run(source=source).stages[0].dropped == {"invalid_json": bad}
    else:
        with pytest.raises(calve.CalveError, match=rf"'docs' has {bad} bad record.*\n  a.jsonl:2001: invalid_json"):
            project.run(source=source)


def test_a_failing_disk_is_not_remembered_as_damage(project, monkeypatch):
    project.write("data/a.parquet", parquet(ROWS))
    with monkeypatch.context() as patch:
        patch.setattr("calve.jobs.sources.plan.sample", lambda *_: iter(()))
        patch.setattr("calve.jobs.tasks.locations.open", lambda *_: open("/proc/self/mem", "rb", 0), raising=False)  # noqa: SIM115
        with pytest.raises(calve.CalveError, match=r"Cannot read .*a\.parquet: OSError"):
            project.run(source="salvage: true")
    assert project.run(source="salvage: true").stages[0].documents_out == len(ROWS)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("category: chat", "Choose from: pretrain, sft, dpo"),
        ("format: parqet", "Did you mean 'parquet'"),
        ("encoding: hex", "no encoding 'hex'"),
        ("limits: {record_byte: 1}", "Did you mean 'record_bytes'"),
        ("limits: {nesting: 5000}", "at most 200"),
        ("max_bad_records: many", "a number of records"),
        ("at: v1", "goes with `table`"),
        ("table: a.b", "not both"),
        ("fields: {prompt: q}", "`prompt` and `response`"),
    ],
)
def test_a_wrong_key_is_told_with_its_line(project, source, message):
    project.records("data/a.jsonl", ["a"])
    with pytest.raises(calve.UsageError, match=rf"job.yaml:2: .*{message}"):
        project.run(source=source)


@pytest.mark.parametrize("path", ["data/*.csv", "nowhere", "empty", "ftp://host/file"])
def test_a_path_that_matches_nothing_is_an_error(project, path):
    project.records("data/a.jsonl", ["a"])
    project.write("empty/.DS_Store", "x")
    with pytest.raises(calve.UsageError, match=path[-4:]):
        project.corpus.run("fineweb", inputs=path)


def test_a_run_names_the_files_whose_encoding_it_guessed(project):
    project.write("data/old.txt", "Le café est très bon à Noël.".encode("cp1252"))
    project.write("data/new.txt", "Le thé est très bon à Pâques.")
    project.write("data/plain.txt", "No accents.")
    (warning,) = project.run().warnings
    assert "read as Windows-1252: old.txt." in warning


@pytest.mark.parametrize("source", ["columns: {day: day::DATE}", "columns: {day: day::DATE}, where: id != '2'"])
def test_a_value_that_stops_the_run_is_placed(project, source):
    days = {2: "01/02/2021" if "where" in source else "2021-01-01", 37: "03/04/2021"}
    project.write("data/a.csv", "id,text,day\n" + "".join(f"{n},Text.,{days.get(n, '25/04/21')}\n" for n in range(50)))
    with pytest.raises(calve.CalveError, match=r"(?s)'03/04/2021'.*The record is a\.csv:39"):
        project.run(source=source)

"""A collapse stops before `main` moves, and an ordinary change does not."""

import pytest
from helpers import numbered

import calve


def files(project, count, size=10, folder="data"):
    return [project.records(f"{folder}/{n}.jsonl", numbered(size, n * size)) for n in range(count)]


def valid(project):
    return project.values("SELECT count(*) FROM documents WHERE is_valid")[0]


def stops(project, message, *stages, **options):
    before = valid(project)
    with pytest.raises(calve.AuditError, match=f"(?s)main has not moved.*{message}.*--accept-loss"):
        project.run(*stages, **options)
    assert valid(project) == before


@pytest.mark.slow
def test_most_files_vanish(project):
    paths = files(project, 10)
    project.run()
    for path in paths[:2]:
        path.unlink()
    assert project.run().version == "v2"
    for path in paths[2:7]:
        path.unlink()
    stops(project, "Source 'docs' has lost most files: there are 3, and were 8 in v2")
    assert project.run(branch="trial").branch == "trial"
    accepted = project.cli("run", "job.yaml", "--accept-loss")
    assert (accepted.status, valid(project)) == (0, 30) and "lost most files" in accepted.err
    assert not project.run().changed


@pytest.mark.parametrize("rest", [[], [{"body_html": "moved"}] * 60], ids=["cut", "without their text"])
def test_most_records_vanish(project, rest):
    project.records("data/a.jsonl", numbered(100))
    project.run()
    project.records("data/a.jsonl", [*numbered(40), *rest])
    stops(project, "lost most documents: there are 40, and were 100")


@pytest.mark.slow
def test_a_small_source_beside_a_large_one_and_a_source_in_place_of_all(project):
    files(project, 1, 200, "large")
    small = files(project, 4, 5, "small")
    project.run(inputs=["large", "small"])
    for path in small[1:]:
        path.unlink()
    stops(project, "Source 'small' has lost most files", inputs=["large", "small"])
    files(project, 2, 5, "other")
    stops(project, "The job's sources have lost most", inputs=["other"])
    assert project.run(inputs=["large"]).version == "v2"


@pytest.mark.slow
def test_decisions_are_no_losses(project):
    paths = files(project, 10)
    project.run(source="columns: {n: n}")
    assert project.run("keep: n < 3", source="columns: {n: n}").version == "v2"
    assert project.run(source="where: n < 10").version == "v3"
    project.run()
    for path in paths:
        path.unlink()
    project.records("data/joined.jsonl", numbered(100))
    assert project.run().version == "v5"
    project.corpus.purge(where="CAST(source_id AS INT) >= 10", yes=True)
    project.records("data/more.jsonl", numbered(1, 100))
    project.run()
    assert valid(project) == 11


@pytest.mark.parametrize(("column", "field"), [("decided", "date"), ("url", "url"), ("source_id", "id")])
def test_a_column_turns_all_null(project, column, field):
    records = [each | {"date": "2020-01-02", "url": f"https://example.org/{each['n']}"} for each in numbered(20)]
    project.records("data/a.jsonl", records)
    mapping = "columns: {decided: CAST(date AS DATE)}"
    project.run(source=mapping)
    project.records("data/a.jsonl", [each | {field: None, "renamed": each[field]} for each in records])
    stops(project, f"no value for the column '{column}', which had 20 in v1", source=mapping)


def test_new_records_in_another_layout(project):
    first = project.records("data/a.jsonl", numbered(5))
    project.run(source="columns: {n: n}")
    later = project.records("data/b.jsonl", [{"text": f"New {n}.", "number": n} for n in range(2)])
    stops(project, "2 more documents without 'n'", source="columns: {n: n}")
    later.unlink()
    project.records(first, [each | {"text": "", "body": each["text"]} for each in numbered(5)])
    stops(project, "no value for the column 'text'", source="columns: {n: n}")


def test_a_columns_values_may_go_with_their_file(project):
    files(project, 1, 20)
    linked = project.records("data/linked.jsonl", [{"text": "A page.", "url": "https://example.org/"}])
    project.run()
    linked.unlink()
    assert project.run().version == "v2"


def test_a_first_run_may_drop_only_a_handful(project):
    files(project, 1, 5)
    with pytest.raises(calve.AuditError, match="dropped every document"):
        project.run("drop: 'true'")
    files(project, 1, 4)
    assert project.run("drop: 'true'").warnings == ("Stage 'drop' dropped every document.",)


def test_a_stage_drops_everything(project):
    files(project, 1)
    project.run()
    stops(project, "Stage 'all' dropped every document", "{name: all, drop: 'true'}")
    assert project.run("{name: all, drop: 'true'}", sample=5).warnings == ("Stage 'all' dropped every document.",)
    assert project.run("{name: all, drop: 'true'}", accept_loss=True).version == "v2"
    assert not project.run("{name: all, drop: 'true'}").changed


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"text": "Whole."}\n{"text": "The court ho'),
        ("a.jsonl", '{"text": "Whole."}\n{"text": "Closed.", "n": 1'),
        ("a.csv", 'id,text\n1,Whole.\n2,"The court ho'),
        ("a.csv", 'id,text\n1,Whole.\n2,"The court\nholds that\nthe lease\n'),
        ("a.csv", "id,text,year\n1,Whole.,1990\n2,The court ho"),
        ("a.tsv", "id\ttext\tyear\n1\tWhole.\t1990\n2\tThe court ho"),
    ],
)
def test_a_file_ends_in_the_middle_of_a_record(project, name, content):
    project.write(f"data/{name}", content)
    with pytest.raises(calve.CalveError, match=f"(?s){name} .*ends in the middle of a record.*--salvage"):
        project.run()
    project.run(salvage=True)
    assert project.values("SELECT text FROM documents WHERE is_valid") == ["Whole."]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"text": "One."}\n{"text": "Two."}'),
        ("a.jsonl", '{"text": "One."}\n{"text": "Two."}\nDone'),
        ("a.csv", 'id,text\n1,One.\n2,"Two."'),
        ("a.csv", 'id,text\n0,"stray\n1,One.\n2,Two.'),
        ("a.csv", "id,text,note\n1,One.\n2,Two."),
    ],
)
def test_a_whole_file_needs_no_last_line_end(project, name, content):
    project.write(f"data/{name}", content)
    project.run()
    assert project.values("SELECT text FROM documents WHERE is_valid ORDER BY 1") == ["One.", "Two."]

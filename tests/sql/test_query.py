from datetime import timedelta

import pytest
from helpers import Project

import calve


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("history"))
    project.write("shout.sql", "SELECT id, upper(text) AS text, 1 AS loud FROM documents")
    project.records("data/a.jsonl", ["one"])
    project.run("sql: shout.sql", tag="first")
    project.records("data/b.jsonl", ["two"])
    project.run()
    calve.Corpus("other", warehouse=project.warehouse).run(project.job(), inputs=project.folder / "data/b.jsonl")
    return project


@pytest.mark.slow
def test_every_kind_of_ref(history):
    second, first = history.corpus.log()
    ingest = first.stages[0].snapshot_id
    moment = second.published_at - timedelta(milliseconds=30)
    for at, expected in {
        None: "one two",
        "main": "one two",
        "v1": "ONE",
        "first": "ONE",
        "v1/ingest": "one",
        ingest: "one",
        str(ingest): "one",
        moment: "ONE",
        moment.isoformat(): "ONE",
        first.published_at: "ONE",
        second.published_at: "one two",
    }.items():
        assert " ".join(history.values("SELECT text FROM documents ORDER BY 1", at)) == expected, at
    for clause in (
        f"FOR VERSION AS OF {first.snapshot_id}",
        "for version as of 'v1'",
        "VERSION AS OF 'first'",
        f"FOR TIMESTAMP AS OF TIMESTAMP '{moment:%Y-%m-%d %H:%M:%S.%f} UTC'",
        f"FOR SYSTEM_TIME AS OF '{moment.isoformat()}'",
    ):
        assert history.values(f"SELECT documents.text FROM documents {clause}", at="v2") == ["ONE"], clause


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT a.text || b.text FROM documents FOR VERSION AS OF 'v1' a JOIN documents b USING (id)", ["ONEone"]),
        ("SELECT text FROM documents FOR VERSION AS OF 'v1' JOIN content USING (shard, content_id)", ["ONE"]),
        ("SELECT text FROM content FOR VERSION AS OF 'v1/ingest'", ["one"]),
        ("SELECT text AS content FROM documents ORDER BY content", ["one", "two"]),
        ("SELECT text FROM other.documents", ["two"]),
        ("SELECT count(*) AS documents FROM test.documents ORDER BY documents", [2]),
        ("WITH documents AS (SELECT 5 AS n) SELECT n FROM documents", [5]),
        ("SELECT 'documents FOR VERSION AS OF 1' -- FOR VERSION AS OF 2", ["documents FOR VERSION AS OF 1"]),
        ("SELECT count(*) FROM (DESCRIBE documents) WHERE column_name = 'text'", [1]),
    ],
)
def test_queries(history, query, expected):
    assert history.values(query) == expected


def test_text_is_joined_only_when_needed(history, monkeypatch):
    assert "text" in history.corpus.sql("FROM documents").column_names
    monkeypatch.setattr("calve.sql.query.paths_of", lambda table, content: [file.path for file in table.files])
    assert history.values("SELECT count(*) * 2 FROM documents") == [4]
    with pytest.raises(calve.UsageError):
        history.values("SELECT max(text) FROM documents")


@pytest.mark.parametrize(
    ("query", "at", "message"),
    [
        ("SELECT 1 FROM documents", "v1/shuot", "Did you mean 'v1/shout'"),
        ("SELECT 1 FROM documents", "123", "no snapshot 123"),
        ("SELECT 1 FROM documents", "2001-01-01", "Nothing was published"),
        ("SELECT loud FROM documents", None, "no column 'loud' at this version"),
        ("SELECT text FROM ablation_runs", None, "no column 'text' at this version. Choose from: (?!.* text)"),
        ("SELECT txet FROM documents", None, "Did you mean 'text'"),
        ("SELECT url FROM (SELECT id FROM documents)", None, 'column "url" not found'),
        ("SELECT 1 FROM documents FOR VERSION AS OF v1", None, "in quotes"),
        ("SELECT 1 FROM documnets", None, "A corpus has"),
        ("SELEC 1", None, "syntax error"),
        ("SELECT 'open", None, "left open"),
        ("DROP VIEW documents", None, "one SELECT"),
        ("COPY (SELECT 1) TO 'x.csv'", None, "one SELECT"),
        ("SELECT 1; SELECT 2", None, "one SELECT"),
        ("FROM read_text('pyproject.toml')", None, "no other files"),
    ],
)
def test_refusals(history, query, at, message):
    with pytest.raises(calve.UsageError, match=message):
        history.corpus.sql(query, at=at)


def test_several_corpora_need_a_name(history):
    with pytest.raises(calve.UsageError, match="other, test"):
        calve.Corpus(warehouse=history.warehouse).log()


def test_a_query_creates_no_table(project):
    project.records("data/a.jsonl", ["one"])
    project.run()
    before = (project.warehouse / "catalog.db").read_bytes()
    assert project.values("SELECT count(purge_id) FROM purges") == [0]
    assert (project.warehouse / "catalog.db").read_bytes() == before

import json

import pytest
from source_files import parquet

import calve


def test_the_run_says_which_field_it_took(project):
    project.write("data/a.csv", "ID;Content\n7;from csv\n")
    project.write("data/b.parquet", parquet([{"content": None, "body": "from body"}]))
    project.records("data/c.jsonl", [{"text": "from text", "body": "other"}])
    project.write("data/d.json", json.dumps({"k1": {"contents": "keyed"}}))
    (ingest,) = project.run().stages
    assert ingest.notes == {
        f"texts from the field '{name}' in docs": 1 for name in ("Content", "body", "text", "contents")
    }
    assert project.rows("SELECT text, source_id FROM documents ORDER BY origin") == [
        ("from csv", "7"),
        ("from body", None),
        ("from text", None),
        ("keyed", "k1"),
    ]


def test_an_ambiguous_text_lists_the_candidates(project):
    project.records("data/a.jsonl", [{"content": "a", "body": "b"}])
    with pytest.raises(calve.UsageError, match=r"a\.jsonl:1: .* content, body"):
        project.run()
    project.run(source="fields: {text: body}")
    assert project.rows("SELECT text, metadata FROM documents") == [("b", '{"content":"a"}')]


def test_types_may_differ_between_records_and_files(project):
    project.write("data/a.csv", "text,year,zip\ncsv,1990,02134\nold,1900,02134\n7,1991,2134\nundated,,02134\n")
    project.records("data/b.jsonl", [{"text": "late", "year": None}, {"text": "json", "year": 2000.0, "zip": "02134"}])
    project.write("data/c.parquet", parquet([{"text": "parquet", "year": 2010, "zip": "02134"}]))
    project.run(source="""where: "year >= 1950 AND zip = '02134' AND length(text) > 1", columns: {next: year + 1}""")
    assert project.rows("SELECT text, next FROM documents ORDER BY 2") == [
        ("csv", 1991),
        ("json", 2001),
        ("parquet", 2011),
    ]


def test_labels_come_from_the_record_then_the_source_then_the_format(project):
    project.records("data/a.jsonl", [{"text": "a", "kind": "math"}, {"text": "b"}])
    project.write("data/c.py", "pass")
    query = "SELECT category, content_type, text_format, source_id FROM documents ORDER BY origin"
    project.run(source="fields: {content_type: kind}")
    assert project.rows(query) == [
        ("pretrain", "math", "text", None),
        ("pretrain", None, "text", None),
        ("pretrain", "code", "code", "c.py"),
    ]
    project.run(source="fields: {content_type: kind}, content_type: prose, category: sft, text_format: markdown")
    assert project.rows(query)[:2] == [("sft", "math", "markdown", None), ("sft", "prose", "markdown", None)]


def test_a_repositorys_json_is_code(project):
    files = {
        "src/a.py": "pass",
        "src/b.js": "f()",
        "package.json": '{"name": "x"}',
        "README.md": "# x",
        ".git/HEAD": "x",
    }
    for name, text in files.items():
        project.write(f"data/{name}", text)
    project.run()
    assert project.rows("SELECT source_id, text, text_format FROM documents ORDER BY 1") == [
        ("README.md", "# x", "markdown"),
        ("package.json", '{"name": "x"}', "code"),
        ("src/a.py", "pass", "code"),
        ("src/b.js", "f()", "code"),
    ]

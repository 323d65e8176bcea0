"""A mistake is reported with its file and line before any work starts."""

import pytest
from helpers import numbered

STAGE = "import calve\n\n@calve.stage(reads={reads}, writes={writes})\ndef f(batch, *, limit: int = 1): ...\n"


@pytest.fixture(autouse=True)
def data(project):
    project.records("data/a.jsonl", numbered(3))


def refusal(project, *arguments):
    outcome = project.cli("run", "job.yaml", *arguments)
    assert outcome.status == 2 and "Traceback" not in outcome.err
    assert not project.warehouse.exists()
    return outcome.err


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        ("ues: language", ["'ues'", "Did you mean 'use'?"]),
        ("use: langauge", ["Did you mean 'language'?"]),
        ("use: gopher_qualty", ["Did you mean 'gopher_quality'?"]),
        ("use: english", ["no column 'language'", "Needs `language`"]),
        ("{use: near_dedup, with: {treshold: 0.8}}", ["Did you mean 'threshold'?"]),
        ("{use: near_dedup, with: {threshold: 8}}", ["'threshold'", "less than 1"]),
        ("{use: near_dedup, with: {threshold: 0.8, bands: 3}}", ["not both"]),
        ("{use: near_dedup, with: {prefer: word_cont DESC}}", ["Did you mean 'word_count'?"]),
        ("{use: near_dedup, with: {prefer: 'id; DROP TABLE x'}}", []),
        ("{use: near_dedup, with: {prefer: id LIMIT 1}}", []),
        ("{use: gopher_quality, with: {min_word: 3}}", ["Did you mean 'min_words'?"]),
        ("{use: gopher_quality, with: {min_words: many}}", ["'min_words'", "number"]),
        ("{use: language, with: {model: none.bin}}", ["There is no", "none.bin"]),
        ("{use: language, with: {model: '${UNSET_VARIABLE}'}}", ["UNSET_VARIABLE is not set"]),
        ("{use: language, keep: 'true'}", ["exactly one of"]),
        ("{use: language, name: a/b}", ["cannot name a stage"]),
        ("{use: language, use: language}", ["given twice"]),
        ("use: text_signals", ["Another stage is named 'text_signals'"]),
        ("keep: wordcount > 3", ["Did you mean 'word_count'?"]),
        ("keep: word_count", ["true or false"]),
        ("keep: word_count >", ["not valid SQL"]),
        ("keep: true) OR (true", ["not valid SQL"]),
        ("keep: word_count > :least", ["'least' has no value"]),
        ("keep: random() < 0.5", ["hash_fraction"]),
        ("{use: language, where: sorce = 'x'}", ["Did you mean 'source'?"]),
        ("{use: language, where: word_count > (SELECT avg(word_count) FROM documents)}", ["one document at a time"]),
        ("sql: missing.sql", ["There is no", "missing.sql"]),
        ("python: stage.py", ["a file and a function"]),
        ("keep: a: b", ["not valid YAML"]),
        ("language", ["key: value"]),
    ],
)
def test_a_wrong_stage(project, stage, expected):
    project.job("use: text_signals", stage)
    message = refusal(project)
    assert all(part in message for part in ["job.yaml:5:", *expected]), message


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("feilds: {}", "Did you mean 'fields'?"),
        ("fields: {txt: text}", "Did you mean 'text'?"),
        ("fields: {text: texd}", "Did you mean 'text'?"),
        ("where: m > 1", "No record has a field 'm'"),
        ("columns: {id: n}", "cannot name a column"),
        ("columns: {a: lenght(text)}", "length"),
        ("columns: {a: sum(n)}", "one record at a time"),
    ],
)
def test_a_wrong_source(project, source, expected):
    project.job(source=source)
    message = refusal(project)
    assert "job.yaml:2:" in message and expected in message, message


@pytest.mark.parametrize(
    ("rule", "line", "expected"),
    [
        ("-- A rule.\nSELECT id, 'x' AS filter_reason\nFROM documents\nWHERE word_cuont < 3", 4, "'word_count'?"),
        ("SELECT d.id,\n d.ulr AS a FROM documents d", 2, "'url'?"),
        ("SELECT id\nFROM document", 2, "'documents'?"),
        ("SELECT id,\n lenght(text) AS a FROM documents", 2, "length"),
        ("SELECT id,\n length(text) FROM documents", 2, "with AS"),
        ("SELECT id FROM documents\nWHERE (1 = \n", 2, "not valid SQL"),
        ("SELECT 'x' AS filter_reason FROM documents", 1, "`id`"),
        ("SELECT id, false AS is_valid FROM documents", 1, "cannot return 'is_valid'"),
        ("SELECT id, 1 AS a, 2 AS a FROM documents", 1, "twice"),
        ("SELECT id, 'many' AS word_count FROM documents", 1, "that column is a long"),
        ("SELECT id, {'a': 1} AS a FROM documents", 1, "to_json"),
        ("DELETE FROM documents", 1, "one SELECT"),
        ("SELECT id FROM documents; SELECT 1", 1, "one statement"),
        ("SELECT id FROM documents,\n read_csv('job.yaml')", 2, "cannot read files"),
        ("SELECT id FROM 'data/a.jsonl'", 1, "no table"),
    ],
)
def test_a_wrong_rule(project, rule, line, expected):
    project.write("rule.sql", rule)
    project.job("use: text_signals", "sql: rule.sql")
    message = refusal(project)
    assert f"rule.sql:{line}:" in message and expected in message, message


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (STAGE.format(reads=["txet"], writes={}), "job.yaml:4: The stage reads 'txet'"),
        (STAGE.format(reads=[], writes={"a": "lung"}), "stage.py:3: 'lung' is not a column type. Did you mean 'long'?"),
        (STAGE.format(reads=[], writes={"shard": "long"}), "cannot return 'shard'"),
        (STAGE.format(reads="'text'", writes={}), "lists of names"),
        ("\ndef f(batch): ...", "stage.py:1: Declare what f reads"),
        ("x = 1\ndef f(:", "stage.py:2: SyntaxError"),
        ("x = 1\nimport no_such_module", "stage.py:2: ModuleNotFoundError"),
        ("", "no stage 'f'"),
    ],
)
def test_a_wrong_python_stage(project, code, expected):
    project.write("stage.py", code)
    project.job("python: stage.py:f")
    assert expected in refusal(project)


def test_a_predicate_over_several_lines(project):
    project.job("keep: |\n      source = 'docs'\n      AND ulr IS NULL")
    assert "job.yaml:6:" in refusal(project)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--set", "c4_clen.min_words=2"], "Did you mean 'c4_clean'?"),
        (["--set", "c4_clean.min_word=2"], "Did you mean 'min_words'?"),
        (["--set", "c4_clean"], "STAGE.OPTION=VALUE"),
        (["--input", "dat"], "Did you mean 'data'?"),
        (["--input", "data/*.parquet"], "matches no"),
        (["--input", "data", "--input", "./data"], "Another source is named 'data'"),
        (["--corpus", "../up"], "cannot name a corpus"),
        (["--workers", "0"], "--workers"),
    ],
)
def test_wrong_arguments(project, arguments, expected):
    project.job("use: c4_clean")
    assert expected in refusal(project, *arguments)

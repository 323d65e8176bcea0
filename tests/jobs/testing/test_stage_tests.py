"""`calve test`."""

import re

import pytest
from helpers import ROOT

from calve.functions import run_tests

SHORT = "-- min_words: 50\nSELECT id, 'too_short' AS filter_reason FROM documents WHERE word_count < :min_words"


@pytest.mark.slow
def test_the_examples_pass_with_no_warehouse(project):
    project.write("rules/short.sql", SHORT)
    project.write("rules/a.test.yaml", re.findall("```yaml\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.S)[0])
    outcome = project.cli("test", ".", ROOT / "examples/quickstart")
    assert outcome.status == 0 and outcome.out.endswith("3 passed.\n") and not project.warehouse.exists()


def test_a_failure_says_which_value_at_which_line(project):
    project.write("short.sql", SHORT)
    project.write("ratio.sql", "SELECT id, CAST(text AS INT) / 3 AS ratio FROM documents")
    project.write(
        "a.test.yaml",
        """
        stages: [sql: short.sql, sql: ratio.sql]
        tests:
          - rows: [{word_count: 49}, {word_count: 50, text: 1}]
            expect:
              - {is_valid: true}
              - {ratio: 0.33, filter_reason: null}
          - {rows: [{word_count: 50, text: x}], expect: [{is_valid: true}]}
          - {rows: [{word_count: 1}, {word_count: 2}], expect: [{is_valid: false}]}
          - {rows: [{word_count: 50, text: 1}], expect: [{ratio: 0.3333333}]}
        """,
    )
    wrong, failing, short, right = (result.problems for result in run_tests())
    assert wrong == (
        "a.test.yaml:5: In row 1, is_valid is false, not true. It was dropped for too_short.",
        "a.test.yaml:6: In row 2, ratio is 0.3333333333333333, not 0.33.",
    )
    assert "Stage 'ratio' failed on document 1 (test: row 1)" in failing[0]
    assert "2 rows came out" in short[0] and right == ()
    outcome = project.cli("test")
    assert outcome.status == 1 and "3 of 4 tests failed" in outcome.err and wrong[1] in outcome.out


@pytest.mark.slow
def test_stages_of_a_job_with_lookups_dates_chats_and_a_dedup(project):
    project.write("sealed.csv", "case_id\nreal\n")
    project.write(
        "shout.py",
        """
        import calve

        @calve.stage(reads=["text"], writes={"text": "string"}, per="document")
        def shout(document):
            return {"text": document["text"].upper()}
        """,
    )
    stages = ("keep: 'false'", "{name: sealed, drop: source_id IN (FROM sealed)}", "python: shout.py:shout")
    project.job(*stages, top="lookups: {sealed: sealed.csv}")
    project.write(
        "tests/a.test.yaml",
        """
        job: ../job.yaml
        stages: [sealed, shout, {use: exact_dedup, with: {prefer: decided DESC}}]
        lookups: {sealed: [{case_id: secret}]}
        columns: {decided: date}
        tests:
          - rows:
              - {id: old, text: same, decided: 1990-01-01, source_id: real}
              - {id: new, text: Same, decided: 2000-01-01}
              - {text: other, source_id: secret}
              - {text: gone, filter_reason: earlier}
              - structure: {messages: [{role: user, content: hi}]}
            expect:
              - {duplicate_of: new, decided: 1990-01-01}
              - {text: SAME, is_valid: true}
              - {text: other, filter_stage: sealed}
              - {text: gone, is_valid: false}
              - structure: {messages: [{role: user, content: HI}]}
        """,
    )
    assert project.cli("test", "--json").json == {
        "tests": [{"name": "test 1", "place": "tests/a.test.yaml:6", "problems": []}]
    }


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("{rows: [{n: 1}], expect: [{}]}", "a.test.yaml:3: A test needs `rows`, and under `expect` some value"),
        ("{rows: [{n: 1}], expect: [{is_vlaid: true}]}", "Did you mean 'is_valid'?"),
        ("{rows: [{m: 1}], expect: [{is_valid: true}]}", "In the test at a.test.yaml:3"),
        ("{rows: [{n: 1}, {n: x}], expect: [{is_valid: true}]}", "not of one type"),
        ("{rows: [{n: null}], expect: [{is_valid: true}]}", "columns: {n: double}"),
        ("{rows: [{n: 1}], expect: [{n: many}]}", "'n' is a long"),
        ("{rows: [{n: 1, id: 2}, {n: 1}], expect: [{n: 1}]}", "same id"),
        ("{rows: [{n: 1, is_valid: false}], expect: [{n: 1}]}", "give a filter_reason"),
        ("{rows: [{n: 1}], expect: [{n: 1}], set: {kep.x: 1}}", "Did you mean 'keep'?"),
        ("{rows: [{n: 1}], expected: []}", "Did you mean 'expect'?"),
    ],
)
def test_a_malformed_test_is_no_pass(project, test, message):
    project.write("a.test.yaml", f"stages: [keep: n > 0]\ntests:\n  - {test}")
    outcome = project.cli("test")
    assert outcome.status == 2 and message in outcome.err


def test_no_tests_is_no_pass(project):
    assert [project.cli("test", *paths).status for paths in ([], ["nowhere"])] == [2, 2]

"""Every cell of a CSV file is a text, and is still compared by what it means."""

import json

import pyarrow as pa
import pytest
from helpers import Project

from calve import CalveError
from calve.catalog.errors import Place
from calve.sql.duck import queried
from calve.sql.parsing import SqlText
from calve.sql.rule import compile_ordering

SCORES = {"a": "0.4", "b": "0", "c": "7.5", "d": "8", "e": "-1.2", "f": "10", "g": "0.54"}
SOURCE = "columns: {score: score, n: CAST(score AS DOUBLE), day: day, iso: iso}"
CONDITIONS = {
    "score = 0": "b",
    "8 = score": "d",
    "score = 0.5 OR score = -1": "",
    "score <> 0 AND score NOT IN (8, 10)": "aceg",
    "score IS NOT DISTINCT FROM 8": "d",
    "CASE score WHEN 0 THEN true WHEN 8 THEN true ELSE false END": "bd",
    "trim(score) IN (0, 1)": "b",
    "nullif(score, 0) IS NULL": "b",
}


def fill(project, text="Text {}."):
    rows = (f"{key},{text.format(key)},{score},9/25/2019,2019-09-25\n" for key, score in SCORES.items())
    project.write("data/a.csv", "id,text,score,day,iso\n" + "".join(rows))
    return project


def kept(project):
    return "".join(sorted(project.values("SELECT source_id FROM documents WHERE is_valid")))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    project = fill(Project(tmp_path_factory.mktemp("texts")))
    project.run(source=SOURCE)
    return project


@pytest.mark.parametrize(
    ("condition", "expected"),
    [*CONDITIONS.items(), ("n = 8 AND iso < '2021-01-01'", "d"), ("score = CAST(floor(n) AS BIGINT)", "bdf")],
)
def test_a_rule_and_a_purge_do_not_round(made, condition, expected):
    lost = made.corpus.try_rule(condition, samples=9).samples.get("lost", ())
    assert {each.source_id for each in lost} == set(expected)
    assert {each.source_id for each in made.corpus.purge(where=condition).documents} == set(expected)


def test_a_source_does_not_round(project):
    columns = ", ".join(f"c{at}: {json.dumps(condition)}" for at, condition in enumerate(CONDITIONS))
    fill(project).run(source=f"columns: {{{columns}}}")
    for at, expected in enumerate(CONDITIONS.values()):
        assert set(project.values(f"SELECT source_id FROM documents WHERE c{at}")) == set(expected)


def test_a_field_of_metadata_does_not_round_and_a_long_number_stays_exact(project):
    rows = [{"id": str(2**60 + n), "text": f"Text {n}.", "score": score} for n, score in enumerate([0, 0.4, 1, 1])]
    project.records("data/a.jsonl", rows)
    project.run(f"{{name: cut, drop: \"(metadata ->> 'score') = 0 OR source_id = {2**60 + 2}\"}}")
    assert set(project.values("SELECT source_id FROM documents WHERE is_valid")) == {rows[1]["id"], rows[3]["id"]}


@pytest.mark.parametrize(("prefer", "expected"), [("score DESC", "f"), ("score", "e"), ("iso, source_id DESC", "g")])
def test_prefer_goes_by_value(project, prefer, expected):
    fill(project, "The same.").run(f"{{use: exact_dedup, with: {{prefer: '{prefer}'}}}}", source=SOURCE)
    assert kept(project) == expected


@pytest.mark.parametrize("day", ["9/25/2019", "25.9.2019 10:30", "25/09/19", "Sep 25, 2019", "25-Sep-19", "2019-9-25"])
def test_a_date_that_would_sort_by_its_day_or_month_is_an_error(project, day):
    project.records("data/a.jsonl", [{"text": "The same.", "day": each} for each in (day, "2020-01-01")])
    for stage in ("{name: old, drop: day < '2021-01-01'}", "{use: exact_dedup, with: {prefer: day DESC}}"):
        with pytest.raises(CalveError, match="'day' is text, and has dates that are not YYYY-MM-DD"):
            project.run(stage, source="columns: {day: day}")


def test_a_lookups_limits_are_not_compared_as_texts(project):
    fill(project).write("limits.csv", "least,since\n9.5,2019-01-01\n")

    def run(condition):
        project.write("low.sql", f"SELECT id, 'low' AS filter_reason FROM documents, limits WHERE {condition}")
        project.run("sql: low.sql", source=SOURCE, top="lookups: {limits: limits.csv}")
        return kept(project)

    with pytest.raises(CalveError, match="'least' holds numbers, and is compared with a text"):
        run("score < least")
    with pytest.raises(CalveError, match="'day' is text"):
        run("day < since")
    assert run("CAST(score AS DOUBLE) < least OR iso < since") == "f"


@pytest.mark.parametrize(
    ("prefer", "expected"), [("v", ["", "9", "10", "b", None]), ("v DESC", ["b", "10", "9", "", None])]
)
def test_other_texts_keep_their_side_of_the_numbers(prefer, expected):
    rows = pa.table({"v": ["10", None, "b", "", "9"], **{name: ["a"] * 5 for name in ("id", "source", "origin")}})
    key = compile_ordering(SqlText(prefer, Place("prefer")), {"documents": rows.schema}, ["a"]).sql
    assert queried(f"SELECT v FROM documents ORDER BY {key}", documents=rows)["v"].to_pylist() == expected

"""Whatever a user types is read, or refused with a CalveError."""

import re
from contextlib import suppress

import pyarrow as pa
import pytest
from helpers import LIBRARY, numbered
from hypothesis import example, given, settings
from hypothesis import strategies as st

from calve import UsageError
from calve.catalog.errors import Place
from calve.catalog.refs import resolve
from calve.jobs.export.options import check_declared
from calve.jobs.spec.job_file import load_job
from calve.jobs.spec.located_yaml import read_value, read_yaml
from calve.sql.parsing import SqlText
from calve.sql.rule import compile_rule, read_header
from calve.tables.json_text import to_json

PLACE = Place("typed", 1)
HUGE = "9" * 5000
VALUES = [
    *["", "~", "0", "-1", "1.5", "1e999", HUGE, "true", "[]", "{}", "[a]", "{a: 1}", "[[a]]", "é", "*a", "&a [*a]"],
    *[r'"\0"', r'"\ud800"', r'"\U99999999"', "~no-such-user/x", "x" * 300, "/", "!!set {a}", "${X}", "a://b"],
]
_YAML = [*VALUES, *"[]{},:-?|>'\"#&*!%@\t\n\r\0\x85\ufeff", ": ", "- ", "\n  ", "\n---\n", "%YAML 1.", "&a ", "<<"]
yaml_texts = st.lists(st.sampled_from(_YAML), max_size=8).map("".join)
# Nine levels of nine aliases each, which stand for 387 million values.
ALIASES = "[&a0 x, " + ", ".join(f"&a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(9)) + "]"
JOB = """\
corpus: test
sources:
  - name: docs
    path: data
    fields: {text: body}
    columns: {n: n}
    where: n
    format: jsonl
    encoding: latin-1
    limits: {record_bytes: 1MB}
    max_bad_records: 5
    salvage: true
  - {path: more}
lookups: {listed: job.yaml}
stages:
  - {use: language, name: first, with: {sure_above: 1}, resources: {cpus: 1, gpus: 2}, pool: big}
pools: {big: {engine: ray, workers: 2, runs: [cpu], labels: {a: b}, wait: 5}}
exports: {out: {format: mds, tokenizer: gpt2, tokens: 5M, mix: {docs: 1}, shard_size: 1MB, columns: n}}
"""
SLOTS = [match.span() for match in re.finditer(r"(?<=: )[\w.-]+", JOB)]


@pytest.mark.slow
@given(yaml_texts)
@example("[" * 5000)
@example(ALIASES)
@example(f"%YAML 1.{HUGE}\n---\na")
def test_yaml(text):
    for read in (lambda: read_yaml(text, "typed").value(), lambda: read_value(text, PLACE)):
        with suppress(UsageError):
            to_json(read()).encode()


def test_aliases_work_within_reason():
    assert read_value("[&a {x: 1}, *a]", PLACE) == [{"x": 1}, {"x": 1}]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: value[:12])
def test_any_value_anywhere_in_a_job(project, value):
    check_declared(load_job(project.write("job.yaml", JOB)))
    for start, stop in SLOTS:
        with suppress(UsageError):
            check_declared(load_job(project.write("job.yaml", JOB[:start] + value + JOB[stop:])))


_SQL = [
    *"():,.'\"?$*[]{}\n\0",
    "-- ",
    "-- n: ",
    ":n",
    "/*",
    "*/",
    "::",
    " AS ",
    " OVER ",
    " GROUP BY 9",
    " LIMIT ",
    HUGE,
]
RULES = [LIBRARY[name].read_text() for name in ("english", "split", "top_share", "resample")]
TABLES = {
    "documents": pa.schema(
        dict.fromkeys(["id", "source", "raw_content_id", "language"], pa.string())
        | dict.fromkeys(["language_score", "quality_score", "importance"], pa.float64())
    )
}


@st.composite
def mistyped_rules(draw):
    words = re.findall(r"\w+|\W", draw(st.sampled_from(RULES)))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(words) - 1))
        words[at : at + draw(st.integers(0, 2))] = [draw(st.sampled_from(["", *_SQL, *VALUES, *words]))]
    return "".join(words)


@pytest.mark.slow
@settings(max_examples=300)
@given(mistyped_rules())
@example(f"SELECT id, {'(' * 5000}1{')' * 5000} AS n FROM documents")
def test_a_rule_and_its_header(text):
    source = SqlText(text, PLACE)
    with suppress(UsageError):
        header = read_header(source)
        values = {name: read_value(header.defaults.get(name, "1"), PLACE) for name in header.parameters}
        compile_rule(source, values, TABLES)


def test_refs(project):
    project.records("data/a.jsonl", numbered(2))
    project.run()
    metadata = project.iceberg().metadata
    pieces = ["v", "1", "0", "/", "-", "main", "ingest", "0001-01-01", "9999-12-31", " 23:59", "+14:00", "\0", HUGE]

    @given(st.lists(st.sampled_from(pieces), max_size=4).map("".join))
    def check(ref):
        with suppress(UsageError):
            resolve(metadata, ref)

    check()

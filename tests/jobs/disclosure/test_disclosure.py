"""Which snapshots may leave, and under which names. tests/test_canaries.py searches what does leave."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from decoded import files_with
from helpers import prose

import calve

ADDRESS = "odile.quist@postbox.org"
PII = "{use: pii, with: {kinds: [EMAIL_ADDRESS]}}"
SHORT = "{name: short, drop: length(text) < 40}"


@pytest.fixture
def project(project):
    project.records("data/a.jsonl", [f"{prose(1)} Write to {ADDRESS}.", f"Ask {ADDRESS}.", prose(2)])
    return project


def refused(project, message, at=None):
    with pytest.raises(calve.UsageError, match=f"{message}.*--allow-unredacted"):
        project.corpus.export("refused", at=at)
    assert not Path("refused").exists()
    assert ADDRESS not in project.corpus.report(at=at).read_text()


@pytest.mark.slow
def test_a_pilot_that_stops_before_any_redaction(project):
    second = "{use: pii, name: phones, with: {kinds: [PHONE_NUMBER]}}"
    for until, missing in (("ingest", "pii"), ("short", "pii"), ("pii", "phones")):
        project.run(SHORT, PII, second, until=until)
        refused(project, f"before the job's stage '{missing}'", "pilot")
    project.run(SHORT, PII, second, sample=3)
    assert project.corpus.export("out", at="pilot").documents == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("audit", "message"),
    [("{stage: short, max_dropped: 0}", "before the job's stage 'pii'"), ("sql: any.sql", "failed its audits")],
)
def test_a_run_whose_audit_failed(project, audit, message):
    project.write("any.sql", "SELECT id FROM documents")
    with pytest.raises(calve.AuditError) as failed:
        project.run(SHORT, PII, top=f"audits: [{audit}]")
    refused(project, message, failed.value.branch)


@pytest.mark.slow
def test_a_job_that_lost_its_redaction_even_once_gc_has_forgotten_it(project):
    project.run(SHORT)
    project.corpus.export("before")
    project.run(SHORT, PII)
    refused(project, "no stage like 'pii'", "v1")
    project.run(SHORT, "{use: pii, with: {mode: mark}}")
    project.run(SHORT, "drop: 'false'")
    project.corpus.gc(keep_versions=1, yes=True)
    refused(project, "no stage like 'pii'")
    project.corpus.export("raw", allow_unredacted=True)
    assert files_with(Path("raw"), ADDRESS)


def test_the_report_shows_what_pii_has_seen(project):
    project.run(SHORT, PII, "{name: late, drop: pii_count > 0}")
    page = project.corpus.report().read_text()
    assert ADDRESS not in page and "It was not redacted" in page and "Write to &lt;EMAIL_ADDRESS&gt;" in page
    assert f"Ask {ADDRESS}" in project.corpus.report(allow_unredacted=True).read_text()


@pytest.mark.slow
def test_errors_quote_documents_on_request_or_where_nothing_is_redacted(project):
    cast = "{name: cast, keep: CAST(text AS INT) > 0}"
    project.job(cast)
    assert ADDRESS in project.cli("run", "job.yaml").err
    project.job(cast, PII)
    assert ADDRESS in project.cli("run", "job.yaml", "--allow-unredacted").err
    project.job(cast)
    error = project.cli("run", "job.yaml").err
    assert ADDRESS not in error and "(docs: a.jsonl:1): Conversion Error: (withheld)" in error


@pytest.mark.slow
def test_a_source_is_exported_only_under_a_name_that_the_user_gave(project):
    project.records("quist-divorce/a.jsonl", [prose(3), prose(4)])
    project.run("keep: source != 'quist-divorce' OR true", inputs=["web=data", "quist-divorce"])
    options = "--by", "source", "--mix", "quist-divorce=1,web=1", "--where", "source != 'quist-divorce-2'"
    assert "calls it source-2" in project.cli("export", "out", *options).err
    assert not files_with(Path("out"), "divorce") and {each.name for each in Path("out/data").iterdir()} == {
        "web",
        "source-2",
    }
    assert set(pq.read_table("out/data/source-2")["source"].to_pylist()) == {"source-2"}
    assert json.loads(Path("out/manifest.json").read_text())["options"]["mix"] == {"source-2": 1, "web": 1}
    assert "divorce" not in project.corpus.report(text=False).read_text()

    project.run("keep: source != 'quist-divorce' OR true", inputs=["web=data", "quist-divorce=quist-divorce"])
    assert project.cli("export", "named", *options).status == 0 and Path("named/data/quist-divorce").exists()
    assert project.corpus.reproduce("out").digest != project.corpus.reproduce("named").digest


def test_a_path_with_an_equals_sign_is_a_path(project):
    project.records("year=2024/a.jsonl", ["A text."])
    project.run(inputs=["year=2024"])
    assert project.values("SELECT source FROM documents") == ["year=2024"]


def test_the_card_says_what_was_not_looked_for(project):
    project.run(PII)
    project.corpus.export("out")
    looked, others = Path("out/README.md").read_text().split("Not looked for")
    assert "| email addresses | 2 | 2 |" in looked and "phone numbers" in others and "names of people" in others


@pytest.mark.slow
def test_a_corpus_made_of_unredacted_records_is_guarded_too(project):
    project.run(PII)

    def derived(name, at, stages=""):
        corpus = calve.Corpus(name)
        source = f"{{name: a, table: test.documents, at: {at}}}"
        corpus.run(project.write(f"{name}.yaml", f"sources: [{source}]\nstages: [{stages}]"), workers=1)
        return corpus

    with pytest.raises(calve.UsageError, match="no stage like 'pii'"):
        derived("raw", "v1/ingest").export("refused")
    assert derived("raw", "v1/ingest", PII).export("own").documents == derived("clean", "v1").export("out").documents

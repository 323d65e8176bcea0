"""What each format's calve stored, this one opens, queries, exports again and extends."""

import json

import pytest
from counting_model import counts_for_networks
from helpers import computed, numbered, stored_bytes
from scripted_server import said
from stored_format import ABLATION, FIXTURES, rows_of, stored

import calve
from calve.tables.corpus import FORMAT_VERSION


def test_every_format_has_a_fixture():
    assert all(any(FIXTURES.glob(f"format-{version}*")) for version in range(1, FORMAT_VERSION + 1))


@pytest.mark.slow
def test_a_stored_warehouse_and_export(server, monkeypatch):
    monkeypatch.setenv("JUDGE_SERVER", server.url)
    server.answer = lambda prompt: said('{"reason": "New.", "score": 1}')
    with stored("1") as project:
        corpus, rows = project.corpus, json.loads((project.folder / "rows.json").read_text())
        assert {each.name: project.everything(each.name) for each in corpus.log()} == rows
        assert not any(stage.text_bytes for each in corpus.log() for stage in each.stages)
        assert ">Text</th>" not in corpus.report("report.html", allow_unredacted=True).read_text()
        digest = corpus.reproduce("export").digest
        assert corpus.export("again", at="delivered", format="jsonl").digest == digest == calve.verify("again").digest
        before = project.everything()
        before = [{"pages_without_text": None, "dedup_cluster_size": row["near_cluster_size"]} | row for row in before]
        assert computed(corpus.run("job.yaml", workers=1))["judge"] == 0 and project.everything() == before

        project.records("data/b.jsonl", [numbered(1, 2)[0], {"text": "A new text.", "n": 0}])
        assert computed(corpus.run("job.yaml", workers=1))["judge"] == 1 == len(server.requests)
        assert project.values("SELECT count(*) FROM documents") == [len(rows["v1"]) + 1]
        corpus.gc(yes=True)
        assert {name: project.everything(name) for name in rows} == rows


@pytest.mark.parametrize("has_new_readers", [False, True])
def test_what_a_run_computes_again_in_the_first_formats_warehouse(has_new_readers, server, monkeypatch):
    """Since then the readers and `near_dedup` have got new versions. New readers give every stage new files."""
    monkeypatch.setenv("JUDGE_SERVER", server.url)
    if not has_new_readers:
        monkeypatch.setattr("calve.jobs.sources.plan.READER_VERSION", 1)
    with stored("1") as project:
        before = {each.summary["calve.definition"] for each in project.iceberg().snapshots()}
        result = project.corpus.run("job.yaml", workers=1)
        summaries = [project.iceberg().snapshot_by_id(stage.snapshot_id).summary for stage in result.stages]
        changed = [each["calve.stage"] for each in summaries if each["calve.definition"] not in before]
        again = [name for name, count in computed(result).items() if count]
        assert any(stage.text_bytes for stage in result.stages) == has_new_readers
        assert changed == ["ingest"] * has_new_readers + ["near_dedup"]
        assert again == ["ingest", "keep", "loud"] * has_new_readers + ["near_dedup"] and not server.requests


def test_a_warehouse_with_merged_shards_orders_ablations_and_packed_deliveries(server, monkeypatch, capsys):
    monkeypatch.setenv("JUDGE_SERVER", server.url)
    server.answer = lambda prompt: said('{"reason": "New.", "score": 1}')
    with stored("1b") as project:
        corpus, (refs, tables) = project.corpus, json.loads((project.folder / "rows.json").read_text())
        assert {"ablations", "ablation_runs", "exports", "model_outputs", "purged_keys"} < set(tables)
        assert {ref: rows_of(corpus, "documents", ref) for ref in refs} == refs
        assert "was delivered with 1 document more, purged" in capsys.readouterr().err
        assert {table: rows_of(corpus, table) for table in tables} == tables
        assert [each.name for each in calve.corpora(warehouse=project.warehouse)] == ["derived", "test"]
        assert "bits per byte" in corpus.report("report.html").read_text()
        with counts_for_networks():
            assert corpus.ablate("v1", "delivered", **ABLATION).runs_trained == 0

        first, second = calve.verify("first"), corpus.reproduce("second", key="key.pub")
        assert [each.digest for each in corpus.exports(recipient="acme")] == [second.digest, first.digest]
        assert second.manifest["repeats"] and second.manifest["padding"]
        assert len((project.folder / "second/removed.txt").read_text().split()) == 2

        purged = numbered(1, 2)[0]["text"].upper()
        project.records("data/b.jsonl", [{"text": text, "n": 0} for text in (purged, "Write to bo@example.org.")])
        assert computed(corpus.run("job.yaml", workers=1))["judge"] == 1 == len(server.requests)
        assert project.values("SELECT count(*) FROM documents") == [len(refs["delivered"]) + 1]
        assert b"bo@example.org" not in stored_bytes(project.warehouse)
        corpus.gc(yes=True)
        corpus.copy("backup")
        assert rows_of(calve.Corpus("test", warehouse="backup"), "documents", "delivered") == refs["delivered"]

"""`calve plan` foretells a run, and `calve status` follows one."""

import json
from pathlib import Path

import pytest
from helpers import computed, numbered, wait_for

import calve
from calve.jobs.planning.definition_changes import Change

COLUMNS = "columns: {n: n}"
STAGES = ("use: text_signals", "sql: short.sql", "use: exact_dedup")
STALLING_STAGE = """
    import os, time
    import calve

    @calve.stage(reads=["n"], writes={}, untracked=["STALL"])
    def stall(batch):
        if 0 not in batch["n"].to_pylist() and os.environ.get("STALL"):
            time.sleep(120)
"""


def summary(plan):
    return {s.name: (s.action, s.shards_to_compute, [change.what for change in s.why]) for s in plan.stages}


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.slow
def test_a_plan_says_what_is_computed_and_why_and_writes_nothing(project, small_shards):
    project.records("data/a.jsonl", numbered(30))
    project.write(
        "short.sql", "-- least: 5\nSELECT id, 'short' AS filter_reason\nFROM documents WHERE word_count < :least"
    )
    job = project.job(*STAGES, source=COLUMNS)
    first = project.corpus.plan(job)
    assert first.version == "v1" and {s.action for s in first.stages} == {"compute"} and not project.warehouse.exists()
    project.corpus.run(job, workers=1)
    (shards,) = project.values("SELECT count(DISTINCT shard) FROM documents")
    stored = files_in(project.warehouse)
    assert "A run would change nothing: test v1" in project.cli("plan", job).out

    assert summary(project.corpus.plan(job, settings={"short.least": 9})) == {
        "ingest": ("reuse", 0, []),
        "text_signals": ("reuse", 0, []),
        "short": ("compute", shards, ["least: 5 -> 9"]),
        "exact_dedup": ("compute", shards, ["its input changes, and it sees the whole corpus"]),
    }
    project.records("data/b.jsonl", numbered(2, start=100))
    plan = project.corpus.plan(job)
    assert [(s.shards_to_compute, s.shards) for s in plan.stages[:3]] == [(1, shards + 1)] * 3
    assert plan.stages[0].why == (Change("1 new file", "+ docs: b.jsonl"),)

    project.write("short.sql", "-- least: 5\nSELECT id, 'short' AS filter_reason\nFROM documents WHERE n < :least")
    project.records("data/a.jsonl", numbered(29))
    project.job(*STAGES[1:], "keep: n > 0", source=COLUMNS, top="audits: [{stage: keep, max_dropped: 0.5}]")
    shown = project.cli("plan", job).out
    for expected in (
        "1 new file; 1 changed file",
        "-FROM documents WHERE word_count < :least\n  +FROM documents WHERE n < :least",
        "now follows 'ingest'",
        "new stage",
        "Removed stages: text_signals.",
        "Audits: keep drops 0% to 50%.",
        "A run would publish test v2.",
    ):
        assert expected in shown
    assert project.cli("plan", job, "--json").json["stages"][0]["why"][1]["diff"] == "~ docs: a.jsonl"
    assert files_in(project.warehouse) == stored


@pytest.mark.slow
def test_status_follows_a_run_and_tells_when_it_is_dead(project):
    for name, records in (("a", numbered(20)), ("b", numbered(10, start=50))):
        project.records(f"{name}/part.jsonl", records)
    project.write("stall.py", STALLING_STAGE)
    sources = ", ".join(f"{{path: {name}, {COLUMNS}}}" for name in "ab")
    project.write("job.yaml", f"corpus: test\nsources: [{sources}]\nstages: [python: 'stall.py:stall']")
    records = project.warehouse / "test/documents/work/runs"

    run = project.start("run", "job.yaml", "--workers", 1, STALL="1")
    try:
        wait_for(
            lambda: any('"step": "stall", "shards_done": 1' in path.read_text() for path in records.glob("*.json"))
        )
        (going,) = project.cli("status", "--json").json["runs"]
    finally:
        run.kill()
        run.communicate()
    facts = [going[key] for key in ("state", "pid", "stages_done", "shards_done", "shards")]
    assert facts == ["running", run.pid, 1, 1, 2] and going["documents_per_second"] > 0 <= going["seconds_left"]
    assert project.values("SELECT count(*) FROM documents", at=going["run_branch"]) == [30]
    shown = project.cli("status").out
    assert "dead: job.yaml to main" in shown and "1 of 2 done" in shown
    assert summary(project.corpus.plan("job.yaml"))["stall"][:2] == ("compute", 1)

    (record,) = records.glob("*.json")
    elsewhere = json.loads(record.read_text()) | {"pid_space": "another machine"}
    for silence, state in ((0, "running"), (120, "dead")):
        record.write_text(json.dumps(elsewhere | {"updated_at": elsewhere["updated_at"] - silence}))
        assert project.corpus.status().runs[0].state == state

    assert computed(project.corpus.run("job.yaml", workers=1)) == {"ingest": 0, "stall": 10}
    assert project.cli("status").out == "test: main is v1. No run is going.\n"


def test_status_keeps_a_failure(project):
    project.records("data/a.jsonl", numbered(3))
    with pytest.raises(calve.CalveError):
        project.run("keep: CAST(text AS INT) > 0")
    Path("warehouse/test/documents/work/runs/damaged.json").write_text("[")
    (failed,) = project.corpus.status().runs
    assert (failed.state, failed.step) == ("failed", "keep") and "Stage 'keep' failed on document" in failed.error

"""Work is done once, and the result never depends on how it was done."""

import os
import random
import shutil
import signal
from pathlib import Path

import pytest
from helpers import Project, computed, numbered, prose, wait_for

import calve
from calve.catalog.storage import fingerprint

N = "columns: {n: n}"
STAGES = ("use: text_signals", "keep: word_count > 5", "use: c4_clean", "use: exact_dedup", "use: near_dedup")
STALLING_STAGE = """
    import os, pathlib, time
    import calve

    @calve.stage(reads=["origin"], writes={"mark": "long"}, untracked=["STALL"])
    def stall(batch):
        if batch["origin"][0].as_py().startswith("b") and os.environ.get("STALL"):
            pathlib.Path("stalled.tmp").write_text(str(os.getpid()))
            os.rename("stalled.tmp", "stalled")
            time.sleep(120)
        return {"mark": [1] * len(batch)}
"""


def data_files(folder):
    return {path.name: path.read_bytes() for path in Path(folder, "data").iterdir()}


def test_running_again_changes_nothing(project):
    path = project.records("data/a.jsonl", numbered(10))
    first = project.run(*STAGES)
    files = sorted(project.warehouse.rglob("*"))
    os.utime(path)
    again = project.run(*STAGES)
    assert (first.changed, again.changed) == (True, False)
    assert (again.version, again.snapshot_id) == ("v1", first.snapshot_id)
    assert set(computed(again).values()) == {0}
    assert sorted(project.warehouse.rglob("*")) == files
    assert not any(name.startswith("run/") for name in project.iceberg().refs())


@pytest.mark.slow
def test_comments_layout_and_default_options_are_no_change(project):
    project.records("data/a.jsonl", numbered(10))
    code = "import calve\n{}@calve.stage(reads=[], writes={{}})\ndef f(batch): pass{}\n"
    project.write("rule.sql", "SELECT id, 'a  b' AS note FROM documents ORDER BY id")
    project.write("stage.py", code.format("", ""))
    project.run("sql: rule.sql", "python: stage.py:f", "use: c4_clean")
    project.write("rule.sql", "-- Why.\nSELECT id,\n  'a  b' AS note /* what */\nFROM documents ORDER\n  BY id\n")
    project.write("stage.py", code.format("\n# Why.\n", "  # what"))
    assert not project.run("sql: rule.sql", "python: stage.py:f", "{use: c4_clean, with: {min_words: 3}}").changed
    project.write("rule.sql", "SELECT id, 'a b' AS note FROM documents ORDER BY id")
    assert project.run("sql: rule.sql", "python: stage.py:f", "use: c4_clean").changed


@pytest.mark.slow
def test_an_edit_recomputes_only_the_shards_that_it_changes(project, small_shards):
    project.records("data/a.jsonl", numbered(60))
    project.run("use: text_signals", "drop: n = 3", "use: c4_clean", source=N)
    edited = computed(project.run("use: text_signals", "drop: n = 4", "use: c4_clean", source=N))
    (in_shard,) = project.values("SELECT count(*) FROM documents WHERE shard = 0 AND is_valid")
    assert edited == {"ingest": 0, "text_signals": 0, "drop": 60, "c4_clean": in_shard} and in_shard < 20
    undone = project.run("use: text_signals", "drop: n = 3", "use: c4_clean", source=N)
    assert (undone.version, set(computed(undone).values())) == ("v3", {0})


@pytest.mark.slow
def test_a_new_file_is_the_only_work(project, small_shards):
    project.records("data/m.jsonl", numbered(40))
    project.run(*STAGES)
    project.records("data/a.jsonl", numbered(3, start=100))
    assert set(computed(project.run(*STAGES)).values()) == {3}


@pytest.mark.slow
def test_helper_modules_and_option_files_are_part_of_the_fingerprint(project):
    project.records("data/a.jsonl", ["text"])
    project.write(
        "code/stage.py",
        """
        from pathlib import Path
        import calve
        from parts.helper import NAME

        @calve.stage(reads=[], writes={"note": "string"}, per="document")
        def f(document, *, words: Path):
            return {"note": NAME + words.read_text()}
        """,
    )
    for name, words in (("a", "1"), ("b", "1"), ("b", "2")):
        project.write("code/parts/helper.py", f"NAME = '{name}'")
        project.write("words.txt", words)
        project.run("{python: 'code/stage.py:f', with: {words: words.txt}}")
        assert project.values("SELECT note FROM documents") == [name + words]


def test_lost_or_damaged_work_files_are_computed_again(project):
    project.records("data/a.jsonl", numbered(10))
    project.run("use: near_dedup")
    work = project.warehouse / "test/documents/work"
    for number, path in enumerate(sorted(work.rglob("*.json"))):
        path.write_text("{" if number % 2 else "[]")
    shutil.rmtree(work / "bands")
    project.records("data/b.jsonl", numbered(1))
    assert project.run("use: near_dedup").stages[-1].documents_out == 10
    assert project.values("SELECT count(*) = count(DISTINCT (shard, content_id)) FROM content") == [True]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_run_after_edits_equals_a_run_from_scratch(project, small_shards, seed):
    generator = random.Random(seed)
    for step in range(4):
        for name in generator.sample("abcde", 2):
            texts = [prose(generator.randrange(25), 12) + generator.choice(["", " More."]) for _ in range(12)]
            path = project.records(f"data/{name}.jsonl", texts)
        if step % 2:
            path.unlink()
        project.run(*STAGES)
    fresh = Project(project.folder / "fresh")
    shutil.copytree("data", fresh.folder / "data")
    fresh.run(*STAGES)
    assert project.everything() == fresh.everything()
    assert {row["filter_reason"] for row in fresh.everything()} == {None, "exact_duplicate", "near_duplicate"}


@pytest.mark.slow
def test_folder_workers_and_shards_do_not_change_the_export(tmp_path, monkeypatch):
    exports = []
    for workers, shard_bytes in ((1, 10**9), (3, 5000)):
        monkeypatch.setattr("calve.jobs.sources.placement.SMALLEST_SHARD", shard_bytes)
        project = Project(tmp_path / f"with {workers}")
        project.records("data/a.jsonl", [prose(n % 50) + " End." * (n % 3) for n in range(120)])
        project.write("top.sql", "SELECT id, avg(mean_word_length) OVER () AS mean FROM documents ORDER BY 2 LIMIT 30")
        project.run(*STAGES, "sql: top.sql", workers=workers)
        export = project.corpus.export(project.folder / "out", columns=["mean"])
        # The card and the Croissant file name the snapshot, whose id is the warehouse's own.
        checksums = [file for file in export.manifest["files"] if "/" in file["path"]]
        exports.append((data_files(export.path), export.digest, checksums, export.manifest["job"]))
    assert exports[0] == exports[1]


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_leaves_main_and_finishes_when_run_again(project, how):
    project.records("data/a.jsonl", numbered(20))
    before = project.run().snapshot_id
    project.records("data/b.jsonl", numbered(10, start=15))
    project.write("stall.py", STALLING_STAGE)
    stages = "python: stall.py:stall", "use: exact_dedup"
    receipts = project.warehouse / "test/documents/work/receipts"

    run = project.start("run", project.job(*stages), "--workers", 2, STALL="1")
    try:
        wait_for(lambda: Path("stalled").exists() and len(list(receipts.rglob("*.json"))) == 3)
        run.send_signal(how)
        # The workers hold the pipes too, so this also waits for them to go.
        _, errors = run.communicate(timeout=30)
    finally:
        run.kill()
    assert run.returncode == (130 if how == signal.SIGINT else -9) and "Traceback" not in errors
    assert project.iceberg().current_snapshot().snapshot_id == before

    assert computed(project.run(*stages)) == {"ingest": 0, "stall": 10, "exact_dedup": 30}
    calve.Corpus(warehouse="other").run("job.yaml", workers=1)
    resumed, straight = project.corpus.export("one"), calve.Corpus(warehouse="other").export("two")
    assert data_files(resumed.path) == data_files(straight.path) and resumed.documents == 25


@pytest.mark.slow
def test_a_crash_at_any_commit_resumes_to_the_same_rows(tmp_path, monkeypatch):
    from pyiceberg.catalog.sql import SqlCatalog

    commit, outcomes = SqlCatalog.commit_table, []
    for fatal in range(1, 30):
        project, calls = Project(tmp_path / str(fatal)), iter(range(1, 100))
        project.records("data/a.jsonl", ["a", "a", "b"])
        project.write("shout.sql", "SELECT id, upper(text) AS text, 1 AS mark FROM documents")

        def crashing(*arguments, calls=calls, fatal=fatal):
            response = commit(*arguments)
            if next(calls) == fatal:
                raise KeyboardInterrupt
            return response

        monkeypatch.setattr(SqlCatalog, "commit_table", crashing)
        try:
            project.run("sql: shout.sql")
            break
        except KeyboardInterrupt:
            assert project.run("sql: shout.sql").version == "v1"
            outcomes.append((project.everything(), project.values("SELECT count(*) FROM content")))
    assert len(outcomes) > 6 and all(outcome == (project.everything(), [4]) for outcome in outcomes)


def test_tags(project):
    project.records("data/a.jsonl", numbered(3))
    project.run(tag="first")
    assert not project.run(tag="also").changed
    assert project.corpus.log()[0].tags == ("also", "first")
    for tag in ("first", "v7", "main", "a/b", "12"):
        with pytest.raises(calve.UsageError, match="tag"):
            project.run("keep: 'true'", tag=tag)
    assert len(project.iceberg().snapshots()) == 2


def test_stored_fingerprints_keep_their_values(project):
    """If these change, every user's next run computes everything again, and delivered digests no longer hold."""
    project.records("data/a.jsonl", ["one two three"])
    project.run("keep: length(text) > 1", "use: exact_dedup")
    stored = [snapshot.summary["calve.definition"][:12] for snapshot in project.iceberg().snapshots()[1:]]
    found = [fingerprint({"b": 1, "a": [None, "é"]})[:12], *stored, project.corpus.export("out").digest[:12]]
    assert found == ["d37f019a324a", "932031e2a26d", "3bafd9f63b95", "f205419bdc99", "87de7bb72231"]

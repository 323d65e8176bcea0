import random

import pytest
from decoded import files_with, plain_rows
from helpers import Project, computed, numbered, wait_for

import calve

pytestmark = pytest.mark.usefixtures("small_shards")
STAGES = ("{sql: mark.sql, with: {mark: %s}}", "use: near_dedup")
WAITS = """
    import os, pathlib, time, calve

    @calve.stage(reads=["source_id", "text"], writes={"text": "string"}, per="document",
                 untracked=["FAIL_AT", "STOP_AT"])
    def wait(document):
        if document["source_id"] == os.environ.get("STOP_AT"):
            pathlib.Path("waiting").touch()
            while not pathlib.Path("go").exists():
                time.sleep(0.02)
        if document["source_id"] == os.environ.get("FAIL_AT"):
            raise ValueError("not now")
        return {"text": document["text"] + " Seen."}
"""


def run(project, mark, *more, **options):
    project.write("mark.sql", "SELECT id, text || ' ' || :mark AS text FROM documents")
    return project.run(STAGES[0] % mark, STAGES[1], *more, **options)


@pytest.fixture
def three_versions(project):
    project.records("data/a.jsonl", numbered(40))
    for mark in ("ONE", "TWO", "THREE"):
        run(project, mark)
    return project


def listing(project):
    return {path: path.stat().st_size for path in project.warehouse.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_it_shows_before_it_deletes(three_versions):
    project, before = three_versions, listing(three_versions)
    shown = project.cli("gc", "--keep-versions", 1)
    assert "Versions that go: v1, v2." in shown.out and "--yes" in shown.out
    foreseen = project.corpus.gc(keep_versions=1)
    assert listing(project) == before
    rows = plain_rows(project, "v3")

    done = project.corpus.gc(keep_versions=1, yes=True)
    assert (done.versions, done.texts, done.files, done.kept) == (("v1", "v2"), 80, foreseen.files, ("v3",))
    assert [version.name for version in project.corpus.log()] == ["v3"]
    assert files_with(project.warehouse, " ONE") == files_with(project.warehouse, " TWO") == []
    assert plain_rows(project, "v3") == rows and len(plain_rows(project, "v3/ingest")) == 40
    assert project.values("SELECT count(*) FROM content FOR VERSION AS OF 'v3/ingest'") == [80]
    again = project.corpus.gc(keep_versions=1)
    assert (again.snapshots, again.files, again.texts) == (0, 0, 0)


@pytest.mark.slow
def test_by_default_every_version_stays(three_versions):
    project = three_versions
    run(project, "TRIED", branch="idea")
    before = [project.everything(at) for at in ("v1", "v2/mark", "v3", "idea")]
    assert project.corpus.gc(yes=True).versions == project.corpus.gc(older_than=1, yes=True).versions == ()
    assert [project.everything(at) for at in ("v1", "v2/mark", "v3", "idea")] == before
    project.corpus.delete_ref("idea")
    project.corpus.gc(yes=True)
    assert files_with(project.warehouse, "TRIED") == []


@pytest.mark.slow
def test_tags_and_exports_hold_their_versions(three_versions):
    project = three_versions
    run(project, "FOUR")
    first = project.corpus.export("first", at="v1")
    project.corpus.tag("baseline", at="v2")
    assert project.corpus.gc(keep_versions=1, yes=True).versions == ("v3",)
    assert project.corpus.export("again", at="v1").digest == first.digest
    project.corpus.reproduce("first")


@pytest.mark.slow
def test_a_removed_version_is_not_mistaken_for_another(three_versions):
    project = three_versions
    project.corpus.tag("baseline", at="v1")
    published = project.corpus.log()[1].published_at
    project.corpus.gc(keep_versions=1, yes=True)
    for ref in ("v2", "v2/ingest", published):
        with pytest.raises(calve.UsageError, match=r"v2.* was removed by `calve gc`"):
            project.everything(ref)
    assert run(project, "TWO").version == "v4"


@pytest.mark.slow
def test_later_runs_still_reuse_the_kept_work(three_versions):
    project = three_versions
    project.corpus.gc(keep_versions=1, yes=True)
    assert not run(project, "THREE").changed
    project.records("data/b.jsonl", numbered(3, 100))
    counts = computed(run(project, "THREE"))
    assert (counts["ingest"], counts["mark"]) == (3, 3)


@pytest.mark.slow
def test_a_failed_run_resumes_after_it(three_versions, monkeypatch):
    project = three_versions
    project.write("waits.py", WAITS)
    last = project.values("SELECT source_id FROM documents ORDER BY shard DESC LIMIT 1")[0]
    monkeypatch.setenv("FAIL_AT", last)
    with pytest.raises(calve.CalveError, match="not now"):
        run(project, "FOUR", "python: waits.py:wait")
    project.corpus.gc(keep_versions=1, yes=True)
    monkeypatch.delenv("FAIL_AT")
    counts = computed(run(project, "FOUR", "python: waits.py:wait"))
    assert counts["mark"] == 0 and 0 < counts["wait"] < 40
    assert project.values("SELECT count(*) FROM documents WHERE text LIKE '% FOUR Seen.'") == [40]


@pytest.mark.slow
def test_nothing_is_deleted_while_a_run_is_going(three_versions):
    project = three_versions
    project.write("waits.py", WAITS)
    with project.start("run", project.job("python: waits.py:wait"), "--workers", 1, STOP_AT="3") as running:
        wait_for((project.folder / "waiting").exists)
        refusals = [project.cli(*command, "--yes") for command in (["gc", "--keep-versions", 1], ["purge", "3"])]
        project.write("go", "")
        running.communicate()
    assert [(each.status, "nothing was changed" in each.err) for each in refusals] == [(1, True)] * 2
    assert running.returncode == 0 and len(project.corpus.log()) == 4


def test_a_tag_that_is_added_meanwhile_keeps_its_files(three_versions, monkeypatch):
    from calve.jobs.maintenance.sweep import sweep

    def tag_first(*arguments, **options):
        three_versions.corpus.tag("late", at="v1")
        sweep(*arguments, **options)

    before = three_versions.everything("v1")
    monkeypatch.setattr("calve.jobs.maintenance.gc.sweep", tag_first)
    with pytest.raises(calve.ConflictError):
        three_versions.corpus.gc(keep_versions=1, yes=True)
    assert three_versions.everything("late") == before


@pytest.mark.slow
def test_another_engines_new_files_are_spared(three_versions):
    foreign = three_versions.write("warehouse/test/documents/data/shard=0/00000-1-spark.parquet", "being written")
    draft = three_versions.write("warehouse/test/documents/data/shard=0/.draft-0a", "left by a killed run")
    three_versions.corpus.gc(yes=True)
    assert foreign.exists() and not draft.exists()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_runs_between_clean_ups_equal_runs_from_scratch(project, seed):
    generator, purged = random.Random(seed), set()
    for step in range(5):
        project.records(f"data/{generator.randrange(3)}.jsonl", numbered(15, generator.randrange(30)))
        mark = generator.choice(["ONE", "TWO"])
        run(project, mark)
        if step % 2:
            purged.add(name := generator.choice(project.values("SELECT source_id FROM documents ORDER BY id")))
            project.corpus.purge(name, yes=True)
        else:
            project.corpus.gc(keep_versions=generator.randint(1, 2), yes=True)
    run(project, mark)
    fresh = Project(project.folder / "fresh")
    for path in (project.folder / "data").iterdir():
        fresh.write(f"data/{path.name}", path.read_bytes())
    run(fresh, mark, source=f'where: "id NOT IN {(*sorted(purged), "")}"')
    assert project.everything() == fresh.everything()

"""Tags, branches and rollbacks, and what an unknown REF says."""

import time
from datetime import UTC, datetime

import pytest
from helpers import Project, computed, numbered
from pyiceberg.expressions import EqualTo

import calve

COLUMNS = "columns: {n: n}"
KEPT = "SELECT count(*) FROM documents WHERE is_valid"


def two_versions(project):
    project.records("data/a.jsonl", numbered(10))
    project.write("score.sql", "SELECT id, n AS score FROM documents")
    first = project.run("sql: score.sql", "keep: n < 8", source=COLUMNS)
    project.write("score.sql", "SELECT id, 'x' || n AS score FROM documents")
    return first, project.run("sql: score.sql", "keep: n < 5", source=COLUMNS)


@pytest.fixture(scope="module")
def versioned(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("refs"))
    two_versions(project)
    project.corpus.tag("release", at="v1")
    return project


@pytest.mark.slow
def test_a_rollback_is_a_version_and_the_next_run_follows_it(project):
    first, second = two_versions(project)
    between = datetime.now(UTC)
    time.sleep(0.002)
    done = project.cli("rollback", "v1", "--json").json
    assert done == {"version": "v3", "snapshot_id": str(first.snapshot_id), "rollback_to": "v1", "changed": True}
    assert sorted(project.iceberg().scan().to_arrow()["score"].to_pylist()) == list(range(10))
    assert [(v.name, v.rollback_to) for v in project.corpus.log()] == [("v3", "v1"), ("v2", None), ("v1", None)]
    kept = [project.values(KEPT, at) for at in (None, between, datetime.now(UTC), "v2", "v3/score")]
    assert kept == [[8], [5], [8], [5], [10]]
    assert "Nothing changed" in project.cli("rollback", "v1").out

    again = project.corpus.run("job.yaml", workers=1)
    assert (again.version, again.snapshot_id, set(computed(again).values())) == ("v4", second.snapshot_id, {0})

    project.iceberg().delete(EqualTo("source_id", "3"))
    with pytest.raises(calve.ConflictError, match="calve rollback v4"):
        project.corpus.run("job.yaml", workers=1)
    assert project.corpus.rollback("v4").version == "v5"
    assert not project.corpus.run("job.yaml", workers=1).changed


@pytest.mark.slow
def test_a_branch_leaves_main_alone_and_its_work_is_reused(project):
    project.records("data/a.jsonl", numbered(10))
    main = project.run("keep: n < 8", source=COLUMNS, tag="release")
    project.write("score.sql", "SELECT id, n AS score FROM documents")
    project.job("sql: score.sql", "keep: n < 3", source=COLUMNS)
    result = project.cli("run", "job.yaml", "--branch", "strict", "--workers", 1, "--json").json
    assert (result["version"], result["branch"], result["changed"]) == (None, "strict", True)
    assert [project.values(KEPT, at) for at in (None, "strict", "strict/score")] == [[8], [3], [10]]
    assert project.iceberg().current_snapshot().snapshot_id == main.snapshot_id
    assert "score" not in project.iceberg().schema().column_names
    assert not project.corpus.run("job.yaml", workers=1, branch="strict").changed
    listed = [(ref["name"], ref["kind"], ref["version"]) for ref in project.cli("tag", "--json").json]
    assert listed == [("release", "tag", "v1"), ("strict", "branch", None)]

    for options in ({"branch": "release"}, {"branch": "main"}, {"branch": "v9"}, {"tag": "strict"}):
        with pytest.raises(calve.UsageError):
            project.corpus.run("job.yaml", workers=1, **options)
    with pytest.raises(calve.UsageError, match="never a published version"):
        project.corpus.rollback("strict")
    assert "Deleted the branch" in project.cli("tag", "strict", "--delete").out
    published = project.corpus.run("job.yaml", workers=1)
    assert (published.version, set(computed(published).values())) == ("v2", {0})


def test_a_stage_can_follow_a_snapshot_id_or_a_time(versioned):
    first = versioned.corpus.log()[-1]
    for ref in (first.snapshot_id, first.published_at.isoformat()):
        assert [versioned.values(KEPT, f"{ref}/{stage}") for stage in ("ingest", "keep")] == [[10], [8]]
        with pytest.raises(calve.UsageError, match=r"has no stage 'kep'\. Did you mean '.*/keep'"):
            versioned.values(KEPT, f"{ref}/kep")
    with pytest.raises(calve.UsageError, match="There is no snapshot 123"):
        versioned.values(KEPT, "123/keep")


def test_tags_never_move_and_versions_cannot_be_deleted(versioned):
    corpus = versioned.corpus
    assert corpus.tag("release", at="v1").version == "v1"
    assert versioned.values(KEPT, "release") == [8] and versioned.values(KEPT, "release/ingest") == [10]
    with pytest.raises(calve.UsageError, match="never move"):
        corpus.tag("release")
    for name in ("v1", "v1/keep", "main"):
        with pytest.raises(calve.UsageError, match="calve's own"):
            corpus.delete_ref(name)


@pytest.mark.parametrize(
    ("ref", "message"),
    [
        ("v7", "The nearest are: v2, v1."),
        ("v7/keep", "The nearest are: v2/keep, v1/keep."),
        ("v1/kep", "v1 has no stage 'kep'. Did you mean 'v1/keep'?"),
        ("keep", "The nearest are: v2/keep, v1/keep."),
        ("relaese", "Did you mean 'release'?"),
        ("2", "Did you mean 'v2'?"),
        ("zzz", "The nearest are: v2, v1, main, release."),
        ("2001-01-01", "The first version, v1, is of 2"),
    ],
)
def test_an_unknown_ref_lists_the_nearest(versioned, ref, message):
    with pytest.raises(calve.UsageError) as caught:
        versioned.values(KEPT, ref)
    assert message in str(caught.value)


def test_a_snapshot_id_that_javascript_rounded_is_recognised(versioned):
    exact = versioned.corpus.log()[0].snapshot_id
    with pytest.raises(calve.UsageError, match=f"Did you mean '{exact}'"):
        versioned.values(KEPT, exact // 1000 * 1000 + (exact % 1000 == 0))

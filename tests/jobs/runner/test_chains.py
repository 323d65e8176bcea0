"""Neighbouring stages run on a shard together, and nothing but the time shows it."""

import pytest
from helpers import computed, numbered

from calve import AuditError, CalveError
from calve.tables import content
from calve.tables.snapshots import files_of

pytestmark = pytest.mark.usefixtures("small_shards")
STAGES = (
    "use: text_signals",
    "{name: short, drop: CAST(source_id AS INT) % 5 = 0}",
    "sql: tidy.sql",
    "{use: text_signals, name: again}",
    "use: exact_dedup",
    "use: near_dedup",
)


@pytest.fixture
def project(project):
    project.write("tidy.sql", "SELECT id, upper(text) AS text FROM documents WHERE length(text) % 2 = 0")
    project.records("data/a.jsonl", numbered(40))
    return project


def digests(project, result):
    table = project.corpus._tables().documents
    return [sorted(file.digest for file in files_of(table, table.snapshot_by_id(s.snapshot_id))) for s in result.stages]


@pytest.mark.slow
def test_every_snapshot_is_that_of_stage_by_stage(project, monkeypatch):
    together = project.run(*STAGES)
    expected = digests(project, together)
    (project.folder / "warehouse").rename(project.folder / "first")
    monkeypatch.setattr("calve.jobs.runner.run.links_after", lambda *_: ())
    apart = project.run(*STAGES)
    assert digests(project, apart) == expected
    assert computed(together) == computed(apart)
    assert [stage.ran_on for stage in together.stages] == [stage.ran_on for stage in apart.stages]
    assert all(stage.seconds > 0 for stage in together.stages)


@pytest.mark.slow
@pytest.mark.parametrize(("room", "is_once"), [(1 << 20, True), (0, False)])
def test_a_text_is_read_once_and_a_new_one_never_if_there_is_room(project, monkeypatch, room, is_once):
    reads, read = [], content.pq.ParquetFile.read_row_group

    def spy(file, group, columns=None, **options):
        rows = read(file, group, columns, **options)
        reads.extend(rows["text"].to_pylist() if "text" in rows.column_names else [])
        return rows

    monkeypatch.setattr(content.pq.ParquetFile, "read_row_group", spy)
    monkeypatch.setattr(content, "_HELD_BYTES", room)
    project.run(*STAGES)
    assert len(reads) == 40 if is_once else len(reads) > len(set(reads)) > 40


def test_a_later_stage_fails_in_its_own_turn(project):
    with pytest.raises(CalveError, match="Stage 'broken' failed"):
        project.run(*STAGES[:2], "{name: broken, drop: CAST(text AS INT) > 0}")
    assert project.corpus.status().runs[0].stages_done == 3
    assert not any(computed(project.run(*STAGES[:2])).values())


@pytest.mark.slow
def test_nothing_runs_ahead_of_an_audit(project):
    with pytest.raises(AuditError):
        project.run(*STAGES, top="audits: [{stage: short, max_dropped: 0.1}]")
    assert computed(project.run(*STAGES))["tidy"] == 32

"""Audits stop a run from publishing, and cost no stage."""

import numpy as np
import pytest
from helpers import computed, numbered

from calve.catalog.errors import AuditError
from calve.jobs.audits.drift import ordered_shift

COLUMNS = "columns: {n: n}"


def audits(*items):
    return "audits:\n" + "".join(f"  - {item}\n" for item in items)


@pytest.mark.slow
def test_a_query_for_bad_rows_blocks_and_an_edit_of_it_computes_nothing(project):
    project.records("data/a.jsonl", numbered(10))
    project.write("big.sql", "-- Too big.\n-- most: 5\nSELECT n, text || chr(27) AS t FROM documents WHERE n > :most")
    job = project.job("keep: n < 8", source=COLUMNS, top=audits("sql: big.sql"))
    failed = project.cli("run", job, "--workers", 1)
    (branch,) = (ref.name for ref in project.corpus.refs())
    assert (
        failed.status == 1 and "job.yaml:6: Audit 'big' found 2 bad rows. Too big.\n  n=6, t=Document 6." in failed.err
    )
    assert f"--at {branch}" in failed.err and "\x1b" not in failed.err
    assert project.values("SELECT count(*) FROM documents WHERE is_valid", at=branch) == [8]
    assert project.corpus.log() == []
    assert "Document" not in project.corpus.status().runs[0].error

    passed = project.run("keep: n < 8", source=COLUMNS, top=audits("{sql: big.sql, with: {most: 7}}"))
    assert (passed.version, set(computed(passed).values())) == ("v1", {0})

    project.write("gone.sql", "SELECT filter_reason, count(*) AS n FROM documents WHERE NOT is_valid GROUP BY ALL")
    project.write("broken.sql", "SELECT id FROM documents WHERE CAST(text AS INT) > 0")
    with pytest.raises(AuditError) as caught:
        project.run("keep: n < 8", source=COLUMNS, top=audits("sql: gone.sql", "sql: broken.sql"))
    gone, broken = caught.value.problems
    assert gone.endswith("filter_reason=not_keep, n=2") and "could not run" in broken
    assert project.values("SELECT count(*) FROM documents", at=caught.value.branch) == [10]
    assert not project.run("keep: n < 8", source=COLUMNS).changed and project.corpus.refs() == []


def test_bounds_stop_a_run_before_its_later_stages(project):
    project.records("data/a.jsonl", numbered(10))
    stages = "keep: n < 8", "drop: CAST(text AS INT) > 0"
    with pytest.raises(AuditError, match=r"'keep' dropped 2 of 10 documents \(20.0%\), and max_dropped is 0.19"):
        project.run(*stages, source=COLUMNS, top=audits("{stage: keep, max_dropped: 0.19}"))
    with pytest.raises(AuditError, match=r"min_dropped is 0\.3"):
        project.run(*stages, source=COLUMNS, top=audits("{stage: keep, min_dropped: 0.3}"), branch="trial")
    pilot = project.run(*stages, source=COLUMNS, top=audits("{stage: keep, max_dropped: 0}"), until="keep")
    assert "max_dropped is 0." in pilot.warnings[0]
    assert "trial" not in [ref.name for ref in project.corpus.refs()]
    assert project.run(
        stages[0], source=COLUMNS, top=audits("{stage: keep, min_dropped: 0.2, max_dropped: 0.2}")
    ).changed


def test_an_empty_result_is_loud(project):
    project.records("data/a.jsonl", numbered(3))
    outcome = project.cli("run", project.job("keep: 'false'"), "--workers", 1, "--accept-loss")
    assert all("'keep' dropped every document" in stream for stream in (outcome.out.splitlines()[-1], outcome.err))


@pytest.mark.parametrize(
    ("audit", "message"),
    [
        ("{stage: kep, max_dropped: 0.1}", "job.yaml:6: The job has no stage 'kep'. Did you mean 'keep'?"),
        ("{stage: keep, max_dropped: 20}", "a share from 0 to 1"),
        ("{stage: keep, max_droped: 0.1}", "Did you mean 'max_dropped'?"),
        ("{stage: keep}", "`max_dropped` or `min_dropped`"),
        ("{stage: keep, min_dropped: 0.5, max_dropped: 0.1}", "no run could pass"),
        ("{stage: keep, max_drift: 0.1}", "exactly one of"),
        ("{max_drift: 0.1, max_dropped: 0.1}", "not a key of an audit with `max_drift`"),
        ("{max_drift: 0.1, signals: [nn]}", "Did you mean 'n'?"),
        ("{max_drift: 0.1, signals: []}", "Name some signals"),
        ("{max_drift: 0.1, source: doc}", "Did you mean 'docs'?"),
        ("sql: SELECT 1", "names a .sql file"),
        ("sql: typo.sql", "typo.sql:2: There is no column 'lisense'"),
        ("sql: files.sql", "cannot read files"),
        ("sql: writes.sql", "one SELECT"),
    ],
)
def test_a_wrong_audit_is_found_before_any_work(project, audit, message):
    project.records("data/a.jsonl", numbered(3))
    project.write("typo.sql", "SELECT id FROM documents\nWHERE lisense IS NULL")
    project.write("files.sql", "SELECT * FROM read_csv('job.yaml')")
    project.write("writes.sql", "DELETE FROM documents")
    outcome = project.cli("run", project.job("keep: n < 8", source=COLUMNS, top=audits(audit)))
    assert outcome.status == 2 and message in outcome.err and not project.warehouse.exists()


def crawl(project, name, seed, count=600, shift=0.0):
    scores = np.random.default_rng(seed).normal(shift, size=count)
    project.records(name, [{"text": f"{seed} {at}", "x": score} for at, score in enumerate(scores)])


@pytest.mark.slow
def test_drift_names_the_source_and_signal_and_only_a_declared_audit_blocks(project):
    def run(*, top="audits: [max_drift: 0.1]", scale=1, least=-1, **options):
        sources = "".join(f"  - {{name: {name}, path: {name}, columns: {{x: x}}}}\n" for name in ("news", "forum"))
        stages = f"  - {{sql: score.sql, with: {{scale: {scale}}}}}\n  - keep: score > {least}\n"
        return project.corpus.run(
            project.write("job.yaml", f"sources:\n{sources}stages:\n{stages}{top}"), workers=1, **options
        )

    project.write("score.sql", "SELECT id, x * :scale AS score, x > 0 AS good, 1 AS steady FROM documents")
    crawl(project, "news/a.jsonl", 1, count=25_000)
    crawl(project, "forum/a.jsonl", 2)
    run()
    crawl(project, "news/b.jsonl", 3)
    crawl(project, "forum/a.jsonl", 4)
    assert run(least=0).warnings == (), "fresh samples and a new threshold are no drift"

    crawl(project, "news/c.jsonl", 5, count=250, shift=-1)
    with pytest.raises(AuditError, match="--accept-drift") as caught:
        run(least=0)
    (problem,) = caught.value.problems
    assert "Source 'news' has drifted" in problem and "250 new documents" in problem
    assert {line.split(":")[0].strip() for line in problem.splitlines()[1:]} == {"score", "good", "filter_stage"}
    assert (
        run(
            least=0, top=audits("{max_drift: 0.1, source: forum}", "{max_drift: 0, signals: [steady]}"), branch="b"
        ).warnings
        == ()
    )
    assert "'news' has drifted" in run(least=0, top="", branch="b").warnings[0]
    accepted = run(least=0, accept_drift=True)
    assert (accepted.version, accepted.warnings, set(computed(accepted).values())) == ("v3", (problem,), {0})

    with pytest.raises(AuditError, match=r"measure unlike in v3\.\n  score: drift"):
        run(least=0, scale=3)


def test_chance_is_not_drift_and_a_real_shift_is():
    generator = np.random.default_rng(0)

    def alarms(size, shift):
        shifts = (ordered_shift(generator.normal(size=size), generator.normal(shift, size=size)) for _ in range(200))
        return sum(each.distance > 0.1 and each.is_beyond_chance(tests=1) for each in shifts)

    assert [alarms(size, 0) for size in (5, 50, 500)] == [0, 0, 0]
    assert alarms(500, 0.6) == 200
    assert ordered_shift(np.array([0, 0, 0, 1]), np.array([0, 1, 1, 1])).how == "above 0 in 25% -> 75%"

"""Audits find the same however their work is cut up, and the driver reads no document for them."""

import random
from collections import Counter

import duckdb
import pyarrow as pa
import pytest
from audited import check_audits
from helpers import numbered

from calve.catalog.errors import AuditError
from calve.jobs.audits import checks, samples
from calve.jobs.tasks import audit_query, audit_shards
from calve.sql.snapshots import stored_at
from calve.tables.files import by_shard

SAMPLE = 20
TABLES = "documents", "content"
COLUMNS = "columns: {n: n}"


@pytest.fixture
def only_on_workers(monkeypatch, small_shards, small_parts):
    """Workers are other processes, which these patches do not reach."""
    for module, name in ((audit_shards, "read_file"), (audit_query, "spilling_database")):
        monkeypatch.setattr(module, name, lambda *_: pytest.fail("the driver read documents"))


def plain_samples(before, after, source):
    def sample(rows):
        return {row for row in rows if int(row[0][:8], 16) < SAMPLE * 2**32 / len(rows)}

    was, now = ({row for row in rows if row[1] == source} for rows in (before, after))
    new = {row for row in now if row[0] not in {each[0] for each in before}}
    again = {row for row in now if row[0] in {each[0] for each in sample(was)}}
    return len(new), [sorted(sample(was)), sorted(again), sorted(sample(new))]


@pytest.mark.slow
@pytest.mark.parametrize("change", ["append", "move"])
def test_the_samples_are_those_of_a_plain_join(project, only_on_workers, monkeypatch, change):
    def run():
        stages = "{sql: score.sql}, {name: odd, drop: n % 2 = 1}"
        sources = ", ".join(f"{{name: {name}, path: {name}, {COLUMNS}}}" for name in ("large", "small"))
        job = project.write("job.yaml", f"sources: [{sources}]\nstages: [{stages}]")
        project.corpus.run(job, workers=2)
        return project.rows("SELECT id, source, score, coalesce(filter_stage, '(kept)') FROM documents")

    drawn, exchanges, run_exchange = [], [], samples.run_exchange
    monkeypatch.setattr(samples, "_LARGEST_SAMPLE", SAMPLE)
    monkeypatch.setattr(samples, "run_exchange", lambda *given: exchanges.append(given[1]) or run_exchange(*given))
    monkeypatch.setattr(checks, "measure_drift", lambda found, *_: drawn.extend(found) or [])
    project.write("score.sql", "SELECT id, n / 2 AS score FROM documents")
    rows = numbered(150)
    project.records("large/a.jsonl", rows)
    project.records("small/a.jsonl", numbered(5))
    before = run()
    project.records("small/b.jsonl", numbered(90, 1000))
    if change == "move":
        edited = [row | {"n": row["n"] + 1} for row in rows[30:]]
        project.records("large/a.jsonl", random.Random(0).sample([*edited, *numbered(50, 2000)], 170))
    after = run()

    names = ["id", "source", "score", "filter_stage"]
    assert [(name, count) for name, count, _ in drawn] == [("large", 50 * (change == "move")), ("small", 90)]
    for source, count, tables in drawn:
        found = [sorted(tuple(row.values()) for row in each.select(names).to_pylist()) for each in tables]
        assert (count, found) == plain_samples(before, after, source)
    assert [len(each.receivers) > 2 for each in exchanges] == [True] * (change == "move")
    assert not list(project.warehouse.rglob("scratch-*"))


@pytest.mark.slow
def test_a_collapse_and_a_query_are_found_by_workers(project, only_on_workers):
    project.records("data/a.jsonl", numbered(100))
    project.run(source=COLUMNS, workers=2)
    project.records("data/b.jsonl", [f"Without a number {n}." for n in range(30)])
    with pytest.raises(AuditError, match="has 30 more documents without 'n', which every document had in v1"):
        project.run(source=COLUMNS, workers=2)
    project.write("late.sql", "SELECT n, text[:12] AS head FROM documents WHERE n > 92")
    with pytest.raises(AuditError, match=r"found 7 bad rows\.\n  n=93, head=Document 93\.\n(.*\n){3}  n=97, .*\nThe"):
        project.run(source=COLUMNS, top="audits: [sql: late.sql]", workers=2, accept_loss=True)


def test_an_append_reads_only_its_own_files_to_look_for_a_collapse(project, small_shards, monkeypatch):
    project.records("data/a.jsonl", numbered(100))
    project.run()
    project.records("data/b.jsonl", numbered(7, 100))
    counted = Counter()
    monkeypatch.setattr(
        "calve.jobs.audits.collapse.count_values",
        lambda *given: counted.update(found := audit_shards.count_values(*given)) or found,
    )
    assert project.run().version == "v2" and counted["docs", "id"] == 7


@pytest.mark.parametrize("sees_dropped", [False, True])
def test_the_two_ends_of_a_query_on_spark_give_what_duckdb_does(project, small_shards, sees_dropped):
    project.records("data/a.jsonl", numbered(60))
    project.run("keep: n % 3 > 0", source=COLUMNS)
    documents, content = (stored_at(each, each.current_snapshot()) for each in map(project.iceberg, TABLES))
    shards = [(file, by_shard(content.files)[file.shard]) for file in documents.files]
    parts = [list(audit_query.audited_documents(["n", "text"], sees_dropped, shard)) for shard in shards]
    # Spark's names and types are its own.
    returns = duckdb.sql("SELECT 1::HUGEINT AS n, '' AS n").to_arrow_table().schema
    parts = [[pa.table(rows.columns, ["0", "1"]) for rows in part] for part in parts]
    (bad,) = audit_query.merged([each for part in [[], *parts] for each in audit_query.bad_rows_among(returns, part)])
    seen = f"(SELECT n, text AS n FROM documents WHERE is_valid OR {sees_dropped})"
    first = project.corpus.sql(f"SELECT CAST(COLUMNS(*) AS VARCHAR) FROM {seen} ORDER BY ALL LIMIT 5")
    assert len(shards) > 1 and (bad.count, bad.first.to_pylist()) == (60 if sees_dropped else 40, first.to_pylist())


def test_the_audits_that_every_engine_is_held_to(project, monkeypatch):
    monkeypatch.setattr("calve.transforms.api.exchange.PART_BYTES", 150_000)
    check_audits(project, project.corpus, workers=1)

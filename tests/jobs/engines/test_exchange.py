"""An exchange gives the same rows however many parts it has, and ranks documents as ORDER BY does."""

import random
import signal
from contextlib import closing

import pytest
from dying_exchange import EXPECTED, exchanged
from helpers import Project, prose

import calve
from calve.jobs.engines.local import LocalEngine
from calve.jobs.engines.protocol import Pool, WorkerDied
from calve.jobs.engines.spark_engine import SparkEngine

STAGES = {
    "exact": "{use: exact_dedup, with: {prefer: n % 7 DESC}}",
    "url": "use: url_dedup",
    "near": "{use: near_dedup, with: {ngram: 2, mode: mark}}",
    "jaccard": "{use: near_dedup, with: {ngram: 2, min_jaccard: 0.8}}",
    "lines": "{use: line_dedup, with: {min_documents: 3, min_share: 0.2, group: url}}",
}


def write_pages(project):
    chance = random.Random(0)
    rows = [
        {
            "text": f"{prose(chance.randrange(12), 3)}\n{chance.choice(['Home', 'Home', 'Next', f'Page {n}'])}",
            "url": chance.choice([None, f"https://example.org/{chance.randrange(25)}"]),
            "n": n,
        }
        for n in range(80)
    ]
    project.records("data/a.jsonl", rows)


@pytest.mark.slow
@pytest.mark.parametrize("name", STAGES)
def test_many_shards_and_parts_give_the_rows_of_one(project, request, monkeypatch, name):
    whole = Project(project.folder / "whole")
    for each in (whole, project):
        write_pages(each)
        each.run(STAGES[name], source="columns: {n: n}")
        request.getfixturevalue("small_shards"), request.getfixturevalue("small_parts")
        monkeypatch.setattr("calve.jobs.tasks.exchange._HELD_BYTES", 0)
        monkeypatch.setattr("calve.jobs.engines.local._SPLIT_BYTES", 4000)
    assert project.values("SELECT count(DISTINCT shard) FROM documents")[0] > 2
    assert project.everything() == whole.everything()
    is_changed = "near_cluster <> id" if name == "near" else "NOT is_valid OR content_id <> raw_content_id"
    assert 5 < project.values(f"SELECT count_if({is_changed}) FROM documents")[0] < 75
    assert not list(project.warehouse.rglob("scratch-*"))


@pytest.mark.parametrize(
    "prefer",
    [
        "score",
        "score DESC NULLS FIRST, name",
        "name COLLATE nocase DESC",
        "name COLLATE nocase.noaccent",
        "name COLLATE de",
        "to_days(n % 2 * 45) + to_months(1 - n % 2) DESC",
        "[name, NULL] DESC",
    ],
)
def test_the_first_by_order_by_is_kept(project, small_shards, prefer):
    chance, names, scores = random.Random(1), ["Zebra", "apple", "Äpfel", "", None], ["nan", "-0.0", "0", "-inf", None]
    rows = [
        {"text": prose(n % 15), "n": n, "name": chance.choice(names), "score": chance.choice(scores)} for n in range(45)
    ]
    project.records("data/a.jsonl", rows)
    columns = "columns: {n: n, name: name, score: CAST(score AS DOUBLE)}"
    project.run(f"{{use: exact_dedup, with: {{prefer: '{prefer}'}}}}", source=columns)
    arrival = "split_part(origin, ':', 1), split_part(origin, ':', 2)::INT"
    first = f"row_number() OVER (PARTITION BY content_id ORDER BY {prefer}, {arrival}) = 1"
    assert project.values(f"SELECT is_valid = ({first}) FROM documents") == [True] * 45


def test_a_fault_in_what_is_sent_is_the_stages_own_error(project, small_shards, small_parts):
    write_pages(project)
    with pytest.raises(calve.CalveError, match="Stage 'exact_dedup' failed: Conversion Error"):
        project.run("{use: exact_dedup, with: {prefer: CAST(text AS INT)}}")
    assert not list(project.warehouse.rglob("scratch-*"))


@pytest.mark.slow
def test_a_killed_worker_stops_a_local_exchange_and_leaves_nothing_behind(tmp_path):
    for _ in ("sender", "receiver"):
        with closing(LocalEngine(2)) as engine, pytest.raises(WorkerDied):
            exchanged(engine, tmp_path)
    with closing(LocalEngine(2)) as engine:
        assert exchanged(engine, tmp_path) == EXPECTED
    assert not list((tmp_path / "work").iterdir())


@pytest.mark.models
def test_a_killed_worker_changes_nothing_on_spark_and_ctrl_c_works_afterwards(tmp_path):
    with closing(SparkEngine(Pool("spark", workers=2))) as engine:
        assert exchanged(engine, tmp_path) == EXPECTED
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)

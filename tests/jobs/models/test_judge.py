"""`judge`, and through it what all model stages do: remember, retry, and survive."""

import json
import os
import threading
import time

import pytest
from helpers import computed, numbered, stored_bytes, wait_for
from scripted_server import refusal, said

from calve import CalveError, ConflictError, UsageError
from calve.tables.columns import ERRORS, LASTING_ERRORS
from calve.transforms.models.rubric import as_columns, column_type

N = "columns: {n: n}"
LENGTH = {"properties": {"length": {"type": "integer"}}}


def judging(project, server, prompt="{{ text }}", schema=LENGTH, **options):
    project.write("prompt.jinja", prompt)
    given = {"model": "m", "server": server.url, "prompt": "prompt.jinja", "schema": schema, **options}
    return json.dumps({"use": "judge", "with": given})


@pytest.mark.slow
def test_answers_land_on_their_own_rows_and_only_new_texts_are_computed(project, server, small_shards):
    rows = numbered(40)
    project.records("data/a.jsonl", [*rows, rows[0] | {"id": "copy", "n": 1}])
    server.answer = lambda prompt: time.sleep(len(prompt) % 7 / 100) or said(json.dumps({"length": len(prompt)}))
    judge = judging(project, server, concurrency=3)

    assert computed(project.run("keep: n < 25", judge, source=N))["judge"] == 25 == len(server.requests)
    assert project.values("SELECT count(*) FROM documents WHERE judge_length = length(text)") == [26]
    assert 1 < server.most_at_once <= 3

    (estimate,) = [
        s.model for s in project.corpus.plan(project.job("keep: n < 32", judge, source=N), price=2).stages if s.model
    ]
    assert (estimate.documents, estimate.at_most, estimate.device) == (41, True, "server")
    assert estimate.cost == pytest.approx(2 * 41 / estimate.documents_per_second / 3600)
    project.run("keep: n < 32", judge, source=N, until="keep")
    assert project.corpus.plan("job.yaml").stages[2].model.documents == 7
    assert computed(project.run("keep: n < 32", judge, source=N))["judge"] == 7
    assert len(server.prompts) == len(set(server.prompts)) == 32

    project.corpus.gc(keep_versions=1, yes=True)
    assert computed(project.run("keep: n < 5", judging(project, server, concurrency=9), source=N))["judge"] == 0
    assert project.corpus.gc(model_outputs=True, yes=True).model_outputs == 32
    assert computed(project.run("keep: n < 6", judge, source=N))["judge"] == 6


@pytest.mark.slow
def test_errors_mark_their_rows_and_only_passing_ones_are_asked_again(project, server):
    project.records("data/a.jsonl", numbered(10))
    healthy = server.answer
    faults = {
        "1": refusal(400, "too long"),
        "2": said("no JSON"),
        "3": said('{"length": "x"}'),
        "4": said("{", "length"),
        "5": refusal(400, "The balance is too low."),
        "6": said('{"length": 1}', "abort"),
    }
    server.answer = lambda prompt: faults.get(prompt[9]) or healthy(prompt)

    with pytest.raises(CalveError, match=r"(?s)on 6 of 10 documents, and `max_errors` allows 5%.*judge.retry_errors"):
        project.run(judging(project, server))
    server.requests.clear()
    first = project.run(judging(project, server, max_errors=0.6), "drop: judge_length < 0")
    assert (first.stages[1].notes[ERRORS], first.stages[1].notes[LASTING_ERRORS], computed(first)["judge"]) == (2, 4, 2)
    assert {prompt[9] for prompt in server.prompts} == set("56")
    assert project.rows(
        "SELECT source_id, judge_length, judge_error FROM documents WHERE judge_error <> '' ORDER BY 1"
    ) == [
        ("1", None, "HTTP 400: too long"),
        ("2", None, "The answer is not JSON."),
        ("3", None, "The answer breaks the schema's `type` at $.length."),
        ("4", None, "The answer was cut off. Raise max_tokens."),
        ("5", None, "HTTP 400: The balance is too low."),
        ("6", None, "The generation was aborted."),
    ]
    assert "tries 2 documents with an error again" in project.cli("plan", "job.yaml").out
    assert not project.corpus.run("job.yaml", workers=1).changed

    faults.clear()
    server.requests.clear()
    assert project.corpus.run("job.yaml", workers=1).version == "v2"
    assert sorted(prompt[9] for prompt in server.prompts) == list("56")
    assert {stage.action for stage in project.corpus.plan("job.yaml").stages} == {"reuse"}

    server.requests.clear()
    retrying = {"judge.retry_errors": True}
    assert project.corpus.plan("job.yaml", settings=retrying).stages[1].model.documents == 4
    assert project.corpus.run("job.yaml", workers=1, settings=retrying).version == "v3"
    assert sorted(prompt[9] for prompt in server.prompts) == list("1234")
    assert project.rows("SELECT count(judge_length), count(judge_error) FROM documents") == [(10, 0)]
    assert set(computed(project.corpus.run("job.yaml", workers=1)).values()) == {0}


@pytest.mark.slow
def test_no_finished_call_is_repeated_after_a_kill_and_gc(project, server):
    project.records("data/a.jsonl", numbered(30))
    healthy, released = server.answer, threading.Event()
    server.answer = lambda prompt: healthy(prompt) if len(server.requests) <= 12 or released.wait(60) else None
    run = project.start("run", project.job(judging(project, server, concurrency=1)))
    wait_for(lambda: len(server.requests) == 13)
    run.kill()
    run.communicate()
    released.set()
    assert project.corpus.gc().model_outputs == 0
    project.corpus.gc(yes=True)

    assert computed(project.corpus.run("job.yaml", workers=1))["judge"] == 18
    assert not set(server.prompts[:12]) & set(server.prompts[13:])
    assert project.values("SELECT count(*) FROM documents WHERE judge_length = length(text)") == [30]


@pytest.mark.slow
def test_the_loser_of_a_race_to_publish_repeats_no_call(project, server):
    project.records("data/a.jsonl", numbered(5))
    healthy, rival = server.answer, project.write("rival.yaml", project.job("keep: id <> ''").read_text())
    server.answer = lambda prompt: (
        (len(server.requests) > 1 or project.corpus.run(rival, workers=1)) and healthy(prompt)
    )
    with pytest.raises(ConflictError):
        project.run(judging(project, server, concurrency=1))
    project.corpus.gc(keep_versions=1, yes=True)
    assert project.corpus.run("job.yaml", workers=1).version == "v2"
    assert len(server.requests) == 5


@pytest.mark.slow
def test_the_key_is_sent_but_never_stored_or_shown(project, server, monkeypatch):
    project.records("data/a.jsonl", numbered(3))
    monkeypatch.setenv("KEY", "sk-secret-1")
    healthy, judge = server.answer, judging(project, server, api_key="${KEY}", max_errors=1)
    server.answer = lambda prompt: refusal(401, "sk-secret-1 is wrong")
    outcome = project.cli("run", project.job(judge), "--debug")
    assert outcome.status == 1 and "HTTP 401: *** is wrong Check `api_key`" in outcome.err and "sk-s" not in outcome.err

    server.answer = lambda prompt: refusal(400, os.environ["KEY"]) if "Document 0" in prompt else healthy(prompt)
    project.run(judge)
    assert server.requests[-1][0]["Authorization"] == "Bearer sk-secret-1"
    assert b"sk-secret" not in stored_bytes(project.warehouse) and server.url.encode() not in stored_bytes(
        project.warehouse
    )
    monkeypatch.setenv("KEY", "sk-secret-2")
    assert not project.run(judge).changed
    with pytest.raises(UsageError, match="is a secret"):
        project.run(judging(project, server, api_key="sk-plain"))


@pytest.mark.slow
def test_a_prompt_reads_columns_and_a_text_is_never_a_template(project, server):
    project.records("data/a.jsonl", [{"text": "{{ 6 * 7 }}", "n": n} for n in (1, 2)])
    project.run(judging(project, server, "{{ n }}: {{ text }}"), source=N)
    assert sorted(server.prompts) == ["1: {{ 6 * 7 }}", "2: {{ 6 * 7 }}"]
    judging(project, server, "Once more: {{ text }}")
    assert "-{{ n }}: {{ text }}" in project.cli("plan", "job.yaml").out
    assert "{{ n }}" not in json.dumps(project.corpus.export("out").manifest)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": "{{ txet }}"}, "no such column.*Did you mean 'text'"),
        ({"prompt": "a\n{% if %}"}, "prompt.jinja:2"),
        ({"prompt": "Hello"}, "same for every document"),
        ({"schema": {"type": "string"}}, "describes an object"),
        ({"schema": {"properties": {"a": {"type": "whole"}}}}, "not a JSON schema"),
        ({"schema": {"properties": {"a": {"$ref": "other.json"}}}}, "must hold all that it refers to"),
        ({"schema": {"properties": {"error": {"type": "string"}}}}, "keeps its errors in 'judge_error'"),
        ({"concurrency": 0}, "'concurrency' has a wrong value"),
    ],
)
def test_mistakes_are_found_before_any_work(project, server, options, message):
    project.records("data/a.jsonl", numbered(1))
    with pytest.raises(UsageError, match=message):
        project.run(judging(project, server, **options))
    assert not project.warehouse.exists()


def test_gpus_that_the_machine_lacks_are_an_error_before_any_stage(project, server):
    project.records("data/a.jsonl", numbered(1))
    stage = json.dumps(json.loads(judging(project, server)) | {"resources": {"gpus": 64}})
    with pytest.raises(UsageError, match=r"Stage 'judge': Each worker asks for .* 64 GPUs, but this machine has"):
        project.run(stage)
    assert len(project.iceberg().snapshots()) == 1


@pytest.mark.parametrize(
    ("described", "kind", "value", "stored"),
    [
        ({"type": "integer"}, "long", 3.0, 3),
        ({"type": ["number", "null"]}, "double", 3, 3.0),
        ({"enum": ["a", "b"]}, "string", "a", "a"),
        ({"type": "array", "items": {"type": "boolean"}}, "list<boolean>", [True], [True]),
        ({"type": "object"}, None, {"é": 1}, '{"é": 1}'),
    ],
)
def test_properties_become_typed_columns(described, kind, value, stored):
    assert column_type(described) == kind
    assert repr(as_columns({"a": value}, {"properties": {"a": described}})) == repr([stored])


@pytest.mark.slow
def test_progress_and_warnings_come_while_one_shard_is_at_work(project, server, monkeypatch):
    monkeypatch.setattr("calve.progress._SECONDS_BETWEEN_LINES", 0)
    project.records("data/a.jsonl", numbered(10))
    healthy, shown = server.answer, []

    def has_shown():
        shown.append(project.capsys.readouterr().err)
        return "judge: model ... 40.0%" in "".join(shown) and "refuses `seed`" in "".join(shown)

    server.check = lambda body: "seed" in body and refusal(400, "Unsupported parameter", "seed")
    server.answer = lambda prompt: (len(server.requests) == 6 and wait_for(has_shown, 20)) or healthy(prompt)
    project.run(judging(project, server, concurrency=1, retries=0), progress=True)
    assert len(server.requests) == 11 and has_shown()
    assert "".join(shown).count("refuses `seed`") == 1 and "judge: model ... 100.0%" in "".join(shown)


@pytest.mark.slow
def test_a_stage_that_gives_up_keeps_the_answers_that_were_on_their_way(project, server, monkeypatch):
    monkeypatch.setattr("calve.jobs.runner.inference._ERRORS_BEFORE_GIVING_UP", 0)
    project.records("data/a.jsonl", numbered(12))
    healthy, failed = server.answer, threading.Lock()

    def answer(prompt):
        return said("no JSON") if failed.acquire(blocking=False) else time.sleep(0.5) or healthy(prompt)

    server.answer = answer
    with pytest.raises(CalveError, match="errors on 1 of 12"):
        project.run(judging(project, server, concurrency=4, max_errors=0))
    assert len(server.requests) == 4
    project.run(judging(project, server, max_errors=0.1))
    assert len(server.requests) == 12


@pytest.mark.slow
def test_a_remembered_error_goes_with_a_purged_text(project, server):
    project.records("data/a.jsonl", numbered(2))
    server.answer = lambda prompt: refusal(400, f"Too long: {prompt[:10].upper()}")
    project.run(judging(project, server, max_errors=1))
    assert b"DOCUMENT 1" in stored_bytes(project.warehouse / "test" / "model_outputs")
    project.corpus.purge("1", yes=True)
    assert b"DOCUMENT 1" not in stored_bytes(project.warehouse)

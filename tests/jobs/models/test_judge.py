"""`judge`, and through it what all model stages do: remember, retry, and survive."""

import json
import os
import threading
import time

import pytest
from helpers import computed, numbered, stored_bytes, wait_for
from scripted_server import refusal, said

from calve import CalveError, ConflictError, UsageError
from calve.tables.columns import ERRORS
from calve.transforms.models.contract import Hardware, Item
from calve.transforms.models.llm import Llm, Sampling
from calve.transforms.models.rubric import as_columns, column_type, read_schema
from calve.transforms.models.server import Server

N = "columns: {n: n}"
LENGTH = {"properties": {"length": {"type": "integer"}}}


def judging(project, server, prompt="{{ text }}", schema=LENGTH, **options):
    project.write("prompt.jinja", prompt)
    given = {"model": "m", "server": server.url, "prompt": "prompt.jinja", "schema": schema, **options}
    return json.dumps({"use": "judge", "with": given})


def asked(server, texts, **settings):
    model = Llm(Server("m", "m", server.url, None), "{{ text }}", Sampling(9, 0, 1, read_schema(LENGTH)), 0)
    runner = model.load(Hardware(1, 0), {"concurrency": 3, "timeout": 30, "retries": 2, **settings})
    return {each.key: each for found in runner(Item(text, {"text": text}) for text in texts) for each in found}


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


def test_errors_mark_their_rows_and_only_those_are_tried_again(project, server):
    project.records("data/a.jsonl", numbered(10))
    healthy = server.answer
    faults = {
        "1": refusal(400, "too long"),
        "2": said("no JSON"),
        "3": said('{"length": "x"}'),
        "4": said("{", "length"),
    }
    server.answer = lambda prompt: faults.get(prompt[9]) or healthy(prompt)

    with pytest.raises(CalveError, match=r"errors on 4 of 10 documents, and `max_errors` allows 5%"):
        project.run(judging(project, server))
    first = project.run(judging(project, server, max_errors=0.5), "drop: judge_length < 0")
    assert first.stages[1].notes[ERRORS] == 4 == computed(first)["judge"]
    assert project.rows(
        "SELECT source_id, judge_length, judge_error FROM documents WHERE judge_error <> '' ORDER BY 1"
    ) == [
        ("1", None, "HTTP 400: too long"),
        ("2", None, "The answer is not JSON."),
        ("3", None, "The answer breaks the schema's `type` at $.length."),
        ("4", None, "The answer was cut off. Raise max_tokens."),
    ]
    assert "tries 4 documents with an error again" in project.cli("plan", "job.yaml").out
    assert not project.corpus.run("job.yaml", workers=1).changed

    faults.clear()
    server.requests.clear()
    assert project.corpus.run("job.yaml", workers=1).version == "v2"
    assert sorted(prompt[9] for prompt in server.prompts) == list("1234")
    assert project.rows("SELECT count(judge_length), count(judge_error) FROM documents") == [(10, 0)]
    assert set(computed(project.corpus.run("job.yaml", workers=1)).values()) == {0}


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


def test_retry_after_holds_back_every_request_and_other_failures_back_off(server):
    healthy, times = server.answer, []

    def answer(prompt):
        times.append(time.monotonic())
        return {1: refusal(429, Retry_After="1"), 2: refusal(503)}.get(len(times)) or healthy(prompt)

    server.answer = answer
    assert {key: each.value for key, each in asked(server, ["a", "bb"], concurrency=1).items()} == {
        "a": {"length": 1},
        "bb": {"length": 2},
    }
    assert times[1] - times[0] >= 1 and times[2] - times[1] >= 0.5


def test_a_server_that_stays_down_fails_the_stage_and_a_broken_reply_only_its_row(server):
    server.answer = lambda prompt: (200, {}, {"choices": []}) if prompt == "a" else refusal(500, "boom")
    errors = {key: each.error for key, each in asked(server, "ab", retries=0).items()}
    assert errors == {"a": "The server's reply holds no answer.", "b": "HTTP 500: boom"}
    server.answer = lambda prompt: refusal(503)
    with pytest.raises(CalveError, match="HTTP 503"):
        asked(server, "ab", retries=0)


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


@pytest.mark.parametrize("text", ['{"length": NaN}', '{"length": 1e30}', "[1]", '{"length": 1, "more": 2}', ""])
def test_answers_that_no_column_can_hold_are_errors(server, text):
    server.answer = lambda prompt: said(text)
    assert asked(server, "a")["a"].error.startswith("The answer")

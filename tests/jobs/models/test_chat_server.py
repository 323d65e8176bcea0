"""What is sent to a server, and what is made of its replies and of its absence."""

import json
import threading
import time
from types import SimpleNamespace

import pytest
from helpers import wait_for
from scripted_server import GREETING, refusal, said, scripted_server

from calve import CalveError
from calve.transforms.api.models import RUN_BEGAN, Hardware, Item
from calve.transforms.models.llm import Llm, Sampling
from calve.transforms.models.rubric import read_schema
from calve.transforms.models.server import ModelServer

LENGTH = read_schema({"properties": {"length": {"type": "integer"}}})


def judge(url, key=None, **settings):
    """A function from texts to their values or errors."""
    model = Llm(ModelServer("m", "m", url, key), "{{ text }}", Sampling(9, 0, 1, LENGTH), 0)
    runner = model.load(Hardware(1, 0), {"concurrency": 1, "timeout": 30, "retries": 0, **settings})
    return lambda *texts: {
        each.key: each.error or each.value["length"]
        for found in runner(Item(text, {"text": text}) for text in texts)
        for each in found
    }


@pytest.fixture
def clock(monkeypatch):
    """Pauses take no time, and add to `now`."""
    clock = SimpleNamespace(now=0.0)

    class Event(threading.Event):
        def wait(self, timeout):
            clock.now += timeout
            return self.is_set()

    module = "calve.transforms.models.requesting"
    monkeypatch.setattr(f"{module}.time", SimpleNamespace(**{**vars(time), "time": lambda: 1e9 + clock.now}))
    monkeypatch.setattr(f"{module}.threading", SimpleNamespace(**{**vars(threading), "Event": Event}))
    return clock


@pytest.mark.parametrize("key", [None, "sk-given"])
def test_nothing_of_the_environment_or_the_machine_is_sent(server, monkeypatch, key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: ambient\nX-Gateway-Key: ambient")
    with scripted_server() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        assert judge(f"{server.url}/?api-version=1", key)("a") == {"a": 1} and not other.requests
    ((headers, _),) = server.requests
    assert "ambient" not in str(headers) and "x-stainless" not in str(headers).lower()
    assert headers["Authorization"] == (key and f"Bearer {key}") and server.path.endswith("s?api-version=1")


def test_a_redirect_is_not_followed(server):
    with scripted_server() as other:
        server.answer = lambda prompt: refusal(307, Location=f"{other.url}/chat/completions")
        with pytest.raises(CalveError, match=r"HTTP 307.*Check `server`"):
            judge(server.url)("a")
        assert not other.requests


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (said('<think>Maybe {"length": 2}.</think>\n```json\n{"length": 1}\n```'), 1),
        (said('Not </think> {"length": 2} but less.\n</think>\n{"length": 1}'), 1),
        (said('{"length": 1}', reasoning='{"length": 2}'), 1),
        (said('<think>Maybe {"length": 2}', "length"), "The answer was cut off"),
        (said(None, "length", reasoning='{"length": 2}'), "The answer was cut off"),
        (said(None, reasoning='{"length": 2}'), "The model gave no answer"),
        (said('{"length": 1, "note": "</think>{}"}'), "The answer breaks the schema's `additionalProperties`"),
        *(
            (said('{"length": 1}', finish), "The generation")
            for finish in ("abort", "error", "repetition", "insufficient_system_resource")
        ),
        (said('{"length": 1}', "content_filter"), "The server's content filter"),
        *((said(text), "The answer") for text in ('{"length": NaN}', '{"length": 1e30}', "[1]", "")),
        ((200, {}, {"choices": []}), "The server's reply holds no answer"),
    ],
)
def test_replies(server, reply, expected):
    server.answer = lambda prompt: reply
    found = judge(server.url)("a")["a"]
    assert found == expected or found.startswith(expected)


def test_an_aborted_generation_is_asked_once_more(server):
    healthy = server.answer
    server.answer = lambda prompt: said('{"length": 7}', "abort") if len(server.requests) == 1 else healthy(prompt)
    assert judge(server.url)("a") == {"a": 1}


def test_options_that_a_reasoning_model_refuses_are_replaced_or_dropped(server, caplog):
    def check(body):
        if "max_tokens" in body:
            return refusal(400, "Use 'max_completion_tokens' instead.", "max_tokens", "unsupported_parameter")
        return "temperature" in body and refusal(400, "Only the default is.", "temperature", "unsupported_value")

    server.check = check
    assert judge(server.url)("a", "bb") == {"a": 1, "bb": 2} and len(server.requests) == 4
    assert server.requests[-1][1]["max_completion_tokens"] == 9 and "seed" in server.requests[-1][1]
    assert "refuses `temperature`" in caplog.text


def test_one_prompts_refusal_changes_nothing_for_the_others(server):
    faults = {"a": refusal(400, "It is too large for this prompt.", "max_tokens"), "bb": refusal(400)}
    server.check = lambda body: faults.get(body["messages"][0]["content"])
    assert judge(server.url)("a", "bb", "ccc")["ccc"] == 3
    body = server.requests[-1][1]
    assert body["max_tokens"] == 9 and body["response_format"]["json_schema"]["strict"] is True


def test_a_schema_that_cannot_be_enforced_is_sent_as_advice(server, caplog):
    server.check = lambda body: "strict" in body["response_format"]["json_schema"] and refusal(400, "Invalid schema")
    assert judge(server.url)("a", "bb") == {"a": 1, "bb": 2} and len(server.requests) == 3
    assert "refuses to enforce the schema" in caplog.text


def test_retry_after_is_obeyed(server, clock):
    healthy, times = server.answer, []

    def answer(prompt):
        times.append(time.monotonic())
        return {1: refusal(429, Retry_After="1"), 2: refusal(429, Retry_After="900")}.get(len(times)) or healthy(prompt)

    server.answer = answer
    assert judge(server.url, retries=2)("a") == {"a": 1}
    assert times[1] - times[0] >= 1 and clock.now == 900


@pytest.mark.parametrize(
    "outage",
    [*map(refusal, (404, 429, 500, 502, 503, 504)), (200, {}, b"<p>Back soon"), (200, {}, {"error": "no"}), None],
    ids=["404", "429", "500", "502", "503", "504", "page", "error", "hung up"],
)
def test_an_hours_outage_costs_no_document(server, clock, caplog, outage):
    ask, healthy = judge(server.url, concurrency=3), server.answer
    assert ask("a") == {"a": 1}
    server.answer = lambda prompt: outage if clock.now < 3600 else healthy(prompt)
    texts = ["b" * length for length in range(1, 8)]
    assert ask(*texts) == {text: len(text) for text in texts}
    assert "Waiting for it until" in caplog.text


def test_a_server_that_is_restarted_is_waited_for(caplog):
    with scripted_server() as first:
        ask = judge(first.url)
        ask("a")
    found = {}
    waiting = threading.Thread(target=lambda: found.update(ask("bb")), daemon=True)
    waiting.start()
    wait_for(lambda: "No connection" in caplog.text, 20)
    with scripted_server(first.port):
        waiting.join(30)
    assert found == {"bb": 2}


@pytest.mark.parametrize("status", [500, 503])
@pytest.mark.parametrize(
    ("has_answered", "settings", "waited"),
    [(True, {"patience": 100}, 100), (False, {RUN_BEGAN: 1e9 - 2}, 2), (False, {RUN_BEGAN: 1e9 - 4000}, 4000)],
)
def test_patience_ends_and_is_short_for_an_address_that_may_be_wrong(
    server, clock, status, has_answered, settings, waited
):
    ask = judge(server.url, **settings)
    ask(*["a"] * has_answered)
    server.answer = lambda prompt: refusal(status)
    with pytest.raises(CalveError, match=f"not answering. HTTP {status}"):
        ask("b")
    assert clock.now == pytest.approx(waited)


def test_a_prompt_that_a_sound_server_fails_on_marks_only_its_document(server, clock):
    def answer(prompt):
        time.sleep(3 * (prompt == "slow"))
        return refusal(500, "boom") if prompt == "bad" else said(json.dumps({"length": len(prompt)}))

    server.answer = answer
    found = judge(server.url, timeout=1)("bad", "slow", "a")
    assert found == {"bad": "HTTP 500: boom", "slow": "No answer within `timeout`", "a": 1}
    assert clock.now == 0 and {body["max_tokens"] for _, body in server.requests if GREETING in str(body)} == {1}

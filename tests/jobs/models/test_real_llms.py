"""The LLM stages against llama.cpp's server, against vLLM's source, and where there is a GPU against vLLM itself."""

import ast
import json
import re
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import computed, prose
from services import installed, running_llama

from calve.transforms.api.models import Hardware
from calve.transforms.hub import ModelFiles
from calve.transforms.models.llm import Request, Sampling
from calve.transforms.models.vllm_engine import Vllm

pytestmark = pytest.mark.models
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = ["Water boils at 100 degrees Celsius at sea level.", "The Nile flows north through Egypt into the sea."]


@pytest.fixture(params=["llama.cpp", pytest.param("vllm", marks=pytest.mark.gpu)])
def backend(request, tmp_path_factory, monkeypatch):
    if request.param == "vllm":
        yield {"model": MODEL, "context_tokens": 1024}
    else:
        monkeypatch.setenv("KEY", "llama-key")
        with running_llama(tmp_path_factory.mktemp("llama"), "llama-key") as url:
            yield {"model": "distilgpt2", "server": url, "api_key": "${KEY}", "concurrency": 2}


def test_judge(project, backend):
    project.records("data/a.jsonl", [*TEXTS, prose(1, 200)])
    project.write("topic.jinja", "Grade this text from 1 to 3, and name its subject.\n\n{{ text }}")
    properties = {"grade": {"type": "integer", "minimum": 1, "maximum": 3}, "subject": {"enum": ["science", "places"]}}
    options = {**backend, "prompt": "topic.jinja", "schema": {"properties": properties}, "max_errors": 0.5}
    project.run(json.dumps({"use": "judge", "with": options}))
    rows = project.rows("SELECT judge_grade, judge_subject, judge_error FROM documents ORDER BY length(text)")
    assert all(grade in (1, 2, 3) and subject in ("science", "places") for grade, subject, _ in rows[:2])
    assert rows[2][:2] == (None, None) and "tokens" in rows[2][2]
    assert computed(project.corpus.run("job.yaml"))["judge"] == 0
    assert computed(project.corpus.run("job.yaml", settings={"judge.retry_errors": True}))["judge"] == 1


def test_synthesize(project, backend):
    project.records("data/a.jsonl", TEXTS)
    originals = "parent_id IS NULL"
    stages = [
        json.dumps({"use": "synthesize", "name": name, "where": originals, "with": {**backend, **options}})
        for name, options in {
            "summary": {"prompt": "summary", "max_tokens": 60, "keep_cut_off": True},
            "short": {"prompt": "questions", "max_tokens": 2},
        }.items()
    ]
    project.run(*stages)
    query = f"SELECT synthetic_prompt[:7], filter_reason, count(*) FROM documents WHERE NOT {originals} GROUP BY ALL"
    assert sorted(project.rows(query)) == [("questio", "cut_off", 2), ("summary", None, 2)]


@pytest.mark.gpu
def test_tuning_vllm(project):
    project.records("data/a.jsonl", [prose(seed) for seed in range(80)])
    project.job(json.dumps({"use": "synthesize", "with": {"model": MODEL, "draft_model": MODEL, "max_tokens": 64}}))
    trials = project.corpus.tune("synthesize", sample=64).trials
    assert {each.settings["speculation"] for each in trials if not each.refused} == {"none", "ngram", "draft_model"}


class Source:
    def __init__(self):
        self._wheel = zipfile.ZipFile(installed("vllm-*.whl"))

    def text(self, module):
        return self._wheel.read(f"vllm/{module}.py").decode()

    def members(self, module, name):
        (found,) = [each for each in ast.parse(self.text(module)).body if getattr(each, "name", None) == name]
        return {
            each.target.id if isinstance(each, ast.AnnAssign) else getattr(each, "name", ""): each
            for each in found.body
        }

    def parameters(self, module, name, method):
        arguments = self.members(module, name)[method].args
        return [each.arg for each in (*arguments.args[1:], *arguments.kwonlyargs)]


@pytest.mark.parametrize("speculation", ["none", "ngram", "draft_model"])
def test_every_argument_given_to_vllm_is_in_its_source(monkeypatch, speculation):
    source, calls = Source(), {}

    def recorded(name, result=None):
        def call(*arguments, **options):
            calls[name] = arguments, options
            return result

        return call

    answer = SimpleNamespace(outputs=[SimpleNamespace(text="{}", finish_reason="length")])
    tokenizer = SimpleNamespace(apply_chat_template=lambda chat, **_: [0] * len(chat[0]["content"]))
    engine = SimpleNamespace(
        get_tokenizer=lambda: tokenizer,
        model_config=SimpleNamespace(max_model_len=5),
        generate=recorded("generate", [answer]),
    )
    parameters = SimpleNamespace(SamplingParams=recorded("sampling"), StructuredOutputsParams=recorded("structure"))
    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(LLM=recorded("LLM", engine)))
    monkeypatch.setitem(sys.modules, "vllm.sampling_params", parameters)
    monkeypatch.setitem(sys.modules, "vllm.v1.engine.exceptions", SimpleNamespace(EngineDeadError=KeyError))
    monkeypatch.setattr("os.environ", {})
    backend = Vllm(ModelFiles(Path(), "revision"))
    settings = {name: values[0] for name, values in backend.choices({}).items()}
    settings |= {"speculation": speculation, "draft_model": backend.files, "context_tokens": 5}
    complete = backend.load(Hardware(1, 0.5), settings, Sampling(8, 0, 1, {"type": "object"}, False))
    long, short = (
        each for found in complete([Request(("a", 0), "too long", 1), Request(("b", 0), "ok", 1)]) for each in found
    )
    assert (long.id[0], bool(long.error), short.id[0], short.is_cut_off) == ("a", True, "b", True)

    known = {
        *source.parameters("entrypoints/llm", "LLM", "__init__"),
        *source.members("engine/arg_utils", "EngineArgs"),
    }
    assert set(calls["LLM"][1]) <= known and calls["LLM"][1]["gpu_memory_utilization"] == 0.45
    guessing = calls["LLM"][1]["speculative_config"] or {}
    assert set(guessing) <= set(source.members("config/speculative", "SpeculativeConfig"))
    assert speculation == "none" or f'"{guessing["method"]}",' in source.text("config/speculative")
    assert set(calls["sampling"][1]) <= set(source.members("sampling_params", "SamplingParams"))
    assert set(calls["structure"][1]) <= set(source.members("sampling_params", "StructuredOutputsParams"))
    generate = source.parameters("entrypoints/llm", "LLM", "generate")
    assert generate[:2] == ["prompts", "sampling_params"] and set(calls["generate"][1]) <= set(generate)
    assert set(calls["generate"][0][0][0]) <= set(source.members("inputs/llm", "TokensPrompt"))
    assert {"text", "finish_reason"} <= set(source.members("outputs", "CompletionOutput"))
    assert "get_tokenizer" in source.members("entrypoints/llm", "LLM") and "self.model_config =" in source.text(
        "entrypoints/llm"
    )
    assert "max_model_len" in source.members("config/model", "ModelConfig")
    assert source.members("v1/engine/exceptions", "EngineDeadError")
    assert all(f'"{name}"' in source.text("envs") for name in sys.modules["os"].environ)


def test_what_the_stand_in_imitates_is_in_vllms_source():
    source = Source()
    reasons = {name.lower() for name in re.findall(r"^    ([A-Z]+) = \d$", source.text("v1/engine/__init__"), re.M)}
    assert {"stop", "length", "abort", "error", "repetition"} <= reasons
    assert "-1 or 'auto' -> Automatically choose the maximum model length" in source.text("config/model")
    assert "envs.VLLM_LOGGING_CONFIG_PATH" in source.text("config/logging")
    assert all(
        f'logger.exception("EngineCore {what}.")' in source.text("v1/engine/core")
        for what in ("failed to start", "encountered a fatal error")
    )
    assert "weakref.finalize(self, shutdown, self.processes)" in source.text("v1/engine/utils")
    assert "chat_template_kwargs" in source.members(
        "entrypoints/openai/chat_completion/protocol", "ChatCompletionRequest"
    )

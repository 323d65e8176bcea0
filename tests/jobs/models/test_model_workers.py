"""What becomes of a model's process, its children and its last words."""

import json
import os
import signal
import subprocess
import sys

import pytest
from helpers import ROOT, wait_for
from scripted_server import written

from calve import CalveError
from calve.transforms.api.models import ModelBroken
from calve.transforms.models.batching import BatchLimits, in_batches

STAND_INS = ROOT / "tests" / "support" / "stand_ins"


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


@pytest.fixture
def writing(project, monkeypatch):
    """Makes a stage whose model is the stand-in for vLLM."""
    monkeypatch.syspath_prepend(STAND_INS)
    project.write("echo.jinja", "{{ text }}")

    def stage(config=None, **options):
        project.write("model/config.json", json.dumps(config or {}))
        given = {"model": "model", "prompt": "echo.jinja", **options}
        return json.dumps({"use": "synthesize", "with": given, "resources": {"workers": 1}})

    return stage


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="vLLM's log is reached through /proc")


def test_a_cuda_fault_is_no_error_of_the_batchs_documents():
    def forward(batch):
        raise RuntimeError("CUDA error: uncorrectable ECC error encountered\nCompile with TORCH_USE_CUDA_DSA")

    with pytest.raises(ModelBroken, match=r"uncorrectable ECC error encountered$"):
        list(in_batches([[1], [2]], forward, BatchLimits(8, 8)))


@pytest.mark.slow
@on_linux
def test_the_error_that_ended_a_worker_is_shown_and_stored_with_its_document(project, writing):
    project.records("data/a.jsonl", ["fault", "Sound."])
    outcome = project.cli("run", project.job(writing(max_errors=0.5)))
    assert "had to load its model again after: RuntimeError: CUDA error: an illegal" in outcome.err
    (error,) = project.values("SELECT synthesize_error FROM documents WHERE text = 'fault'")
    assert "died on this document, twice. RuntimeError: CUDA error" in error
    assert project.values("SELECT text FROM documents WHERE parent_id IS NOT NULL") == ["Sound."]


@pytest.mark.slow
@on_linux
def test_a_model_that_always_breaks_fails_the_stage_with_its_own_error(project, writing, monkeypatch):
    monkeypatch.setattr("calve.jobs.engines.local.MODEL_RESTARTS", 0)
    project.records("data/a.jsonl", ["fault"])
    with pytest.raises(CalveError, match="again and again: RuntimeError: CUDA error") as raised:
        project.run(writing())
    assert "memory ran out" not in str(raised.value)
    with pytest.raises(CalveError, match=r"again and again: \(withheld\)"):
        project.run(writing(), "use: pii")


@pytest.mark.slow
def test_no_child_outlives_its_stage(project, writing):
    project.records("data/a.jsonl", ["Sound."])
    project.run(writing())
    _, child = (project.folder / "children").read_text().split()
    wait_for(lambda: not is_running(child), 20)


@pytest.mark.slow
@pytest.mark.parametrize("killed", ["worker", "driver", "both"])
def test_no_child_outlives_a_killed_process(project, writing, killed):
    project.records("data/a.jsonl", ["hang"])
    children = project.write("children", "")
    with project.start("run", project.job(writing()), PYTHONPATH=str(STAND_INS)) as run:
        try:
            wait_for(lambda: children.read_text().endswith("\n"))
            worker, child = map(int, children.read_text().split())
            assert is_running(child)
            for pid in {"worker": [worker], "driver": [run.pid], "both": [run.pid, worker]}[killed]:
                os.kill(pid, signal.SIGKILL)
            wait_for(lambda: not is_running(child), 20)
        finally:
            run.kill()


@on_linux
def test_a_failed_start_gives_the_error_of_vllms_child(project, writing):
    project.records("data/a.jsonl", ["Sound."])
    with pytest.raises(CalveError, match=r"vLLM cannot start 'model': ValueError: Free memory is 1 GiB\.$"):
        project.run(writing({"failure": "Free memory is 1 GiB."}))


@pytest.mark.slow
def test_vllm_fits_its_context_and_publishes_only_finished_answers(project, writing):
    expected = {
        "Plan.</think>Whole.": ("Whole.", None),
        "length|Plan.</think>Half": ("Half", None),
        "length|Plan, and more": ("", "cut_off"),
        "It stops in its plan.": ("", "reasoning"),
    }
    failing = ["abort|Plan.</think>Half", "error|Half", "repetition|So so so", "long " * 300]
    project.records("data/a.jsonl", [*expected, *failing])
    config = {"context_is_too_large": True, "opening": "<think>\n"}
    project.run(writing(config, keep_cut_off=True, max_errors=0.5))
    assert written(project) == expected
    assert set(project.values("SELECT text FROM documents WHERE synthesize_error <> ''")) == set(failing)


@pytest.mark.slow
def test_vllm_is_told_not_to_think_and_keeps_the_tags_that_are_special_tokens(project, writing):
    expected = {"Plain.<end>": ("Plain.", None), "(THINK)Plan.(/THINK)Whole.": ("Whole.", None)}
    project.records("data/a.jsonl", list(expected))
    project.write("echo.jinja", "{{ text | replace('(', '[') | replace(')', ']') }}")
    project.run(writing({"opening": "<think>\n"}, enable_thinking=False))
    assert written(project) == expected

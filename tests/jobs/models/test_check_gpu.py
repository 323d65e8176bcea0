"""`make check-gpu`, as it runs on a borrowed machine: with no network, no calve and only four packages."""

import importlib.metadata
import os
import subprocess
import sys

import pytest
from helpers import ROOT
from packaging.requirements import Requirement

pytestmark = pytest.mark.models
INCIDENTAL = {"pydantic"}
"""Only some versions of transformers bring it, so calve must not count on it."""


def only(names, folder):
    """Links these distributions and their dependencies into the folder."""
    for name in set(names) - INCIDENTAL:
        found = importlib.metadata.distribution(name)
        tops = {file.parts[0] for file in found.files} - {"..", "__pycache__"}
        if fresh := [top for top in tops if not os.path.lexists(folder / top)]:
            for top in fresh:
                (folder / top).symlink_to(found.locate_file(top))
            needs = map(Requirement, found.requires or ())
            only([each.name for each in needs if not each.marker or each.marker.evaluate({"extra": ""})], folder)


def test_it_needs_nothing_but_torch_transformers_numba_and_pyarrow(tmp_path, capsys):
    only(["torch", "transformers", "numba", "pyarrow"], tmp_path)
    bare, python = {**os.environ, "PYTHONPATH": str(tmp_path), "HF_HOME": str(tmp_path / "hub")}, [sys.executable, "-S"]
    for name in ("calve", "pydantic", "annotated_types", "duckdb"):
        assert subprocess.run([*python, "-c", f"import {name}"], env=bare, capture_output=True).returncode
    command = ["infra/loopback-only", "make", "check-gpu", f"TORCH_PYTHON={' '.join(python)}"]
    done = subprocess.run(command, cwd=ROOT, env=bare, stdout=subprocess.PIPE, text=True)
    with capsys.disabled():
        print(done.stdout)
    assert done.returncode == 0 and "Every check passed" in done.stdout
    assert done.stdout.count("documents a second") == 3 and "batches shrank" in done.stdout


def test_it_drives_vllm_and_fails_on_wrong_values(tmp_path):
    script = """
from benchmarks.check_gpu import __main__ as command
from calve.transforms.models import torch_runner
import sys

torch_runner._pooled = lambda states, mask, pooling: states.mean(1)  # Padding then counts.
for sys.argv[1:] in (["--only", "generate"], ["--only", "embed"]):
    print("status", command.main())
"""
    paths = {**os.environ, "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests/support/stand_ins'}"}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=paths, stdout=subprocess.PIPE, text=True)
    generated, _, embedded = done.stdout.partition("status 0")
    assert "vLLM gave" in generated and "FAILED  float32: drifts" in embedded and "status 1" in embedded

"""calve as users get it: installed outside the checkout, with only its base dependencies."""

import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

pytestmark = pytest.mark.install
UV = shutil.which("uv", path=Path(sys.executable).parent) or "uv"


def call(*command, folder):
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_copy_runs_the_main_job(route, tmp_path):
    package = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        call(UV, "build", "--out-dir", tmp_path, ROOT, folder=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    call(UV, "venv", "--python", sys.executable, "env", folder=tmp_path)
    call(UV, "pip", "install", "--python", "env", "--constraint", ROOT / "constraints.txt", package, folder=tmp_path)
    installed = json.loads(call(UV, "pip", "list", "--python", "env", "--format", "json", folder=tmp_path))
    assert not {each["name"] for each in installed} & {"torch", "ray", "pyspark", "py4j"}

    def calve(*arguments):
        return json.loads(call(tmp_path / "env/bin/calve", *arguments, "--json", folder=tmp_path))

    assert calve("run", "fineweb", "--input", ROOT / "examples/quickstart/data")["version"] == "v1"
    assert calve("export", "out")["documents"] == calve("verify", "out")["documents"] == 6


def test_the_example_plugin_adds_a_reader_a_stage_and_a_format(tmp_path):
    example = shutil.copytree(ROOT / "examples/plugin", tmp_path / "plugin")  # A build leaves files in its folder.
    call(UV, "build", "--out-dir", tmp_path, ROOT, folder=tmp_path)
    call(UV, "venv", "--python", sys.executable, "env", folder=tmp_path)
    for package in (*tmp_path.glob("*.whl"), example):
        call(UV, "pip", "install", "--python", "env", "-c", ROOT / "constraints.txt", package, folder=tmp_path)

    def calve(*arguments):
        return json.loads(call(tmp_path / "env/bin/calve", *arguments, "--json", folder=tmp_path))

    digests = set()
    for workers in ("1", "2"):
        own = "--warehouse", f"warehouse-{workers}", "--workers", workers
        calve("run", example / "job.yaml", *own)
        calve("export", f"out-{workers}", "--job", example / "job.yaml", *own)
        digests.add(calve("verify", f"out-{workers}", "--reproduce", *own)["digest"])
    shards = sorted(tmp_path.glob("out-2/data/*.jsonl.gz"))
    samples = [json.loads(gzip.decompress(path.read_bytes())) for path in shards]
    assert len(digests) == 1 and sorted((each["citations"], each["text"][-24:]) for each in samples) == [
        (0, "ilt each day for a year."),
        (2, "em came at low tide [2]."),
    ]

    call(UV, "pip", "uninstall", "--python", "env", "calve-papers", folder=tmp_path)
    with pytest.raises(subprocess.CalledProcessError) as failed:
        calve("verify", "out-2")
    assert "Install the package calve-papers" in failed.value.stdout

"""calve as users get it: installed outside the checkout, with only its base dependencies."""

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

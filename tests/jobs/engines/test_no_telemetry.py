"""No Ray that calve or its scripts start tries to reach another machine. Every try is stopped before it is made."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import ROOT

pytestmark = pytest.mark.models


@pytest.fixture
def watched(project):
    """Runs a command with the network closed, and gives the hosts that it tried and the Python programs that it ran."""
    project.records("data/a.jsonl", ["A text."])
    project.job("use: exact_dedup")
    log = project.folder / "network.log"
    (project.folder / "home").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
        "PYTHONPATH": str(ROOT / "tests" / "support" / "closed_network"),
        "NETWORK_LOG": str(log),
        "PATH": os.pathsep.join([str(project.folder / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "HOME": str(project.folder / "home"),
    }

    def run(*command, **more):
        with subprocess.Popen(command, env=environment | more, start_new_session=True) as process:
            try:
                assert process.wait(240) == 0
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
        lines = log.read_text().splitlines()
        return [line.removeprefix("refused ") for line in lines if line.startswith("refused ")], "\n".join(lines)

    return run


def test_the_watch_sees_a_try(watched):
    script = "import contextlib, requests\nwith contextlib.suppress(OSError): requests.get('http://calve.invalid')"
    assert watched(sys.executable, "-c", script, no_proxy="*")[0] == ["calve.invalid"]


def test_a_ray_that_calve_starts(watched):
    tried, started = watched("calve", "run", "job.yaml", "--engine", "ray")
    assert tried == [] and "default_worker.py" in started and "dashboard.py" not in started


def test_a_ray_that_the_slurm_script_starts(project, watched):
    stand_ins = {"scontrol": "echo 127.0.0.1", "srun": 'shift 3; exec "$@"'}
    for name, body in stand_ins.items():
        project.write(f"bin/{name}", f"#!/bin/sh\n{body}\n").chmod(0o755)
    job = {"SLURM_JOB_NODELIST": "here", "SLURM_JOB_ID": str(os.getpid()), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    tried, started = watched("bash", ROOT / "infra" / "slurm.sh", "job.yaml", **job)
    assert tried == [] and "dashboard.py" in started
    assert project.values("SELECT text FROM documents") == ["A text."]

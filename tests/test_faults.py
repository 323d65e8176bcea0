import subprocess
import sys

import pytest
from helpers import ROOT
from services import program


@pytest.mark.heavy
def test_every_fault_and_every_scenario_once():
    program("weed")
    done = subprocess.run([sys.executable, ROOT / "tests" / "support" / "faults"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

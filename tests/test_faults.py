import subprocess
import sys

import pytest
from faults import CASES
from helpers import ROOT


@pytest.mark.heavy
def test_every_fault_in_every_command_once():
    done = subprocess.run(
        [sys.executable, ROOT / "tests" / "support" / "faults.py", str(len(CASES))], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr

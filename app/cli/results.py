"""Which command's printer shows each result of the Python API."""

import sys
import threading
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

from calve.cli import ablating, explaining, finding, reading, run_display, trying
from calve.cli.transcript import Transcript

# By name, since importing every class would load the machinery of every command.
_PRINTERS: dict[str, Callable[[Any], None]] = {
    "Ablation": ablating.print_ablation,
    "Difference": explaining.print_difference,
    "Explanation": explaining.print_stories,
    "Findings": finding.print_findings,
    "RunPlan": lambda plan: run_display.print_plan(plan, warnings_to=sys.stdout),
    "RunResult": run_display.print_run,
    "Trial": trying.print_trial,
    "Version": reading.print_version,
}
_redirecting = threading.RLock()


def transcript_of(result: object) -> Transcript:
    with _redirecting, redirect_stdout(transcript := Transcript(sys.stdout)):
        _PRINTERS[type(result).__name__](result)
    return transcript

"""What the benchmarks share: the real text, datatrove's environment, and timing a command."""

import argparse
import json
import os
import platform
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calve.transforms.readers.records import read_records
from calve.transforms.stages.language import default_model

HERE = Path(__file__).resolve().parent
PEER_ENVIRONMENT = HERE.parent / ".venv-datatrove"


@dataclass(frozen=True)
class Timed:
    stdout: str
    cpu_seconds: float
    wall_seconds: float


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder of real web text, as JSON Lines with a `text` field")
    return parser


def real_texts(folder: Path) -> list[str]:
    return [record.fields["text"] for path in sorted(folder.iterdir()) for record in read_records(path)]


def megabytes(texts: Iterable[str]) -> float:
    return sum(len(text.encode()) for text in texts) / 1e6


def as_jsonl(texts: Iterable[str]) -> bytes:
    rows = ({"id": number, "text": text} for number, text in enumerate(texts))
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def calve(*command: object) -> Timed:
    """Runs the command line. CPU time covers the driver and its workers, start-up included."""

    def cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    cpu_before, started = cpu(), time.perf_counter()
    stdout = _output([sys.executable, "-P", "-m", "calve", *command])
    return Timed(stdout, cpu() - cpu_before, time.perf_counter() - started)


def datatrove(mode: str, source: Path) -> Any:
    """Runs peer_datatrove.py, with calve's language model, in an environment that has only datatrove."""
    python = PEER_ENVIRONMENT / "bin" / "python"
    uv = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if not python.exists():
        _output([uv, "venv", "--python", sys.executable, PEER_ENVIRONMENT])
    _output([uv, "pip", "install", "--python", python, "-r", HERE / "peer-requirements.txt"])
    result = source.with_suffix(".result")
    _output([python, HERE / "peer_datatrove.py", mode, source, default_model(), result])
    return json.loads(result.read_text())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()


def machine() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"


def _output(command: Sequence[object]) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
    return done.stdout

"""What the benchmarks share: the real text, the peers' environment, and timing a command."""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from calve.transforms.readers.records import read_records
from calve.transforms.stages.language import default_model

HERE = Path(__file__).resolve().parent
ROUNDS = 3

Round = TypeVar("Round")


@dataclass(frozen=True)
class Timed:
    stdout: str
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float
    """Of the largest process."""
    total_megabytes: float
    """The peak of all the processes together."""


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path
    megabytes: float
    seed: int
    rounds: int = ROUNDS


@dataclass(frozen=True)
class Figure:
    work: str
    measured: str
    target: str
    is_met: bool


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


def write_repeated(path: Path, texts: Sequence[str], is_enough: Callable[[int, int], bool]) -> float:
    """A .jsonl.zst of numbered copies, until `is_enough` of text bytes and file bytes. Returns the text's megabytes."""
    lines, size, copies = as_jsonl(texts), round(megabytes(texts) * 1e6), 0
    path.parent.mkdir(parents=True, exist_ok=True)
    with pa.CompressedOutputStream(str(path), "zstd") as file:
        while not is_enough(copies * size, path.stat().st_size):
            file.write(lines.replace(b', "text": "', b', "text": "%d ' % copies))
            copies += 1
    return copies * size / 1e6


def calve(*command: object, python: object = sys.executable, variables: Mapping[str, str] | None = None) -> Timed:
    """Runs the command line. CPU time covers the driver and its workers, start-up included."""
    started = time.perf_counter()
    output = _output([sys.executable, "-S", HERE / "measure.py", python, "-P", "-m", "calve", *command], variables)
    stdout, _, usage = output.rstrip("\n").rpartition("\n")
    cpu_seconds, largest, together = map(float, usage.split())
    return Timed(stdout, cpu_seconds, time.perf_counter() - started, largest / 1e6, together / 1e6)


def datatrove(mode: str, source: Path, *more: object) -> Any:
    """Runs peer_datatrove.py, with calve's language model, in the peers' environment."""
    return run_peer(peer_python(), "peer_datatrove.py", mode, source, default_model(), *more)


def peer_python() -> Path:
    return environment("peers", "-r", HERE / "peer-requirements.txt")


def environment(name: str, *requirements: object) -> Path:
    """The Python of a virtual environment beside the tree's own."""
    python = HERE.parent / f".venv-{name}" / "bin" / "python"
    uv = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if not python.exists():
        _output([uv, "venv", "--python", sys.executable, python.parent.parent])
    _output([uv, "pip", "install", "--python", python, *requirements])
    return python


def run_peer(python: Path, script: str, *arguments: object) -> Any:
    """A peer's script takes a file for its result as its last argument."""
    with tempfile.NamedTemporaryFile() as result:
        _output([python, HERE / script, *arguments, result.name])
        return json.loads(Path(result.name).read_text())


def best_cpu_seconds(work: Callable[[], object], tries: int = 3) -> float:
    """Of this process. The first try also loads what the work needs."""

    def once() -> float:
        started = time.process_time()
        work()
        return time.process_time() - started

    return min(once() for _ in range(tries))


def median_round(
    measure: Callable[[], Round], ratio: Callable[[Round], float], count: int = ROUNDS
) -> tuple[Round, str]:
    """A round times both sides, one after the other, since a machine's speed drifts. Also gives the ratios' range."""
    rounds = sorted((measure() for _ in range(count)), key=ratio)
    return rounds[count // 2], f"{ratio(rounds[0]):.3g} to {ratio(rounds[-1]):.3g}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()


def machine() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"


def _output(command: Sequence[object], variables: Mapping[str, str] | None = None) -> str:
    variables = {**os.environ, **(variables or {})}
    done = subprocess.run(list(map(str, command)), env=variables, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
    return done.stdout

"""The tree beside the release, which is installed from git. Both run the same commands on the same input."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import speed_recipe
import speed_warc
from common import HERE, Bench, Figure, Timed, calve, environment, median_round, print_table

RELEASE = "2c042f3"
FIVE_STAGES = ("language", "english", "text_signals", "gopher_repetition", "gopher_quality")
SMALL_CORPUS = "c4_en.jsonl.zst"

Measure = Callable[[Path], float]
"""The seconds that some work takes with the calve of a Python."""


@cache
def release_python() -> Path:
    with tempfile.NamedTemporaryFile() as constraints:
        subprocess.run(["git", "show", f"{RELEASE}:constraints.txt"], cwd=HERE, stdout=constraints, check=True)
        commit = subprocess.check_output(["git", "rev-parse", RELEASE], cwd=HERE, text=True).strip()
        return environment("release", "--constraint", constraints.name, f"calve @ git+{HERE.parent.as_uri()}@{commit}")


def compared(bench: Bench, work: str, measure: Measure, target: float, warm_up: Measure | None = None) -> Figure:
    """`warm_up` compiles the kernels and the modules, if the machine has not yet."""
    sides = release_python(), Path(sys.executable)
    for python in sides if warm_up else ():
        warm_up(python)
    (theirs, ours), spread = median_round(lambda: list(map(measure, sides)), lambda s: s[0] / s[1], bench.rounds)
    print_table([work, "Seconds"], [["The release", f"{theirs:.2f}"], ["The tree", f"{ours:.2f}"]])
    measured = f"{theirs / ours:.2f} times as fast as the release ({spread})"
    return Figure(work, measured, f"{target:g} times", theirs / ours >= target)


def run(bench: Bench, job: object, source: Path, python: Path) -> Timed:
    shutil.rmtree(warehouse := bench.work / "warehouse", ignore_errors=True)
    return calve("run", job, "--input", source, "--warehouse", warehouse, "--workers", 1, python=python)


def on_text(bench: Bench, work: str, job: object, target: float) -> Iterator[Figure]:
    def seconds(source: Path, python: Path) -> float:
        return run(bench, job, source, python).cpu_seconds

    grown, small = speed_recipe.grown(bench), bench.data / "web" / SMALL_CORPUS
    work = f"{work}, per CPU-second, on {grown.megabytes:,.0f} MB"
    yield compared(bench, work, partial(seconds, grown.folder), target, partial(seconds, small))


def job_of(bench: Bench, *stages: str) -> Path:
    (path := bench.work / "job.yaml").write_text(json.dumps({"stages": [{"use": stage} for stage in stages]}))
    return path


def fineweb(bench: Bench) -> Iterator[Figure]:
    return on_text(bench, "`fineweb`", "fineweb", 1.6)


def five_stages(bench: Bench) -> Iterator[Figure]:
    return on_text(bench, "Ingest, language and Gopher's rules", job_of(bench, *FIVE_STAGES), 1.5)


def near_dedup(bench: Bench) -> Iterator[Figure]:
    return on_text(bench, "Ingest and `near_dedup`", job_of(bench, "near_dedup"), 2.5)


def warc(bench: Bench) -> Iterator[Figure]:
    def seconds(source: Path, python: Path) -> float:
        return speed_warc.with_calve_commands(source, bench.work / "from-crawl", python)[0]

    files = speed_warc.crawl(bench)
    work = "WARC to a tokenised export, per CPU-second"
    yield compared(bench, work, partial(seconds, files[0].parent), 1, partial(seconds, files[0]))


def commands(bench: Bench) -> Iterator[Figure]:
    """Each side reads a corpus that it made itself."""

    @cache
    def corpus_of(python: Path) -> tuple[Path, str]:
        warehouse = Path(tempfile.mkdtemp(dir=bench.work))
        calve("run", "fineweb", "--input", bench.data / "web" / SMALL_CORPUS, "--warehouse", warehouse, python=python)
        query = "SELECT min(id) FROM documents WHERE filter_stage = 'gopher_quality'"
        found = calve("sql", query, "--format", "csv", "--warehouse", warehouse, python=python)
        return warehouse, found.stdout.split()[-1]

    def seconds(command: str, python: Path) -> float:
        warehouse, dropped = corpus_of(python)
        given = {"log": [], "why": [dropped], "try": ["word_count < 100"]}[command]
        return calve(command, *given, "--warehouse", warehouse, python=python).wall_seconds

    for command in ("log", "why", "try"):
        measure = partial(seconds, command)
        yield compared(bench, f"`calve {command}` on a small corpus, by the clock", measure, 2, measure)


def first_run(bench: Bench) -> Iterator[Figure]:
    """With an empty cache of kernels. The warm-up leaves only Python's own compiled modules, as an install does."""

    def seconds(python: Path, *, is_first: bool = True) -> float:
        with tempfile.TemporaryDirectory(dir=bench.work) as folder:
            caches = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME"] if is_first else [], f"{folder}/cache")
            job = HERE.parent / "examples" / "quickstart" / "job.yaml"
            return calve("run", job, "--warehouse", f"{folder}/warehouse", python=python, variables=caches).wall_seconds

    yield compared(bench, "The example's first run, by the clock", seconds, 2, partial(seconds, is_first=False))

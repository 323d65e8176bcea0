"""The commands that are broken, each with the state that it starts from."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import pairwise

import pyarrow.parquet as pq
from exported import byte_tokenizer
from helpers import numbered, prose

import calve
import calve.transforms.api.exchange

ERASED = "quillomander"
"""A word that only the purged document and its copy have."""
CONCURRENCY = 3
_FAMILY = ("test", "derived", "third")
_SOURCE = "columns: {n: n}"


@dataclass(frozen=True)
class Payments:
    """Of work that must not be done twice. Whoever does it adds its name to the board's `paid`."""

    saved: Callable
    under_way: int
    doubled: str
    """A query."""


@dataclass(frozen=True)
class Scenario:
    act: Callable
    """It is given a site and a number of workers. What it returns must be the same in every rerun."""
    steps: Sequence[Callable]
    """They lead from nothing to its start."""
    weight: int
    corpora: Sequence[str] = ("test",)
    erases: bool = False
    payments: Payments | None = None
    may_be_closed: bool = False
    """A copy that was cut short refuses to be opened."""


def _documents(count, start):
    return [each | {"text": f"{each['text']} {ERASED}"} if each["n"] == 7 else each for each in numbered(count, start)]


def _two_versions(project, corpus):
    """And a job and a file that will make a third. That file has a copy of the document that purges erase."""
    project.write("loud.sql", "SELECT id, upper(text) || :mark AS text FROM documents WHERE n % 2 = 1")
    for number in range(3):
        copies = [each | {"id": f"copy{number}", "n": 100} for each in _documents(1, 7 if number == 2 else 0)]
        project.records(f"data/{number}.jsonl", _documents(14, 14 * number) + copies)
        stages = f"{{sql: loud.sql, with: {{mark: v{number}}}}}", "use: exact_dedup"
        job = project.job(*stages, source=_SOURCE)
        if number < 2:
            corpus.run(job, workers=1)


def two_versions(site):
    _two_versions(site.project, site.corpus())


def model_job(site):
    asking = {"model": "m", "server": "${MODEL_SERVER}", "concurrency": CONCURRENCY, "retries": 0}
    writing = {"use": "synthesize", "with": {**asking, "count": 2}, "where": "n % 10 = 1"}
    judging = {"use": "judge", "with": asking, "where": "parent_id IS NOT NULL"}
    with (site.project.folder / "job.yaml").open("a") as job:
        job.writelines(f"  - {json.dumps(each)}\n" for each in (writing, judging))


def dedup_job(site):
    texts = [f"{prose(n % 5)} Part {n % 12}.\nA line that {n % 3} others have too." for n in range(18)]
    site.project.records(
        "data/3.jsonl", [{"id": f"like{n}", "text": text, "n": n} for n, text in enumerate(texts, 200)]
    )
    site.project.job("use: exact_dedup", "use: line_dedup", "use: near_dedup", source=_SOURCE)


def family(site):
    """Each adds to the texts, so no corpus has those of another."""
    site.project.write("more.sql", "SELECT id, 'Also ' || text AS text FROM documents")
    for parent, name in pairwise(_FAMILY):
        job = f"sources: [{{name: up, table: {parent}.documents}}]\nstages: [sql: more.sql]"
        site.corpus(name).run(site.project.write(f"{name}.yaml", job), workers=1)


def _original(site):
    return calve.Corpus("test", warehouse=site.project.folder / "original")


def original(site):
    _two_versions(site.project, _original(site))


def erased_in_the_original(site):
    copy(site, 1)
    _original(site).run("job.yaml", workers=1)
    _original(site).purge(where="n = 7", yes=True, workers=1)


def evaluation(site):
    site.project.records("held.jsonl", [f"Held {n}: {prose(9000 + n, 2)}" for n in range(3)])
    byte_tokenizer(site.project.folder / "tokenizer")


def run(site, workers, name="test"):
    site.corpus(name).run("job.yaml" if name == "test" else f"{name}.yaml", workers=workers)


def run_in_parts(site, workers):
    calve.transforms.api.exchange.PART_BYTES = 3000
    run(site, workers)


def export(site, workers):
    site.corpus().export("out", format="jsonl", readers=3, workers=workers)
    return calve.verify("out", workers=1).digest


def gc(site, workers):
    site.corpus().gc(keep_versions=1, yes=True, workers=workers)


def purge(site, workers):
    site.corpus().purge(where="n = 7", yes=True, workers=workers)


def copy(site, _):
    return _original(site).copy(**site.destination).versions


def ablate(site, workers):
    small = {"preset": "cpu", "tokens": 4096, "seeds": 2, "tokenizer": "tokenizer"}
    found = site.corpus().ablate("v2", "v2 where n < 27", eval="held.jsonl", workers=workers, **small)
    return found.verdict, [asdict(arm)["score"] for arm in found.arms]


def _saved_answers(site):
    found = set()
    for path in (site.stored() / "test" / "model_outputs").rglob("*.parquet"):
        with suppress(OSError, ValueError, KeyError):
            found.update(re.findall(r"answer-\w+", str(pq.ParquetFile(path).read()["output"].to_pylist())))
    return sorted(found)


def _saved_trainings(site):
    measures = site.corpus().sql("SELECT measures FROM ablation_runs")["measures"].to_pylist()
    return sorted(str(json.loads(each)["parameters"]) for each in measures)


_ANSWERS = Payments(
    _saved_answers, CONCURRENCY, "SELECT input_id FROM model_outputs GROUP BY model_id, input_id HAVING count(*) > 1"
)
_TRAININGS = Payments(_saved_trainings, 1, "SELECT request_id FROM ablation_runs GROUP BY ALL HAVING count(*) > 1")
SCENARIOS = {
    "run": Scenario(run, [two_versions], 6),
    "exchanges": Scenario(run_in_parts, [two_versions, dedup_job], 3),
    "model": Scenario(lambda site, _: run(site, 1), [two_versions, model_job], 1, payments=_ANSWERS),
    "export": Scenario(export, [two_versions], 5),
    "gc": Scenario(gc, [two_versions], 4),
    "purge": Scenario(purge, [two_versions], 2, erases=True),
    "purge of three corpora": Scenario(purge, [two_versions, family], 2, _FAMILY, erases=True),
    "first copy": Scenario(copy, [original], 5, may_be_closed=True),
    "copy of an erasure": Scenario(copy, [original, erased_in_the_original], 3, erases=True, may_be_closed=True),
    "ablate": Scenario(ablate, [two_versions, evaluation], 3, payments=_TRAININGS),
}

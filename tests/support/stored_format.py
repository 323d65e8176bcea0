"""Run as a script with a NAME, it stores a fixture of what this calve writes. A released one is never made again.

Iceberg stores absolute paths, so a fixture is made in one fixed folder, where it opens with its bytes unchanged.
"""

import fcntl
import json
import os
import shutil
import sys
import tarfile
from contextlib import chdir, contextmanager
from pathlib import Path

from counting_model import counts_for_networks
from exported import byte_tokenizer
from helpers import Project, numbered, prose
from scripted_server import said, scripted_server

import calve
from calve.jobs.export.manifest_signature import generate_keys
from calve.jobs.runner.merging import AT_ONCE
from calve.tables.table_columns import TABLE_NAMES

FIXTURES = Path(__file__).parents[1] / "fixtures"
LOUD = "SELECT id, upper(text) AS text FROM documents WHERE n % 2 = 1"
JUDGE = "{use: judge, with: {model: m, server: '${JUDGE_SERVER}'}}"
ABLATION = {"eval": "held.jsonl", "tokenizer": "tokenizer", "tokens": 4096, "seeds": 2, "preset": "cpu", "workers": 1}


@contextmanager
def fixed_folder(name):
    folder = Path(f"/tmp/calve-format-{name}")
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        with chdir(folder):
            yield Project(folder)
        shutil.rmtree(folder)


@contextmanager
def stored(name):
    with fixed_folder(name) as project:
        with tarfile.open(FIXTURES / f"format-{name}.tar.xz") as archive:
            archive.extractall(filter="data")
        yield project


def rows_of(corpus, table, at=None):
    return json.loads(json.dumps(corpus.sql(f"FROM {table} ORDER BY ALL", at=at).to_pylist(), default=str))


def fill(project):
    """Gives the warehouse merged shards, every kind of ref and of purge, a derived corpus, and two deliveries."""
    chat = [{"role": "user", "content": "Why is ice blue?"}, {"role": "assistant", "content": "It absorbs red."}]
    project.records("data/a.jsonl", [*numbered(8), numbered(1)[0] | {"id": "copy"}, {"messages": chat, "n": 0}])
    project.records("held.jsonl", [prose(1000 + n, 2) for n in range(4)])
    project.write("loud.sql", LOUD)
    project.write("derived.yaml", "corpus: derived\nsources: [{name: first, table: test.documents}]\nstages: []\n")
    byte_tokenizer(project.folder / "tokenizer")
    corpus, (key, _) = project.corpus, generate_keys(Path("key"))
    stages = ("use: pii", "keep: n != 7", "sql: loud.sql", "use: near_dedup", JUDGE)
    for day in range(AT_ONCE + 1):
        project.run(*stages, source="columns: {n: n}")
        if day == 0:
            corpus.export("first", format="jsonl", recipient="acme")
            corpus.purge("2", reason="An order.", yes=True)
        project.records(f"data/day-{day}.jsonl", [{"text": f"Ask ann{day}@example.org. {prose(100 + day, 3)}", "n": 0}])
    corpus.run("job.yaml", workers=1, recompute=["loud"], tag="delivered")
    assert project.values("SELECT count(DISTINCT shard) FROM documents")[0] < AT_ONCE
    corpus.gc(keep_versions=2, yes=True)
    corpus.rollback(corpus.log()[1].name)
    corpus.run("job.yaml", workers=1)
    corpus.run("job.yaml", workers=1, until="pii")
    corpus.purge(unredacted=True, yes=True)
    with counts_for_networks():
        corpus.ablate("v1", "delivered", **ABLATION)
    packing = {"tokenizer": "tokenizer", "sequence_length": 256, "packing": "best-fit", "where": "structure IS NULL"}
    corpus.export("second", format="mds", recipient="acme", repeat="1 + n / 4", sign=key, **packing)
    key.unlink()
    calve.Corpus(warehouse=project.warehouse).run("derived.yaml", workers=1)


def make(name):
    with fixed_folder(name) as project, scripted_server() as server:
        os.environ["JUDGE_SERVER"] = server.url
        server.answer = lambda prompt: said(json.dumps({"reason": "Made up.", "score": len(prompt) % 6}))
        fill(project)
        corpus = project.corpus
        refs = [each.name for each in (*corpus.log(), *corpus.refs())]
        tables = {path.name for path in (project.warehouse / "test").iterdir()} & {*TABLE_NAMES} - {"documents"}
        rows = (
            {ref: rows_of(corpus, "documents", ref) for ref in refs},
            {each: rows_of(corpus, each) for each in tables},
        )
        project.write("rows.json", json.dumps(rows))
        with tarfile.open(FIXTURES / f"format-{name}.tar.xz", "x:xz") as archive:
            archive.add(".", filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False))


if __name__ == "__main__":
    make(sys.argv[1])

"""Run as a script, it makes the fixture of the current format. A released format's is never made again.

Iceberg stores absolute paths, so a fixture is made in one fixed folder, where it opens with its bytes unchanged.
"""

import fcntl
import json
import os
import shutil
import tarfile
from contextlib import chdir, contextmanager
from pathlib import Path

from helpers import Project, numbered
from scripted_server import said, scripted_server

from calve.tables.corpus import FORMAT_VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures"
LOUD = "SELECT id, upper(text) AS text FROM documents WHERE n % 2 = 1"
JUDGE = "{use: judge, with: {model: m, server: '${JUDGE_SERVER}'}}"


@contextmanager
def fixed_folder(version):
    folder = Path(f"/tmp/calve-format-{version}")
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        with chdir(folder):
            yield Project(folder)
        shutil.rmtree(folder)


def make():
    with fixed_folder(FORMAT_VERSION) as project, scripted_server() as server:
        os.environ["JUDGE_SERVER"] = server.url
        server.answer = lambda prompt: said(json.dumps({"reason": "Made up.", "score": len(prompt) % 6}))
        chat = [{"role": "user", "content": "Why is ice blue?"}, {"role": "assistant", "content": "It absorbs red."}]
        project.records("data/a.jsonl", [*numbered(8), numbered(1)[0] | {"id": "copy"}, {"messages": chat, "n": 0}])
        project.write("loud.sql", LOUD)
        for limit in (5, 7):
            project.run(f"keep: n < {limit}", "sql: loud.sql", "use: near_dedup", JUDGE, source="columns: {n: n}")
        project.corpus.purge("2", yes=True)
        project.corpus.run("job.yaml", workers=1, tag="delivered")
        project.corpus.export("export", format="jsonl", recipient="acme")
        rows = {version.name: project.everything(version.name) for version in project.corpus.log()}
        project.write("rows.json", json.dumps(rows))
        FIXTURES.mkdir(exist_ok=True)
        with tarfile.open(FIXTURES / f"format-{FORMAT_VERSION}.tar.xz", "w:xz") as archive:
            archive.add(".", filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False))


if __name__ == "__main__":
    make()

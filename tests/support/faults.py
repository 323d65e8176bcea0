"""Breaks commands at seeded points: `python tests/support/faults.py TRIALS [FIRST_SEED [COMMAND]]`.

A trial breaks a run, an export, a gc or a purge. Then every published version must be as it was, and the same command
must finish and give what it gives undisturbed. A point is any opening, renaming or removing of a file, or a commit.

The command `model` is a run with two stages on a scripted server, and most of its points are requests. No answer that
was saved may be asked for again or stored twice, and no more than `CONCURRENCY` may have been paid for and not saved.
"""

import hashlib
import itertools
import json
import os
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow.parquet as pq
import sqlalchemy
from helpers import Project, numbered, wait_for
from scripted_server import refusal, said, scripted_server

import calve
import calve.jobs.export.export
import calve.jobs.maintenance.gc
import calve.jobs.maintenance.purge
import calve.jobs.runner.run
import calve.jobs.sources.placement
from calve.catalog.connection import connect

FAULTS = ("kill the driver", "kill a worker", "fill the disk", "truncate a file", "delete a file")
COMMANDS = {
    "run": lambda corpus, workers: corpus.run("job.yaml", workers=workers),
    "export": lambda corpus, workers: corpus.export("out", format="jsonl", readers=3, workers=workers),
    "gc": lambda corpus, workers: corpus.gc(keep_versions=1, yes=True, workers=workers),
    "purge": lambda corpus, workers: corpus.purge(where="n = 7", yes=True, workers=workers),
    "model": lambda corpus, _: corpus.run("model.yaml", workers=1),
}
CASES = [(c, f) for f in FAULTS for c in COMMANDS]
CASES += [("model", "stop the server")]
CONCURRENCY = 3
_POINTS = ("open", "os.rename", "os.remove", "os.mkdir")


def forked(function, *arguments):
    """Its result, or None if it died. This process only imports, so that it has no threads to lose in a fork."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writing, json.dumps(function(*arguments)).encode())
        except BaseException:
            os.write(writing, json.dumps({"raised": traceback.format_exc()}).encode())
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return json.loads(answer) if answer else None


def prepare(project):
    """Two versions, and a job and a file that will make a third."""
    project.write("loud.sql", "SELECT id, upper(text) || :mark AS text FROM documents WHERE n % 2 = 1")
    for number in range(3):
        project.records(f"data/{number}.jsonl", [*numbered(14, 14 * number), numbered(1)[0] | {"id": f"copy{number}"}])
        stages = f"keep: n <> {number + 2}", f"{{sql: loud.sql, with: {{mark: v{number}}}}}", "use: exact_dedup"
        job = project.job(*stages, source="columns: {n: n}")
        if number < 2:
            project.corpus.run(job, workers=1)
    asking = {"model": "m", "server": "${MODEL_SERVER}", "concurrency": CONCURRENCY, "retries": 0}
    writing = {"use": "synthesize", "with": {**asking, "count": 2}, "where": "n % 4 = 1"}
    judging = {"use": "judge", "with": asking, "where": "parent_id IS NOT NULL"}
    project.write("model.yaml", job.read_text() + "".join(f"  - {json.dumps(each)}\n" for each in (writing, judging)))


class Ledger:
    """The model's server, which notes each answer that it gives. An answer is a hash of its request."""

    def __init__(self, folder):
        self._log, self.outage, self.workers = folder / "answers", folder / "outage", folder / "workers"
        self.clear()

    def clear(self):
        self._log.write_text("")

    def answers(self):
        return self._log.read_text().split()

    def _answer(self, body):
        if self.outage.exists():
            return refusal(random.choice([502, 503]))
        if body["max_tokens"] == 1:
            return said("Hello", "length")
        answer = f"answer-{hashlib.sha256(json.dumps(body).encode()).hexdigest()[:12]}"
        with self._log.open("a") as log:
            log.write(f"{answer}\n")
        time.sleep(random.uniform(0.05, 0.25))  # Or a worker would finish before it missed its driver.
        return said(json.dumps({"reason": answer, "score": 1}) if "response_format" in body else answer)

    @contextmanager
    def serving(self):
        """In a process of its own, for its threads' sake."""
        reading, writing = os.pipe()
        if not (child := os.fork()):
            parent = os.getppid()
            with scripted_server() as server:
                server.check = self._answer
                os.write(writing, server.url.encode())
                wait_for(lambda: os.getppid() != parent, float("inf"))
            os._exit(0)
        os.environ["MODEL_SERVER"] = os.read(reading, 100).decode()
        try:
            yield self
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def saved_answers(project):
    found = set()
    for path in (project.warehouse / "test" / "model_outputs").rglob("*.parquet"):
        with suppress(OSError, ValueError):
            found.update(re.findall(r"answer-\w+", str(pq.ParquetFile(path).read()["output"].to_pylist())))
    return sorted(found)


def doubled_answers(project):
    return project.values("SELECT input_id FROM model_outputs GROUP BY model_id, input_id HAVING count(*) > 1")


def versions(project):
    def digest(name):
        return hashlib.sha256(repr(project.everything(name)).encode()).hexdigest()

    return {version.name: digest(version.name) for version in project.corpus.log()}


def finish(project, command):
    """The state after the command."""
    COMMANDS[command](project.corpus, 1)
    export = calve.verify("out") if command == "export" else project.corpus.export("check", workers=1)
    return {"versions": versions(project), "digest": export.digest}


def watched(project, command, workers, at_point):
    """Calls `at_point` with each point's number, and returns how many there were."""
    count, main = itertools.count(), threading.get_ident()

    def watch(event, details):
        if (
            event in _POINTS
            and threading.get_ident() == main
            and str(details[0]).startswith((str(project.folder), "out"))
        ):
            at_point(next(count))

    sqlalchemy.event.listen(sqlalchemy.Engine, "commit", lambda _: at_point(next(count)))
    sys.addaudithook(watch)
    # These are a command's proper ways to fail. Any other error is a fault of calve's.
    with suppress(calve.CalveError, OSError):
        COMMANDS[command](project.corpus, workers)
    return next(count)


def own_workers():
    return list(map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()))


def is_running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def strike(fault, generator, ledger):
    if fault == "fill the disk":
        limits = generator.choice([0, 200, 3000, 9000]), resource.RLIM_INFINITY
        for pid in (os.getpid(), *own_workers()):
            with suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    elif fault == "stop the server":
        ledger.outage.touch()
        time.sleep(2)
        ledger.outage.unlink()
    elif fault == "kill a worker":
        for pid in own_workers()[:1]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    else:
        ledger.workers.write_text(json.dumps(own_workers()))
        os.kill(os.getpid(), signal.SIGKILL)


def break_command(project, command, fault, point, request, seed, ledger):
    """At a request, if one is given. Otherwise a worker is killed some time after the first has started."""
    generator = random.Random(seed)

    def ambush(has_come, delay):
        wait_for(has_come, float("inf"))
        time.sleep(generator.uniform(0, delay))
        strike(fault, generator, ledger)

    if request or fault == "kill a worker":
        moment = (lambda: len(ledger.answers()) >= request, 0.05) if request else (own_workers, 1.5)
        threading.Thread(target=ambush, args=moment, daemon=True).start()
        point = None
    return watched(
        project, command, 1 + (fault == "kill a worker"), lambda at: at == point and strike(fault, generator, ledger)
    )


def committed_files(project):
    catalog, found = connect(project.warehouse, None, create=False).catalog, set()
    for table in map(catalog.load_table, catalog.list_tables("test")):
        found |= {table.metadata_location, *(each.metadata_file for each in table.metadata.metadata_log)}
        for snapshot in table.snapshots():
            manifests = snapshot.manifests(table.io)
            found |= {snapshot.manifest_list, *(each.manifest_path for each in manifests)}
            found |= {entry.data_file.file_path for each in manifests for entry in each.fetch_manifest_entry(table.io)}
    return [location.removeprefix("file://") for location in found]


def damage_unfinished(project, fault, before, generator):
    """The catalog's own files and a finished export are not unfinished."""
    spared = {*map(Path, forked(committed_files, project)), *before}
    is_exported = (project.folder / "out" / "manifest.json").exists()
    files = sorted(
        path
        for path in set(project.folder.rglob("*")) - spared
        if path.is_file() and "catalog.db" not in path.name and not (is_exported and "out" in path.parts)
    )
    for path in generator.sample(files, min(len(files), 2)):
        path.unlink() if fault == "delete a file" else os.truncate(path, generator.randint(0, path.stat().st_size))


class Harness:
    def __init__(self, folder, ledger, cases):
        self._ledger, self._cases = ledger, cases
        self.repeated = Counter()
        """How many trials of `model` paid for how many answers twice, apart from those whose files were damaged."""
        self._project, self._saved, self._expected = Project(folder / "project"), folder / "saved", {}
        self._project.folder.mkdir()
        os.chdir(self._project.folder)
        assert forked(prepare, self._project) is None
        self._before = forked(versions, self._project)
        shutil.copytree(self._project.folder, self._saved)

    def _restore(self):
        os.chdir(self._saved)
        shutil.rmtree(self._project.folder)
        os.chdir(shutil.copytree(self._saved, self._project.folder))
        self._ledger.clear()
        self._ledger.outage.unlink(missing_ok=True)
        self._ledger.workers.write_text("[]")

    def trial(self, seed):
        """What went wrong, or None."""
        project, generator, ledger = self._project, random.Random(seed), self._ledger
        command, fault = self._cases[seed % len(self._cases)]
        if command not in self._expected:
            self._restore()
            points = forked(watched, project, command, 1, lambda _: None)
            self._expected[command] = points, forked(finish, project, command), ledger.answers()
        points, expected, answers = self._expected[command]
        assert len(answers) == len(set(answers)) and bool(answers) == (command == "model")
        assert "raised" not in expected, expected["raised"]
        self._restore()
        existing, point = set(project.folder.rglob("*")), generator.randrange(points)
        is_at_a_request = answers and (fault in ("kill a worker", "stop the server") or generator.random() < 0.75)
        request = generator.randint(1, len(answers)) if is_at_a_request else None
        where = f"request {request} of {len(answers)}" if request else f"point {point} of {points}"
        what = f"seed {seed}, {command}, {fault} at {where}"
        if isinstance(outcome := forked(break_command, project, command, fault, point, request, seed, ledger), dict):
            return f"{what}: an unclear failure\n{outcome['raised']}"
        wait_for(lambda: not any(map(is_running, json.loads(ledger.workers.read_text()))))
        ledger.outage.unlink(missing_ok=True)
        if answers and (problem := self._check_payments(fault, answers)):
            return f"{what}: {problem}"
        if fault.endswith("a file"):
            damage_unfinished(project, fault, existing, generator)
        missing = sorted(set(answers).difference(forked(saved_answers, project))) if answers else []
        ledger.clear()
        # Each command changes the versions in one commit, so they are all as before it, or all as after.
        if (found := forked(versions, project)) not in (self._before, expected["versions"]):
            return f"{what}: the versions changed\n{found.get('raised', found)}"
        if (found := forked(finish, project, command)) != expected:
            return f"{what}: the rerun differs\n{found.get('raised', found)}"
        if sorted(ledger.answers()) != missing:
            return f"{what}: the rerun asked for {len(ledger.answers())} answers, and {len(missing)} were missing"
        if answers and (doubled := forked(doubled_answers, project)):
            return f"{what}: answers are stored twice\n{doubled}"
        return None

    def _check_payments(self, fault, answers):
        """Of the broken run."""
        saved = forked(saved_answers, self._project)
        unsaved = len(self._ledger.answers()) - len(saved)
        self.repeated[unsaved] += 1
        if unsaved > (0 if fault == "stop the server" else CONCURRENCY):
            return f"{unsaved} answers were paid for and not saved"
        if fault in ("kill a worker", "stop the server") and len(saved) < len(answers):
            return f"the run ended with {len(saved)} of {len(answers)} answers"
        return None


def main(trials, first=0, command=None):
    calve.jobs.sources.placement.SMALLEST_SHARD = 6000
    with tempfile.TemporaryDirectory() as name, Ledger(folder := Path(name).resolve()).serving() as ledger:
        harness, failures = Harness(folder, ledger, [case for case in CASES if command in (None, case[0])]), 0
        for problem in filter(None, map(harness.trial, range(first, first + trials))):
            print(problem, flush=True)
            failures += 1
    print(f"{trials - failures} of {trials} trials passed.")
    for answers, count in sorted(harness.repeated.items()):
        print(f"In {count} trials of `model`, {answers} answers were paid for twice.")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3]), *sys.argv[3:]))

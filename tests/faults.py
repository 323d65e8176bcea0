"""A seeded harness that breaks commands at random points: `python tests/faults.py TRIALS [FIRST_SEED]`.

A trial breaks a run, an export, a gc or a purge. Then every published version must be as it was, and the same command
must finish and give what it gives undisturbed. A point is any opening, renaming or removing of a file, or a commit.
"""

import hashlib
import itertools
import json
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path

import sqlalchemy
from helpers import Project, numbered

import calve
import calve.jobs.delivery.export
import calve.jobs.run
import calve.jobs.sources.placement
import calve.jobs.upkeep.gc
import calve.jobs.upkeep.purge
from calve.catalog.connection import connect

FAULTS = ("kill the driver", "kill a worker", "fill the disk", "truncate a file", "delete a file")
COMMANDS = {
    "run": lambda corpus, workers: corpus.run("job.yaml", workers=workers),
    "export": lambda corpus, workers: corpus.export("out", format="jsonl", readers=3, workers=workers),
    "gc": lambda corpus, _: corpus.gc(keep_versions=1, yes=True),
    "purge": lambda corpus, _: corpus.purge(where="n = 7", yes=True),
}
CASES = [(c, f) for f in FAULTS for c in COMMANDS if f != "kill a worker" or c in ("run", "export")]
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


def strike(fault, generator):
    if fault == "fill the disk":
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (generator.choice([0, 200, 3000, 9000]), resource.RLIM_INFINITY))
    elif fault != "kill a worker":
        os.kill(os.getpid(), signal.SIGKILL)


def hunt_worker(delay):
    """Kills one of this process's workers, some time after the first has started."""
    children, pause = Path(f"/proc/self/task/{os.getpid()}/children"), threading.Event().wait
    while not (found := children.read_text().split()):
        pause(0.01)
    pause(delay)
    os.kill(int(found[0]), signal.SIGKILL)


def break_command(project, command, fault, point, seed):
    generator = random.Random(seed)
    if fault == "kill a worker":
        threading.Thread(target=hunt_worker, args=[generator.uniform(0, 1.5)], daemon=True).start()
    return watched(
        project, command, 1 + (fault == "kill a worker"), lambda at: at == point and strike(fault, generator)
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
    def __init__(self, folder):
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

    def trial(self, seed):
        """What went wrong, or None."""
        project, generator, (command, fault) = self._project, random.Random(seed), CASES[seed % len(CASES)]
        if command not in self._expected:
            self._restore()
            points = forked(watched, project, command, 1, lambda _: None)
            self._expected[command] = points, forked(finish, project, command)
        points, expected = self._expected[command]
        assert "raised" not in expected, expected["raised"]
        self._restore()
        existing, point = set(project.folder.rglob("*")), generator.randrange(points)
        what = f"seed {seed}, {command}, {fault} at point {point} of {points}"
        if isinstance(outcome := forked(break_command, project, command, fault, point, seed), dict):
            return f"{what}: an unclear failure\n{outcome['raised']}"
        if fault.endswith("a file"):
            damage_unfinished(project, fault, existing, generator)
        # Each command changes the versions in one commit, so they are all as before it, or all as after.
        if (found := forked(versions, project)) not in (self._before, expected["versions"]):
            return f"{what}: the versions changed\n{found.get('raised', found)}"
        if (found := forked(finish, project, command)) != expected:
            return f"{what}: the rerun differs\n{found.get('raised', found)}"
        return None


def main(trials, first=0):
    calve.jobs.sources.placement.SMALLEST_SHARD = 6000
    with tempfile.TemporaryDirectory() as folder:
        harness, failures = Harness(Path(folder).resolve()), 0
        for problem in filter(None, map(harness.trial, range(first, first + trials))):
            print(problem, flush=True)
            failures += 1
    print(f"{trials - failures} of {trials} trials passed.")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

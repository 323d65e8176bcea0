"""A run keeps a record of where it stands in the warehouse, so that any machine can tell a live run from a dead one."""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from calve.catalog.errors import AuditError, StorageError
from calve.catalog.storage import StoredPath, json_files, json_path, read_json, remove, to_path, write_json
from calve.jobs.progress import Progress

HEARTBEAT_SECONDS = 1.0
# Long enough for two machines' clocks to disagree.
SILENCE_SECONDS = 60.0


@dataclass(frozen=True)
class RunStatus:
    """A run that has not finished. Its `state` is running, failed, interrupted or dead."""

    job: str
    branch: str
    """`main`, or the branch that it will move."""
    state: str
    host: str
    pid: int
    started_at: datetime
    updated_at: datetime
    stages: Sequence[str]
    stages_done: int = 0
    step: str = "starting"
    shards_done: int = 0
    shards: int = 0
    documents_per_second: float | None = None
    seconds_left: float | None = None
    """Of this step."""
    run_branch: str | None = None
    """The REF of the stages that it has committed."""
    error: str | None = None


@dataclass(frozen=True)
class Status:
    """A corpus's newest version, and its unfinished runs, the newest first."""

    corpus: str
    version: str | None
    runs: tuple[RunStatus, ...]


class Recorder(Progress):
    """Passes progress on, and keeps a `RunStatus` of it."""

    def __init__(self, shown: Progress, status: RunStatus) -> None:
        self.status, self._shown = status, shown
        self._began = self._advanced = time.monotonic()
        self._total = self._done = 0

    def begin(self, label: str, total: int) -> None:
        self._began, self._total, self._done = time.monotonic(), total, 0
        self.status = replace(self.status, step=label, shards_done=0, shards=0, documents_per_second=None)
        self._shown.begin(label, total)

    def advance(self, amount: int) -> None:
        self._advanced, self._done = time.monotonic(), self._done + amount
        self._shown.advance(amount)

    def count(self, shards_done: int, shards: int, documents: int) -> None:
        rate = documents / (time.monotonic() - self._began) if documents else None
        self.status = replace(self.status, shards_done=shards_done, shards=shards, documents_per_second=rate)

    def warn(self, message: str) -> None:
        self._shown.warn(message)

    def reached(self, stages_done: int, branch: str | None) -> None:
        self.status = replace(self.status, stages_done=stages_done, run_branch=branch)

    def save(self, path: StoredPath) -> None:
        status, done, left = self.status, self._done, None
        if done and status.state == "running":
            expected = (self._advanced - self._began) * self._total / done
            left = max(self._began + expected - time.monotonic(), 0.0)
        record = asdict(replace(status, seconds_left=left))
        times = {"started_at": status.started_at.timestamp(), "updated_at": time.time()}
        # A record that cannot be written must not end the run.
        with suppress(OSError, StorageError):
            write_json(path, {**record, **times, "pid_space": _pid_space()})


@contextmanager
def recording(work: StoredPath, shown: Progress, job: str, branch: str, stages: Sequence[str]) -> Iterator[Recorder]:
    """The record goes when the run succeeds. Otherwise it stays until the next run to the same branch."""
    for earlier, status in _records(work):
        if status.state != "running" and status.branch == branch:
            remove(earlier)
    now = datetime.now(UTC)
    recorder = Recorder(shown, RunStatus(job, branch, "running", socket.gethostname(), os.getpid(), now, now, stages))
    path, ended = json_path(work / "runs", uuid.uuid4().hex), threading.Event()

    def beat() -> None:
        recorder.save(path)
        while not ended.wait(HEARTBEAT_SECONDS):
            recorder.save(path)

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        try:
            yield recorder
        finally:
            ended.set()
            heart.join()
    except BaseException as error:
        if isinstance(error, Exception):
            recorder.status = replace(recorder.status, state="failed", error=_summary(error))
        else:
            recorder.status = replace(recorder.status, state="interrupted")
        recorder.save(path)
        raise
    remove(path)


def unfinished_runs(work: StoredPath) -> list[RunStatus]:
    """The newest first."""
    return sorted((status for _, status in _records(work)), key=lambda status: status.started_at, reverse=True)


def _summary(error: Exception) -> str:
    """First lines only: the rest may be rows of the corpus."""
    texts = error.problems if isinstance(error, AuditError) else [str(error) or type(error).__name__]
    return "\n".join(text.partition("\n")[0] for text in texts)


def _records(work: StoredPath) -> Iterator[tuple[StoredPath, RunStatus]]:
    for path in (to_path(entry.path) for entry in json_files(work / "runs")):
        record = read_json(path)
        try:
            is_here = record.pop("pid_space") == _pid_space()
            times = {key: datetime.fromtimestamp(record[key], UTC) for key in ("started_at", "updated_at")}
            status = RunStatus(**{**record, **times})
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            continue
        is_silent = time.time() - record["updated_at"] > SILENCE_SECONDS
        if status.state == "running" and (is_silent or (is_here and not _is_alive(status.pid))):
            status = replace(status, state="dead", seconds_left=None)
        yield path, status


def _pid_space() -> str:
    """Where a process id has its meaning. Containers may share a host name."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True

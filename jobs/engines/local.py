"""Places tasks on this machine's cores and GPUs.

`multiprocessing` is not used to start workers: it imports the caller's script again in each, which would run a
`corpus.run(...)` at the top of a script once more.
"""

import math
import os
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, Pipe, wait
from typing import cast

from calve.jobs.engines.capacity import Machine, fit
from calve.jobs.engines.protocol import (
    MODEL_RESTARTS,
    NO_TELEMETRY,
    ONE_THREAD,
    Allocation,
    Resources,
    Result,
    Task,
    WorkerDied,
)
from calve.jobs.engines.spread import available_cores, by_running_size
from calve.jobs.tasks.exchange import Ends, SendTask
from calve.jobs.tasks.on_disk import receive_from_folders, send_to_file, split_files
from calve.jobs.tasks.remote_call import Isolated, Outcome, RemoteCall, unpack
from calve.sql.duck import scratch_folder

_STDERR = 2
_SPLIT_BYTES = 128 << 20
"""DuckDB holds a row group for each part, which is all that it reads if the parts are many."""
WORTH_A_WORKER = 16 << 20


def workers_for(size: int) -> int:
    """For as much work as exporting `size` bytes. A small job is done before a worker would have started."""
    return min(available_cores(), 1 + size // WORTH_A_WORKER)


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES would name them. Asking torch would take seconds, and hold memory on one."""
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in chosen.split(",") if name and name != "-1"]
    return [str(number) for number in range(sum(line.startswith("GPU ") for line in listing.splitlines()))]


class LocalEngine:
    """Workers start when first needed and stay for the whole run. With one, calve's own tasks run in this process."""

    def __init__(self, workers: int | None = None) -> None:
        self.workers = workers or available_cores()
        self.places: set[str] = set()
        self._crew = _Crew([ONE_THREAD if self.workers > 1 else {}] * self.workers, restarts=0)
        self._model_crew = _Crew([], restarts=0)

    def close(self) -> None:
        self._crew.close()
        self._model_crew.close()

    def allocate(self, asked: Resources, *, uses_gpu: bool) -> Allocation:
        has_use = uses_gpu or asked.gpus
        machine = Machine(
            max(self.workers, min(asked.cpus or 1, available_cores())), len(visible_gpus()) if has_use else 0
        )
        return fit(asked, [machine], None, uses_gpu=uses_gpu, where="this machine")

    def map(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], allocation: Allocation | None = None
    ) -> Iterator[tuple[int, Result]]:
        self.places.update(["local"] if tasks else [])
        if allocation is not None:
            self._model_crew = _Crew(_environments(allocation), MODEL_RESTARTS)
            with closing(self._model_crew) as crew:
                yield from crew.map(function, tasks)
        elif self.workers == 1 and (not isinstance(function, Isolated) or _is_debugged()):
            yield from enumerate(map(function, tasks))
        else:
            yield from self._crew.map(function, tasks)

    def exchange(self, ends: Ends, tasks: Sequence[SendTask]) -> list[Outcome]:
        with scratch_folder(ends.route.folder.parent) as scratch:
            files = [scratch / f"sent-{number}.parquet" for number in range(len(tasks))]
            list(self.map(partial(send_to_file, ends), list(zip(tasks, files, strict=True))))
            groups = by_running_size({file: file.stat().st_size for file in files}, _SPLIT_BYTES)
            splits = [(group, scratch / f"split-{at}") for at, group in enumerate(groups)]
            list(self.map(split_files, splits))
            parts = [[folder / f"part={part}" for _, folder in splits] for part in range(ends.route.parts)]
            return [outcome for _, outcome in self.map(partial(receive_from_folders, ends), parts)]


def _is_debugged() -> bool:
    monitoring = getattr(sys, "monitoring", None)
    return bool(sys.gettrace() or (monitoring and monitoring.get_tool(monitoring.DEBUGGER_ID)))


def _environments(allocation: Allocation) -> list[Mapping[str, str]]:
    gpus, each = visible_gpus() if allocation.gpus else [], math.ceil(allocation.gpus)
    shares = (gpus[start : start + each] for start in range(0, len(gpus) - each + 1, each)) if each else [[]]
    names = [",".join(share) for share in shares]
    threads = dict.fromkeys(ONE_THREAD, str(math.ceil(allocation.cpus)))
    return [{**threads, "CUDA_VISIBLE_DEVICES": names[number % len(names)]} for number in range(allocation.workers)]


@dataclass(frozen=True)
class _Worker:
    process: subprocess.Popen[bytes]
    slot: int


class _Crew:
    """A process for each of `environments`."""

    def __init__(self, environments: Sequence[Mapping[str, str]], restarts: int) -> None:
        self._environments, self._restarts = environments, restarts
        self._workers: dict[Connection, _Worker] = {}

    def close(self) -> None:
        # Files appear whole or not at all, so there is nothing to wait for.
        for connection in list(self._workers):
            self._end(connection)

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[tuple[int, Result]]:
        while len(self._workers) < min(len(self._environments), len(tasks)):
            self._start(len(self._workers))
        call, deaths = RemoteCall.of(function), Counter[int]()
        waiting, idle = list(reversed(range(len(tasks)))), list(reversed(self._workers))
        busy: dict[Connection, int] = {}
        try:
            while waiting or busy:
                try:
                    while waiting and idle:
                        connection = idle.pop()
                        busy[connection] = waiting.pop()
                        connection.send((call, tasks[busy[connection]]))
                    connection = cast(Connection, wait(list(busy))[0])
                    outcome = connection.recv()
                except (EOFError, ConnectionError):
                    position, slot = busy.pop(connection), self._workers[connection].slot
                    status = self._end(connection, is_dying=True)
                    deaths[position] += 1
                    if deaths[position] > self._restarts:
                        raise _died(status) from None
                    waiting.append(position)
                    idle.append(self._start(slot))
                    continue
                idle.append(connection)
                yield busy.pop(connection), unpack(outcome)
        finally:
            if busy:  # Their answers would be taken for those of the next tasks.
                self.close()

    def _start(self, slot: int) -> Connection:
        ours, theirs = Pipe()
        command = [sys.executable, "-P", "-m", "calve.jobs.tasks.worker", str(theirs.fileno()), str(os.getpid())]
        own = self._environments[slot]
        environment = {**NO_TELEMETRY, **own, **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        environment |= {name: value for name, value in own.items() if name not in ONE_THREAD}
        with theirs:
            process = subprocess.Popen(
                command,
                stdin=None if len(self._environments) == 1 and os.isatty(0) else subprocess.DEVNULL,  # For pdb.
                stdout=_STDERR,
                pass_fds=[theirs.fileno()],
                env=environment,
                start_new_session=True,  # Its children can be killed as a group, and Ctrl-C is the driver's to handle.
            )
        self._workers[ours] = _Worker(process, slot)
        return ours

    def _end(self, connection: Connection, *, is_dying: bool = False) -> int:
        process = self._workers.pop(connection).process
        if not is_dying:
            process.kill()
        connection.close()
        status = process.wait()
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of dead processes.
            os.killpg(process.pid, signal.SIGKILL)
        return status


def _died(status: int) -> WorkerDied:
    if status == -signal.SIGKILL:
        return WorkerDied("a worker was killed. If memory ran out, use fewer --workers. Finished shards are kept.")
    how = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
    return WorkerDied(f"a worker {how} in the middle of a task. Finished shards are kept.")

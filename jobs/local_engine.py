"""Places tasks on this machine's cores.

`multiprocessing` is not used to start workers: it imports the caller's script again in each, which would run a
`corpus.run(...)` at the top of a script once more.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, Pipe, wait
from typing import Protocol, Self, TypeVar, cast

from calve.catalog.errors import CalveError

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_STDERR = 2


class WorkerDied(CalveError):
    pass


class Engine(Protocol):
    workers: int

    def map(self, function: Callable[[_Task], _Result], tasks: Sequence[_Task]) -> Iterator[tuple[int, _Result]]:
        """Each task's position and result, as they finish."""


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalEngine:
    """Workers start when first needed and stay for the whole run. With one worker, tasks run in this process."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._processes: dict[Connection, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Files appear whole or not at all, so there is nothing to wait for.
        for connection, process in self._processes.items():
            process.kill()
            process.wait()
            connection.close()

    def map(self, function: Callable[[_Task], _Result], tasks: Sequence[_Task]) -> Iterator[tuple[int, _Result]]:
        if self.workers == 1:
            yield from enumerate(map(function, tasks))
            return
        while len(self._processes) < min(self.workers, len(tasks)):
            self._start_worker()
        waiting = list(reversed(range(len(tasks))))
        idle = list(reversed(self._processes))
        busy: dict[Connection, int] = {}
        while waiting or busy:
            try:
                while waiting and idle:
                    connection = idle.pop()
                    busy[connection] = waiting.pop()
                    connection.send((function, tasks[busy[connection]]))
                connection = cast(Connection, wait(list(busy))[0])
                result, error = connection.recv()
            except (EOFError, ConnectionError):
                raise self._died(connection) from None
            if error is not None:
                raise error
            idle.append(connection)
            yield busy.pop(connection), result

    def _start_worker(self) -> None:
        ours, theirs = Pipe()
        command = [sys.executable, "-P", "-m", "calve.jobs.tasks.worker", str(theirs.fileno()), str(os.getpid())]
        environment = {**_ONE_THREAD, **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        with theirs:
            self._processes[ours] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=_STDERR, pass_fds=[theirs.fileno()], env=environment
            )

    def _died(self, connection: Connection) -> WorkerDied:
        status = self._processes[connection].wait()
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return WorkerDied(f"a worker {how}. If memory ran out, use fewer --workers. Finished shards are kept.")

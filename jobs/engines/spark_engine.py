"""Places tasks on Spark's executors: a partition is a task."""

import queue
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from calve.catalog.counting import amount
from calve.catalog.errors import UsageError
from calve.catalog.quoting import quoted
from calve.jobs.engines.protocol import Allocation, Pool, Resources, Result, Task, WorkerDied
from calve.jobs.engines.spark_session import SQL_SETTINGS, start_spark, summary
from calve.jobs.tasks.on_spark import Arrivals, run_partition
from calve.jobs.tasks.remote_call import RemoteCall, unpack
from calve.transforms.extras import require

_WAVE = 10_000
"""Tasks in one Spark job. The driver holds each until the job ends."""


class SparkEngine:
    """Uses the session that this process has, or else starts one."""

    def __init__(self, pool: Pool) -> None:
        active = require("pyspark.sql", extra="spark", purpose="Spark").SparkSession.getActiveSession()
        self._is_ours = active is None
        # A session of its own, so that a user's keeps its settings and its views.
        self.session = active.newSession() if active else start_spark(pool.address, pool.workers, pool.settings)
        for name, value in SQL_SETTINGS.items():
            self.session.conf.set(name, value)
        self.workers: int = pool.workers or self.session.sparkContext.defaultParallelism
        self.places: set[str] = set()

    def close(self) -> None:
        if self._is_ours:
            self.session.stop()

    def allocate(self, asked: Resources, *, uses_gpu: bool) -> Allocation:
        if asked.gpus or (asked.cpus or 1) > 1:
            raise UsageError("On Spark a task has one CPU and no GPU. Give the job a pool of Ray for this stage.")
        return Allocation(self.workers, 1, 0)

    def map(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], allocation: Allocation | None = None
    ) -> Iterator[tuple[int, Result]]:
        size = 1 if allocation and allocation.workers == 1 and self.workers > 1 else _WAVE
        for start in range(0, len(tasks), size):
            yield from self._wave(RemoteCall.of(function), list(enumerate(tasks[start : start + size], start)))

    def _wave(self, call: RemoteCall, tasks: Sequence[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        """A job's result comes only at its end, but an accumulator tells of each task as it finishes."""
        context, tag = self.session.sparkContext, uuid.uuid4().hex
        arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()
        finished = context.accumulator([], Arrivals(arrivals.put))
        partitions = context.parallelize(tasks, len(tasks))

        def run() -> None:
            try:
                context.addJobTag(tag)
                context.setInterruptOnCancel(True)
                partitions.foreachPartition(partial(run_partition, call, finished))
                arrivals.put(None)
            except BaseException as error:
                arrivals.put(error)

        threading.Thread(target=run, daemon=True).start()
        waiting = {position for position, _ in tasks}
        try:
            while (arrived := arrivals.get()) is not None:
                if isinstance(arrived, BaseException):
                    raise _died(arrived) from arrived
                position, outcome = arrived
                if position in waiting:  # Spark may run a task twice.
                    waiting.remove(position)
                    self.places.add("spark")
                    yield position, unpack(outcome)
        finally:
            if waiting:
                context.cancelJobsWithTag(tag)
        if waiting:
            raise WorkerDied(f"Spark lost the results of {amount(len(waiting), 'tasks')}. Finished work is kept.")

    @contextmanager
    def shuffling(self) -> Iterator[Any]:
        """The session, for jobs over the whole corpus."""
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException

        try:
            yield self.session
        except (PySparkException, Py4JError) as error:
            raise WorkerDied(f"Spark failed: {quoted(summary(error))}") from error
        self.places.add("spark")


def _died(error: BaseException) -> WorkerDied:
    return WorkerDied(
        f"Spark gave up on a task: {quoted(summary(error))} Every executor needs this version of calve, "
        "and the same paths. Finished work is kept."
    )

"""Places tasks on Spark's executors: a partition is a task. It uses only DataFrames, which Spark Connect has too."""

import pickle
import signal
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from calve.catalog.errors import UsageError
from calve.catalog.quoting import quoted
from calve.jobs.engines.protocol import Allocation, Pool, Resources, Result, Task, WorkerDied
from calve.jobs.engines.spark_frames import OUTCOMES, spark_schema, task_frame
from calve.jobs.engines.spark_session import SQL_SETTINGS, is_connect, start_spark, summary
from calve.jobs.tasks.exchange import PARCELS, Ends, SendTask
from calve.jobs.tasks.on_spark import receive_partition, run_partition, send_partition
from calve.jobs.tasks.remote_call import Outcome, RemoteCall, unpack
from calve.transforms.extras import require

_JOBS_AT_ONCE, _SMALLEST_JOB, _LARGEST_JOB = 32, 8, 200
_CORES = "SELECT max(part) + 1 FROM (SELECT spark_partition_id() AS part FROM range(100000))"
_BATCH_SETTINGS = {"spark.sql.execution.arrow.maxBytesPerBatch": "16m"}


class SparkEngine:
    """Uses the session that this process has, or else starts one."""

    def __init__(self, pool: Pool) -> None:
        active = require("pyspark.sql", extra="spark", purpose="Spark").SparkSession.getActiveSession()
        self._on_interrupt = signal.getsignal(signal.SIGINT)
        # A session of its own, so that a user's keeps its settings and its views.
        if active is None:
            self.session = start_spark(pool.address, pool.workers, pool.settings)
        else:
            self.session = active.cloneSession() if is_connect(active) else active.newSession()
        self._is_ours, self._limit = active is None, pool.workers
        self.places: set[str] = set()
        with self.shuffling():
            for name, value in (SQL_SETTINGS | _BATCH_SETTINGS).items():
                self.session.conf.set(name, value)
            # A range is cut into a partition for each core.
            self.workers: int = pool.workers or self.session.sql(_CORES).first()[0]
        self.places.clear()

    def close(self) -> None:
        if self._is_ours:
            self.session.stop()
            # Spark leaves its own handler of Ctrl-C behind, which fails once Spark has stopped.
            with suppress(ValueError, TypeError):  # In another thread than the main one, Spark set none.
                signal.signal(signal.SIGINT, self._on_interrupt)

    def allocate(self, asked: Resources, *, uses_gpu: bool) -> Allocation:
        if asked.gpus or (asked.cpus or 1) > 1:
            raise UsageError("On Spark a task has one CPU and no GPU. Give the job a pool of Ray for this stage.")
        return Allocation(min(asked.workers or self.workers, self.workers), 1, 0)

    def map(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], allocation: Allocation | None = None
    ) -> Iterator[tuple[int, Result]]:
        """A job's results come only at its end, so the tasks are shared among several jobs."""
        limit = allocation.workers if allocation and allocation.workers < self.workers else self._limit
        jobs = min(limit or _JOBS_AT_ONCE, _JOBS_AT_ONCE)
        size = min(max(_SMALLEST_JOB, -(-len(tasks) // jobs)), limit // jobs if limit else _LARGEST_JOB)
        call = RemoteCall.of(function)

        def frame(start: int) -> Any:
            own = tasks[start : start + size]
            positions = self.session.range(start, start + len(own), 1, len(own))
            return positions.mapInArrow(partial(run_partition, call, dict(enumerate(own, start))), OUTCOMES)

        for position, outcome in self._outcomes([partial(frame, start) for start in range(0, len(tasks), size)], jobs):
            yield position, unpack(outcome)

    def exchange(self, ends: Ends, tasks: Sequence[SendTask]) -> list[Outcome]:
        def frame() -> Any:
            parcels = task_frame(self.session, tasks).mapInArrow(partial(send_partition, ends), spark_schema(PARCELS))
            parts = parcels.repartitionById(ends.route.parts, "part")
            return parts.mapInArrow(partial(receive_partition, ends), OUTCOMES)

        return [outcome for _, outcome in self._outcomes([frame], 1)]

    def _outcomes(self, frames: Sequence[Callable[[], Any]], at_once: int) -> Iterator[tuple[int, Outcome]]:
        tag, threads = f"calve-{uuid.uuid4().hex}", ThreadPoolExecutor(at_once)

        def collect(frame: Callable[[], Any]) -> list[Any]:
            self.session.addTag(tag)  # For this thread.
            return list(frame().collect())

        jobs = [threads.submit(collect, frame) for frame in frames]
        try:
            for job in as_completed(jobs):
                with self.shuffling(" Every executor needs this version of calve, and the same paths."):
                    rows = job.result()
                yield from (pickle.loads(outcome) for (outcome,) in rows)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            while running := [job for job in jobs if not job.done()]:  # One may not have reached Spark yet.
                with suppress(Exception):
                    self.session.interruptTag(tag)
                wait(running, 0.5)

    @contextmanager
    def shuffling(self, advice: str = "") -> Iterator[Any]:
        """The session, with Spark's errors turned into calve's."""
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException

        try:
            yield self.session
        except (PySparkException, Py4JError) as error:
            raise WorkerDied(f"Spark gave up: {quoted(summary(error))}{advice} Finished work is kept.") from error
        self.places.add("spark")

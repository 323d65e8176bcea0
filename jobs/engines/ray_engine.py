"""Places tasks on a Ray cluster, through Ray Data: a row of a dataset is a task, and a model lives in an actor."""

import logging
import os
import pickle
import queue
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from dataclasses import replace
from typing import Any
from unittest import mock

import pyarrow as pa

from calve.catalog.errors import CalveError, UsageError
from calve.jobs.engines.capacity import Machine, fit
from calve.jobs.engines.protocol import (
    MODEL_RESTARTS,
    NO_TELEMETRY,
    Allocation,
    Pool,
    Resources,
    Result,
    Task,
    WorkerDied,
)
from calve.jobs.tasks.exchange import Ends, SendTask
from calve.jobs.tasks.on_ray import Actor, receive_block, run_block, send_block
from calve.jobs.tasks.remote_call import Outcome, RemoteCall, unpack
from calve.transforms.api.exchange import PART_BYTES
from calve.transforms.extras import require

_WAVE = 10_000
"""Tasks in one dataset. Each is an object that the driver owns."""
_RETRIES = 3
_PATIENCE_SECONDS = 120
KEEP_IDLE_WORKERS = "RAY_idle_worker_killing_time_threshold_ms", "60000"
"""A shuffle's tasks get processes of their own, and Ray would end the others after a second."""


class RayEngine:
    """Joins the Ray that this process is connected to, or the one at an address, or else starts one."""

    def __init__(self, pool: Pool) -> None:
        os.environ.update(NO_TELEMETRY)
        # Ray would start every worker through `uv run` too.
        os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
        # Or a thread that outlives a run would start another Ray.
        os.environ.setdefault("RAY_ENABLE_AUTO_CONNECT", "0")
        self._address = pool.address or os.environ.get("RAY_ADDRESS") or "local"
        if _is_loopback_only(self._address):
            # Despite its name, this is what keeps a Ray on any system on loopback.
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        self._pool, self._ray = pool, require("ray", extra="ray", purpose="The Ray engine")
        require("ray.data", extra="ray", purpose="The Ray engine")
        self._is_ours, self._log = not self._ray.is_initialized(), logging.getLogger("ray.data")
        self._log_level = self._log.level
        if self._is_ours:
            self._connect()
        self._log.setLevel(logging.CRITICAL)  # It would tell of every dataset, and quote a failed task.
        self.places: set[str] = set()
        try:
            cores = self.allocate(Resources(gpus=0), uses_gpu=False)
        except BaseException:
            self.close()
            raise
        self.workers = cores.workers

    def _connect(self) -> None:
        address = self._address
        options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        if address == "local":
            options |= {"include_dashboard": False, "labels": dict(self._pool.labels)}
            # A node that finds TPUs asks Google's metadata address about them.
            options |= {"num_cpus": self._pool.workers, "resources": {"TPU": 0}}
            os.environ.setdefault(*KEEP_IDLE_WORKERS)
        try:
            with redirect_stdout(sys.stderr), without_api_server():
                self._ray.init(address, **options)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise CalveError(f"Cannot reach Ray at {address}: {error}") from None

    def close(self) -> None:
        self._log.setLevel(self._log_level)
        if self._is_ours:
            self._ray.shutdown()

    def allocate(self, asked: Resources, *, uses_gpu: bool) -> Allocation:
        try:
            granted = self._fit(asked, uses_gpu=uses_gpu)
        except UsageError:
            if not self._pool.wait:
                raise
            granted = Allocation(1, asked.cpus or 1, asked.gpus or 0)
        # A cluster that can grow is asked for all that is wanted, which is what makes it grow.
        return (
            replace(granted, workers=asked.workers or self._pool.workers or granted.workers)
            if self._pool.wait
            else granted
        )

    def _fit(self, asked: Resources, *, uses_gpu: bool) -> Allocation:
        labels = self._pool.labels
        machines = [
            Machine(node["Resources"].get("CPU", 0), node["Resources"].get("GPU", 0))
            for node in self._ray.nodes()
            if node["Alive"] and labels.items() <= node["Labels"].items()
        ]
        chosen = ", ".join(f"{key}={value}" for key, value in labels.items())
        where = f"the part of the Ray cluster with {chosen}" if labels else "the Ray cluster"
        return fit(asked, machines, self._pool.workers, uses_gpu=uses_gpu, where=where)

    def map(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], allocation: Allocation | None = None
    ) -> Iterator[tuple[int, Result]]:
        for start in range(0, len(tasks), _WAVE):
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                dataset = self._dataset(RemoteCall.of(function), tasks[start : start + _WAVE], allocation)
            needs = Resources(allocation.cpus, allocation.gpus) if allocation else Resources(gpus=0)
            for position, outcome in self._watched(dataset, needs):
                yield start + position, unpack(outcome)

    def exchange(self, ends: Ends, tasks: Sequence[SendTask]) -> list[Outcome]:
        each = {"batch_format": "pyarrow", "num_cpus": 1, "max_retries": _RETRIES}
        senders, receivers = self._at_once(len(tasks)), self._at_once(ends.route.parts)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            parcels = self._rows(tasks).map_batches(send_block, fn_args=[ends], batch_size=1, compute=senders, **each)
            # A block for each part. `groupby` would hash the parts, and give some tasks several.
            parts = parcels.sort("part", boundaries=list(range(1, ends.route.parts)))
            dataset = parts.map_batches(receive_block, fn_args=[ends], batch_size=None, compute=receivers, **each)
        return [outcome for _, outcome in self._watched(dataset, Resources(gpus=0))]

    def _at_once(self, tasks: int) -> Any:
        """Ray warns of a limit that is above the number of tasks."""
        return self._ray.data.TaskPoolStrategy(size=self._pool.workers and min(self._pool.workers, tasks))

    def _rows(self, tasks: Sequence[Any]) -> Any:
        """A dataset with a block for each task."""
        rows = self._ray.data.from_arrow([pa.table({"task": [pickle.dumps(each)]}) for each in enumerate(tasks)])
        context = rows.context  # A copy, so the user's own datasets keep their settings.
        context.enable_progress_bars = context.enable_rich_progress_bars = context.print_on_execution_start = False
        context.execution_options.label_selector = dict(self._pool.labels) or None
        # Through the object store, whose lost blocks Ray makes again. It does not do that for a shuffle on disk.
        context.use_disk_based_hash_shuffle = False
        context.target_max_block_size = None  # A part must stay whole.
        context.shuffle_input_batch_bytes, context.shuffle_compression = PART_BYTES, "none"
        return rows

    def _dataset(self, call: RemoteCall, tasks: Sequence[Any], allocation: Allocation | None) -> Any:
        data, rows, shared = self._ray.data, self._rows(tasks), {"batch_size": 1, "batch_format": "pyarrow"}
        if allocation is None:
            pool = self._at_once(len(tasks))
            return rows.map_batches(run_block, fn_args=[call], compute=pool, num_cpus=1, max_retries=_RETRIES, **shared)
        # From one actor up, so that work begins while nodes are still coming, and goes on when some are gone.
        most = min(allocation.workers, len(tasks))
        actors = data.ActorPoolStrategy(min_size=1, initial_size=most, max_size=most, max_tasks_in_flight_per_actor=1)
        return rows.map_batches(
            Actor,
            fn_constructor_args=[call],
            compute=actors,
            num_cpus=allocation.cpus,
            num_gpus=allocation.gpus,
            max_restarts=-1,
            max_task_retries=MODEL_RESTARTS,
            **shared,
        )

    def _watched(self, dataset: Any, needs: Resources) -> Iterator[tuple[int, Outcome]]:
        """The dataset's rows. Ray would wait for ever for a node that is gone, so this gives up."""
        arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()
        abandoned = threading.Event()

        def drain() -> None:
            try:
                for block in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                    arrivals.put(block)
                    if abandoned.is_set():
                        return
                arrivals.put(None)
            except BaseException as error:
                arrivals.put(error)

        threading.Thread(target=drain, daemon=True).start()
        patience, fitted = self._pool.wait or _PATIENCE_SECONDS, time.monotonic()
        try:
            while True:
                try:
                    block = arrivals.get(timeout=5)
                except queue.Empty:
                    fitted = self._check_nodes(needs, fitted, patience)
                    continue
                if block is None:
                    return
                if isinstance(block, BaseException):
                    raise _died(block) from block
                fitted = time.monotonic()
                for position, place, outcome in map(pickle.loads, block["outcome"].to_pylist() if len(block) else ()):
                    self.places.add(place)
                    yield position, outcome
        finally:
            abandoned.set()

    def _check_nodes(self, needs: Resources, fitted: float, patience: float) -> float:
        """When a node last had what the work needs."""
        try:
            self._fit(needs, uses_gpu=False)
        except UsageError as error:
            if time.monotonic() - fitted < patience:
                return fitted
            raise WorkerDied(f"no node has come in {patience:g} seconds. {error} Finished work is kept.") from None
        return time.monotonic()


def without_api_server() -> AbstractContextManager[object]:
    """A head that starts in this block lacks the process that asks the clouds' metadata addresses where it runs.

    Ray has no option for that. It goes on in the same way when the process fails to start.
    """
    return mock.patch("ray._private.services.start_api_server", return_value=(None, None))


def _is_loopback_only(address: str) -> bool:
    """Also sees that a head is there, since Ray would wait for one for many minutes."""
    if address.startswith("ray://"):
        raise UsageError("Ray Data does not work over ray://. Run calve on a node, with the head's HOST:PORT.")
    host, _, port = address.rpartition(":")
    if address in ("local", "auto"):
        return address == "local"
    if not port.isdigit() or int(port) > 65535:
        raise UsageError(f"Ray's address is HOST:PORT, auto or local, and not '{address}'.")
    if not _answers(host.strip("[]"), int(port)):
        raise CalveError(f"No Ray answers at {address}. Start one with `ray start --head`, or leave the address out.")
    # A head that listens on all interfaces answers on every loopback address.
    return host in ("127.0.0.1", "localhost") and not _answers("127.0.0.2", int(port))


def _answers(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=10).close()
    except OSError:
        return False
    return True


def _died(error: BaseException) -> WorkerDied:
    lines = str(error).strip().splitlines() or [""]
    what = next((line for line in lines if "ModuleNotFoundError" in line), lines[0])
    return WorkerDied(
        f"Ray gave up on a task ({type(error).__name__}: {what}). Every node needs this version of calve, and the "
        "same paths. Finished work is kept."
    )

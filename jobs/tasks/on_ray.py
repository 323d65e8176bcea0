"""What Ray's workers run. A block is a pickled task, and comes back as its pickled outcome."""

import pickle
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from calve.jobs.tasks.exchange import PARCELS, Ends
from calve.jobs.tasks.remote_call import Outcome, RemoteCall
from calve.jobs.tasks.worker import take_children_along


def run_block(block: pa.Table, call: RemoteCall) -> pa.Table:
    return _outcomes((position, call(task)) for position, task in _tasks(block))


def send_block(block: pa.Table, ends: Ends) -> pa.Table:
    return pa.Table.from_batches([parcels for _, task in _tasks(block) for parcels in ends.send(task)], PARCELS)


def receive_block(block: pa.Table, ends: Ends) -> pa.Table:
    return _outcomes([(block["part"][0].as_py(), ends.receive(block.to_batches()))])


def _tasks(block: pa.Table) -> Iterable[tuple[int, Any]]:
    return map(pickle.loads, block["task"].to_pylist())


def _outcomes(outcomes: Iterable[tuple[int, Outcome]]) -> pa.Table:
    import ray

    labels = ray.get_runtime_context().get_node_labels()
    own = ", ".join(f"{key}={value}" for key, value in sorted(labels.items()) if not key.startswith("ray.io/"))
    place = f"ray ({own})" if own else "ray"
    return pa.table({"outcome": [pickle.dumps((position, place, outcome)) for position, outcome in outcomes]})


class Actor:
    """Its process lasts for the stage, and so does the model that its first task loads."""

    def __init__(self, call: RemoteCall) -> None:
        self._call = call
        take_children_along()

    def __call__(self, block: pa.Table) -> pa.Table:
        return run_block(block, self._call)

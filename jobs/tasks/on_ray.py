"""What Ray's workers run. A block is a pickled task, and comes back as its pickled outcome."""

import pickle

import pyarrow as pa

from calve.jobs.tasks.remote_call import RemoteCall
from calve.jobs.tasks.worker import take_children_along


def run_block(block: pa.Table, call: RemoteCall) -> pa.Table:
    import ray

    labels = ray.get_runtime_context().get_node_labels()
    own = ", ".join(f"{key}={value}" for key, value in sorted(labels.items()) if not key.startswith("ray.io/"))
    place = f"ray ({own})" if own else "ray"
    tasks = map(pickle.loads, block["task"].to_pylist())
    return pa.table({"outcome": [pickle.dumps((position, place, call(task))) for position, task in tasks]})


class Actor:
    """Its process lasts for the stage, and so does the model that its first task loads."""

    def __init__(self, call: RemoteCall) -> None:
        self._call = call
        take_children_along()

    def __call__(self, block: pa.Table) -> pa.Table:
        return run_block(block, self._call)

import threading

import pytest

from calve import UsageError
from calve.jobs.engines.capacity import Machine, fit
from calve.jobs.engines.protocol import Allocation, Resources
from calve.transforms.models.batching import BatchLimits, Failure, in_batches, prepared_ahead

WINDOWS = [[number] * length for number, length in enumerate([3, 50, 7, 20, 20, 4, 49, 200, 5])]


def run(forward, limits):
    return {at: result for batch in in_batches(WINDOWS, forward, limits) for at, result in batch}


def test_batches_are_sorted_by_length_and_bounded():
    shapes = []
    run(lambda batch: shapes.append([len(each) for each in batch]) or batch, BatchLimits(100, 3))
    assert shapes == [[200], [50, 49], [20, 20, 7], [5, 4, 3]]


def test_running_out_of_memory_halves_the_batch_for_good():
    def forward(batch):
        if len(batch) * len(batch[0]) > 210:
            raise RuntimeError("CUDA out of memory.")
        return [each[0] for each in batch]

    limits = BatchLimits(1000, 99)
    assert run(forward, limits) == {number: number for number in range(9)}
    assert limits.tokens == 200


def test_a_failure_is_traced_to_its_document():
    found = run(lambda batch: [1 // (each[0] - 3) for each in batch], BatchLimits(1000, 99))
    assert [number for number, result in found.items() if isinstance(result, Failure)] == [3]


def test_the_next_group_is_prepared_while_this_one_is_used():
    second = threading.Event()
    groups = prepared_ahead(range(8), lambda group: (group[0] and second.set()) or group, lambda item: 1, 128)
    assert next(groups) == [0, 1] and second.wait(10)
    assert list(groups) == [[2, 3, 4, 5], [6, 7]]


def test_a_group_ends_with_the_item_that_fills_it():
    assert list(prepared_ahead([640, 9, 9, 900, 9], list, int, 640)) == [[640], [9, 9, 900], [9]]


@pytest.mark.parametrize(
    ("asked", "uses_gpu", "granted"),
    [
        (Resources(), True, Allocation(2, 1, 1)),
        (Resources(), False, Allocation(12, 1, 0)),
        (Resources(gpus=0.3), True, Allocation(6, 1, 0.3)),
        (Resources(gpus=2, cpus=4), True, Allocation(1, 4, 2)),
        (Resources(gpus=0, cpus=3, workers=2), True, Allocation(2, 3, 0)),
    ],
)
def test_workers_are_fitted_to_machines(asked, uses_gpu, granted):
    assert fit(asked, [Machine(4, 0), Machine(8, 2)], None, uses_gpu=uses_gpu, where="") == granted


def test_a_worker_cannot_span_machines():
    with pytest.raises(UsageError, match="4 GPUs, but it has 8 CPUs and 2 GPUs on its largest node"):
        fit(Resources(gpus=4), [Machine(8, 2), Machine(8, 2)], None, uses_gpu=True, where="it")

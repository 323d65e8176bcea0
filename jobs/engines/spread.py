"""Work on very many small things, such as files to list or to hash, in a few large portions."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, groupby
from typing import Any

from calve.jobs.engines.protocol import Engine, Result, Task

Spread = Callable[[Callable[[Sequence[Any]], list[Any]], Sequence[Any]], list[Any]]
"""Calls a function on portions of some items, and joins its results in their order."""


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def by_running_size(sizes: Mapping[Task, int], limit: int) -> list[list[Task]]:
    """Groups of about `limit`, in order. Each thing is in the group where it starts."""
    starts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
    return [list(group) for _, group in groupby(sizes, lambda each: starts[each] // limit)]


def portions(items: Sequence[Any], count: int) -> list[Sequence[Any]]:
    step = max(1, -(-len(items) // count))
    return [items[at : at + step] for at in range(0, len(items), step)]


def in_order(engine: Engine, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    found = dict(engine.map(function, tasks))
    if len(found) != len(tasks):  # A shard that nobody looked at would keep its text, or pass an audit.
        raise RuntimeError(f"the engine ran {len(found)} of {len(tasks)} tasks")
    return [found[position] for position in sorted(found)]


def in_threads(function: Callable[[Sequence[Any]], list[Any]], items: Sequence[Any]) -> list[Any]:
    pool = ThreadPoolExecutor(threads := available_cores())
    try:
        return [result for results in pool.map(function, portions(items, 64 * threads)) for result in results]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

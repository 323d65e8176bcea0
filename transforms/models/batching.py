"""Feeds a model batches of sequences of like length, and finds out which one is at fault when a batch fails."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from calve.transforms.api.models import ModelBroken, describe_error

_In = TypeVar("_In")
_Out = TypeVar("_Out")
Window = npt.NDArray[np.int32]
"""The tokens that a model reads at once."""


@dataclass(frozen=True)
class Failure:
    message: str


@dataclass
class BatchLimits:
    tokens: int
    """Padding included. It shrinks for good when memory runs out."""
    size: int


def prepared_ahead(
    items: Iterable[_In], prepare: Callable[[list[_In]], _Out], size_of: Callable[[_In], int], most: int
) -> Iterator[_Out]:
    """Reads and prepares the next group while the caller works on this one. Groups grow, so the first is soon there."""
    stream, size = iter(items), max(1, most // 64)

    def following(room: int) -> _Out | None:
        group = []
        for item in stream:
            group.append(item)
            if (room := room - size_of(item)) <= 0:
                break
        return prepare(group) if group else None

    with ThreadPoolExecutor(1) as helper:
        coming = helper.submit(following, size)
        while (group := coming.result()) is not None:
            size = min(2 * size, most)
            coming = helper.submit(following, size)
            yield group


def in_batches(
    windows: Sequence[Window], forward: Callable[[Sequence[Window]], Sequence[Any]], limits: BatchLimits
) -> Iterator[list[tuple[int, Any]]]:
    """Each window's position with its result or `Failure`. The longest go first, so a lack of memory shows at once."""
    waiting = sorted(range(len(windows)), key=lambda at: -len(windows[at]))
    start = 0
    while start < len(waiting):
        count = max(1, min(limits.size, limits.tokens // len(windows[waiting[start]])))
        picked = waiting[start : start + count]
        yield list(zip(picked, _attempt([windows[at] for at in picked], forward, limits), strict=True))
        start += count


def _attempt(
    batch: Sequence[Window], forward: Callable[[Sequence[Window]], Sequence[Any]], limits: BatchLimits
) -> list[Any]:
    try:
        return list(forward(batch))
    except Exception as error:
        # Only a description outlives this block: the traceback holds the tensors that filled the memory.
        message = describe_error(error)
    if _is_out_of_memory(message):
        limits.tokens = max(1, min(limits.tokens, len(batch) * len(batch[0]) // 2)) if len(batch) > 1 else limits.tokens
    elif "CUDA error" in message:
        raise ModelBroken(message)
    if len(batch) == 1:
        return [Failure(message)]
    middle = len(batch) // 2
    return _attempt(batch[:middle], forward, limits) + _attempt(batch[middle:], forward, limits)


def _is_out_of_memory(message: str) -> bool:
    return any(sign in message for sign in ("MemoryError", "out of memory", "can't allocate memory"))

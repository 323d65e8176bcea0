"""Feeds a model batches of sequences of like length, and finds out which one is at fault when a batch fails."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from calve.transforms.models.contract import ModelBroken, describe_error

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_FIRST_GROUP = 32


@dataclass(frozen=True)
class Window:
    document: int
    place: int
    tokens: Sequence[int]


@dataclass(frozen=True)
class Failure:
    message: str


@dataclass
class Limits:
    tokens: int
    """Padding included. It shrinks for good when memory runs out."""
    size: int


def prepared_ahead(items: Iterable[_In], prepare: Callable[[list[_In]], _Out], most: int) -> Iterator[_Out]:
    """Reads and prepares the next group while the caller works on this one. Groups grow, so the first is soon there."""
    stream, size = iter(items), min(_FIRST_GROUP, most)

    def following(count: int) -> _Out | None:
        group = list(itertools.islice(stream, count))
        return prepare(group) if group else None

    with ThreadPoolExecutor(1) as helper:
        coming = helper.submit(following, size)
        while (group := coming.result()) is not None:
            size = min(4 * size, most)
            coming = helper.submit(following, size)
            yield group


def in_batches(
    windows: Iterable[Window], forward: Callable[[Sequence[Window]], Sequence[Any]], limits: Limits
) -> Iterator[list[tuple[Window, Any]]]:
    """Each window with its result or its `Failure`. The longest go first, so a lack of memory shows at once."""
    waiting = sorted(windows, key=lambda window: -len(window.tokens))
    start = 0
    while start < len(waiting):
        count = max(1, min(limits.size, limits.tokens // len(waiting[start].tokens)))
        yield _attempt(waiting[start : start + count], forward, limits)
        start += count


def _attempt(
    batch: Sequence[Window], forward: Callable[[Sequence[Window]], Sequence[Any]], limits: Limits
) -> list[tuple[Window, Any]]:
    try:
        return list(zip(batch, forward(batch), strict=True))
    except Exception as error:
        # Only a description outlives this block: the traceback holds the tensors that filled the memory.
        message = describe_error(error)
    if _is_out_of_memory(message):
        limits.tokens = (
            max(1, min(limits.tokens, len(batch) * len(batch[0].tokens) // 2)) if len(batch) > 1 else limits.tokens
        )
    elif "CUDA error" in message:
        raise ModelBroken(message)
    if len(batch) == 1:
        return [(batch[0], Failure(message))]
    middle = len(batch) // 2
    return _attempt(batch[:middle], forward, limits) + _attempt(batch[middle:], forward, limits)


def _is_out_of_memory(message: str) -> bool:
    return any(sign in message for sign in ("MemoryError", "out of memory", "can't allocate memory"))

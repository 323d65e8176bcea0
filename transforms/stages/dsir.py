"""Weighs each document by how like a target its words are."""

from typing import Annotated

from annotated_types import Interval

from calve.transforms.selection.importance import Importance

VERSION = 1


def dsir(
    *,
    target: str,
    buckets: Annotated[int, Interval(ge=2, le=2**24)] = 10_000,
    min_words: Annotated[int, Interval(ge=0)] = 100,
) -> Importance:
    return Importance(target, buckets, min_words)

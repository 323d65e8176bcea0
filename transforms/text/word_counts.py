"""Counts the phrases of lists in texts, reading each list once in a process."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from calve.catalog.errors import UsageError
from calve.transforms.text.measures import Entries, entries_of, stamp

if TYPE_CHECKING:
    from calve.transforms.kernels.phrases import Lexicon, Matches

MOST_LISTS = 64
_KEPT = 8
_lexicons: dict[Any, "Lexicon"] = {}


def check_lists(lists: Iterable[Entries]) -> None:
    sources = list(lists)
    if not 1 <= len(sources) <= MOST_LISTS:
        raise UsageError(f"Give from 1 to {MOST_LISTS} lists, such as: lists: {{rude: rude.txt, pets: [cat, dog]}}")
    for source in sources:
        if not sum(map(len, entries_of(source))) and source:
            raise UsageError(f"The list {source} is empty.")


def count_lists(texts: pa.ChunkedArray, lists: Iterable[Entries]) -> "Matches":
    from calve.transforms.kernels.phrases import count_phrases, lexicon

    sources = list(lists)
    key = tuple(map(stamp, sources))
    if key not in _lexicons:
        if len(_lexicons) >= _KEPT:
            _lexicons.clear()
        _lexicons[key] = lexicon([[x for some in entries_of(source) for x in some.to_pylist()] for source in sources])
    return count_phrases(texts, _lexicons[key])

"""How alike two texts are, given the distance between the means of their sentences' embeddings.

A mean hides differences in two ways. Wording that both texts have adds the same to both, so where only a share s of
each is its own, they are s times as far apart as those parts alone would be. And the differences of n passages partly
cancel, by the square root of n. Undoing both gives the cosine of one passage of what the texts do not share.
"""

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Words = npt.NDArray[np.uint64]
_PHRASE, _BOILERPLATE = 4, 32
"""The words in a row that count as shared: in general, and in an edited copy, whose phrases are all the original's."""
_PASSAGE = 100
_EDITED_COPY = {1: 0.75, 3: 0.15}
"""The least Jaccard similarity of words, and of runs of three. Two tables or logs can have the same words alone."""
LEAST_WORDS, _LEAST_CHANGES = 32, 8
"""A sentence or two embed much like their opposite or their converse, and a few changed words may be the point."""


def similarity(one: str, other: str, cosine: float) -> float | None:
    """At most the `cosine`. None if the texts differ in too little for an embedding to judge."""
    texts = _words(one, other)
    own, changes = _unshared(*texts, _BOILERPLATE), _unshared(*texts, _PHRASE)
    is_edited = _share_their_wording(own)
    own = own if is_edited else changes
    if min(map(len, own)) < LEAST_WORDS or sum(map(len, changes)) < _LEAST_CHANGES:
        return None
    whole, rest = (sum(map(len, each)) / 2 for each in (texts, own))
    passage = rest if is_edited else min(rest, _PASSAGE)
    return 1 - (1 - cosine) * whole**2 / (rest * passage)


def is_edited_copy(one: str, other: str) -> bool:
    return _share_their_wording(_unshared(*_words(one, other), _BOILERPLATE))


def _share_their_wording(own: tuple[Words, Words]) -> bool:
    return all(_jaccard(*(_runs(each, n) for each in own)) >= least for n, least in _EDITED_COPY.items())


def _words(one: str, other: str) -> tuple[Words, Words]:
    from calve.transforms.kernels.words import words_of

    words, ends = words_of(pa.array([one, other], pa.large_string()))
    return words[: ends[1]], words[ends[1] : ends[2]]


def _runs(words: Words, length: int) -> Words:
    from calve.transforms.kernels.shingles import shingles_in_order

    return np.asarray(shingles_in_order(words, length))


def _unshared(one: Words, other: Words, length: int) -> tuple[Words, Words]:
    """Each text without the opening and the ending that they share, and without any shared run of `length` words."""
    most = min(len(one), len(other))
    opening, ending = (int(np.cumprod(one[::way][:most] == other[::way][:most]).sum()) for way in (1, -1))

    def without(words: Words, is_shared: npt.NDArray[np.bool_]) -> Words:
        starts, edges = np.flatnonzero(is_shared), np.zeros(len(words) + 1, np.int64)
        edges[starts] += 1
        edges[starts + length] -= 1
        middle = slice(opening, len(words) - ending)
        return np.compress(np.cumsum(edges)[middle] == 0, words[middle])

    here, there = _runs(one, length), _runs(other, length)
    return without(one, np.isin(here, there)), without(other, np.isin(there, here))


def _jaccard(one: Words, other: Words) -> float:
    return len(np.intersect1d(one, other)) / max(1, len(np.union1d(one, other)))

"""Finds the texts that have much of some others' wording, whatever has been put between their lines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from calve.transforms.dedup.fingerprints import Array, word_runs

_WORDS = 4
"""So few that most runs lie within one line."""
_LEAST_RUNS = 8


@dataclass(frozen=True)
class Runs:
    """Hashes of runs of words. Unlike a fingerprint, they would give the text away, so they are never stored."""

    hashes: Array
    owners: Array
    """A run counts only for the first text that has it, or a template's would each be counted very many times."""


def runs_of(texts: Sequence[str]) -> Runs:
    runs, ends = word_runs(pa.array(texts, pa.large_string()), _WORDS)
    hashes, firsts = np.unique(runs, return_index=True)
    return Runs(hashes, np.searchsorted(ends, firsts, "right") - 1)


def sharing(texts: pa.Array | pa.ChunkedArray, known: Runs) -> list[int]:
    """The places of the texts that have half of a known text's runs, or consist of them by half."""
    if not len(known.hashes):
        return []
    runs, ends = word_runs(texts, _WORDS)
    places = np.searchsorted(known.hashes, runs).clip(max=len(known.hashes) - 1)
    hits = np.flatnonzero(known.hashes[places] == runs)
    rows, places = np.unique([np.searchsorted(ends, hits, "right") - 1, places[hits]], axis=1)
    (rows, owners), counts = np.unique([rows, known.owners[places]], axis=1, return_counts=True)
    shorter = np.minimum(np.bincount(known.owners)[owners], np.diff(ends)[rows])
    return list(np.unique(rows[(counts >= _LEAST_RUNS) & (2 * counts >= shorter)]).tolist())

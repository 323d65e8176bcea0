"""Document ids. They are stored and delivered, so this recipe must never change."""

import hashlib
import uuid
from collections.abc import Sequence

import numpy as np

NAMESPACE = uuid.UUID("6f0c1d3e-5b8a-5c47-9d21-ca17e0000001")


class FileIds:
    """Gives out the ids of one file's documents, in the order of the file.

    An id is the UUIDv5 of source, file, text hash and occurrence of that hash, joined by NULs.
    """

    def __init__(self, source: str, file: str) -> None:
        self._prefix = NAMESPACE.bytes + f"{source}\0{file}\0".encode()
        # Sorted runs of the hashes so far take 16 bytes a record, where a dict would take over 100.
        self._runs: list[np.ndarray[tuple[int], np.dtype[np.bytes_]]] = []

    def assign(self, content_ids: Sequence[str]) -> list[str]:
        keys = np.array([bytes.fromhex(content_id[:32]) for content_id in content_ids], "S16")
        order = np.argsort(keys, kind="stable")
        run = keys[order]
        earlier = np.arange(len(run)) - np.searchsorted(run, run)
        for other in self._runs:
            earlier += np.searchsorted(other, run, "right") - np.searchsorted(other, run)
        occurrences = np.empty(len(run), np.int64)
        occurrences[order] = earlier
        while self._runs and len(self._runs[-1]) <= len(run):
            run = np.sort(np.concatenate([self._runs.pop(), run]), kind="stable")
        self._runs.append(run)
        return [self._uuid5(f"{key}\0{n}") for key, n in zip(content_ids, occurrences.tolist(), strict=True)]

    def _uuid5(self, name: str) -> str:
        # The same as uuid.uuid5, at a third of the cost.
        digits = hashlib.sha1(self._prefix + name.encode(), usedforsecurity=False).hexdigest()
        variant = "89ab"[int(digits[16], 16) & 3]
        return f"{digits[:8]}-{digits[8:12]}-5{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:32]}"

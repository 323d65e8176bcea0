"""Document ids. They are stored and delivered, so this recipe must never change."""

import hashlib
import uuid
from collections.abc import Sequence

import numpy as np

NAMESPACE = uuid.UUID("6f0c1d3e-5b8a-5c47-9d21-ca17e0000001")
_MOST_RECENT = 100_000


class FileIds:
    """Gives out the ids of one file's documents, in the order of the file.

    An id is the UUIDv5 of source, file, text hash and occurrence of that hash, joined by NULs.
    """

    def __init__(self, source: str, file: str) -> None:
        self._prefix = NAMESPACE.bytes + f"{source}\0{file}\0".encode()
        self._recent: dict[bytes, int] = {}
        self._recent_count = 0
        # Sorted runs of the earlier hashes take 16 bytes a record, where a dict takes over 100.
        self._runs: list[np.ndarray[tuple[int], np.dtype[np.bytes_]]] = []

    def assign(self, content_ids: Sequence[str]) -> list[str]:
        keys = [bytes.fromhex(content_id[:32]) for content_id in content_ids]
        occurrences = []
        for key, earlier in zip(keys, self._counts_in_runs(keys), strict=True):
            recent = self._recent.get(key, 0)
            self._recent[key] = recent + 1
            occurrences.append(earlier + recent)
        self._recent_count += len(keys)
        if self._recent_count >= _MOST_RECENT:
            self._add_run()
        return self.of(content_ids, occurrences)

    def of(self, content_ids: Sequence[str], occurrences: Sequence[int]) -> list[str]:
        return [self._uuid5(f"{key}\0{count}") for key, count in zip(content_ids, occurrences, strict=True)]

    def _counts_in_runs(self, keys: Sequence[bytes]) -> list[int]:
        if not self._runs:
            return [0] * len(keys)
        wanted = np.array(keys, "S16")
        counts = [np.searchsorted(run, wanted, "right") - np.searchsorted(run, wanted) for run in self._runs]
        return list(np.sum(counts, axis=0).tolist())

    def _add_run(self) -> None:
        run = np.sort(np.repeat(np.array(list(self._recent), "S16"), list(self._recent.values())))
        while self._runs and len(self._runs[-1]) <= len(run):
            run = np.sort(np.concatenate([self._runs.pop(), run]), kind="stable")
        self._runs.append(run)
        self._recent, self._recent_count = {}, 0

    def _uuid5(self, name: str) -> str:
        # The same as uuid.uuid5, at a third of the cost.
        digits = hashlib.sha1(self._prefix + name.encode(), usedforsecurity=False).hexdigest()
        variant = "89ab"[int(digits[16], 16) & 3]
        return f"{digits[:8]}-{digits[8:12]}-5{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:32]}"

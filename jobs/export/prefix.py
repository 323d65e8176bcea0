"""The prefix in S3 that an export goes under. It never looks complete before it is, and nothing is overwritten.

S3 cannot rename, so files get their own names at once, and a marker says whose they are until the manifest is there.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from calve.catalog.errors import ConflictError, UsageError
from calve.catalog.storage import StoredPath, check_leases, fingerprint, remove_folder
from calve.jobs.export.folder import OWN_NAMES, UNFINISHED, Staging
from calve.jobs.export.store import BucketStore
from calve.jobs.progress import Progress
from calve.tables.corpus import CorpusTables
from calve.tables.export_manifest import MANIFEST
from calve.tables.locking import held_alone


@dataclass(frozen=True)
class PrefixDestination:
    store: BucketStore
    corpus: CorpusTables
    progress: Progress

    @property
    def place(self) -> str:
        return self.store.location

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Keeps this corpus's other exports out. The marker keeps out those of other corpora."""
        lock, has_waited = self._work.parent / f"lock-{fingerprint(self.place)[:16]}", False
        if isinstance(lock, Path):
            lock.parent.mkdir(parents=True, exist_ok=True)
        while True:
            with held_alone(lock) as is_held:
                if is_held:
                    yield
                    return
            if not has_waited:
                self.progress.warn(f"Waiting for another export to {self.place}, or for a killed one's lease to end.")
            has_waited = True
            time.sleep(2)

    def is_free(self) -> bool:
        names = self.store.names()
        if MANIFEST not in names and self._others(names):
            raise UsageError(
                f"{self.place} holds an unfinished export of another corpus or warehouse, and calve never overwrites. "
                "Finish or delete that, or choose a new prefix."
            )
        return not names or self._is_unfinished(names)

    def begin(self, export_id: str) -> Staging:
        """What an earlier attempt at this export left is kept, and what one at another left is cleared away."""
        if (marker := self._markers + export_id) not in self.store.names():
            self.discard()
            # Each side writes its marker and then looks for the other's, so at least one of them sees the other.
            self.store.write(marker, [])
            if self.store.names() != [marker]:
                self.store.remove(marker)
                raise ConflictError(f"Something else is writing to {self.place}.")
        return Staging(self.store, self._work / export_id)

    def complete(self, staging: Staging, manifest: bytes) -> None:
        check_leases()
        self.store.write(MANIFEST, [manifest])
        self.tidy()

    def discard(self) -> None:
        """Removes an unfinished export of this corpus."""
        if self._is_unfinished(names := self.store.names()):
            for name in (name for name in names if not name.startswith(self._markers)):
                check_leases()
                self.store.remove(name)
            self.tidy()
        else:
            remove_folder(self._work)

    def tidy(self) -> None:
        remove_folder(self._work)
        for name in (name for name in self.store.names() if name.startswith(self._markers)):
            self.store.remove(name)

    @property
    def _work(self) -> StoredPath:
        return self.corpus.work_folder / "exports" / fingerprint(self.place)[:16]

    @property
    def _markers(self) -> str:
        return f"{UNFINISHED}/{self.corpus.documents.metadata.table_uuid}-"

    def _others(self, names: list[str]) -> list[str]:
        return [name for name in names if name.startswith(f"{UNFINISHED}/") and not name.startswith(self._markers)]

    def _is_unfinished(self, names: list[str]) -> bool:
        """Whether all that is there is this corpus's work."""
        files = [name for name in names if not name.startswith(self._markers)]
        return len(files) < len(names) and all(name.partition("/")[0] in OWN_NAMES for name in files)

"""The folder that an export goes into. It never looks complete before it is, and nobody's files are overwritten."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from calve.catalog.errors import ConflictError, UsageError
from calve.catalog.storage import StoredPath
from calve.jobs.export.card import CARD
from calve.jobs.export.changes import REMOVED, REPLACED
from calve.jobs.export.croissant import CROISSANT
from calve.jobs.export.store import FolderStore, Store
from calve.tables.export_manifest import CHECKSUMS, DATA, INDEX, MANIFEST, SIGNATURE, TOKENIZER

UNFINISHED = ".calve-unfinished"
_READY = "ready"
OWN_NAMES = (CHECKSUMS, SIGNATURE, DATA, INDEX, TOKENIZER, CARD, CROISSANT, REMOVED, REPLACED, "metadata")


@dataclass(frozen=True)
class Staging:
    artifact: Store
    scratch: StoredPath


@dataclass(frozen=True)
class FolderDestination:
    """Workers must share the folder anyway, so the scratch files are in it too."""

    store: FolderStore

    @property
    def place(self) -> str:
        return str(self.store.location.resolve())

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Keeps other exports out. If a folder that was made for this one ends up empty, it goes again."""
        folder = self.store.location
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"{folder} is a file. An export needs a new or empty folder.")
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ConflictError(f"Another export is writing to {folder}.") from None
            if not (folder / MANIFEST).exists():
                _move_back(folder)
            try:
                yield
            finally:
                if is_new and not os.listdir(folder):
                    folder.rmdir()
        finally:
            os.close(descriptor)

    def is_free(self) -> bool:
        return {UNFINISHED, "lost+found"}.issuperset(os.listdir(self.store.location))

    def begin(self, export_id: str) -> Staging:
        """What an earlier attempt at this export left is kept, and what one at another left is cleared away."""
        home = self.store.location.absolute() / UNFINISHED / export_id
        if not home.exists():
            self.discard()
        for name in ("artifact", "scratch"):
            (home / name).mkdir(parents=True, exist_ok=True)
        return Staging(FolderStore(home / "artifact"), home / "scratch")

    def complete(self, staging: Staging, manifest: bytes) -> None:
        """The manifest moves last, so a folder that has one is whole."""
        staging.artifact.write(MANIFEST, [manifest])
        artifact = Path(staging.artifact.location)
        staging.artifact.tidy()
        ready = artifact.rename(artifact.with_name(_READY))
        for path in sorted(ready.iterdir(), key=lambda path: path.name == MANIFEST):
            path.rename(self.store.location / path.name)
        self.tidy()

    def discard(self) -> None:
        if (self.store.location / UNFINISHED).exists():
            shutil.rmtree(self.store.location / UNFINISHED)

    tidy = discard


def _move_back(folder: Path) -> None:
    """Undoes a `complete` that was cut short, so that its files are checked like any other unfinished work."""
    for ready in (folder / UNFINISHED).glob(f"*/{_READY}"):
        for name in OWN_NAMES:
            if (folder / name).exists() and not (ready / name).exists():
                (folder / name).rename(ready / name)
        ready.rename(ready.with_name("artifact"))

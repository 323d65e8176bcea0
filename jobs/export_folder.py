"""The folder that an export goes into. It never looks complete before it is, and nobody's files are overwritten."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from calve.catalog.errors import ConflictError, UsageError
from calve.catalog.storage import write_json
from calve.jobs.manifest import MANIFEST

DATA = "data"
_UNFINISHED = ".calve-unfinished"


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Keeps other exports out, and clears away a killed one. If the work fails, a folder made for it goes too."""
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
        _discard_unfinished(folder)
        try:
            yield
        finally:
            _discard_unfinished(folder)
            if is_new and not os.listdir(folder):
                folder.rmdir()
    finally:
        os.close(descriptor)


def staging_folder(folder: Path) -> Path:
    staging = folder / _UNFINISHED
    (staging / DATA).mkdir(parents=True)
    return staging


def complete(folder: Path, manifest: Mapping[str, Any]) -> None:
    """The manifest moves in last, so a folder that has one is whole."""
    staging = folder / _UNFINISHED
    write_json(staging / MANIFEST, manifest, indent=2)
    (staging / DATA).rename(folder / DATA)
    (staging / MANIFEST).rename(folder / MANIFEST)


def _discard_unfinished(folder: Path) -> None:
    staging = folder / _UNFINISHED
    if (staging / MANIFEST).exists() and not (staging / DATA).exists():
        # Stopped between the two moves: the data is in place, and only its manifest is not.
        (staging / MANIFEST).rename(folder / MANIFEST)
    if staging.exists():
        shutil.rmtree(staging)

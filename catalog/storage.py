"""Files in a warehouse. They appear whole or not at all, and are never changed afterwards."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from calve.catalog.errors import UsageError


def to_location(path: Path) -> str:
    """The Iceberg location of an absolute path."""
    # PyIceberg cuts a URI at these characters and does not decode escapes, but takes a bare path as it is.
    return str(path) if set("#?") & set(str(path)) else f"file://{path}"


def to_path(location: str) -> Path:
    path = location.removeprefix("file:").removeprefix("//")
    if not os.path.isabs(path):
        raise UsageError(f"The corpus is stored at {location}, but calve reads and writes local folders only.")
    return Path(path)


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(*parts: Any) -> str:
    """SHA-256 of JSON values. Stored keys are made of it, so its encoding must never change."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """A name to write under until `finish` gives the file its own. An unfinished draft is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".draft-{uuid.uuid4().hex}"
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def finish(draft: Path, path: Path) -> None:
    """Gives a draft its name. A name stands for one result, so losing a race to it is harmless."""
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    draft.replace(path)


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    with draft_in(path.parent) as draft:
        draft.write_text(json.dumps(value, indent=indent) + "\n")
        finish(draft, path)

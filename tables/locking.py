"""Keeps whatever deletes a corpus's files apart from whatever adds to them. A lock ends with its process."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from calve.catalog.errors import ConflictError
from calve.catalog.storage import to_path
from calve.tables.corpus import CorpusTables


@contextmanager
def writing(corpus: CorpusTables) -> Iterator[None]:
    """For runs and exports, of which any number may go at once. Waits for a `gc` or a `purge` to end."""
    with _lock_file(corpus) as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield


@contextmanager
def deleting(corpus: CorpusTables) -> Iterator[None]:
    with _lock_file(corpus) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConflictError(
                f"A run, an export or another clean-up is working on corpus '{corpus.name}', so nothing was deleted. "
                "Try again when it has ended."
            ) from None
        yield


def _lock_file(corpus: CorpusTables) -> IO[bytes]:
    return (to_path(corpus.documents.location()) / "lock").open("a+b")

"""Keeps whatever deletes a corpus's files apart from whatever adds to them.

On a disk, a lock ends with its process. An object store has no locks, so there each holder keeps a lease fresh.
"""

import fcntl
import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path

from pyiceberg.exceptions import NoSuchTableError

from calve.catalog.errors import ConflictError, StorageError
from calve.catalog.storage import (
    LEASE_CHECKS,
    StoredPath,
    files_under,
    json_path,
    remove,
    remove_all,
    side_path,
    to_path,
    write_json,
)
from calve.tables.corpus import CorpusTables, load_table
from calve.tables.snapshots import fence

RENEWAL_SECONDS, LEASE_SECONDS = 10.0, 120.0
_TRUSTED_SHARE = 0.75
"""Of a lease's time. The rest is for a request that is under way when it lapses."""
_LAPSED = (
    "This command could not renew its lease in the object store, so it may no longer be alone there, and has stopped. "
    "Finished work is kept: run the command again to go on."
)

_Precaution = Callable[[], None] | None
"""What to do before the place of a lapsed lease is taken."""


def writing(corpus: CorpusTables) -> AbstractContextManager[None]:
    """For runs and exports, of which any number may go at once. Waits for a `gc` or a `purge` to end."""
    return _held_if_there(corpus, is_exclusive=False)


def deleting(corpus: CorpusTables, *, waits: bool = False) -> AbstractContextManager[None]:
    return _held_if_there(corpus, is_exclusive=True, waits=waits)


def deleting_at(documents: StoredPath, corpus: str) -> AbstractContextManager[None]:
    """By the folder of `documents`, for a corpus that cannot be opened yet."""
    return _held(side_path(documents, "lock"), corpus, is_exclusive=True)


def held_alone(path: StoredPath) -> AbstractContextManager[bool]:
    """A lock of its own at `path`. It gives False at once if another has it."""
    return _locked(path, True) if isinstance(path, Path) else _leased(path, True, None)


def lock_path(corpus: CorpusTables) -> StoredPath:
    """A file on a disk, and a folder of leases in an object store."""
    return side_path(to_path(corpus.documents.location()), "lock")


@contextmanager
def _held_if_there(corpus: CorpusTables, *, is_exclusive: bool, waits: bool = False) -> Iterator[None]:
    """Whoever had the lock before may have deleted the corpus."""
    with _held(
        lock_path(corpus), corpus.name, is_exclusive=is_exclusive, waits=waits, precaution=partial(_fence, corpus)
    ):
        now = None
        with suppress(NoSuchTableError):
            now = load_table(corpus.connection, corpus.name, "documents").metadata.table_uuid
        if now != corpus.documents.metadata.table_uuid:
            raise ConflictError(f"Corpus '{corpus.name}' was deleted meanwhile, so nothing was done.")
        yield


def _fence(corpus: CorpusTables) -> None:
    """A holder that is only asleep may wake in the middle of a commit, which names files that are about to go."""
    with suppress(NoSuchTableError):
        for table in corpus.all_tables():
            fence(table)


@contextmanager
def _held(
    path: StoredPath, corpus: str, *, is_exclusive: bool, waits: bool = False, precaution: _Precaution = None
) -> Iterator[None]:
    while True:
        lock = _locked(path, is_exclusive) if isinstance(path, Path) else _leased(path, is_exclusive, precaution)
        with lock as is_held:
            if is_held:
                yield
                return
        if not waits:
            raise ConflictError(
                f"A run, an export, a copy or a clean-up is working on corpus '{corpus}', so nothing was changed. "
                "Try again when it has ended."
            )
        time.sleep(random.uniform(0.2, 2))  # Two that wait must not keep meeting.


@contextmanager
def _locked(path: Path, is_exclusive: bool) -> Iterator[bool]:
    with path.open("a+b") as file:
        is_held = False
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if is_exclusive else fcntl.LOCK_SH)
            is_held = True
        yield is_held


@contextmanager
def _leased(folder: StoredPath, is_exclusive: bool, precaution: _Precaution) -> Iterator[bool]:
    """Each side writes its lease and then looks for the other's, so at least one of them sees the other."""
    own, ended = json_path(folder, f"{'deleting' if is_exclusive else 'writing'}-{uuid.uuid4().hex}"), threading.Event()

    renewed = time.time()  # Unlike the monotonic clock, this one goes on while a machine sleeps.

    def has_lapsed() -> bool:
        return time.time() - renewed > LEASE_SECONDS * _TRUSTED_SHARE

    def renew() -> None:
        """A lapsed lease stays so, since the other side may have come and gone meanwhile."""
        nonlocal renewed
        while not ended.wait(RENEWAL_SECONDS) and not has_lapsed():
            with suppress(OSError, StorageError):
                began = time.time()
                write_json(own, {})
                renewed = renewed if has_lapsed() else began

    def check() -> None:
        if has_lapsed():
            raise StorageError(_LAPSED)

    def rivals() -> list[str]:
        leases = {entry.path: entry.modified for entry in files_under(folder)}
        if (now := leases.pop(str(own), None)) is None:  # By the store's clock.
            raise StorageError(_LAPSED)
        lapsed = {path for path, at in leases.items() if now - at > LEASE_SECONDS}
        found = [path for path in leases.keys() - lapsed if is_exclusive or "deleting-" in path.rpartition("/")[2]]
        if is_exclusive and lapsed and not found:
            if precaution:
                precaution()
            remove_all(lapsed)
        return found

    write_json(own, {})
    heart = threading.Thread(target=renew, daemon=True)
    heart.start()
    token = LEASE_CHECKS.set((*LEASE_CHECKS.get(), check))
    try:
        while (is_taken := bool(rivals())) and not is_exclusive:
            time.sleep(1)
        yield not is_taken
    finally:
        LEASE_CHECKS.reset(token)
        ended.set()
        heart.join()
        with suppress(StorageError):
            remove(own)

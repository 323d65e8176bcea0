"""Objects in S3 and its kin. How to reach each table's is known only in memory, since that includes credentials."""

import math
import pickle
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from calve.catalog.errors import AccessRefused, StorageError

SCHEME = "s3://"
_ATTEMPTS = 4
_LEAST_SECONDS_BETWEEN_RENEWALS = 1.0
# pyarrow gives the name of an error that AWS's SDK knows, and the status of any other. 408 and 429 pass with time.
_REFUSAL = re.compile(
    r"AWS Error (ACCESS_DENIED|INVALID_(ACCESS_KEY_ID|CLIENT_TOKEN_ID|OBJECT_STATE|SIGNATURE)|NO_SUCH_BUCKET"
    r"|MISSING_AUTHENTICATION_TOKEN|REQUEST_TIME_TOO_SKEWED|SIGNATURE_DOES_NOT_MATCH|UNRECOGNIZED_CLIENT"
    r"|\w+ \(HTTP status (?!408|429)[34]\d\d\))"
)


@dataclass(frozen=True)
class Access:
    """How to reach one table's objects."""

    options: bytes = field(repr=False)
    """Of pyarrow's client, pickled."""
    renewal: bytes | None = field(default=None, repr=False)
    """A function that gives the next `Access`. It is pickled, so that a worker imports PyIceberg only to call it."""
    expires_at: float = math.inf
    checked_at: float = field(default_factory=lambda: time.time())

    def is_due(self) -> bool:
        """At half of its time, which leaves the other half for an outage of the catalog or a wrong clock."""
        return time.time() - self.checked_at > max(
            (self.expires_at - self.checked_at) / 2, _LEAST_SECONDS_BETWEEN_RENEWALS
        )


_known: dict[str, Access] = {}
"""By the table's location."""
_renewing = threading.Lock()


@dataclass(frozen=True)
class S3Path:
    """The few parts of `pathlib.Path` that make sense for an object's name."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "S3Path":
        return S3Path(f"{self.url}/{name}")

    @property
    def parent(self) -> "S3Path":
        return S3Path(self.url.rpartition("/")[0])

    @property
    def key(self) -> str:
        """With the bucket before it, as pyarrow names it."""
        return self.url.removeprefix(SCHEME)

    @property
    def bucket(self) -> str:
        return self.key.partition("/")[0]

    @property
    def file_system(self) -> Any:
        """It is another after each renewal, so ask for it at each use."""
        return _client(_fresh(_table_of(self)).options)

    @property
    def client_options(self) -> Mapping[str, Any]:
        options: Mapping[str, Any] = pickle.loads(_fresh(_table_of(self)).options)
        return options


def remember(table: S3Path, access: Access) -> None:
    _known[table.url] = access


def known_clients() -> dict[str, Access]:
    """For a worker's `adopt_clients`."""
    return dict(_known)


def adopt_clients(clients: Mapping[str, Access]) -> None:
    """Every task of a stage brings what the driver had at its start, so what this worker has renewed stays."""
    for table, access in clients.items():
        own = _known.get(table)
        if own is None or own.renewal is None or access.renewal is None or own.checked_at < access.checked_at:
            _known[table] = access


def distrust_vended() -> bool:
    """Has vended keys renewed at their next use, since they may end before their time. False if there are none."""
    vended = {
        table: replace(access, checked_at=0, expires_at=0)
        for table, access in known_clients().items()
        if access.renewal
    }
    _known.update(vended)
    return bool(vended)


def _table_of(path: S3Path) -> str:
    folder = path.url
    while folder.startswith(SCHEME):
        if folder in _known:
            return folder
        folder = folder.rpartition("/")[0]
    # Another engine may write a table's files outside its location.
    for table in reversed(known_clients()):
        if S3Path(table).bucket == path.bucket:
            return table
    raise AccessRefused(
        f"{path} is in a bucket that holds no table of this corpus, so calve has no credentials for it."
    )


def _fresh(table: str) -> Access:
    if _known[table].is_due():
        with _renewing:
            if (access := _known[table]).renewal and access.is_due():
                try:
                    _known[table] = replace(pickle.loads(access.renewal)(), renewal=access.renewal)
                except StorageError:
                    if time.time() >= access.expires_at:
                        raise
                    _known[table] = replace(access, checked_at=time.time())
    return _known[table]


@lru_cache(maxsize=32)
def _client(pickled: bytes) -> Any:
    from pyarrow import fs

    # With a delayed open, a small file is one request and not three.
    own = {"allow_delayed_open": True, "retry_strategy": fs.AwsStandardS3RetryStrategy(_ATTEMPTS)}
    return fs.S3FileSystem(**{**pickle.loads(pickled), **own})


def is_store_failure(error: BaseException) -> bool:
    """Whether the store failed to answer or refused to, which says nothing about the file."""
    return not isinstance(error, FileNotFoundError) and "AWS Error" in str(error)


def is_outage(error: BaseException) -> bool:
    return is_store_failure(error) and not _REFUSAL.search(str(error))


def store_failure(error: BaseException) -> StorageError:
    what = str(error).strip().splitlines()[0]
    if is_outage(error):
        return StorageError(f"The object store failed: {what} Finished work is kept: run the command again to go on.")
    return AccessRefused(
        f"The object store refused a request: {what} Check the bucket, its region, the credentials, and that they may "
        "list, read, write and delete there. Finished work is kept."
    )


@contextmanager
def reaching() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_store_failure(error):
            raise store_failure(error) from error
        raise


def duckdb_file_system() -> Any:
    """An fsspec file system over all the known tables. DuckDB's own S3 client would have to be downloaded."""
    from fsspec import AbstractFileSystem

    class Buckets(AbstractFileSystem):  # type: ignore[misc]
        protocol = "s3"
        cachable = False

        def _open(self, path: str, *_: Any, **__: Any) -> Any:
            return _LastingFile(S3Path(SCHEME + path))

        def info(self, path: str, **_: Any) -> dict[str, Any]:
            key = self._strip_protocol(path)
            if key not in facts:  # Stored files never change.
                facts[key] = S3Path(SCHEME + key).file_system.get_file_info(key)
            if not facts[key].is_file:
                raise FileNotFoundError(path)
            return {"name": key, "size": facts[key].size, "type": "file", "mtime": facts[key].mtime}

        def modified(self, path: str) -> Any:
            return self.info(path)["mtime"]

    facts: dict[str, Any] = {}
    return Buckets()


class _LastingFile:
    """A file that may stay open for longer than its keys last, as in a long query."""

    def __init__(self, path: S3Path) -> None:
        self._path, self._client = path, path.file_system
        self._file = self._client.open_input_file(path.key)

    def read(self, size: int | None = None) -> Any:
        if (client := self._path.file_system) is not self._client:
            file = client.open_input_file(self._path.key)
            file.seek(self._file.tell())
            self._client, self._file = client, file
        return self._file.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

"""Objects in S3 and its kin. How to reach each bucket is known only in memory, since that includes credentials."""

import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from calve.catalog.errors import StorageError

SCHEME = "s3://"
_ATTEMPTS = 4
_clients: dict[str, bytes] = {}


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
        return _client(_clients[self.bucket])

    @property
    def client_options(self) -> Mapping[str, Any]:
        options: Mapping[str, Any] = pickle.loads(_clients[self.bucket])
        return options


def remember(bucket: str, file_system: Any) -> None:
    """Takes the options of the client that PyIceberg made. pyarrow tells them only to pickle."""
    _clients[bucket] = pickle.dumps(file_system.__reduce__()[1][0])


def known_clients() -> dict[str, bytes]:
    """For a worker's `adopt_clients`."""
    return dict(_clients)


def adopt_clients(clients: Mapping[str, bytes]) -> None:
    _clients.update(clients)


@lru_cache(maxsize=16)
def _client(pickled: bytes) -> Any:
    from pyarrow import fs

    # With a delayed open, a small file is one request and not three.
    own = {"allow_delayed_open": True, "retry_strategy": fs.AwsStandardS3RetryStrategy(_ATTEMPTS)}
    return fs.S3FileSystem(**{**pickle.loads(pickled), **own})


def is_outage(error: BaseException) -> bool:
    """Whether the store failed to answer, which says nothing about the file."""
    return not isinstance(error, FileNotFoundError) and "AWS Error" in str(error)


def outage(error: BaseException) -> StorageError:
    what = str(error).strip().splitlines()[0]
    return StorageError(f"The object store failed: {what} Finished work is kept: run the command again to go on.")


@contextmanager
def reaching() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_outage(error):
            raise outage(error) from error
        raise


def duckdb_file_system() -> Any:
    """An fsspec file system over all the known buckets. DuckDB's own S3 client would have to be downloaded."""
    from fsspec import AbstractFileSystem

    class Buckets(AbstractFileSystem):  # type: ignore[misc]
        protocol = "s3"
        cachable = False

        def _open(self, path: str, *_: Any, **__: Any) -> Any:
            return S3Path(SCHEME + path).file_system.open_input_file(path)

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

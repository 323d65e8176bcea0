"""Where an export's files are: a folder, or a prefix in S3. A file appears there whole or not at all."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from calve.catalog.errors import AccessRefused, StorageError, UsageError
from calve.catalog.s3 import SCHEME, reaching
from calve.catalog.storage import StoredPath, draft_in, finish, json_path, open_stored, read_json, write_json
from calve.sql.duck import scratch_folder
from calve.transforms.extras import require

THREADS = 8
_BLOCK = 16 << 20
_DRAFTS, _KEPT = ".calve-drafts", "files"


@dataclass(frozen=True)
class FolderStore:
    location: Path

    def names(self) -> list[str]:
        """Of all that is there but folders, and so of drafts and links too."""
        found = []
        for root, folders, files in os.walk(self.location):
            links = [name for name in folders if Path(root, name).is_symlink()]
            found += sorted(Path(root, name).relative_to(self.location).as_posix() for name in (*files, *links))
        return found

    def sizes(self) -> dict[str, int]:
        if self.location.is_file():
            raise UsageError(f"{self.location} is a file. An export needs a new or empty folder.")
        names = (name for name in self.names() if not name.startswith(f"{_DRAFTS}/"))
        return {name: (self.location / name).stat().st_size for name in names}

    def blocks(self, name: str) -> Iterator[bytes]:
        if not os.path.isfile(path := self.location / name):
            raise FileNotFoundError(path)
        with path.open("rb") as file:
            yield from iter(lambda: file.read(_BLOCK), b"")

    def write(self, name: str, blocks: Iterable[bytes]) -> None:
        with draft_in(self.location / _DRAFTS) as draft:
            with draft.open("wb") as file:
                file.writelines(blocks)
            self._finish(draft, name)

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """An empty local folder. If the block ends well, the files in it become the store's."""
        (self.location / _DRAFTS).mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.location / _DRAFTS) as drafts:
            yield Path(drafts)
            for name in FolderStore(Path(drafts)).names():
                self._finish(Path(drafts, name), name)

    @contextmanager
    def local(self, names: Iterable[str]) -> Iterator[Path]:
        """A local folder to read these files in, as far as they exist."""
        yield self.location

    def remove(self, name: str) -> None:
        (self.location / name).unlink()

    def tidy(self) -> None:
        shutil.rmtree(self.location / _DRAFTS, ignore_errors=True)

    def _finish(self, draft: Path, name: str) -> None:
        (self.location / name).parent.mkdir(parents=True, exist_ok=True)
        finish(draft, self.location / name)


@dataclass(frozen=True)
class BucketStore:
    """It is not the warehouse's, so each process reaches it by its own AWS settings."""

    location: str
    session: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False)
    """The tasks of one command share a client, and the next command reads the settings again."""

    def names(self) -> list[str]:
        return sorted(self.sizes())

    def sizes(self) -> dict[str, int]:
        with self._reaching() as client:
            found = client.find(self._key("").rstrip("/"), detail=True)
        return {key.removeprefix(self._key("")): each["size"] for key, each in found.items() if key[-1] != "/"}

    def blocks(self, name: str) -> Iterator[bytes]:
        with self._reaching(may_be_missing=True) as client, client.open(self._key(name), cache_type="none") as file:
            yield from iter(lambda: file.read(_BLOCK), b"")

    def write(self, name: str, blocks: Iterable[bytes]) -> None:
        with self._reaching() as client:
            file = client.open(self._key(name), "wb", block_size=_BLOCK, autocommit=False)
        try:
            for block in blocks:
                with self._reaching():
                    file.write(block)
            with self._reaching():
                file.close()
                file.commit()
        except BaseException:
            with suppress(Exception):
                file.discard()
            file.closed = True
            raise

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        with _temporary() as drafts:
            yield drafts.location
            for name in drafts.names():
                self.write(name, drafts.blocks(name))

    @contextmanager
    def local(self, names: Iterable[str]) -> Iterator[Path]:
        def download(name: str) -> None:
            with suppress(FileNotFoundError):
                copies.write(name, self.blocks(name))

        with _temporary() as copies:
            with ThreadPoolExecutor(THREADS) as threads:
                list(threads.map(download, names))
            yield copies.location

    def remove(self, name: str) -> None:
        with self._reaching() as client:
            client.rm_file(self._key(name))

    def tidy(self) -> None:
        pass

    def _key(self, name: str) -> str:
        return f"{self.location.removeprefix(SCHEME)}/{name}"

    @contextmanager
    def _reaching(self, *, may_be_missing: bool = False) -> Iterator[Any]:
        client = _client(self.session)
        from botocore.exceptions import NoCredentialsError, ParamValidationError

        try:
            yield client
        except Exception as error:
            if isinstance(error, FileNotFoundError) and may_be_missing:
                raise
            what = " ".join(str(error).split()).rstrip(".")
            if isinstance(error, PermissionError | FileNotFoundError | NoCredentialsError | ParamValidationError):
                raise AccessRefused(
                    f"Cannot use {self.location}: {what}. Check that the bucket exists, and the AWS settings of this "
                    "machine and of any workers."
                ) from error
            if isinstance(error, OSError) or type(error).__module__.startswith(("botocore", "aio")):
                raise StorageError(
                    f"Cannot reach {self.location}: {what}. Finished work is kept: run the command again to go on."
                ) from error
            raise


@dataclass(frozen=True)
class WorkStore:
    """For an export that never leaves the warehouse. Workers reach it as they do the tables."""

    location: StoredPath

    def blocks(self, name: str) -> Iterator[bytes]:
        with reaching(), open_stored(self.location / name) as file:
            yield from iter(lambda: file.read(_BLOCK), b"")

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        with scratch_folder(self.location) as drafts:
            yield drafts
            for name in FolderStore(drafts).names():
                if isinstance(path := self.location / name, Path):
                    path.parent.mkdir(parents=True, exist_ok=True)
                finish(drafts / name, path)

    def keep(self, files: Mapping[str, bytes]) -> None:
        """For `local`. They go into one JSON value, since a managed bucket takes no file of just any kind."""
        write_json(json_path(self.location, _KEPT), {name: data.decode("latin-1") for name, data in files.items()})

    @contextmanager
    def local(self, names: Iterable[str]) -> Iterator[Path]:
        if (kept := read_json(path := json_path(self.location, _KEPT))) is None:
            raise StorageError(f"Cannot read {path}. Every worker must reach the warehouse.")
        with _temporary() as copy:
            for name in names:
                copy.write(name, [kept[name].encode("latin-1")])
            yield copy.location


Store = FolderStore | BucketStore


def store_at(location: str | os.PathLike[str]) -> Store:
    if "://" not in (text := os.fspath(location)):
        return FolderStore(Path(text))
    if not text.startswith(SCHEME) or not text.removeprefix(SCHEME).partition("/")[0]:
        raise UsageError(f"{text} is neither a folder nor on S3. Give a path, or s3://BUCKET/PREFIX.")
    return BucketStore(text.rstrip("/"))


def read(store: Store, name: str) -> bytes | None:
    try:
        return b"".join(store.blocks(name))
    except FileNotFoundError:
        return None


def sha256_of(store: Store | WorkStore, name: str) -> str | None:
    found = sha256()
    try:
        for block in store.blocks(name):
            found.update(block)
    except FileNotFoundError:
        return None
    return found.hexdigest()


@contextmanager
def _temporary() -> Iterator[FolderStore]:
    with tempfile.TemporaryDirectory(prefix="scratch-") as folder:
        yield FolderStore(Path(folder))


@lru_cache(maxsize=4)
def _client(_session: str) -> Any:
    # pyarrow cannot abandon an upload, and would publish a file that was cut short or failed its check.
    s3fs = require("s3fs", extra="s3", purpose="An export in S3")
    return s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)

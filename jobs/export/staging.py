"""Copies an export between folders and S3. Each file is checked, and one that is already there is not sent again."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from calve.catalog.errors import CalveError, UsageError
from calve.catalog.storage import draft_in, finish
from calve.jobs.export.manifest_signature import public_key, signature_problems
from calve.jobs.export.node_files import part_of
from calve.jobs.progress import Progress
from calve.tables.export_manifest import (
    CHECKSUMS,
    MANIFEST,
    SIGNATURE,
    Export,
    Manifest,
    as_export,
    failure,
    parse_manifest,
)
from calve.transforms.extras import require

THREADS = 8
_BLOCK = 16 << 20
_DRAFTS = ".calve-drafts"


@dataclass(frozen=True)
class Staged:
    """A finished copy. `copied` and `kept` count files: those sent now, and those that were there already."""

    export: Export
    copied: int
    kept: int


class _Folder:
    def __init__(self, location: str) -> None:
        self.location: Path | str = Path(location)
        self._root = Path(location)

    def sizes(self) -> dict[str, int]:
        if self._root.is_file():
            raise UsageError(f"{self._root} is a file. An export needs a new or empty folder.")
        paths = [Path(root, name) for root, _, names in os.walk(self._root) for name in names]
        found = {path.relative_to(self._root).as_posix(): path.stat().st_size for path in paths}
        return {name: size for name, size in found.items() if not name.startswith(f"{_DRAFTS}/")}

    def open(self, name: str) -> IO[bytes]:
        return (self._root / name).open("rb")

    @contextmanager
    def create(self, name: str) -> Iterator[IO[bytes]]:
        """The file appears only if the block ends well."""
        with draft_in(self._root / _DRAFTS) as draft:
            with draft.open("wb") as file:
                yield file
            (self._root / name).parent.mkdir(parents=True, exist_ok=True)
            finish(draft, self._root / name)

    def remove(self, name: str) -> None:
        (self._root / name).unlink()

    def tidy(self) -> None:
        shutil.rmtree(self._root / _DRAFTS, ignore_errors=True)


class _Bucket:
    def __init__(self, location: str) -> None:
        self.location: Path | str = location
        self._root = location.removeprefix("s3://").rstrip("/")
        # pyarrow cannot abandon an upload, and would publish a copy that failed its check.
        s3fs = require("s3fs", extra="s3", purpose="Staging to or from S3")
        self._store: Any = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)

    def sizes(self) -> dict[str, int]:
        found = self._store.find(self._root, detail=True)
        return {key.removeprefix(f"{self._root}/"): each["size"] for key, each in found.items() if key[-1] != "/"}

    def open(self, name: str) -> IO[bytes]:
        file: IO[bytes] = self._store.open(f"{self._root}/{name}", "rb", cache_type="none")
        return file

    @contextmanager
    def create(self, name: str) -> Iterator[IO[bytes]]:
        file = self._store.open(f"{self._root}/{name}", "wb", block_size=_BLOCK, autocommit=False)
        try:
            yield file
            file.close()
            file.commit()
        except BaseException:
            with suppress(Exception):
                file.discard()
            file.closed = True
            raise

    def remove(self, name: str) -> None:
        self._store.rm_file(f"{self._root}/{name}")

    def tidy(self) -> None:
        pass


_Store = _Folder | _Bucket


def stage(source: str, destination: str, *, key: Path | None, node: str | None, progress: Progress) -> Staged:
    try:
        return _stage(_store(source), _store(destination), public_key(key) if key else None, node, progress)
    except CalveError:
        raise
    except Exception as error:
        if not isinstance(error, OSError) and not type(error).__module__.startswith(("botocore", "aio")):
            raise
        raise CalveError(
            f"Cannot copy {source} to {destination}: {error}. What was copied is kept: run the command again to go on."
        ) from error


def _store(location: str) -> _Store:
    if "://" in location and not location.startswith("s3://"):
        raise UsageError(f"{location} is neither a folder nor on S3. Give a path, or s3://BUCKET/PREFIX.")
    return _Bucket(location) if location.startswith("s3://") else _Folder(location)


def _stage(source: _Store, target: _Store, trusted: str | None, node: str | None, progress: Progress) -> Staged:
    text, checksums, signature = (_read(source, name) for name in (MANIFEST, CHECKSUMS, SIGNATURE))
    manifest = parse_manifest(source.location, text, checksums)
    assert text is not None and checksums is not None
    if problems := signature_problems(manifest, checksums, signature, trusted):
        raise failure(source.location, problems)
    part = part_of(manifest, node)
    # The checksums go first, to mark the place as this export's, and the manifest last, to mark it as whole.
    last = {
        **part.rewritten,
        **({SIGNATURE: signature} if signature and manifest["public_key"] else {}),
        MANIFEST: text,
    }
    present = target.sizes()
    expected = {CHECKSUMS, *last, *(file["path"] for file in part.files)}
    if present and (not expected.issuperset(present) or _read(target, CHECKSUMS) != checksums):
        raise UsageError(
            f"{target.location} holds other files, and calve never overwrites. Choose a new or empty place."
        )

    progress.begin("copying", sum(file["bytes"] for file in part.files))
    copied, pool = 0, ThreadPoolExecutor(THREADS)
    try:
        _write(target, CHECKSUMS, checksums)
        are_there = pool.map(lambda file: _is_intact(target, file, present.get(file["path"])), part.files)
        missing = [file for file, is_there in zip(part.files, are_there, strict=True) if not is_there]
        progress.advance(sum(file["bytes"] for file in part.files) - sum(file["bytes"] for file in missing))
        if missing and MANIFEST in present:
            target.remove(MANIFEST)
        for size in pool.map(lambda file: _copy(source, target, file), missing):
            copied += 1
            progress.advance(size)
        for name, data in last.items():
            _write(target, name, data)
    finally:
        pool.shutdown(cancel_futures=True)
        target.tidy()
    return Staged(as_export(target.location, manifest), copied, len(part.files) - copied)


def _read(store: _Store, name: str) -> bytes | None:
    try:
        with store.open(name) as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def _write(store: _Store, name: str, data: bytes) -> None:
    if _read(store, name) != data:
        with store.create(name) as file:
            file.write(data)
        if _read(store, name) != data:
            raise failure(store.location, [f"{name} changed on its way"])


def _blocks(store: _Store, name: str) -> Iterator[bytes]:
    with store.open(name) as file:
        yield from iter(lambda: file.read(_BLOCK), b"")


def _is_intact(store: _Store, file: Manifest, size: int | None) -> bool:
    if size != file["bytes"]:
        return False
    sha256 = hashlib.sha256()
    for block in _blocks(store, file["path"]):
        sha256.update(block)
    return bool(sha256.hexdigest() == file["sha256"])


def _copy(source: _Store, target: _Store, file: Manifest) -> int:
    name, sha256 = file["path"], hashlib.sha256()
    with target.create(name) as copy:
        try:
            for block in _blocks(source, name):
                sha256.update(block)
                copy.write(block)
        except FileNotFoundError:
            if name not in source.sizes():
                raise failure(source.location, [f"{name} is missing"]) from None
            raise
        if sha256.hexdigest() != file["sha256"]:
            raise failure(source.location, [f"{name} was changed"])
    if not _is_intact(target, file, file["bytes"]):
        raise failure(target.location, [f"{name} changed on its way"])
    return int(file["bytes"])

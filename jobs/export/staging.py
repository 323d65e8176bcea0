"""Copies an export between folders and S3. Each file is checked, and one that is already there is not sent again."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from calve.catalog.errors import CalveError, UsageError
from calve.jobs.export.manifest_signature import public_key, signature_problems
from calve.jobs.export.node_files import part_of
from calve.jobs.export.store import THREADS, Store, read, sha256_of, store_at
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


@dataclass(frozen=True)
class Staged:
    """A finished copy. `copied` and `kept` count files: those sent now, and those that were there already."""

    export: Export
    copied: int
    kept: int


def stage(source: str, destination: str, *, key: Path | None, node: str | None, progress: Progress) -> Staged:
    try:
        return _stage(store_at(source), store_at(destination), public_key(key) if key else None, node, progress)
    except OSError as error:
        raise CalveError(
            f"Cannot copy {source} to {destination}: {error}. What was copied is kept: run the command again to go on."
        ) from error


def _stage(source: Store, target: Store, trusted: str | None, node: str | None, progress: Progress) -> Staged:
    text, checksums, signature = (read(source, name) for name in (MANIFEST, CHECKSUMS, SIGNATURE))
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
    if present and (not expected.issuperset(present) or read(target, CHECKSUMS) != checksums):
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


def _write(store: Store, name: str, data: bytes) -> None:
    if read(store, name) != data:
        store.write(name, [data])
        if read(store, name) != data:
            raise failure(store.location, [f"{name} changed on its way"])


def _is_intact(store: Store, file: Manifest, size: int | None) -> bool:
    return bool(size == file["bytes"] and sha256_of(store, file["path"]) == file["sha256"])


def _copy(source: Store, target: Store, file: Manifest) -> int:
    name, sha256 = file["path"], hashlib.sha256()

    def checked() -> Iterator[bytes]:
        try:
            for block in source.blocks(name):
                sha256.update(block)
                yield block
        except FileNotFoundError:
            raise failure(source.location, [f"{name} is missing"]) from None
        if sha256.hexdigest() != file["sha256"]:
            raise failure(source.location, [f"{name} was changed"])

    target.write(name, checked())
    if not _is_intact(target, file, file["bytes"]):
        raise failure(target.location, [f"{name} changed on its way"])
    return int(file["bytes"])

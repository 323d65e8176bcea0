"""Checks an export against its manifest and a key, with no catalog."""

import os
import struct
import tarfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from calve.catalog.counting import amount
from calve.catalog.errors import CalveError, UsageError
from calve.catalog.storage import file_sha256
from calve.jobs.engines.protocol import Engine
from calve.jobs.export.formats import find_format
from calve.jobs.export.manifest_signature import public_key, signature_problems
from calve.jobs.export.node_files import ExportPart, part_of
from calve.jobs.export.samples import Digest, dtype_of, flat, shard_digest
from calve.jobs.export.store import FolderStore, Store, read
from calve.jobs.progress import Progress
from calve.tables.columns import Column
from calve.tables.export_manifest import (
    CHECKSUMS,
    MANIFEST,
    SIGNATURE,
    Export,
    Manifest,
    as_export,
    content_digest,
    failure,
    is_best_fit,
    parse_manifest,
    shards_of,
)
from calve.transforms.plugins import FORMATS

_UNREADABLE = (CalveError, ValueError, LookupError, TypeError, struct.error, tarfile.TarError, pa.ArrowException)


@dataclass(frozen=True)
class _ShardCheck:
    format: str
    columns: Sequence[Column]
    index_columns: Sequence[Column]
    shard: Manifest
    sequence_length: int | None
    is_best_fit: bool


@dataclass(frozen=True)
class _Check:
    """A shard's files are checked with its samples, so that none is downloaded twice."""

    store: Store
    files: Sequence[Manifest]
    shard: _ShardCheck | None = None


def read_manifest(store: Store) -> dict[str, Any]:
    if isinstance(store, FolderStore) and not store.location.is_dir():
        raise UsageError(f"{store.location} is not a folder. Give the folder that holds {MANIFEST}.")
    return parse_manifest(store.location, read(store, MANIFEST), read(store, CHECKSUMS))


def verify_export(
    store: Store, *, key: Path | None = None, node: str | None = None, engine: Engine, progress: Progress
) -> Export:
    trusted = public_key(key) if key else None
    manifest = read_manifest(store)
    problems = signature_problems(manifest, read(store, CHECKSUMS) or b"", read(store, SIGNATURE), trusted)
    try:
        part = part_of(manifest, node)
        strays = list(_strays(store, manifest, part))
        # Samples are not parsed once the export is known to be another's or changed.
        can_read = not problems and not strays and manifest["format"] in FORMATS.names()
        of_files, of_shards = _checked(_checks(store, manifest, part, can_read), engine, progress)
        problems += of_files + strays
        problems = problems or [*(of_shards if can_read else [_not_installed(manifest)]), *_total_problems(manifest)]
        export = as_export(store.location, manifest)
    except (KeyError, TypeError, ValueError) as error:
        problems.append(f"{MANIFEST} is not as calve writes it: {error!r}")
    if problems:
        raise failure(store.location, problems)
    return export


def _strays(store: Store, manifest: Manifest, part: ExportPart) -> Iterator[str]:
    yield from (f"{name} was changed" for name, data in part.rewritten.items() if read(store, name) != data)
    listed = {MANIFEST, CHECKSUMS, *part.rewritten, *(file["path"] for file in part.files)}
    listed |= {SIGNATURE} if manifest.get("public_key") else set()
    yield from (f"{name} is extra" for name in store.names() if name not in listed)


def _not_installed(manifest: Manifest) -> str:
    return (
        "the files have their checksums, but the samples and the digest could not be checked, since the format "
        f"'{manifest['format']}' is not installed. Install the package {manifest.get('format_package', 'that has it')}"
    )


def _checks(store: Store, manifest: Manifest, part: ExportPart, can_read: bool) -> list[_Check]:
    checks, files, length = [], defaultdict(list), manifest["options"].get("sequence_length")
    for file in part.files:
        files[file["path"]].append(file)
    if can_read:
        find_format(manifest["format"])  # Or a broken plug-in would make every shard seem damaged.
    for each in part.folders if can_read else []:
        columns, index_columns = ([Column(**column) for column in each[key]] for key in ("columns", "index_columns"))
        for shard in each["shards"]:
            own = [file for name in (*shard["files"], shard["index"]) for file in files[name]]
            samples = _ShardCheck(manifest["format"], columns, index_columns, shard, length, is_best_fit(manifest))
            checks.append(_Check(store, own, samples))
    taken = {file["path"] for check in checks for file in check.files}
    return checks + [_Check(store, [file]) for file in part.files if file["path"] not in taken]


def _checked(checks: Sequence[_Check], engine: Engine, progress: Progress) -> tuple[list[str], list[str]]:
    """The problems of files, and those of samples."""
    sizes, of_files, of_shards = [sum(file["bytes"] for file in check.files) for check in checks], [], []
    progress.begin("checking", sum(sizes))
    for position, (problems, problem) in engine.map(_check, checks):
        of_files += problems
        of_shards += [problem] if problem else []
        progress.advance(sizes[position])
    return sorted(of_files), sorted(of_shards)


def _check(check: _Check) -> tuple[list[str], str | None]:
    with check.store.local(file["path"] for file in check.files) as root:
        problems = [problem for file in check.files if (problem := file_problem(root, file))]
        return problems, _shard_problem(root, check.shard) if check.shard and not problems else None


def file_problem(folder: Path, file: Manifest) -> str | None:
    path = folder / file["path"]
    if not os.path.isfile(path):
        return f"{file['path']} is missing"
    is_same = path.stat().st_size == file["bytes"] and file_sha256(path) == file["sha256"]
    return None if is_same else f"{file['path']} was changed"


def _shard_problem(root: Path, check: _ShardCheck) -> str | None:
    """Reads the samples back, since the files' checksums do not show that they have the digest."""
    shard, samples, index = check.shard, Digest(check.columns), Digest(check.index_columns)
    name, tokens, indexed = shard["files"][0], 0, 0
    arrays = [column.name for column in check.columns if dtype_of(column) is not None and column.name.endswith("_ids")]
    try:
        for rows in find_format(check.format).read([root / path for path in shard["files"]], check.columns):
            samples.update(rows)
            tokens += sum(len(flat(rows[array])[0]) for array in arrays)
        for rows in find_format("parquet").read([root / shard["index"]], check.index_columns):
            index.update(rows)
            indexed += sum(map(int, rows["length"].to_pylist())) if check.is_best_fit else 0
    except _UNREADABLE as error:
        return f"{name} cannot be read: {error}"
    if samples.rows != shard["samples"]:
        return f"{name} holds {amount(samples.rows, 'samples')}, not {shard['samples']}"
    if check.is_best_fit:
        if indexed != shard["tokens"] or tokens != samples.rows * (check.sequence_length or 0):
            return f"{name} holds {amount(indexed, 'tokens')} in {amount(tokens, 'positions')}, not {shard['tokens']}"
    elif arrays and not 0 <= tokens - shard["tokens"] < (check.sequence_length or 1):  # The last sample may be padded.
        return f"{name} holds {amount(tokens, 'tokens')}, not {shard['tokens']}"
    return None if shard_digest(samples, index) == shard["digest"] else f"{name} does not have its digest"


def _total_problems(manifest: Manifest) -> Iterator[str]:
    shards = shards_of(manifest)
    for name in ("samples", "tokens" if "tokens" in manifest else "bytes"):
        if (total := sum(shard[name] for shard in shards)) != manifest[name]:
            yield f"the shards hold {total} {name}, not {manifest[name]}"
    length = manifest["options"].get("sequence_length")
    if is_best_fit(manifest) and (padding := manifest["samples"] * length - manifest["tokens"]) != manifest["padding"]:
        yield f"the shards hold {padding} tokens of padding, not {manifest['padding']}"
    copies = None if manifest["mix"] else manifest["documents"]
    if "repeat" in manifest["options"]:
        counts = manifest["repeats"]["counts"]
        copies = sum(each["times"] * each["documents"] for each in counts)
        if (documents := sum(each["documents"] for each in counts)) != manifest["documents"]:
            yield f"the repeats are of {documents} documents, not {manifest['documents']}"
    if length is None and copies not in (None, manifest["samples"]):
        yield f"the shards hold {manifest['samples']} documents, not {copies}"
    if content_digest(manifest["folders"]) != manifest["digest"]:
        yield "the shards do not have the manifest's digest"

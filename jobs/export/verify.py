"""Checks an export against its manifest and a key, with no catalog and no network."""

import os
import struct
import tarfile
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
    parse_manifest,
)
from calve.transforms.plugins import FORMATS

_UNREADABLE = (CalveError, ValueError, LookupError, TypeError, struct.error, tarfile.TarError, pa.ArrowException)


@dataclass(frozen=True)
class _ShardCheck:
    root: Path
    format: str
    columns: Sequence[Column]
    index_columns: Sequence[Column]
    shard: Manifest
    sequence_length: int | None


def read_manifest(folder: Path) -> dict[str, Any]:
    return parse_manifest(folder, _read(folder / MANIFEST), _read(folder / CHECKSUMS))


def verify_export(
    folder: Path, *, key: Path | None = None, node: str | None = None, engine: Engine, progress: Progress
) -> Export:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Give the folder that holds {MANIFEST}.")
    trusted = public_key(key) if key else None
    manifest = read_manifest(folder)
    problems = signature_problems(manifest, _read(folder / CHECKSUMS) or b"", _read(folder / SIGNATURE), trusted)
    try:
        part = part_of(manifest, node)
        problems += _file_problems(folder, manifest, part, engine, progress)
        problems = problems or [*_shard_problems(folder, manifest, part, engine, progress), *_total_problems(manifest)]
        export = as_export(folder, manifest)
    except (KeyError, TypeError, ValueError) as error:
        problems.append(f"{MANIFEST} is not as calve writes it: {error!r}")
    if problems:
        raise failure(folder, problems)
    return export


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _file_problems(
    folder: Path, manifest: Manifest, part: ExportPart, engine: Engine, progress: Progress
) -> Iterator[str]:
    progress.begin("checking files", sum(file["bytes"] for file in part.files))
    found = {}
    for position, problem in engine.map(_file_problem, [(folder, file) for file in part.files]):
        found[position] = problem
        progress.advance(part.files[position]["bytes"])
    yield from filter(None, map(found.get, sorted(found)))
    yield from (f"{name} was changed" for name, data in part.rewritten.items() if _read(folder / name) != data)
    listed = {MANIFEST, CHECKSUMS, *part.rewritten, *(file["path"] for file in part.files)}
    listed |= {SIGNATURE} if manifest.get("public_key") else set()
    for root, folders, files in os.walk(folder):
        links = [name for name in folders if Path(root, name).is_symlink()]
        names = (Path(root, name).relative_to(folder).as_posix() for name in (*files, *links))
        yield from (f"{name} is extra" for name in sorted(names) if name not in listed)


def _file_problem(task: tuple[Path, Manifest]) -> str | None:
    folder, file = task
    path = folder / file["path"]
    if not os.path.isfile(path):
        return f"{file['path']} is missing"
    is_same = path.stat().st_size == file["bytes"] and file_sha256(path) == file["sha256"]
    return None if is_same else f"{file['path']} was changed"


def _shard_problems(
    folder: Path, manifest: Manifest, part: ExportPart, engine: Engine, progress: Progress
) -> list[str]:
    if (format := manifest["format"]) not in FORMATS.names():
        package = manifest.get("format_package", "that has it")
        return [
            "the files have their checksums, but the samples and the digest could not be checked, since the format "
            f"'{format}' is not installed. Install the package {package}"
        ]
    find_format(format)  # Or a broken plug-in would make every shard seem damaged.
    checks = []
    for each in part.folders:
        columns, index_columns = ([Column(**column) for column in each[key]] for key in ("columns", "index_columns"))
        length = manifest["options"].get("sequence_length")
        checks += [_ShardCheck(folder, manifest["format"], columns, index_columns, s, length) for s in each["shards"]]
    progress.begin("reading samples", len(checks))
    problems = []
    for _, problem in engine.map(_shard_problem, checks):
        problems += [problem] if problem else []
        progress.advance(1)
    return sorted(problems)


def _shard_problem(check: _ShardCheck) -> str | None:
    """Reads the samples back, since the files' checksums do not show that they have the digest."""
    shard, samples, index = check.shard, Digest(check.columns), Digest(check.index_columns)
    name, tokens = shard["files"][0], 0
    arrays = [column.name for column in check.columns if dtype_of(column) is not None and column.name.endswith("_ids")]
    try:
        for rows in find_format(check.format).read([check.root / path for path in shard["files"]], check.columns):
            samples.update(rows)
            tokens += sum(len(flat(rows[array])[0]) for array in arrays)
        for rows in find_format("parquet").read([check.root / shard["index"]], check.index_columns):
            index.update(rows)
    except _UNREADABLE as error:
        return f"{name} cannot be read: {error}"
    if samples.rows != shard["samples"]:
        return f"{name} holds {amount(samples.rows, 'samples')}, not {shard['samples']}"
    if arrays and not 0 <= tokens - shard["tokens"] < (check.sequence_length or 1):  # The last sample may be padded.
        return f"{name} holds {amount(tokens, 'tokens')}, not {shard['tokens']}"
    return None if shard_digest(samples, index) == shard["digest"] else f"{name} does not have its digest"


def _total_problems(manifest: Manifest) -> Iterator[str]:
    shards = [shard for folder in manifest["folders"] for shard in folder["shards"]]
    for name in ("samples", "tokens" if "tokens" in manifest else "bytes"):
        if (total := sum(shard[name] for shard in shards)) != manifest[name]:
            yield f"the shards hold {total} {name}, not {manifest[name]}"
    is_one_to_one = not manifest["mix"] and "sequence_length" not in manifest["options"]
    if is_one_to_one and manifest["documents"] != manifest["samples"]:
        yield f"the shards hold {manifest['samples']} documents, not {manifest['documents']}"
    if content_digest(manifest["folders"]) != manifest["digest"]:
        yield "the shards do not have the manifest's digest"

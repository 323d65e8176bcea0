"""Checks an export against its manifest, with no catalog and no network."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from calve.catalog.errors import UsageError, VerificationError
from calve.catalog.storage import file_sha256
from calve.jobs.manifest import MANIFEST, Export, as_export, read_manifest, sample_lines
from calve.tables.files import read_row_groups


def verify_export(folder: Path) -> Export:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Give the folder that holds {MANIFEST}.")
    manifest = read_manifest(folder)
    problems = list(_file_problems(folder, manifest)) or list(_content_problems(folder, manifest))
    if problems:
        raise VerificationError("\n  ".join([f"{folder} does not match its manifest:", *problems]), problems)
    return as_export(folder, manifest)


def _file_problems(folder: Path, manifest: Mapping[str, Any]) -> Iterator[str]:
    listed = {file["path"]: file for file in manifest["files"]}
    for name, file in listed.items():
        path = folder / name
        if not path.is_file():
            yield f"{name} is missing"
        elif path.stat().st_size != file["bytes"] or file_sha256(path) != file["sha256"]:
            yield f"{name} was changed"
    for root, folders, files in os.walk(folder):
        links = [name for name in folders if Path(root, name).is_symlink()]
        for name in sorted(Path(root, name).relative_to(folder).as_posix() for name in (*files, *links)):
            if name != MANIFEST and name not in listed:
                yield f"{name} is extra"


def _content_problems(folder: Path, manifest: Mapping[str, Any]) -> Iterator[str]:
    digest, total = hashlib.sha256(), 0
    for file in manifest["files"]:
        count = 0
        for line in _lines(folder / file["path"], manifest["format"]):
            digest.update(line)
            count += 1
        if count != file["documents"]:
            yield f"{file['path']} holds {count} documents, not {file['documents']}"
        total += count
    if total != manifest["documents"]:
        yield f"the files hold {total} documents, not {manifest['documents']}"
    if digest.hexdigest() != manifest["digest"]:
        yield "the documents do not have the manifest's digest"


def _lines(path: Path, format: str) -> Iterator[bytes]:
    if format == "jsonl":
        with path.open("rb") as file:
            yield from file
    else:
        for rows in read_row_groups(str(path)):
            yield from sample_lines(rows)

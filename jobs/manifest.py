"""An export's manifest.json, and the digest of its samples."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from calve.catalog.errors import VerificationError
from calve.catalog.storage import fingerprint
from calve.tables.json_text import to_json_line

MANIFEST = "manifest.json"
MANIFEST_VERSION = 1
FORMATS = ("parquet", "jsonl")
_VERSION_KEY = "calve_manifest_version"
_CHECKSUM_KEY = "manifest_sha256"


@dataclass(frozen=True)
class Export:
    """An export that was just written or verified."""

    path: Path
    snapshot_id: int
    documents: int
    digest: str
    manifest: Mapping[str, Any]


def as_export(folder: Path, manifest: Mapping[str, Any]) -> Export:
    return Export(folder, int(manifest["snapshot_id"]), manifest["documents"], manifest["digest"], manifest)


def sample_lines(rows: pa.Table) -> Iterator[bytes]:
    """Rows as the lines of a JSONL export. In every format, the digest is the SHA-256 of these lines."""
    return (to_json_line(row).encode() for row in rows.to_pylist())


def seal(fields: Mapping[str, Any]) -> dict[str, Any]:
    manifest = {_VERSION_KEY: MANIFEST_VERSION, **fields}
    return manifest | {_CHECKSUM_KEY: fingerprint(manifest)}


def is_export(folder: Path) -> bool:
    try:
        with (folder / MANIFEST).open("rb") as file:
            return _VERSION_KEY.encode() in file.read(100)
    except OSError:
        return False


def read_manifest(folder: Path) -> dict[str, Any]:
    def problem(what: str) -> VerificationError:
        return VerificationError(f"{folder} cannot be verified: {MANIFEST} {what}.", [f"{MANIFEST} {what}"])

    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except FileNotFoundError:
        raise problem("is missing") from None
    except (ValueError, RecursionError):
        raise problem("was changed: it is not valid JSON") from None
    if not isinstance(manifest, dict) or not isinstance(manifest.get(_VERSION_KEY), int):
        raise problem("is not calve's")
    if manifest[_VERSION_KEY] > MANIFEST_VERSION:
        raise problem(f"has version {manifest[_VERSION_KEY]}, which needs a newer calve")
    if manifest != seal({key: value for key, value in manifest.items() if key != _CHECKSUM_KEY}):
        raise problem("was changed: it does not match its own checksum")
    for path in (PurePosixPath(file["path"]) for file in manifest["files"]):
        if path.is_absolute() or ".." in path.parts:
            raise problem(f"lists {path}, which is outside the export")
    return manifest

"""An export's manifest.json, and the checksums that cover it and every other file."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calve.catalog.errors import VerificationError
from calve.catalog.storage import fingerprint

MANIFEST, CHECKSUMS, SIGNATURE = "manifest.json", "SHA256SUMS", "SHA256SUMS.sig"
DATA, INDEX, TOKENIZER = "data", "index", "tokenizer"
MANIFEST_VERSION = 1
_VERSION_KEY = "calve_manifest_version"
_COLUMNS = [{"name": str, "type": str, "description": str}]
_COUNTS = {"samples": int, "tokens?": int, "bytes?": int, "digest": str}
_SHAPE = {
    **_COUNTS,
    **dict.fromkeys(["export_id", "corpus", "format"], str),
    **dict.fromkeys(["version", "public_key"], str | None),
    "snapshot_id": re.compile("[0-9]{1,19}"),
    "documents": int,
    "options": {"where?": str, "mix_by?": str, "repeat?": str, "sequence_length?": int, "packing?": str},
    "repeats?": {"counts": [{"times": int, "documents": int}]},
    "padding?": int,
    "tokenizer": dict | None,
    "mix": list,
    "job": {"sources": [{"name": str}]},
    "funnel": [{"definition_id": str}],
    "folders": [
        {
            "path": str,
            "columns": _COLUMNS,
            "index_columns": _COLUMNS,
            "shards": [{"files": [str], "index": str, **_COUNTS}],
        }
    ],
    "files": [{"path": str, "bytes": int, "sha256": str}],
}
"""What calve reads of a manifest. A list is never empty, and a key that ends in ? may be absent."""

Manifest = Mapping[str, Any]


@dataclass(frozen=True)
class Export:
    """An export that was just written, verified or staged."""

    path: Path | str
    """A folder, or the URL of one on S3."""
    snapshot_id: int
    documents: int
    digest: str
    manifest: Manifest


def as_export(path: Path | str, manifest: Manifest) -> Export:
    return Export(path, int(manifest["snapshot_id"]), manifest["documents"], manifest["digest"], manifest)


def is_best_fit(manifest: Manifest) -> bool:
    """Whether any sample may end in padding, and not only the last of a folder."""
    return bool(manifest["options"].get("packing") == "best-fit")


def content_digest(folders: Sequence[Mapping[str, Any]]) -> str:
    return fingerprint([[folder["path"], [shard["digest"] for shard in folder["shards"]]] for folder in folders])


def size_of_files(manifest: Manifest) -> int:
    return sum(file["bytes"] for file in manifest["files"])


def shards_of(manifest: Manifest) -> list[Mapping[str, Any]]:
    return [shard for folder in manifest["folders"] for shard in folder["shards"]]


def index_names(manifest: Manifest) -> list[str]:
    return [shard["index"] for shard in shards_of(manifest)]


def index_paths(manifest: Manifest, root: Path) -> list[str]:
    return [str(root / name) for name in index_names(manifest)]


def describe_file(root: Path, name: str) -> dict[str, Any]:
    """A finished file's entry in the manifest."""
    with (root / name).open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        return {"path": name, "bytes": file.tell(), "sha256": sha256}


def manifest_text(fields: Manifest) -> bytes:
    return (json.dumps({_VERSION_KEY: MANIFEST_VERSION, **fields}, indent=2) + "\n").encode()


def checksums_text(files: Sequence[Mapping[str, Any]], manifest: bytes) -> bytes:
    """As sha256sum writes and checks them."""
    lines = [(hashlib.sha256(manifest).hexdigest(), MANIFEST), *((file["sha256"], file["path"]) for file in files)]
    return "".join(f"{sha256}  {path}\n" for sha256, path in lines).encode()


def is_manifest(text: bytes) -> bool:
    return _VERSION_KEY.encode() in text[:100]


def is_export(folder: Path) -> bool:
    try:
        with (folder / MANIFEST).open("rb") as file:
            return is_manifest(file.read(100))
    except OSError:
        return False


def failure(place: Path | str, problems: Sequence[str]) -> VerificationError:
    shown = [*problems[:20], *([f"and {len(problems) - 20:,} more"] if len(problems) > 20 else [])]
    return VerificationError("\n  ".join([f"{place} fails verification:", *shown]), problems)


def parse_manifest(place: Path | str, text: bytes | None, checksums: bytes | None) -> dict[str, Any]:
    """The manifest, if it agrees with the checksums and names no file outside the export. None is a missing file."""

    def problem(what: str) -> VerificationError:
        return failure(place, [what])

    if text is None or checksums is None:
        raise problem(f"{MANIFEST if text is None else CHECKSUMS} is missing")
    try:
        manifest = json.loads(text)
    except (ValueError, RecursionError):
        raise problem(f"{MANIFEST} was changed: it is not valid JSON") from None
    if not isinstance(manifest, dict) or not isinstance(manifest.get(_VERSION_KEY), int):
        raise problem(f"{MANIFEST} is not calve's")
    if manifest[_VERSION_KEY] > MANIFEST_VERSION:
        raise problem(f"{MANIFEST} has version {manifest[_VERSION_KEY]}, which needs a newer calve")
    try:
        if checksums != checksums_text(manifest["files"], text):
            raise problem(f"{MANIFEST} or {CHECKSUMS} was changed: they do not agree")
        listed = {file["path"] for file in manifest["files"]}
        shards = shards_of(manifest)
        unlisted = [path for shard in shards for path in (*shard["files"], shard["index"]) if path not in listed]
        outside = [path for path in listed if not {"", ".", ".."}.isdisjoint(path.split("/")) or "\0" in path]
    except (KeyError, TypeError, AttributeError, UnicodeError):
        raise problem(f"{MANIFEST} was changed: it does not list its files") from None
    if outside or unlisted:
        raise problem(f"{MANIFEST} names {(outside or unlisted)[0]}, which is outside the export")
    for key in _misfits(manifest, _SHAPE, ""):
        raise problem(f"{MANIFEST} is not as calve writes it, at {key}")
    return manifest


def _misfits(value: Any, shape: Any, key: str) -> Iterator[str]:
    if isinstance(shape, dict) and isinstance(value, dict):
        for marked, inner in shape.items():
            if (name := marked.removesuffix("?")) in value:
                yield from _misfits(value[name], inner, f"{key}/{name}")
            elif name == marked:
                yield f"{key}/{name}"
    elif isinstance(shape, list) and isinstance(value, list) and value:
        for number, item in enumerate(value):
            yield from _misfits(item, shape[0], f"{key}/{number}")
    elif isinstance(shape, dict | list) or not _fits(value, shape):
        yield key


def _fits(value: Any, kind: Any) -> bool:
    if isinstance(kind, re.Pattern):
        return isinstance(value, str) and kind.fullmatch(value) is not None
    return type(value) is int and 0 <= value < 2**63 if kind is int else isinstance(value, kind)

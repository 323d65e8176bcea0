"""Which of an export's files one node of a cluster needs."""

import re
from dataclasses import dataclass

from calve.catalog.counting import amount
from calve.catalog.errors import UsageError
from calve.jobs.export.formats import mds
from calve.tables.export_manifest import Manifest


@dataclass(frozen=True)
class ExportPart:
    """An export, or one node's share of it."""

    folders: list[Manifest]
    files: list[Manifest]
    rewritten: dict[str, bytes]
    """Files that list the shards, and so differ in a share."""


def part_of(manifest: Manifest, node: str | None) -> ExportPart:
    """With `node` "I/N", every Nth shard from the Ith on, and all the files that belong to no shard."""
    if node is None:
        return ExportPart(manifest["folders"], manifest["files"], {})
    match = re.fullmatch(r"([0-9]+)/([0-9]+)", node)
    if not match or int(match[1]) >= int(match[2]):
        raise UsageError(f"'{node}' does not name a node. Write I/N, where I is from 0 to N - 1, as in 0/8.")
    rank, nodes = map(int, match.groups())
    if manifest["format"] == "iceberg":
        raise UsageError("An Iceberg table is read whole, so it has no shares. Leave --node out.")
    if uneven := next((folder for folder in manifest["folders"] if len(folder["shards"]) % nodes), None):
        raise UsageError(
            f"{uneven['path']} has {amount(len(uneven['shards']), 'shards')}, which {nodes:,} nodes cannot share "
            f"evenly. Export with --readers {nodes}, or a multiple."
        )
    folders: list[Manifest] = [{**folder, "shards": folder["shards"][rank::nodes]} for folder in manifest["folders"]]
    files = {file["path"]: file for file in manifest["files"]}
    rewritten = mds.indexes(folders, files) if manifest["format"] == "mds" else {}
    left_out = (_shard_files(manifest["folders"]) - _shard_files(folders)) | set(rewritten)
    if not set(files).issuperset(rewritten):
        raise UsageError("The manifest does not list an index for each folder. Check the export with `calve verify`.")
    return ExportPart(folders, [file for path, file in files.items() if path not in left_out], rewritten)


def _shard_files(folders: list[Manifest]) -> set[str]:
    return {path for folder in folders for shard in folder["shards"] for path in (*shard["files"], shard["index"])}

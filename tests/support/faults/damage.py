"""Spoils files that a killed command left unfinished, as a machine that loses power may."""

import os
from pathlib import Path

from calve.catalog.connection import connect
from faults.processes import forked


def _committed_files(warehouse):
    if not (warehouse / "catalog.db").exists():
        return []
    catalog, found = connect(warehouse, None, create=False).catalog, set()
    for table in (
        catalog.load_table(name) for space in catalog.list_namespaces() for name in catalog.list_tables(space)
    ):
        found |= {table.metadata_location, *(each.metadata_file for each in table.metadata.metadata_log)}
        for snapshot in table.snapshots():
            manifests = snapshot.manifests(table.io)
            found |= {snapshot.manifest_list, *(each.manifest_path for each in manifests)}
            found |= {entry.data_file.file_path for each in manifests for entry in each.fetch_manifest_entry(table.io)}
    return [location.removeprefix("file://") for location in found]


def _is_claim(path):
    return path.parent.name == "copy" and path.suffix == ".json"


def damage_unfinished(project, damage, before, generator):
    """False if there was none. The catalog's own files and a finished export are not unfinished.

    Nor is a copy's claim to a folder, without which it rightly refuses to touch what is there.
    """
    spared = {*map(Path, forked(_committed_files, project.warehouse)), *before}
    is_exported = (project.folder / "out" / "manifest.json").exists()
    files = sorted(
        path
        for path in set(project.folder.rglob("*")) - spared
        if path.is_file()
        and "catalog.db" not in path.name
        and not _is_claim(path)
        and not (is_exported and "out" in path.parts)
    )
    for path in generator.sample(files, min(len(files), 2)):
        path.unlink() if damage == "delete" else os.truncate(path, generator.randint(0, path.stat().st_size))
    return bool(files)

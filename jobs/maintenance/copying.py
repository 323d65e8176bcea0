"""Copies a corpus to another warehouse or catalog, or brings such a copy up to date.

The files go first, then the tables change, and then what the copy no longer needs is deleted. So a copy
that was killed has left the old state or the new one, and can be repeated.
"""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from calve.catalog.connection import Connection
from calve.catalog.errors import CalveError, UsageError
from calve.catalog.object_versions import delete_old_versions
from calve.catalog.refs import versions
from calve.catalog.s3 import S3Path, reaching
from calve.catalog.storage import (
    StoredPath,
    draft_in,
    file_sha256,
    files_under,
    finish,
    for_each,
    is_in_s3,
    is_under,
    open_stored,
    remove_all,
    side_path,
    to_path,
)
from calve.jobs.maintenance.copy_destination import (
    Tables,
    checked_tables,
    folder_of,
    prepare,
    uncommitted_outputs,
)
from calve.jobs.maintenance.copy_switch import switch
from calve.jobs.maintenance.reachability import committed_files
from calve.jobs.maintenance.readdressing import Addresses, files_in, readdress
from calve.jobs.progress import Progress
from calve.tables import receipts
from calve.tables.corpus import CorpusTables, corpus_names, open_corpus
from calve.tables.derivation import family_of
from calve.tables.locking import deleting_at, lock_path, writing
from calve.tables.receipts import Receipt
from calve.tables.table_columns import TABLE_NAMES

_BLOCK_BYTES = 8 << 20


@dataclass(frozen=True)
class Copy:
    """What `copy` did."""

    corpus: str
    destination: str
    versions: tuple[str, ...]
    """All that the copy now has."""
    files: int
    """The data files that the destination lacked."""
    bytes: int
    deleted_files: int
    derived: tuple[str, ...]
    """If the copy carried a purge: the corpora there that were, or may have been, made from this one."""


class _Transfer:
    """Brings data files to the destination, but for those that are `present` there."""

    def __init__(self, addresses: Addresses, present: Mapping[str, int], progress: Progress) -> None:
        self._addresses, self._present, self._progress = addresses, present, progress
        self.arrived: set[str] = set()
        self.sizes: list[int] = []

    def send(self, label: str, files: Mapping[str, int], *, is_needed: bool) -> None:
        """Unless they are needed, missing and damaged files are left out, as a run would pass them by."""
        waiting = {}
        for path, size in files.items():
            if (new := self._addresses.new(path)) is None:
                raise CalveError(f"Another engine has put {path} outside its table's folder, so it cannot be copied.")
            if new in self.arrived or self._present.get(new) == size:
                self.arrived.add(new)
            else:  # By the remote end, which tells `for_each` to send many at once.
                waiting[path if is_in_s3(path) else new] = path, new, size
        if not waiting:
            return
        self._progress.begin(label, sum(size for *_, size in waiting.values()))
        sent = for_each(lambda remote: _copy_file(*waiting[str(remote)]), waiting)
        for (path, new, size), is_sound in zip(waiting.values(), sent, strict=True):
            if is_sound:
                self.arrived.add(new)
                self.sizes.append(size)
            elif is_needed:
                raise CalveError(f"The stored file {path} is missing or damaged, so the copy was not updated.")
            self._progress.advance(size)


def check_destination(warehouse: object, catalog: str | None) -> None:
    if bool(warehouse) == bool(catalog):
        raise UsageError("Say where the copy goes: either into a folder, or into a catalog with --to-catalog.")
    if "://" in str(warehouse):
        raise UsageError(
            f"Tables in {warehouse} need a catalog. Make it the `warehouse` of one in ~/.pyiceberg.yaml, and give "
            "--to-catalog NAME."
        )


def copy_corpus(source: CorpusTables, connection: Connection, progress: Progress) -> Copy:
    with writing(source):
        # Runs may go on. What each of these reads names was stored before it, and so is in the later ones.
        done = {receipts.key_of(entry): receipt for entry, receipt in receipts.stored(source.work_folder)}
        names = sorted(TABLE_NAMES, key=lambda name: name != "documents")
        originals = {name: table.refresh() for name in names if (table := source.existing(name))}
        with deleting_at(folder_of(prepare(connection, originals)["documents"]), source.name):
            return _replace(originals, done, connection, progress)


def _replace(originals: Tables, done: Mapping[str, Receipt], connection: Connection, progress: Progress) -> Copy:
    held = {name: table for name, table in checked_tables(connection, originals).items() if name in originals}
    addresses, work = _addresses(originals, held), side_path(folder_of(held["documents"]), "work")
    present = {entry.path: entry.size for table in held.values() for entry in files_under(folder_of(table))}
    progress.begin("Writing manifests", 0)
    new = {
        name: readdress(table.metadata, table.io, held[name].location(), addresses, present)
        for name, table in originals.items()
    }
    transfer = _Transfer(addresses, present, progress)
    transfer.send("Copying", {path: size for each in new.values() for path, size in each.data.items()}, is_needed=True)
    for _ in range(2):  # A worker may have joined the parts that were listed first.
        transfer.send("Copying model outputs", uncommitted_outputs(originals), is_needed=False)
    wanted = {key: (old, moved) for key, old in done.items() if (moved := addresses.receipt(old))}
    named = {file.path: file.size for old, _ in wanted.values() for file in files_in(old)}
    transfer.send("Copying finished work", named, is_needed=False)

    # A receipt is true only of the tables that it was written with.
    missing = {key: moved for key, (_, moved) in wanted.items()}
    stale = []
    for entry, receipt in receipts.stored(work):
        if missing.get(receipts.key_of(entry)) == receipt:
            del missing[receipts.key_of(entry)]
        else:
            stale.append(entry.path)
    remove_all(stale)
    changed = switch(held, {name: each.metadata for name, each in new.items()})
    copy = open_corpus(connection, held["documents"].name()[0])
    needed = transfer.arrived.union(
        (str(to_path(table.metadata_location)) for table in copy.all_tables()),
        (str(receipts.path_of(work, key)) for key in wanted),
        committed_files(copy),
    )
    found = (entry.path for table in held.values() for entry in files_under(folder_of(table)))
    spare = [path for path in found if path not in needed and not is_under(f"{path}/", lock_path(copy))]
    remove_all(spare)
    unfiled = {str(receipts.path_of(work, key)): key for key in missing}
    list(for_each(lambda path: receipts.save(work, unfiled[str(path)], missing[unfiled[str(path)]]), unfiled))
    if "purges" in originals:
        delete_old_versions([each for each in map(folder_of, held.values()) if isinstance(each, S3Path)], work)
    deleted = sum(path.endswith(".parquet") and not path.endswith(".json.parquet") for path in spare)
    published, sizes = tuple(versions(copy.documents.metadata)), transfer.sizes
    derived = _derived_from(copy) if "purges" in changed else ()
    return Copy(copy.name, str(connection), published, len(sizes), sum(sizes), deleted, derived)


def _addresses(originals: Tables, held: Tables) -> Addresses:
    folders: dict[StoredPath, StoredPath] = {}
    for name, table in originals.items():
        old, new = folder_of(table), folder_of(held[name])
        folders |= {old: new} | {side_path(old, side): side_path(new, side) for side in ("work", "pending")}
    return Addresses({str(old): str(new) for old, new in folders.items()})


def _copy_file(old: str, new: str, size: int) -> bool:
    """False if the file is missing or damaged."""
    target = to_path(new)
    with draft_in(target.parent) as draft:
        try:
            with reaching(), open_stored(to_path(old)) as source, draft.open("wb") as file:
                shutil.copyfileobj(source, file, _BLOCK_BYTES)
        except FileNotFoundError:
            return False
        digest = re.fullmatch(r"([0-9a-f]{64})\.parquet", Path(old).name)
        if draft.stat().st_size != size or (digest and digest[1] != file_sha256(draft)):
            return False
        finish(draft, target)
    return True


def _derived_from(copy: CorpusTables) -> tuple[str, ...]:
    try:
        return tuple(each.name for each in family_of(copy)[1:])
    except CalveError:  # One of them is closed to this user, or is an unfinished copy.
        return tuple(name for name in corpus_names(copy.connection) if name != copy.name)

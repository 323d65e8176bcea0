"""What some snapshots need of a warehouse's files, and what is left over. Nothing is written."""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.manifest import ManifestFile
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.storage import files_under, is_under, to_path
from calve.jobs.maintenance.retention import kept_snapshots
from calve.jobs.runner.status import unfinished_runs
from calve.tables import receipts
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, read_file
from calve.tables.locking import lock_path
from calve.tables.model_tables import output_folder
from calve.tables.receipts import Receipt
from calve.tables.snapshots import files_of
from calve.transforms.dedup.signature_files import SIGNATURES

_OWN_FILE = re.compile(r"[0-9a-f]{64}\.parquet|\.draft-\w+")
# Another engine takes no lock, so a new file that calve did not write may be one that it is about to commit.
_FOREIGN_GRACE_SECONDS = 3 * 86400


@dataclass(frozen=True)
class Reachable:
    snapshots: Sequence[Snapshot]
    documents: Mapping[int, Collection[str]]
    """The data files of those snapshots, by shard."""
    receipts: Mapping[str, Receipt]
    unfinished: Collection[str]
    """Those of the receipts whose work is not committed yet."""

    def work_files(self) -> Iterator[str]:
        for path, receipt in self.receipts.items():
            yield path
            yield from (file.path for file in receipt.files)
            yield from (new.file.path for new in receipt.texts if new.file and path in self.unfinished)


def reachable_from(
    corpus: CorpusTables, snapshots: Sequence[Snapshot], *, purged_shards: Collection[int] | None
) -> Reachable:
    """Unfinished work is spared, except in a purge: nobody has looked at what it holds."""
    documents = _data_files(corpus.documents, snapshots)
    live = {path for paths in documents.values() for path in paths}
    starts = [run.started_at.timestamp() for run in unfinished_runs(corpus.work_folder) if purged_shards is None]
    committed = _data_files(corpus.documents, corpus.documents.snapshots()) if starts else {}
    signatures = corpus.work_folder / SIGNATURES

    def is_live(file: ShardFile) -> bool:
        is_signed = is_under(file.path, signatures) and file.shard not in (purged_shards or ())
        return file.path in live or (is_signed and file.shard in documents)

    kept, unfinished = {}, set()
    for entry, receipt in receipts.stored(corpus.work_folder):
        path = entry.path
        if all(map(is_live, receipt.files)):
            kept[path] = receipt
        elif starts and (
            entry.modified >= min(starts)
            or any(file.path not in committed.get(file.shard, ()) for file in receipt.files)
        ):
            kept[path] = receipt
            unfinished.add(path)
    return Reachable(snapshots, documents, kept, unfinished)


@dataclass(frozen=True)
class ShardTexts:
    content: Sequence[ShardFile]
    documents: Collection[str]

    def spare(self) -> Iterator[tuple[ShardFile, pa.Array]]:
        """Each content file with texts that no kept row names, and the `content_id`s of those."""
        named = pa.array([], pa.string())
        for path in self.documents:
            named = pc.unique(pa.chunked_array([named, *read_file(path, ["content_id"])[0].chunks], pa.string()))
        for file in self.content:
            keys = read_file(file.path, ["content_id"])[0]
            if len(spare := keys.filter(pc.invert(pc.is_in(keys, named))).combine_chunks()):
                yield file, spare


def idle_shards(corpus: CorpusTables, reachable: Reachable) -> list[ShardTexts]:
    """Those that may lose texts. Uncommitted rows may name any text of their shard."""
    written = (file for path in reachable.unfinished for file in reachable.receipts[path].files)
    busy = {file.shard for file in written if not is_under(file.path, corpus.work_folder)}
    shards = corpus.content_files().items()
    return [ShardTexts(files, reachable.documents.get(shard, ())) for shard, files in shards if shard not in busy]


def committed_files(corpus: CorpusTables) -> set[str]:
    """Those that any snapshot names, and that therefore are no other engine's work in progress."""
    return {path for table in corpus.all_tables() for path in _files_in(table, table.refresh().snapshots())}


def spare_files(corpus: CorpusTables, reachable: Reachable, committed: set[str], *, is_purge: bool) -> dict[str, int]:
    """The files in the tables' folders that nothing needs, with their sizes."""
    needed = {*reachable.work_files(), str(lock_path(corpus))}
    for table in corpus.all_tables():
        metadata = table.metadata
        needed |= _files_in(table, reachable.snapshots if table is corpus.documents else kept_snapshots(table))
        statistics = [each.statistics_path for each in (*metadata.statistics, *metadata.partition_statistics)]
        needed |= {str(to_path(location)) for location in (table.metadata_location, *statistics)}
    work, spare = corpus.work_folder, {}
    if not is_purge and (outputs := corpus.existing("model_outputs")):
        uncommitted = {
            file.path for file in output_folder(outputs).files(None, files_of(outputs, outputs.current_snapshot()))
        }
        needed |= uncommitted - committed | {entry.path for entry in files_under(output_folder(outputs).pending)}
    for table in corpus.all_tables():
        logged = {str(to_path(entry.metadata_file)) for entry in table.metadata.metadata_log}
        for entry in files_under(to_path(table.location())):
            path = entry.path
            if path in needed or is_under(path, lock_path(corpus)) or (is_under(path, work / "runs") and not is_purge):
                continue
            is_own = is_under(path, work) or path in committed or _OWN_FILE.fullmatch(path.rpartition("/")[2])
            is_superseded = path in logged or 0 <= _metadata_number(path) < _metadata_number(table.metadata_location)
            if is_purge or is_own or is_superseded or time.time() - entry.modified > _FOREIGN_GRACE_SECONDS:
                spare[path] = entry.size
    return spare


def _metadata_number(path: str) -> int:
    """Each commit writes the next. It is -1 for any other file."""
    match = re.search(r"/(\d+)-[0-9a-f-]{36}(\.gz)?\.metadata\.json$", path)
    return int(match[1]) if match else -1


def _manifests(table: Table, snapshots: Iterable[Snapshot]) -> dict[str, ManifestFile]:
    return {each.manifest_path: each for snapshot in snapshots for each in snapshot.manifests(table.io)}


def _data_files(table: Table, snapshots: Iterable[Snapshot]) -> dict[int, set[str]]:
    found = defaultdict(set)
    for manifest in _manifests(table, snapshots).values():
        for entry in manifest.fetch_manifest_entry(table.io):
            file = entry.data_file
            if not file.content:
                found[file.partition[0] if len(file.partition) else 0].add(str(to_path(file.file_path)))
    return dict(found)


def _files_in(table: Table, snapshots: Sequence[Snapshot]) -> set[str]:
    """Manifest lists, manifests, and the data and delete files that they hold."""
    manifests = _manifests(table, snapshots)
    held = [entry.data_file.file_path for each in manifests.values() for entry in each.fetch_manifest_entry(table.io)]
    return {str(to_path(location)) for location in (*(each.manifest_list for each in snapshots), *manifests, *held)}

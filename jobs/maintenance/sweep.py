"""Deletes what a corpus's kept snapshots do not need. Each step leaves it whole, so a killed sweep can be repeated."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table import Table

from calve.catalog.errors import ConflictError
from calve.catalog.storage import for_each, remove_all, write_json
from calve.jobs.maintenance.model_outputs import erase_outputs_without_text
from calve.jobs.maintenance.reachability import Reachable, committed_files, spare_files, spare_texts
from calve.jobs.maintenance.retention import expire
from calve.tables import history, receipts
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, read_file
from calve.tables.rewriting import replace_files, rewrite_file, without_values
from calve.tables.snapshots import files_of


def sweep(corpus: CorpusTables, reachable: Reachable, released: Collection[str] = (), *, is_purge: bool) -> None:
    committed = committed_files(corpus)  # While the old snapshots still name theirs.
    expire(corpus.documents, released)
    _check_unchanged(corpus, reachable)
    _settle_receipts(corpus, reachable)
    content = corpus.content
    texts = {
        file: rewrite_file(content, file, partial(without_values, "content_id", spare))
        for file, spare in spare_texts(corpus, reachable)
    }
    replace_files(content, texts)
    if is_purge:
        erase_outputs_without_text(corpus)
    definitions = {history.definition_id(snapshot) for snapshot in corpus.documents.snapshots()}
    for table in (corpus.definitions, corpus.source_files):
        replace_files(table, _without_other_definitions(table, definitions))
    for table in corpus.all_tables():
        expire(table)
    _check_unchanged(corpus, reachable)
    spare = spare_files(corpus, reachable, committed, is_purge=is_purge)
    remove_all(spare)
    for folder in sorted(set(map(os.path.dirname, spare)), reverse=True):
        with suppress(OSError):
            os.rmdir(folder)


def _check_unchanged(corpus: CorpusTables, reachable: Reachable) -> None:
    """`calve tag` and other engines take no lock."""
    if {each.snapshot_id for each in corpus.documents.snapshots()} != {
        each.snapshot_id for each in reachable.snapshots
    }:
        raise ConflictError("A tag or a commit was added meanwhile, so no file was deleted. Run the command again.")


def _settle_receipts(corpus: CorpusTables, reachable: Reachable) -> None:
    """Committed work has its texts in the table for as long as it is kept, in whichever file they end up."""
    stored = {entry.path: receipt for entry, receipt in receipts.stored(corpus.work_folder)}
    remove_all(path for path in stored if path not in reachable.receipts)
    committed = (path for path in stored if path in reachable.receipts and path not in reachable.unfinished)
    with_texts = [path for path in committed if stored[path].texts]
    list(for_each(lambda path: write_json(path, asdict(replace(stored[str(path)], texts=()))), with_texts))


def _without_other_definitions(table: Table, kept: Collection[str | None]) -> Mapping[ShardFile, ShardFile | None]:
    changed = {}
    for file in files_of(table, table.refresh().current_snapshot()):
        if others := set(pc.unique(read_file(file.path, ["definition_id"])[0]).to_pylist()).difference(kept):
            change: Callable[[pa.Table], pa.Table] = partial(without_values, "definition_id", pa.array(others))
            changed[file] = rewrite_file(table, file, change)
    return changed

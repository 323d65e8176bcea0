"""Deletes what a corpus's kept snapshots do not need. Each step leaves it whole, so a killed sweep can be repeated."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.errors import ConflictError
from calve.catalog.storage import StoredPath, for_each, remove_all, write_json
from calve.jobs.engines.protocol import Engine
from calve.jobs.maintenance.model_outputs import erase_outputs_without_text
from calve.jobs.maintenance.reachability import Reachable, ShardTexts, committed_files, idle_shards, spare_files
from calve.jobs.maintenance.retention import expire
from calve.jobs.maintenance.spreading import on_engine, revise_table
from calve.tables import history, receipts
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, read_file
from calve.tables.rewriting import Change, replace_files, rewrite_file, without_values
from calve.tables.snapshots import data_folder


def sweep(
    engine: Engine, corpus: CorpusTables, reachable: Reachable, released: Collection[str] = (), *, is_purge: bool
) -> None:
    committed = committed_files(corpus)  # While the old snapshots still name theirs.
    expire(corpus.documents, released)
    _check_unchanged(corpus, reachable)
    _settle_receipts(corpus, reachable)
    texts = on_engine(engine, partial(_without_spare, data_folder(corpus.content)), idle_shards(corpus, reachable))
    replace_files(corpus.content, dict(each for own in texts for each in own))
    if is_purge:
        erase_outputs_without_text(engine, corpus)
    definitions = {history.definition_id(snapshot) for snapshot in corpus.documents.snapshots()}
    for table in (corpus.definitions, corpus.source_files):
        revise_table(engine, table, partial(_without_other_definitions, definitions))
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


def _without_spare(folder: StoredPath, shard: ShardTexts) -> list[tuple[ShardFile, ShardFile | None]]:
    return [
        (file, rewrite_file(folder, file, partial(without_values, "content_id", spare)))
        for file, spare in shard.spare()
    ]


def _without_other_definitions(kept: Collection[str | None], file: ShardFile) -> Change | None:
    others = set(pc.unique(read_file(file.path, ["definition_id"])[0]).to_pylist()).difference(kept)
    return partial(without_values, "definition_id", pa.array(others)) if others else None

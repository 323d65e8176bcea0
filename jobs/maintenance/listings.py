"""Brings `source_files` into line with a purge: its counts, and the names of files that may give something away."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from calve.jobs.engines.protocol import Engine
from calve.jobs.maintenance.edits import ShardEdit, edit_files
from calve.jobs.maintenance.history_rewrite import HistoryRewrite
from calve.jobs.maintenance.spreading import revise_table
from calve.jobs.tasks.purge_orders import Row
from calve.tables import history
from calve.tables.columns import INGEST
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, read_file
from calve.tables.json_text import to_json
from calve.tables.purged import PURGED, key, listed_path
from calve.tables.rewriting import Change
from calve.tables.snapshots import files_of

_READ = ("id", "source", "origin", "filter_reason")

Reasons = Mapping[tuple[str, str], Sequence[str | None]]
"""The `filter_reason` of each removed row, by source and path."""


def amend_listings(engine: Engine, corpus: CorpusTables, rewrite: HistoryRewrite) -> None:
    ingests = {history.definition_id(each): each for each in rewrite.kept if history.stage_name(each) == INGEST}
    shards = {definition: files_of(corpus.documents, ingest) for definition, ingest in ingests.items()}
    changed = {file for files in shards.values() for file in files if file in rewrite.files}
    removed = edit_files(engine, rewrite.edit, _removed, changed)
    losses = {
        definition: (sum(file.rows for file in files), [row for file in files for row in removed.get(file, ())])
        for definition, files in shards.items()
    }
    revise_table(engine, corpus.source_files, partial(_amendment, losses))


def _removed(edit: ShardEdit, file: ShardFile) -> list[Row]:
    rows = read_file(file.path, _READ)
    return list(rows.filter(edit.picks(file, rows)).to_pylist())


def _amendment(losses: Mapping[str | None, tuple[int, Sequence[Row]]], file: ShardFile) -> Change | None:
    """`losses` are, by ingest, how many rows it has and those that go."""
    listing = read_file(file.path)  # Each holds one ingest's files.
    rows, removed = losses.get(listing["definition_id"][0].as_py(), (0, ()))
    # The sum differs if a purge that was cut short has been here.
    listed = pc.sum(pc.subtract(listing["records"], listing["excluded"])).as_py()
    return partial(_amended, _by_file(removed, listing)) if removed and listed == rows else None


def hide_paths(engine: Engine, corpus: CorpusTables, redacted: Collection[str]) -> None:
    """Lists by a hash every file but those, and the archives of those, whose names have passed `pii`."""
    revise_table(engine, corpus.source_files, partial(_hiding, redacted))


def _hiding(redacted: Collection[str], file: ShardFile) -> Change | None:
    shown = {*redacted, *(path[: end.start()] for path in redacted for end in re.finditer("[:/]", path))}

    def hidden(listing: pa.Table) -> pa.Table:
        paths = listing["path"].to_pylist()
        paths = [path if path in shown or path.startswith(f"{PURGED}:") else key(PURGED, path) for path in paths]
        return listing.set_column(listing.column_names.index("path"), listing.field("path"), pa.array(paths))

    listing = read_file(file.path, ["path"])
    return hidden if hidden(listing) != listing else None


def _by_file(removed: Sequence[Row], listing: pa.Table) -> Reasons:
    """An origin is a file's path, then perhaps a slash and a member of that archive, then a colon and a record."""
    files = set(zip(listing["source"].to_pylist(), listing["path"].to_pylist(), strict=True))
    found = defaultdict(list)
    for row in removed:
        starts = [(row["source"], row["origin"][: end.start()]) for end in re.finditer("[:/]", row["origin"])]
        for file in [start for start in starts if start in files][-1:]:
            found[file].append(row["filter_reason"])
    return found


def _amended(removed: Reasons, listing: pa.Table) -> pa.Table:
    rows = listing.to_pylist()
    for row in rows:
        if gone := removed.get((row["source"], row["path"])):
            reasons = Counter(json.loads(row["reasons"])) - Counter(gone) + Counter({PURGED: len(gone)})
            row |= {"excluded": row["excluded"] + len(gone), "reasons": to_json(reasons)}
            row["path"] = listed_path(row["path"], row["records"], row["excluded"], reasons)
    return pa.Table.from_pylist(rows, listing.schema)

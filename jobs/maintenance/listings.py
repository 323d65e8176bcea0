"""Brings `source_files` into line with a purge: its counts, and the names of files that may give something away."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from calve.jobs.maintenance.history_rewrite import HistoryRewrite
from calve.tables import history
from calve.tables.columns import INGEST
from calve.tables.corpus import CorpusTables
from calve.tables.files import read_file
from calve.tables.json_text import to_json
from calve.tables.purged import PURGED, key, listed_path
from calve.tables.rewriting import replace_files, rewrite_file
from calve.tables.snapshots import files_of

_READ = ("id", "source", "origin", "filter_reason")

Reasons = Mapping[tuple[str, str], Sequence[str | None]]
"""The `filter_reason` of each removed row, by source and path."""


def amend_listings(corpus: CorpusTables, rewrite: HistoryRewrite) -> None:
    ingests = {history.definition_id(each): each for each in rewrite.kept if history.stage_name(each) == INGEST}
    table, edited = corpus.source_files, {}
    for file in files_of(table, table.refresh().current_snapshot()):
        listing = read_file(file.path)  # Each holds one ingest's files.
        ingest = ingests.get(listing["definition_id"][0].as_py())
        shards = files_of(corpus.documents, ingest)
        changed = ((each, read_file(each.path, _READ)) for each in shards if each in rewrite.files)
        removed = [row for each, rows in changed for row in rows.filter(rewrite.edit.picks(each, rows)).to_pylist()]
        # The sum differs if a purge that was cut short has been here.
        listed = pc.sum(pc.subtract(listing["records"], listing["excluded"])).as_py()
        if removed and listed == sum(each.rows for each in shards):
            edited[file] = rewrite_file(table, file, partial(_amended, _by_file(removed, listing)))
    replace_files(table, edited)


def hide_paths(corpus: CorpusTables, redacted: Collection[str]) -> None:
    """Lists by a hash every file but those, and the archives of those, whose names have passed `pii`."""
    shown = {*redacted, *(path[: end.start()] for path in redacted for end in re.finditer("[:/]", path))}

    def hidden(listing: pa.Table) -> pa.Table:
        paths = listing["path"].to_pylist()
        paths = [path if path in shown or path.startswith(f"{PURGED}:") else key(PURGED, path) for path in paths]
        return listing.set_column(listing.column_names.index("path"), listing.field("path"), pa.array(paths))

    table = corpus.source_files
    listings = {file: read_file(file.path, ["path"]) for file in files_of(table, table.refresh().current_snapshot())}
    changing = [file for file, listing in listings.items() if hidden(listing) != listing]
    replace_files(table, {file: rewrite_file(table, file, hidden) for file in changing})


def _by_file(removed: Sequence[Mapping[str, Any]], listing: pa.Table) -> Reasons:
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

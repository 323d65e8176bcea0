"""Counts a purge's rows in `source_files`, as ingest would have."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from calve.jobs.upkeep.replay import Replay
from calve.tables import history
from calve.tables.columns import INGEST
from calve.tables.corpus import CorpusTables
from calve.tables.files import read_file
from calve.tables.json_text import to_json
from calve.tables.purged import IDENTITY, PURGED, Keys, is_purged, listed_path
from calve.tables.rewriting import replace_files, rewrite_file
from calve.tables.snapshots import files_of

Reasons = Mapping[tuple[str, str], Sequence[str | None]]
"""The `filter_reason` of each removed row, by source and path."""


def amend_listings(corpus: CorpusTables, replay: Replay, keys: Keys) -> None:
    ingests = {history.definition_id(each): each for each in replay.kept if history.stage_name(each) == INGEST}
    table, edited = corpus.source_files, {}
    for file in files_of(table, table.refresh().current_snapshot()):
        listing = read_file(file.path)  # Each holds one ingest's files.
        ingest = ingests.get(listing["definition_id"][0].as_py())
        shards = files_of(corpus.documents, ingest)
        changed = (
            read_file(each.path, [*IDENTITY, "origin", "filter_reason"]) for each in shards if each in replay.files
        )
        removed = [row for rows in changed for row in rows.filter(is_purged(rows, keys)).to_pylist()]
        # The sum differs if a purge that was cut short has been here.
        listed = pc.sum(pc.subtract(listing["records"], listing["excluded"])).as_py()
        if removed and listed == sum(each.rows for each in shards):
            edited[file] = rewrite_file(table, file, partial(_amended, _by_file(removed, listing)))
    replace_files(table, edited)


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

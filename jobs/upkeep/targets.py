"""Finds the documents that a purge is asked for, in every version, and the keys that will keep them out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.errors import Place, UsageError
from calve.catalog.refs import Ref
from calve.jobs.upkeep.retention import last_snapshots
from calve.sql.parsing import SqlText, parse_expression, to_sql
from calve.sql.query import run_query
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, read_file
from calve.tables.purged import EMPTY_TEXT_ID, IDENTITY, Keys, is_purged, key
from calve.tables.snapshots import files_of

_COLUMNS = (*IDENTITY, "shard", "origin", "parent_id", "duplicate_of")

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Targets:
    keys: Keys
    rows: Sequence[Row]
    """One for each document and shard that it is in."""
    duplicates: tuple[str, ...]
    """Documents that stay, although a dedup stage took them for copies of these."""


def find_targets(corpus: CorpusTables, snapshots: Sequence[Snapshot], names: Sequence[str], earlier: Keys) -> Targets:
    """Whatever has the `earlier` keys is a target too, so that a purge that was cut short is finished."""
    files = _last_files(corpus, snapshots)
    wanted = pa.array([*names, *(name.lower() for name in names)], pa.string())
    keys = set(earlier)
    by_name: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for rows in _read(files) if names else ():
        for column in ("id", "url", "source_id"):
            for row in rows.filter(pc.is_in(rows[column], wanted)).to_pylist():
                by_name[row[column]][column].append(row)
    for name in names:
        found = by_name[name]
        named = by_name[name.lower()]["id"] or found["url"] or _of_one_source(name, found["source_id"])
        if not named and key("name", name) not in earlier:
            raise UsageError(f"No version has a document whose id, URL or source id is '{name}'. Nothing was purged.")
        keys |= {key("name", name), *([key("url", name)] if named is found["url"] and named else [])}
        keys.update(each for row in named for each in _keys_of(row))
    # The same record in other dumps, where its text may differ.
    records = frozenset(each for each in keys - earlier if each.startswith(("source_id:", "url:")))
    keys.update(each for row in _matching(files, records) for each in _keys_of(row))
    targets = list({(row["id"], row["shard"]): row for row in _matching(files, frozenset(keys))}.values())
    return Targets(frozenset(keys), targets, _duplicates(files, targets))


def ids_where(corpus: CorpusTables, where: str, at: Ref | None) -> list[str]:
    query = f"SELECT id FROM documents WHERE {to_sql(parse_expression(SqlText(where, Place('--where'))))}"
    with run_query(corpus.connection, corpus, query, at) as batches:
        ids: list[str] = batches.read_all()["id"].to_pylist()
    if not ids:
        raise UsageError("No document matches --where. Give --at to look in another version or an earlier stage.")
    return ids


def _last_files(corpus: CorpusTables, snapshots: Sequence[Snapshot]) -> list[ShardFile]:
    """Stages delete no rows, so the last stages' files hold every document."""
    last = last_snapshots(snapshots)
    return list(dict.fromkeys(file for each in last for file in files_of(corpus.documents, each)))


def _read(files: Sequence[ShardFile]) -> Iterator[pa.Table]:
    return (read_file(file.path, _COLUMNS) for file in files)


def _matching(files: Sequence[ShardFile], keys: Keys) -> list[Row]:
    return [row for rows in _read(files if keys else []) for row in rows.filter(is_purged(rows, keys)).to_pylist()]


def _of_one_source(name: str, rows: list[Row]) -> list[Row]:
    """Many sources number their records alike. A renamed source still has the same texts."""
    texts = defaultdict(set)
    for row in rows:
        texts[row["source"]].add(row["raw_content_id"])
    if len(texts) > 1 and not set.intersection(*texts.values()):
        raise UsageError(
            f"'{name}' is the source id of different documents in {', '.join(sorted(texts))}. "
            "Name the one to purge by its id, which `calve why` shows, or with --where."
        )
    return rows


def _keys_of(row: Row) -> Iterator[str]:
    yield key("id", row["id"])
    if row["raw_content_id"] != EMPTY_TEXT_ID:
        yield key("raw_content_id", row["raw_content_id"])
    if row["source_id"]:
        yield key("source_id", row["source"], row["source_id"])


def _duplicates(files: Sequence[ShardFile], targets: Sequence[Row]) -> tuple[str, ...]:
    ids = {row["id"] for row in targets}
    found, listed = {row["duplicate_of"] for row in targets}, pa.array(ids, pa.string())
    for rows in _read(files if ids else []):
        found.update(rows["id"].filter(pc.is_in(rows["duplicate_of"], listed)).to_pylist())
    return tuple(sorted(found - ids - {None}))

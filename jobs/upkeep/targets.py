"""Finds the documents that a purge is asked for, in every version, and the keys that will keep them out."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.errors import Place, UsageError
from calve.catalog.refs import Ref
from calve.jobs.upkeep.retention import last_snapshots
from calve.sql.parsing import SqlText, parse_expression, to_sql
from calve.sql.query import run_query
from calve.tables.columns import INGEST, PLACEHOLDER
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, read_file
from calve.tables.history import stage_name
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
    # Stages delete no rows, so the last stages' files hold every document.
    versions = [files_of(corpus.documents, each) for each in last_snapshots(snapshots)]
    # But `pii` may redact a URL or a source id, so a document is known by those that it came in with.
    ingests = [files_of(corpus.documents, each) for each in snapshots if stage_name(each) == INGEST]
    files = list(dict.fromkeys(file for version in (*versions, *ingests) for file in version))
    named = _named_rows(files, names, earlier)
    keys = {key("name", name) for name in names} | {key("url", name) for name in named["url"]}
    keys.update(each for found in named.values() for rows in found.values() for row in rows for each in _keys_of(row))
    shared = _shared_source_ids(ingests, keys - earlier)
    for name, rows in named["source_id"].items():
        _check_one_document(name, rows, shared)
    # The same record in other dumps, where its text may differ.
    records = frozenset(each for each in keys - earlier - shared if each.startswith("source_id:"))
    keys.update(each for row in _matching(files, records) for each in _keys_of(row))
    final = earlier | (keys - shared)
    targets = list({(row["id"], row["shard"]): row for row in _matching(files, final)}.values())
    return Targets(final, targets, _duplicates(files, targets))


def ids_where(corpus: CorpusTables, where: str, at: Ref | None, earlier: Keys) -> list[str]:
    """A condition that was purged before may match nothing, and still have files left to delete."""
    query = f"SELECT id FROM documents WHERE {to_sql(parse_expression(SqlText(where, Place('--where'))))}"
    with run_query(corpus.connection, corpus, query, at) as batches:
        ids: list[str] = batches.read_all()["id"].to_pylist()
    if not ids and key("name", where) not in earlier:
        raise UsageError("No document matches --where. Give --at to look in another version or an earlier stage.")
    return ids


def _named_rows(files: Sequence[ShardFile], names: Sequence[str], earlier: Keys) -> dict[str, dict[str, list[Row]]]:
    """By the first column that has the name, and by name."""
    wanted = pa.array([*names, *(name.lower() for name in names)], pa.string())
    found: dict[str, dict[str, list[Row]]] = {column: defaultdict(list) for column in ("id", "url", "source_id")}
    for rows in _read(files):
        for column, by_value in found.items():
            for row in rows.filter(pc.is_in(rows[column], wanted)).to_pylist():
                by_value[row[column]].append(row)
    named: dict[str, dict[str, list[Row]]] = {column: {} for column in found}
    for name in names:
        for column, value in (("id", name.lower()), ("url", name), ("source_id", name)):
            if value in found[column]:
                named[column][name] = found[column][value]
                break
        else:
            if key("name", name) not in earlier:
                raise UsageError(
                    f"No version has a document whose id, URL or source id is '{name}'. Nothing was purged."
                )
    return named


def _shared_source_ids(versions: Sequence[Sequence[ShardFile]], keys: Collection[str]) -> Keys:
    """Those of the keys that different texts have in one version, as when each file numbers its records from 1."""
    wanted, shared = frozenset(each for each in keys if each.startswith("source_id:")), set()
    matching = cache(lambda file: _matching([file], wanted))
    for files in versions:
        texts = defaultdict(set)
        for row in (row for file in files for row in matching(file)):
            texts[key("source_id", row["source"], row["source_id"])].add(row["raw_content_id"])
        shared |= {each for each, own in texts.items() if len(own) > 1}
    return frozenset(shared)


def _read(files: Sequence[ShardFile]) -> Iterator[pa.Table]:
    return (read_file(file.path, _COLUMNS) for file in files)


def _matching(files: Sequence[ShardFile], keys: Keys) -> list[Row]:
    return [row for rows in _read(files if keys else []) for row in rows.filter(is_purged(rows, keys)).to_pylist()]


def _check_one_document(name: str, rows: Sequence[Row], shared: Keys) -> None:
    """Many sources number their records alike. A renamed source still has the same texts."""
    texts = defaultdict(set)
    for row in rows:
        texts[row["source"]].add(row["raw_content_id"])
    if not set.intersection(*texts.values()) or any(key("source_id", source, name) in shared for source in texts):
        raise UsageError(
            f"'{name}' is the source id of different documents in {', '.join(sorted(texts))}. "
            "Name the one to purge by its id, which `calve why` shows, or use --where."
        )


def _keys_of(row: Row) -> Iterator[str]:
    yield key("id", row["id"])
    if row["raw_content_id"] != EMPTY_TEXT_ID:
        yield key("raw_content_id", row["raw_content_id"])
    if row["source_id"] and not PLACEHOLDER.search(row["source_id"]):
        yield key("source_id", row["source"], row["source_id"])


def _duplicates(files: Sequence[ShardFile], targets: Sequence[Row]) -> tuple[str, ...]:
    ids = {row["id"] for row in targets}
    found, listed = {row["duplicate_of"] for row in targets}, pa.array(ids, pa.string())
    for rows in _read(files if ids else []):
        found.update(rows["id"].filter(pc.is_in(rows["duplicate_of"], listed)).to_pylist())
    return tuple(sorted(found - ids - {None}))

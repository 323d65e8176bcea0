"""Finds the records that a purge's DOCs name."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.errors import UsageError
from calve.jobs.maintenance.inventory import Inventory, RecordFile
from calve.jobs.maintenance.record_keys import keys_of, shared_with_strangers
from calve.jobs.maintenance.spreading import rows_with
from calve.jobs.tasks.purge_orders import Row, addresses_of, is_ordered_out
from calve.tables.filtering import has_any
from calve.tables.purged import EMPTY_TEXT_ID, Keys, key

_NAMING = ("id", "url", "source_id")


@dataclass(frozen=True)
class NamedRecords:
    ids: set[str]
    keys: Keys
    unknown: Sequence[str]


def find_named(inventory: Inventory, names: Sequence[str]) -> NamedRecords:
    """A name counts in the first column that has it. `pii` may rewrite one, so the records as they came go first."""
    wanted = {*names, *(name.lower() for name in names)}
    found: dict[tuple[bool, str, str], set[str]] = defaultdict(set)
    for is_raw, files in ((True, inventory.first_files), (False, inventory.last_files)):
        for row in rows_with(inventory.engine, files, _NAMING, **dict.fromkeys(_NAMING, wanted)):
            for column in _NAMING:
                found[is_raw, column, row[column]].add(row["id"])
    ids, keys, unknown = set(), {key("name", name) for name in names}, []
    for name in names:
        places = ((is_raw, c, name.lower() if c == "id" else name) for is_raw in (True, False) for c in _NAMING)
        if (place := next((each for each in places if each in found), None)) is None:
            unknown.append(name)
            continue
        if place[:2] == (True, "url"):
            keys.add(key("url", name))
        elif len(found[place]) > 1:
            _check_one_document(inventory, name, records_of(inventory, found[place]))
        ids |= found[place]
    return NamedRecords(ids, frozenset(keys), unknown)


def records_of(inventory: Inventory, ids: Collection[str]) -> list[Row]:
    """The records that the documents were made from, with their texts."""
    texts = {row["raw_content_id"] for row in inventory.last_rows(["raw_content_id"], id=ids)} - {EMPTY_TEXT_ID}
    found = inventory.scan(
        partial(_with_texts, {"id": ids, "raw_content_id": texts}), inventory.first_files if ids else ()
    )
    return list({(row["id"], row["source_id"], row["url"]): row for rows in found.values() for row in rows}.values())


def _with_texts(wanted: Mapping[str, Collection[str]], task: RecordFile) -> list[Row]:
    rows = task.records()
    return [row for batch in task.with_texts(rows.filter(has_any(rows, wanted))) for row in batch.to_pylist()]


def _check_one_document(inventory: Inventory, name: str, records: Sequence[Row]) -> None:
    """Many files number their records alike. An id that is more than a number also names a document's revisions."""
    shared = shared_with_strangers(inventory, records)
    own = [row for row in records if row["source_id"] == name] or records
    addresses = [set(addresses_of({**row, "url": None})) for row in own if row["source_id"] == name]
    if addresses and set.intersection(*addresses) - shared:
        return
    shortest = min(own, key=lambda row: len(row["text"]))
    rows = pa.Table.from_pylist(own, pa.schema([(column, pa.string()) for column in own[0] if column != "shard"]))
    if not pc.all(is_ordered_out(rows, frozenset(keys_of(shortest, shared, is_named=True)))).as_py():
        raise UsageError(
            f"'{name}' names different documents in {', '.join(sorted({row['source'] for row in own}))}. "
            "Name the one to purge by its id, which `calve why` shows, or use --where."
        )

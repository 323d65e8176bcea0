"""The keys that a purge stores for a record, so that it is known again and no stranger is."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import pyarrow.compute as pc

from calve.jobs.maintenance.inventory import Inventory, RecordFile, is_erased
from calve.jobs.tasks.purge_orders import Kind, Row, addresses_of, fingerprint_keys
from calve.tables.columns import PLACEHOLDER
from calve.tables.files import read_file
from calve.tables.filtering import among
from calve.tables.purged import EMPTY_TEXT_ID, Keys, key


def exact_keys(row: Row) -> Iterator[str]:
    yield key("id", row["id"])
    if row["raw_content_id"] != EMPTY_TEXT_ID:
        yield key("raw_content_id", row["raw_content_id"])


def keys_of(row: Row, shared: Collection[str], *, is_named: bool) -> Iterator[str]:
    """A copy's fingerprint fits only that copy, or a blank form that was taken for one would fit every filled form."""
    yield from exact_keys(row)
    if row["filter_reason"] and not is_named:  # It went for one passage, so its mended form may be a stranger.
        return
    row = {**row, **{name: None for name in ("url", "source_id") if PLACEHOLDER.search(row[name] or "")}}
    addresses = set(addresses_of(row)).difference(shared)
    if row["source_id"] and addresses.intersection(addresses_of({**row, "source_id": None})):
        yield key("record", row["url"], row["source_id"])
    kind: Kind = "addressed" if row["content_id"] in shared else "open" if is_named else "whole"
    yield from fingerprint_keys(row, kind, addresses)


def delivered_keys(inventory: Inventory, ids: Collection[str]) -> Iterator[str]:
    """For the documents as an export has them, which may come back as a source. A placeholder counts as a word here."""
    left = inventory.scan(partial(_as_left, ids), inventory.last_files if ids else ())
    rows = list({row["content_id"]: row for own in left.values() for row in own}.values())
    alike = inventory.last_rows(["id", "content_id"], content_id={row["content_id"] for row in rows})
    shared = {row["content_id"] for row in alike if row["id"] not in ids}
    for row in (row for row in rows if row["content_id"] not in shared):
        yield from fingerprint_keys({**row, "raw_content_id": row["content_id"]}, "whole", ())


def _as_left(ids: Collection[str], task: RecordFile) -> list[Row]:
    """The documents whose text a job changed, as it left them."""
    rows = task.records()
    is_changed = pc.and_not(pc.not_equal(rows["content_id"], rows["raw_content_id"]), is_erased(rows))
    batches = task.with_texts(rows.filter(pc.and_(among(rows["id"], ids), is_changed)))
    return [row for batch in batches for row in batch.to_pylist()]


def shared_with_strangers(inventory: Inventory, records: Sequence[Row]) -> Keys:
    """Those of the records' addresses and `content_id`s that do not tell them from other documents."""
    return _shared_addresses(inventory, records) | _made_alike(inventory, records)


def _made_alike(inventory: Inventory, records: Sequence[Row]) -> Keys:
    """Of the texts that stand in for erased raw ones, those that the job made of different raw texts."""
    wanted = {row["content_id"] for row in records if row["content_id"] != row["raw_content_id"]}
    raw = defaultdict(set)
    for row in inventory.last_rows(["content_id", "raw_content_id"], content_id=wanted):
        raw[row["content_id"]].add(row["raw_content_id"])
    return frozenset(text for text, own in raw.items() if len(own) > 1)


def _shared_addresses(inventory: Inventory, records: Sequence[Row]) -> Keys:
    """The records' URLs that one file gives to different texts, and their source ids that one version does."""
    wanted = {address for row in records for address in addresses_of(row)}
    ids = None if any(row["url"] for row in records) else {row["source_id"] for row in records}
    ingests = {lineage.snapshots[0].snapshot_id: lineage.files[0] for lineage in inventory.lineages}
    held, shared = inventory.scan(partial(_at_addresses, wanted, ids), inventory.first_files if wanted else ()), set()
    for files in ingests.values():
        texts = defaultdict(set)
        for address, path, text in (each for file in files for each in held.get(file, ())):
            texts[address, path].add(text)
        shared |= {address for (address, _), own in texts.items() if len(own) > 1}
    return frozenset(shared)


def _at_addresses(wanted: Collection[str], ids: Collection[str] | None, task: RecordFile) -> set[tuple[str, str, str]]:
    rows = read_file(task.file.path, ["source", "source_id", "url", "origin", "raw_content_id"])
    return {
        (address, (row["origin"] or "").rpartition(":")[0] * address.startswith("page:"), row["raw_content_id"])
        for row in (rows if ids is None else rows.filter(among(rows["source_id"], ids))).to_pylist()
        for address in addresses_of(row)
        if address in wanted
    }

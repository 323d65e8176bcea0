"""Finds all that a purge takes with the documents that it is asked for: their copies, and what was made from them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from calve.jobs.maintenance.inventory import Inventory, among
from calve.jobs.maintenance.named_records import records_of
from calve.jobs.maintenance.record_keys import delivered_keys, exact_keys, keys_of, shared_with_strangers
from calve.jobs.tasks.purge_orders import FINGERPRINT, Row, content_of, is_ordered_out, is_quoting, turns_of
from calve.tables.derivation import corpus_read
from calve.tables.files import ShardFile, by_shard, read_file
from calve.tables.purged import EMPTY_TEXT_ID, Keys, is_purged, key
from calve.transforms.dedup.fingerprints import NormalizedText, has_same_particulars, without_provenance

_COMPARED_IN_A_CLUSTER = 5

Records = Mapping[ShardFile, pa.Table]
"""By the file of an ingest."""


@dataclass(frozen=True)
class Targets:
    inventory: Inventory
    records: Sequence[Row] = ()
    by_file: Mapping[ShardFile, Collection[str]] = field(default_factory=dict)
    """The ids that go from each file of each stage, with those of chunks and synthetic texts."""
    texts: Collection[str] = ()
    """Their `content_id`s at every stage."""

    @property
    def ids(self) -> set[str]:
        return {each for ids in self.by_file.values() for each in ids}


@dataclass(frozen=True)
class Order:
    keys: Keys
    copies: Collection[str] = ()
    """The ids of the records that go although they were not asked for."""
    duplicates: tuple[str, ...] = ()
    """Documents that stay, although a dedup stage took them for copies of these."""
    quoting: tuple[str, ...] = ()
    """Documents that stay, although they hold the whole text of one of these."""


@dataclass(frozen=True)
class _Body:
    text: NormalizedText
    asked: str
    """What a chat's user said. A long system prompt makes near copies of chats that share nothing else."""


def draw_up(inventory: Inventory, ids: Collection[str], keys: Keys) -> Order:
    """The keys of the documents and of their copies, with the given `keys`."""
    named = records_of(inventory, ids)
    shared = shared_with_strangers(inventory, named)
    keys |= {each for row in named for each in keys_of(row, shared, is_named=True)}
    found = {*(row["id"] for row in named), *_ids(matching(inventory, keys))}
    copies, others = _dropped_as_copies(inventory, found)
    more = frozenset(delivered_keys(inventory, found | copies))
    if rest := records_of(inventory, (found | copies) - {row["id"] for row in named}):
        shared = shared_with_strangers(inventory, rest)
        more |= {each for row in rest for each in keys_of(row, shared, is_named=False)}
    if more := more - keys:
        last = [row for rows in matching(inventory, more).values() for row in rows.to_pylist()]
        keys |= more | {each for row in last for each in exact_keys(row)}
    duplicates = tuple(sorted(each for each in others if key("id", each) not in keys))
    texts = {row["raw_content_id"] for row in named if row["id"] in ids}
    asked = {row["id"] for row in named if row["id"] in ids or row["raw_content_id"] not in texts}
    going = {each.removeprefix("id:") for each in keys if each.startswith("id:")}
    return Order(keys, going - asked, duplicates, tuple(sorted(_quoting(inventory, keys) - going)))


def _quoting(inventory: Inventory, keys: Keys) -> set[str]:
    files = inventory.first_files if any(each.startswith(FINGERPRINT) for each in keys) else ()
    batches = (batch for file in files for batch in inventory.with_texts(inventory.records(file)))
    return {each for batch in batches for each in batch["id"].filter(is_quoting(batch, keys)).to_pylist()}


def matching(inventory: Inventory, keys: Keys) -> Records:
    return {file: _ordered_out(inventory, inventory.records(file), keys) for file in inventory.first_files if keys}


def orphans(inventory: Inventory, family: Sequence[Inventory]) -> Iterator[pa.Table]:
    """The records that were read from another corpus of the family, and that `gc` has taken from there since."""
    parents = {each.corpus.name: each for each in family}
    for file, name in _parents_by_file(inventory).items():
        if name in parents:
            rows = inventory.records(file)
            yield rows.filter(pc.invert(pc.is_in(former_ids(rows), parents[name].ids)))


def in_derived(inventory: Inventory, parents: Mapping[str, Targets], keys: Keys, ids: Collection[str]) -> Records:
    """A record that came from a purged corpus goes with the document that it was, and no other: redaction may have
    made it look like a stranger. `ids` are more such documents.

    If `gc` has taken that document, the record goes by its text.
    """
    gone = {*ids, *(each for parent in parents.values() for each in parent.ids)}
    texts = {each for parent in parents.values() for each in parent.texts}
    found = {}
    for file, name in _parents_by_file(inventory).items():
        rows = inventory.records(file)
        if name in parents:
            was = former_ids(rows)
            is_orphan = pc.invert(pc.is_in(was, parents[name].inventory.ids))
            goes = pc.or_(among(was, gone), pc.and_(is_orphan, among(rows["raw_content_id"], texts)))
            unsure = rows.filter(pc.and_not(is_orphan, goes))
            found[file] = pa.concat_tables([rows.filter(goes), _ordered_out(inventory, unsure, keys)])
        else:
            found[file] = _ordered_out(inventory, rows, keys)
    return found


def _parents_by_file(inventory: Inventory) -> dict[ShardFile, str]:
    """The corpus that each file of an ingest was read from, or ''. A shard holds one source."""
    found = {}
    for lineage in inventory.lineages:
        read = {each["name"]: corpus_read(inventory.corpus, each) for each in lineage.sources}
        for file in (file for file in lineage.files[0] if file not in found):
            found[file] = read.get(read_file(file.path, ["source"])[0][0].as_py()) or ""
    return found


def former_ids(rows: pa.Table) -> pa.ChunkedArray:
    """The ids that records had in the corpus that they were read from. A job may map `source_id`, but not `origin`."""
    return pc.replace_substring_regex(rows["origin"], "^.*:", "")


def follow(inventory: Inventory, *found: Records) -> Targets:
    """Through the stages by id, since a stage may rewrite all else."""
    by_file: dict[ShardFile, set[str]] = defaultdict(set)
    for lineage in inventory.lineages:
        stages = by_shard(file for files in lineage.files for file in files)
        last = by_shard(lineage.files[-1])
        for first in lineage.files[0]:
            if ids := {id for each in found if first in each for id in each[first]["id"].to_pylist()}:
                for file in last[first.shard]:
                    rows = read_file(file.path, ["id", "parent_id"])
                    while children := set(rows["id"].filter(among(rows["parent_id"], ids)).to_pylist()) - ids:
                        ids |= children
                for file in stages[first.shard]:
                    by_file[file] |= ids
    texts = set()
    for file, ids in by_file.items():
        rows = read_file(file.path, ["id", "content_id"])
        texts.update(rows["content_id"].filter(among(rows["id"], ids)).to_pylist())
    records = {row["id"]: row for each in found for rows in each.values() for row in rows.to_pylist()}
    return Targets(inventory, list(records.values()), dict(by_file), texts - {EMPTY_TEXT_ID})


def _ids(records: Records) -> Iterator[str]:
    return (each for rows in records.values() for each in rows["id"].to_pylist())


def _ordered_out(inventory: Inventory, rows: pa.Table, keys: Keys) -> pa.Table:
    if not any(each.startswith(FINGERPRINT) for each in keys):
        return rows.filter(is_purged(rows, keys))
    batches = inventory.with_texts(rows)
    ids = [each for batch in batches for each in batch["id"].filter(is_ordered_out(batch, keys)).to_pylist()]
    return rows.filter(among(rows["id"], ids))


def _dropped_as_copies(inventory: Inventory, ids: set[str]) -> tuple[set[str], set[str]]:
    """Of the documents that a dedup stage put together with these, the copies and the others.

    The job has called them copies, so it takes less to believe it than to overrule it, and a text that is gone cannot.
    """
    survivors = set(ids)
    clusters: dict[str, set[str]] = defaultdict(set)
    for column in ("id", "duplicate_of"):
        for file in inventory.last_files if ids else ():
            rows = read_file(file.path, ["id", "duplicate_of", "parent_id"])
            rows = rows.filter(pc.and_(rows["duplicate_of"].is_valid(), rows["parent_id"].is_null()))
            for row in rows.filter(among(rows[column], ids if column == "id" else survivors)).to_pylist():
                survivors.add(row["duplicate_of"])
                clusters[row["duplicate_of"]] |= {row["id"], row["duplicate_of"]}
    members = {each for cluster in clusters.values() for each in cluster}
    records = {row["id"]: row for row in records_of(inventory, members if members - ids else ())}
    copies = set()
    for cluster in clusters.values():
        purged = [_body(records[each]) for each in sorted(cluster & ids & records.keys())[:_COMPARED_IN_A_CLUSTER]]
        for each in cluster & records.keys() - ids:
            body = _body(records[each])
            if any(_are_copies(body, other) for other in purged):
                copies.add(each)
    return copies, members - ids - copies


def _body(record: Row) -> _Body:
    asked = NormalizedText(turns_of(record, only_the_users=True) or "").letters
    return _Body(NormalizedText(without_provenance(content_of(record))), asked)


def _are_copies(one: _Body, other: _Body) -> bool:
    if not (one.text.words and other.text.words):
        return True
    return one.asked == other.asked and has_same_particulars(one.text, other.text)

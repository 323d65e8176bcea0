"""Finds all that a purge takes with the documents that it is asked for: their copies, and what was made from them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import pyarrow.compute as pc

from calve.jobs.maintenance.inventory import Inventory, RecordFile
from calve.jobs.maintenance.named_records import records_of
from calve.jobs.maintenance.record_keys import delivered_keys, exact_keys, keys_of, shared_with_strangers
from calve.jobs.maintenance.spreading import on_engine
from calve.jobs.tasks.purge_orders import FINGERPRINT, Likeness, Row, content_of, is_ordered_out, likenesses, turns_of
from calve.tables.derivation import corpus_read
from calve.tables.files import ShardFile, by_shard, read_file
from calve.tables.filtering import among, matching_rows
from calve.tables.purged import EMPTY_TEXT_ID, Keys, is_purged
from calve.transforms.dedup.fingerprints import NormalizedText, has_same_particulars, without_provenance
from calve.transforms.dedup.shared_runs import Runs, runs_of

_COMPARED_IN_A_CLUSTER = 5

Records = Mapping[ShardFile, Sequence[Row]]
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
    """Documents that stay, although they have half of one of these, or a dedup stage took them for copies."""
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
        last = [row for rows in matching(inventory, more).values() for row in rows]
        keys |= more | {each for row in last for each in exact_keys(row)}
    texts = {row["raw_content_id"] for row in named if row["id"] in ids}
    asked = {row["id"] for row in named if row["id"] in ids or row["raw_content_id"] not in texts}
    going = {each.removeprefix("id:") for each in keys if each.startswith("id:")}
    alike = _alike(inventory, keys, [*named, *rest])
    quoting = {each for each, likeness in alike.items() if likeness == "quoting"} - going
    return Order(keys, going - asked, tuple(sorted({*others, *alike} - going - quoting)), tuple(sorted(quoting)))


def _alike(inventory: Inventory, keys: Keys, records: Sequence[Row]) -> dict[str, Likeness]:
    if not any(each.startswith(FINGERPRINT) for each in keys):
        return {}
    runs = runs_of([turns_of(row) or content_of(row) for row in records])
    found = inventory.scan(partial(_alike_in, keys, runs), inventory.first_files)
    return dict(each for own in found.values() for each in own)


def _alike_in(keys: Keys, runs: Runs, task: RecordFile) -> list[tuple[str, Likeness]]:
    batches = chain(task.other_fields(), task.with_texts(task.records()))
    found = [each for batch in batches for each in likenesses(batch, keys, runs).items()]
    return sorted(found, key=lambda each: each[1] == "quoting")  # The last one counts.


def matching(inventory: Inventory, keys: Keys) -> Records:
    return inventory.scan(partial(_matching_in, keys, {}), inventory.first_files if keys else ())


def _matching_in(keys: Keys, wanted: Mapping[str, Collection[str]], task: RecordFile) -> list[Row]:
    """The records that the keys order out, and those with a wanted value. `was` is the `former_id`."""
    rows = task.records()
    if any(each.startswith(FINGERPRINT) for each in keys):
        batches = task.with_texts(rows)
        ids = [each for batch in batches for each in batch["id"].filter(is_ordered_out(batch, keys)).to_pylist()]
        goes = among(rows["id"], ids)
    else:
        goes = is_purged(rows, keys)
    for name, values in wanted.items():
        column = pc.replace_substring_regex(rows["origin"], "(?s)^.*:", "") if name == "was" else rows[name]
        goes = pc.or_(goes, among(column, values))
    return list(rows.filter(goes).to_pylist())


def orphans(inventory: Inventory, family: Sequence[Inventory], **wanted: Collection[str]) -> Iterator[Row]:
    """The wanted records that were read from another corpus of the family, and that `gc` has taken from there since."""
    read_from = _files_by_parent(inventory)
    for parent in family:
        found = inventory.scan(partial(_matching_in, frozenset(), wanted), read_from.get(parent.corpus.name, ()))
        rows = [row for own in found.values() for row in own]
        lost = parent.lacking(set(map(former_id, rows)))
        yield from (row for row in rows if former_id(row) in lost)


def in_derived(inventory: Inventory, parents: Mapping[str, Targets], keys: Keys, ids: Collection[str]) -> Records:
    """A record that came from a purged corpus goes with the document that it was, and no other: redaction may have
    made it look like a stranger. `ids` are more such documents.

    If `gc` has taken that document, the record goes by its text.
    """
    gone = {*ids, *(each for parent in parents.values() for each in parent.ids)}
    texts = {each for parent in parents.values() for each in parent.texts}
    found: dict[ShardFile, Sequence[Row]] = {}
    for name, files in _files_by_parent(inventory).items():
        wanted = {"was": gone, "raw_content_id": texts} if name in parents else {}
        found |= (own := inventory.scan(partial(_matching_in, keys, wanted), files))
        if name in parents:
            going = gone | parents[name].inventory.lacking(
                {former_id(row) for rows in own.values() for row in rows} - gone
            )
            found |= {file: [row for row in rows if former_id(row) in going] for file, rows in own.items()}
    return found


def _files_by_parent(inventory: Inventory) -> dict[str, list[ShardFile]]:
    """The files of ingests by the corpus that they were read from, or ''."""
    found, sources = defaultdict(list), inventory.sources(inventory.first_files)
    for lineage in inventory.lineages:
        read = {each["name"]: corpus_read(inventory.corpus, each) for each in lineage.sources}
        for file in (file for file in lineage.files[0] if file in sources):
            found[read.get(sources.pop(file)) or ""].append(file)
    return found


def former_id(record: Row) -> str:
    """The id that it had in the corpus that it was read from. A job may map `source_id`, but not `origin`."""
    return str(record["origin"]).rpartition(":")[2]


def follow(inventory: Inventory, *found: Records) -> Targets:
    """Through the stages by id, since a stage may rewrite all else."""
    tasks, stages = [], []
    for lineage in inventory.lineages:
        every, last = by_shard(file for files in lineage.files for file in files), by_shard(lineage.files[-1])
        for first in lineage.files[0]:
            if ids := {row["id"] for each in found for row in each.get(first, ())}:
                tasks.append((last[first.shard], ids))
                stages.append(every[first.shard])
    by_file: dict[ShardFile, set[str]] = defaultdict(set)
    for files, ids in zip(stages, on_engine(inventory.engine, _with_children, tasks), strict=True):
        for file in files:
            by_file[file] |= ids
    texts = {each for own in on_engine(inventory.engine, _texts_of, by_file.items()) for each in own}
    records = {row["id"]: row for each in found for rows in each.values() for row in rows}
    return Targets(inventory, list(records.values()), dict(by_file), texts - {EMPTY_TEXT_ID})


def _with_children(task: tuple[Sequence[ShardFile], set[str]]) -> set[str]:
    files, ids = task
    for rows in (read_file(file.path, ["id", "parent_id"]) for file in files):
        while children := set(rows["id"].filter(among(rows["parent_id"], ids)).to_pylist()) - ids:
            ids = ids | children
    return ids


def _texts_of(task: tuple[ShardFile, set[str]]) -> set[str]:
    file, ids = task
    return {row["content_id"] for row in matching_rows(["content_id"], {"id": ids}, file)}


def _ids(records: Records) -> Iterator[str]:
    return (row["id"] for rows in records.values() for row in rows)


def _dropped_as_copies(inventory: Inventory, ids: set[str]) -> tuple[set[str], set[str]]:
    """Of the documents that a dedup stage put together with these, the copies and the others.

    The job has called them copies, so it takes less to believe it than to overrule it, and a text that is gone cannot.
    """
    survivors = set(ids)
    clusters: dict[str, set[str]] = defaultdict(set)
    for column in ("id", "duplicate_of"):
        for row in inventory.last_rows(["id", "duplicate_of", "parent_id"], **{column: survivors}):
            if row["duplicate_of"] is not None and row["parent_id"] is None:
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

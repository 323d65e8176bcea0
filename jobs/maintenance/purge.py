"""Erases documents, or all unredacted text, from every version of a corpus and of those that derive from it.

It is the one way in which a version can change.
"""

from collections.abc import Mapping, Sequence, Set
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from calve.catalog.errors import UsageError
from calve.catalog.refs import Ref, versions
from calve.jobs.engines.protocol import Engine
from calve.jobs.export.records import PIN, ExportRecord, export_records
from calve.jobs.maintenance.blanking import Blanking
from calve.jobs.maintenance.conditions import derived_ids_where, ids_where, redacted_columns
from calve.jobs.maintenance.edits import Removal
from calve.jobs.maintenance.erasure import DOCUMENTS, UNREDACTED, UPSTREAM, Erasure, erase
from calve.jobs.maintenance.history_rewrite import HistoryRewrite, plan_rewrite
from calve.jobs.maintenance.inventory import Inventory
from calve.jobs.maintenance.named_records import find_named
from calve.jobs.maintenance.spreading import rows_with
from calve.jobs.maintenance.targets import Order, Targets, draw_up, follow, former_id, in_derived, matching, orphans
from calve.jobs.tasks.purge_orders import FINGERPRINT
from calve.tables.corpus import CorpusTables
from calve.tables.derivation import corpus_read, family_of, for_other_corpora
from calve.tables.locking import deleting
from calve.tables.purged import Keys, key
from calve.tables.side_tables import purged_keys
from calve.tables.snapshots import files_of


@dataclass(frozen=True)
class PurgedDocument:
    id: str
    source: str
    source_id: str | None
    origin: str
    is_copy: bool
    """It was not asked for itself, but is a copy or a revision of one that was."""


@dataclass(frozen=True)
class Purge:
    """What `purge` erased, or if it is not `done`, what it would erase."""

    corpus: str
    done: bool
    documents: tuple[PurgedDocument, ...]
    duplicates: tuple[str, ...]
    """The ids of documents that stay: they are much like an erased one, but have other words, names or numbers."""
    versions: tuple[str, ...]
    snapshots: Mapping[str, str]
    """Each withdrawn snapshot's id, and the id of the one that takes its place."""
    exports: tuple[ExportRecord, ...]
    """The deliveries that hold what is erased here. They are not changed."""
    derived: tuple["Purge", ...] = ()
    """The same for each corpus that was made from this one, and holds some of it."""
    quoting: tuple[str, ...] = ()
    """The ids of documents that stay: they quote the whole of an erased one, among text of their own."""
    redacted_columns: tuple[str, ...] = ()
    """Those that `where` reads and whose raw values were erased as unredacted, so that it may have missed documents."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """By id, the source and the origin of each of `duplicates` and `quoting`."""


@dataclass(frozen=True)
class PurgeRequest:
    names: Sequence[str] = ()
    where: str | None = None
    at: Ref | None = None
    unredacted: bool = False
    reason: str | None = None

    def __post_init__(self) -> None:
        if bool(self.names or self.where) == self.unredacted:
            raise UsageError("Say what to purge: documents, by name or with --where, or else --unredacted.")
        if self.at is not None and self.where is None:
            raise UsageError("--at says where --where looks. A purge is always of every version.")


def purge(corpus: CorpusTables, engine: Engine, request: PurgeRequest, *, yes: bool) -> Purge:
    with ExitStack() as locks:
        locked: set[str] = set()
        # Another corpus may begin to read one of them until that one is locked.
        while True:
            family = family_of(corpus)
            if not yes or not (waiting := [each for each in family if each.name not in locked]):
                break
            for each in waiting:
                locks.enter_context(deleting(each))
                locked.add(each.name)
        held = [Inventory(each, engine) for each in family]
        if request.unredacted:
            order, planned = Order(frozenset()), _plan_blanking(held)
        else:
            order, planned = _plan_removal(held, request)
        results = [_describe(targets, rewrite, order, done=yes) for targets, rewrite in planned]
        redacted = redacted_columns(held[0], request.where) if request.where else ()
        staying = held[0].last_rows(["id", "source", "origin"], id={*order.duplicates, *order.quoting})
        if yes:
            kinds = [UNREDACTED, *[UPSTREAM] * len(held)] if request.unredacted else [DOCUMENTS] * len(held)
            erasures = []
            for each, (_, rewrite), kind, result in zip(family, planned, kinds, results, strict=False):
                ids, exports = [one.id for one in result.documents], sorted({one.export_id for one in result.exports})
                erasures.append(Erasure(each, rewrite, kind, request.reason, ids, exports))
            erase(engine, erasures, order.keys - purged_keys(corpus))
    derived = tuple(each for each in results[1:] if each.snapshots)
    # Only here, so that the same command still finishes a purge that was cut short.
    if redacted and not (results[0].snapshots or derived):
        raise UsageError(f"--where matched no document, and nothing was purged. {unmatchable(redacted)}")
    found = replace(results[0], duplicates=order.duplicates, derived=derived)
    origins = {row["id"]: f"{row['source']}: {row['origin']}" for row in staying}
    return replace(found, quoting=order.quoting, redacted_columns=redacted, origins=origins)


def unmatchable(columns: Sequence[str]) -> str:
    return (
        f"Values of {', '.join(columns)} were redacted and then erased by `purge --unredacted`, so they can no longer "
        "be matched. Look the documents up in the source files, and purge them by source id or by `origin`."
    )


def _plan_removal(
    held: Sequence[Inventory], request: PurgeRequest
) -> tuple[Order, list[tuple[Targets, HistoryRewrite]]]:
    """Whatever has an earlier purge's keys is a target too, so that one that was cut short is finished."""
    own, earlier = held[0], purged_keys(held[0].corpus)
    named = find_named(own, [name.strip() for name in request.names])
    ids = named.ids | (ids_where(own, request.where, request.at) if request.where else set())
    unknown = {name for name in named.unknown if key("name", name) not in earlier}
    order = draw_up(own, ids, named.keys | _keys_in_derived(held, request, unknown))
    keys, corpus = earlier | order.keys, own.corpus
    gone = {each.removeprefix("id:") for each in keys if each.startswith("id:")}
    records = matching(own, frozenset(each for each in keys if not each.startswith(FINGERPRINT)))
    found = {corpus.name: follow(own, records)}
    if any(corpus_read(corpus, source) == corpus.name for lineage in own.lineages for source in lineage.sources):
        found[corpus.name] = follow(own, records, in_derived(own, found, frozenset(), gone))
    for each in held[1:]:
        found[each.corpus.name] = follow(each, in_derived(each, found, for_other_corpora(keys), gone))
    return order, [(each, plan_rewrite(each.inventory, Removal(each.by_file))) for each in found.values()]


def _keys_in_derived(held: Sequence[Inventory], request: PurgeRequest, names: Set[str]) -> Keys:
    """For documents that `gc` has taken from the corpus itself."""
    keys, unknown = set(), set(names)
    for inventory in held[1:]:
        strays = derived_ids_where(inventory, request.where) if request.where and request.at is None else set()
        ids = set()
        for row in orphans(inventory, held, url=names, was=names, id=strays) if names or strays else ():
            if row["url"] in names:
                keys.add(key("url", row["url"]))
            ids.add(row["id"])
            keys.add(key("id", former_id(row)))
            unknown -= {row["url"], former_id(row)}
        keys |= for_other_corpora(draw_up(inventory, ids, frozenset()).keys)
    for name in sorted(unknown):
        raise UsageError(f"No version has a document whose id, URL or source id is '{name}'. Nothing was purged.")
    return frozenset(keys)


def _plan_blanking(held: Sequence[Inventory]) -> list[tuple[Targets, HistoryRewrite]]:
    edits: dict[str, Blanking] = {}
    planned = []
    for inventory in held:
        corpus, is_derived = inventory.corpus, bool(edits)
        edits[corpus.name] = edit = Blanking(inventory, dict(edits) if is_derived else None)
        if not is_derived and not edit.has_redaction:
            raise UsageError("No version has a `pii` stage, so --unredacted would erase every text. Run one first.")
        rewrite, main = plan_rewrite(inventory, edit), corpus.documents.current_snapshot()
        if main and rewrite.picked[main.snapshot_id].valid:
            how = f"on a redacted version of '{held[0].corpus.name}'" if is_derived else "with a `pii` stage"
            raise UsageError(
                f"The current version of '{corpus.name}' is not wholly redacted, and --unredacted would empty some of "
                f"its documents. Nothing was erased. Run its job {how} first."
            )
        planned.append((Targets(inventory), rewrite))
    return planned


def _describe(targets: Targets, rewrite: HistoryRewrite, order: Order, *, done: bool) -> Purge:
    corpus = targets.inventory.corpus
    refs = corpus.documents.metadata.refs
    documents = (
        PurgedDocument(row["id"], row["source"], row["source_id"], row["origin"], row["id"] in order.copies)
        for row in targets.records
    )
    if rewrite.edit.removes_rows:
        table = corpus.existing("exported_documents")
        files = files_of(table, table.current_snapshot()) if table else []
        digests = {row["digest"] for row in rows_with(targets.inventory.engine, files, ["digest"], id=targets.ids)}
        exports = [each for each in export_records(corpus) if each.digest in digests]
    else:
        pins = ((each, refs.get(PIN + each.export_id)) for each in export_records(corpus) if rewrite.new_ids)
        exports = [each for each, pin in pins if pin is None or rewrite.picked[pin.snapshot_id].valid]
    return Purge(
        corpus.name,
        done,
        tuple(sorted(documents, key=lambda each: (each.is_copy, each.source, each.origin, each.id))),
        (),
        tuple(name for name in versions(corpus.documents.metadata) if refs[name].snapshot_id in rewrite.new_ids),
        rewrite.withdrawn,
        tuple(exports),
    )

"""Which documents hold a phrase, in which versions, and who was given them."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.errors import Place, UsageError
from calve.catalog.printing import printed
from calve.catalog.refs import Ref, resolve, versions
from calve.catalog.storage import user_path
from calve.jobs.engines.protocol import Engine
from calve.jobs.engines.spread import in_order, portions
from calve.jobs.explore.view import SnapshotView
from calve.jobs.export.records import PIN, ExportRecord, export_records
from calve.jobs.spec.named_files import read_text
from calve.jobs.tasks.search import Fate, Line, Match, Sought, Trail, check_count, follow, scan
from calve.tables import history
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, by_shard
from calve.tables.filtering import matching_rows
from calve.tables.snapshots import files_of
from calve.tables.versioning import named_refs

Texts = Mapping[int, Mapping[str, Sequence[Match]]]
"""By shard and `content_id`."""


@dataclass(frozen=True)
class Standing:
    """What became of a match in some versions."""

    state: str
    """`valid`, `dropped` with its document, or `rewritten` if a stage such as `pii` took it out of the text."""
    stage: str | None
    reason: str | None
    versions: tuple[str, ...]
    """Also tags and branches, where they name something other than a version."""


@dataclass(frozen=True)
class FoundDocument:
    id: str
    source: str
    source_id: str | None
    url: str | None
    origin: str | None
    matches: tuple[Match, ...]
    """One for each phrase, from the last of the document's texts that has it."""
    standings: tuple[Standing, ...]
    deliveries: tuple[str, ...]
    """The ids of the exports that carried a match."""


@printed
@dataclass(frozen=True)
class Findings:
    corpus: str
    documents: tuple[FoundDocument, ...]
    """Those that were delivered come first, and then those that are valid somewhere."""
    deliveries: tuple[ExportRecord, ...]
    versions: tuple[str, ...]
    """What was searched."""

    @property
    def ids(self) -> list[str]:
        return [document.id for document in self.documents]


def find(
    corpus: CorpusTables, engine: Engine, phrases: Sequence[str], *, regex: bool = False, at: Ref | None = None
) -> Findings:
    sought, named = _checked(phrases, regex), _searched(corpus, at)
    table, texts = corpus.documents, _matching_texts(corpus, engine, sought)
    pins = {
        record: table.snapshot_by_name(PIN + record.export_id) or table.snapshot_by_id(record.snapshot_id)
        for record in export_records(corpus)
    }
    pins = {record: pin for record, pin in pins.items() if at is None or pin in named.values()}
    ends = {each.snapshot_id: each for each in (*named.values(), *pins.values()) if each}
    places = {snapshot_id: place for place, snapshot_id in enumerate(ends)}
    trails = _trails(corpus, engine, list(ends.values()), texts)
    given = _given(corpus, engine, list(trails)) if pins and trails else set()
    known = {text: matches for own in texts.values() for text, matches in own.items()}
    shown, documents = {name: places[each.snapshot_id] for name, each in named.items()}, []
    for key, trail in trails.items():
        # An export whose snapshot is gone cannot be cleared.
        carriers = dict.fromkeys(
            record.export_id
            for record, pin in pins.items()
            if (record.digest, key) in given
            and (pin is None or trail.fates.get(places[pin.snapshot_id]) == Fate("valid"))
        )
        matches = tuple({match.phrase: match for text in trail.texts for match in known[text]}.values())
        standings = _standings(trail, shown)
        documents.append(
            FoundDocument(key, **trail.identity, matches=matches, standings=standings, deliveries=tuple(carriers))
        )
    carried = {each for document in documents for each in document.deliveries}
    deliveries = tuple(record for record in pins if record.export_id in carried)
    return Findings(corpus.name, tuple(sorted(documents, key=_importance)), deliveries, tuple(named))


def phrases_in(file: str | os.PathLike[str]) -> list[str]:
    lines = [line for line in read_text(user_path(file), Place("--file")).splitlines() if line.strip()]
    if not lines:
        raise UsageError(f"{file} has no phrases.")
    return lines


def _checked(phrases: Sequence[str], regex: bool) -> Sought:
    from calve.transforms.text.searching import folded

    if not phrases:
        raise UsageError("Give a phrase to look for.")
    for phrase in phrases:
        try:
            is_empty = pc.match_substring_regex("", phrase).as_py() if regex else not folded(phrase)[0]
        except (pa.ArrowInvalid, UnicodeError) as error:
            kind = "a pattern in RE2's syntax" if regex else "valid text"
            raise UsageError(f"'{phrase}' is not {kind}. {error}") from None
        if is_empty:
            raise UsageError(f"'{phrase}' would match an empty text, and so any other.")
    return Sought(tuple(dict.fromkeys(phrases)), regex)


def _searched(corpus: CorpusTables, at: Ref | None) -> dict[str, Snapshot]:
    if at is not None:
        view = SnapshotView(corpus, at)
        return {view.label.version: view.snapshot}
    table = corpus.documents
    names = [*versions(table.metadata), *(ref.name for ref in named_refs(table) if ref.version is None)]
    return {name: resolve(table.metadata, name) for name in names}


def _matching_texts(corpus: CorpusTables, engine: Engine, sought: Sought) -> Texts:
    files = corpus.all_content_files()
    texts: dict[int, dict[str, list[Match]]] = defaultdict(dict)
    for found in in_order(engine, partial(scan, sought), portions(files, 4 * engine.workers)):
        for (shard, text), matches in found.items():
            texts[shard][text] = matches
    check_count(sum(map(len, texts.values())))
    return texts


def _trails(corpus: CorpusTables, engine: Engine, ends: Sequence[Snapshot], texts: Texts) -> dict[str, Trail]:
    table, lines = corpus.documents, defaultdict[int, list[Line]](list)
    files: dict[int, dict[int, tuple[ShardFile, ...]]] = {}
    for end in ends if texts else ():
        stages = history.lineage(table, end) or [end]
        files |= {each.snapshot_id: by_shard(files_of(table, each)) for each in stages if each.snapshot_id not in files}
        for shard in texts:
            lines[shard].append([(history.stage_name(s) or "", files[s.snapshot_id].get(shard, ())) for s in stages])
    trails: dict[str, Trail] = {}
    # Shards are merged as a corpus grows, so a document may have a trail in several.
    for found in in_order(engine, follow, [(list(own), lines[shard]) for shard, own in texts.items()]):
        for key, trail in found.items():
            earlier, later = sorted((trails.get(key, trail), trail), key=lambda each: max(each.fates))
            trails[key] = Trail(later.identity, earlier.fates | later.fates, earlier.texts + later.texts)
    return trails


def _given(corpus: CorpusTables, engine: Engine, ids: Sequence[str]) -> set[tuple[str, str]]:
    table = corpus.existing("exported_documents")
    files = files_of(table, table.current_snapshot()) if table else []
    found = in_order(engine, partial(matching_rows, ["digest", "id"], {"id": ids}), files)
    return {(row["digest"], row["id"]) for rows in found for row in rows}


def _standings(trail: Trail, places: Mapping[str, int]) -> tuple[Standing, ...]:
    names = defaultdict(list)
    for name, place in places.items():
        if place in trail.fates:
            names[trail.fates[place]].append(name)
    return tuple(Standing(*fate, tuple(own)) for fate, own in names.items())


def _importance(document: FoundDocument) -> tuple[bool, bool, str, str, str]:
    is_valid = any(each.state == "valid" for each in document.standings)
    return not document.deliveries, not is_valid, document.source, document.origin or "", document.id

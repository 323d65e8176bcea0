"""One document's way through the stages."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.errors import UsageError
from calve.catalog.printing import printed
from calve.catalog.refs import versions
from calve.jobs.explore.edits import text_edits
from calve.jobs.explore.samples import Pick, Sample, fetch_samples, find_rows, in_parallel, last_text, read_texts
from calve.jobs.explore.turns import Turn, turns_of
from calve.jobs.explore.view import Label, RecordedStage, SnapshotView
from calve.tables import purged
from calve.tables.columns import DOCUMENT_COLUMNS, INGEST, PASSAGES_KEPT_IN, VERDICT_NAMES, WRITABLE
from calve.tables.files import read_file
from calve.tables.side_tables import all_rows

_MOST_STORIES = 5
_MOST_VERSIONS_SEARCHED = 3
_LONGEST_TEXT = 20_000
_LONGEST_PATH = 500
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_ID_START = re.compile(r"[0-9a-f]{6}[-0-9a-f]{0,29}", re.IGNORECASE)
_IDENTITY = ("id", "source", "source_id", "url", "origin", "license", "parent_id")
# Told apart from the values that stages write.
_STRUCTURAL = {column.name for column in DOCUMENT_COLUMNS} - WRITABLE | VERDICT_NAMES

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Cause:
    """A test that the document failed, such as word_count < 50, with its values as the rule saw them."""

    condition: str | None
    option: str | None
    values: Mapping[str, Any]


@dataclass(frozen=True)
class StageEffect:
    stage: str
    effect: str
    """`added`, `dropped`, `rewrote`, `measured`, `passed`, or `skipped` for a document that was already dropped."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """The columns that the stage set or changed."""
    edits: Sequence[str] = ()
    causes: Sequence[Cause] = ()
    kept_in: Sequence[Sample] = ()
    """The first few documents that keep the passages that the stage cut."""


@dataclass(frozen=True)
class DocumentHistory:
    id: str
    source: str
    source_id: str | None
    url: str | None
    origin: str | None
    license: str | None
    parent_id: str | None
    is_valid: bool
    filter_stage: str | None
    filter_reason: str | None
    duplicate_of: Sample | None
    steps: tuple[StageEffect, ...]
    text: str | None
    turns: Sequence[Turn] = ()
    """A chat's messages."""
    emptied_by: str | None = None
    """The stage that left it no text. `text` is then what that stage was given."""


@printed
@dataclass(frozen=True)
class Explanation(Label):
    matches: int
    documents: tuple[DocumentHistory, ...]
    """The first few matches."""


def explain(view: SnapshotView, key: str) -> Explanation:
    key = key.strip()
    found = named_rows(view, key)
    if not found:
        other = None if (purge := purge_of(view, key)) else version_with(view, key)
        more = f" {other} has one: use --at {other}." if other else purge
        raise UsageError(f"{view.label.version} has no document whose id, URL, source id or origin is '{key}'.{more}")
    stories = tuple(_abridged(story(view, row["shard"], row["id"])) for row in found[:_MOST_STORIES])
    return Explanation(**vars(view.label), matches=len(found), documents=stories)


def _abridged(whole: DocumentHistory) -> DocumentHistory:
    is_long = whole.text is not None and len(whole.text) > _LONGEST_TEXT
    return replace(whole, text=f"{whole.text:.{_LONGEST_TEXT}}…") if is_long else whole


def named_rows(view: SnapshotView, key: str) -> list[dict[str, Any]]:
    """The rows that have the key in the likeliest column that has it at all. It may be a file, or an id's start."""
    columns = ["url", "source_id", "origin"] if "://" in key else ["source_id", "origin", "url"]
    ways: list[tuple[str, list[str] | re.Pattern[str]]] = [("id", [key.lower()])] if _UUID.fullmatch(key) else []
    ways += [(name, [key]) for name in columns]
    ways += [("id", re.compile(f"^{key.lower()}"))] if _ID_START.fullmatch(key) else []
    # An origin has the file's path within its source, and the key may have more folders or fewer.
    parts = [key] if "://" in key else key.split("/")
    paths = "|".join(_literal("/".join(parts[at:])) for at in range(len(parts)) if parts[at])
    ways += (
        [("origin", re.compile(f"(/{_literal(key)}|^({paths})):[^:]*$"))] if paths and len(key) < _LONGEST_PATH else []
    )
    # `pii` may have redacted it since ingest.
    for at in (None, *(stage.snapshot for stage in view.stages[:1])):
        for column, wanted in ways:
            if found := _rows_with(view, column, wanted, at):
                return sorted(found, key=lambda row: (not row["is_valid"], row["id"]))
    return []


def _literal(text: str) -> str:
    """Escaped alike for Python and for RE2."""
    return re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", text)


def _rows_with(
    view: SnapshotView, column: str, wanted: Sequence[str] | re.Pattern[str], at: Snapshot | None = None
) -> list[dict[str, Any]]:
    files = view.stored(at).files
    found = in_parallel(lambda file: find_rows([file], column, wanted, ["id", "shard", "is_valid"]), files)
    return [row for rows in found for row in rows]


def purge_of(view: SnapshotView, name: str) -> str:
    keys = {purged.key("id", name.lower()), purged.key("url", name), purged.key("name", name)}
    ids = {row["purge_id"] for row in all_rows(view.corpus.existing("purged_keys")) if row["key"] in keys}
    for row in all_rows(view.corpus.existing("purges")):
        if row["purge_id"] in ids or name.lower() in row["documents"]:
            return f" It was purged on {row['purged_at']:%Y-%m-%d}" + (f": {row['reason']}" if row["reason"] else ".")
    return ""


def version_with(view: SnapshotView, key: str) -> str | None:
    """Looks in the newest versions that were made of other files."""
    searched = {view.stages[0].snapshot.snapshot_id} if view.stages else set()
    for version in reversed(versions(view.corpus.documents.metadata)):
        other = SnapshotView(view.corpus, version)
        if other.stages and other.stages[0].snapshot.snapshot_id not in searched:
            searched.add(other.stages[0].snapshot.snapshot_id)
            if named_rows(other, key):
                return version
            if len(searched) > _MOST_VERSIONS_SEARCHED:
                break
    return None


def story(view: SnapshotView, shard: int, document: str) -> DocumentHistory:
    stages = view.stages
    snapshots = [view.snapshot, *(stage.snapshot for stage in stages)]
    reads = [(view.shards(at).get(shard, ()), view.columns(at)) for at in snapshots]

    def row_at(position: int) -> Row | None:
        files, columns = reads[position]
        changing = [name for name in columns if name not in _STRUCTURAL or name in (*VERDICT_NAMES, "content_id")]
        names = [*(_IDENTITY if position == 0 else ()), *changing]
        return next(iter(find_rows(files, "id", [document], list(dict.fromkeys(names)))), None)

    last, *rows = in_parallel(row_at, range(len(snapshots)))
    assert last is not None
    texts = read_texts(view, shard, filter(None, [last, *rows]))
    steps = [
        _step(stage, before, row, texts)
        for stage, before, row in zip(stages, [None, *rows], rows, strict=False)
        if row is not None
    ]
    for position, step in enumerate(steps):
        if step.effect == "dropped" and step.stage != INGEST:
            causes = _causes(view, view.stage(step.stage), shard, last, texts)
            steps[position] = replace(step, causes=causes)
        if holders := step.values.get(PASSAGES_KEPT_IN.name):
            found = (_survivor(view, each) for each in holders[:_MOST_STORIES])
            steps[position] = replace(steps[position], kept_in=list(filter(None, found)))
    emptied_by, text = None, texts.get(last["content_id"])
    turns = turns_of(read_texts(view, shard, [last], "structure").get(last["content_id"]))
    if not (text or "").strip() and (earlier := last_text(view, shard, document)):
        (emptied_by, text), turns = earlier, []
    return DocumentHistory(
        **{name: last[name] for name in (*_IDENTITY, "is_valid", "filter_stage", "filter_reason")},
        duplicate_of=_survivor(view, last["duplicate_of"]),
        steps=tuple(steps),
        text=text,
        turns=turns,
        emptied_by=emptied_by,
    )


def _step(stage: RecordedStage, before: Row | None, row: Row, texts: Mapping[str, str]) -> StageEffect:
    if before is not None and not before["is_valid"]:
        return StageEffect(stage.name, "skipped")
    old = before or {}
    values = {
        name: value
        for name, value in row.items()
        # NaN differs from itself.
        if name not in _STRUCTURAL and value != old.get(name) and repr(value) != repr(old.get(name))
    }
    is_rewritten = before is not None and before["content_id"] != row["content_id"]
    edits = text_edits(texts.get(old["content_id"], ""), texts.get(row["content_id"], "")) if is_rewritten else []
    effects = {"dropped": not row["is_valid"], "added": before is None, "rewrote": is_rewritten, "measured": values}
    return StageEffect(stage.name, next((name for name, holds in effects.items() if holds), "passed"), values, edits)


def _causes(view: SnapshotView, stage: RecordedStage, shard: int, last: Row, texts: Mapping[str, str]) -> list[Cause]:
    # Only a document that a rule dropped needs the SQL machinery, which is slow to import.
    if stage.before is None or not any(kind in stage.definition for kind in ("sql", "keep", "drop")):
        return []
    from calve.jobs.explore.causes import failed_tests
    from calve.jobs.explore.version_lookups import query_lookups

    columns = view.columns(stage.before)
    stored = (read_file(file.path, list(columns)) for file in view.shards(stage.before).get(shard, ()))
    row = next((own for rows in stored if (own := rows.filter(pc.equal(rows["id"], last["id"]))).num_rows), None)
    if row is None:
        return []
    row = row.append_column("text", pa.array([texts.get(row["content_id"][0].as_py())], pa.string()))
    lookups = query_lookups(view, {}) if stage.definition.get("lookups") else {}
    return [Cause(*cause) for cause in failed_tests(stage, columns, row, last["filter_reason"], lookups)]


def _survivor(view: SnapshotView, document: str | None) -> Sample | None:
    for row in _rows_with(view, "id", [document]) if document else ():
        pick = Pick(row["shard"], row["id"], None if row["is_valid"] else "dropped later")
        return fetch_samples(view, {"": [pick]})[""][0]
    return None

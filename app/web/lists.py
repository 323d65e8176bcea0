"""The pages that list documents: those behind a count, and those that the document box finds."""

import json
import math
from collections.abc import Mapping
from typing import Any

from calve.catalog.errors import UsageError
from calve.jobs.engines.pools import engine_for_size
from calve.jobs.explore.difference import KINDS, list_changes
from calve.jobs.explore.explanation import named_rows, purge_of, story, version_with
from calve.jobs.explore.listing import Selection, list_documents
from calve.jobs.explore.samples import PAGE, Listing, Pick, fetch_samples
from calve.jobs.explore.search import find
from calve.jobs.explore.trial import GROUPS, list_outcomes
from calve.jobs.explore.view import SnapshotView
from calve.jobs.maintenance.spreading import scan_size

Query = Mapping[str, str]
_PART = 50_000
"""Characters of a document on one page."""
_STATES = {"all": "Kept or dropped", "seen": "Given to", "cut": "Cut into chunks"}
_OUTCOMES = {
    "lost": "Would be lost",
    "gained": "Would be gained",
    "unscored": "Still to be judged",
    "caught": "Let through, but dropped later",
}


def thresholds(query: Query) -> dict[str, float]:
    """Only numbers, for rules that the job has. A typed rule could name a file."""
    try:
        settings = {name: json.loads(value) for name, value in query.items() if "." in name}
    except ValueError:
        settings = {}
    if not settings or not all(type(value) in (int, float) and abs(value) < 1e300 for value in settings.values()):
        raise UsageError("Give thresholds as STAGE.OPTION=NUMBER.")
    return settings


def documents(view: SnapshotView, query: Query) -> dict[str, Any]:
    start = PAGE * (_page_number(query) - 1)
    details: list[str | None]
    if (group := query.get("trial", "")) in GROUPS:
        settings = thresholds(query)
        narrowed = {column: query[name] for name, column in (("source", "source"), ("stage", "now")) if name in query}
        listing = list_outcomes(view, settings, group, narrowed, start)
        title, details = (
            _OUTCOMES[group],
            [*(f"{name} = {value}" for name, value in settings.items()), *narrowed.values()],
        )
        missing = "Only a run would make them."
    elif (kind := query.get("change", "")) in KINDS:
        old, names = SnapshotView(view.corpus, query.get("from")), ("source", "filter_stage", "filter_reason")
        only: dict[str, str | None] = {name: query[name] for name in names if name in query}
        only |= {"filter_stage": None} if "unstaged" in query else {}
        listing = list_changes(old, view, kind, only, start)
        title, details = f"{kind.capitalize()} since {old.label.version}", list(only.values())
        details += [("new documents" if kind == "added" else "no longer in the corpus") * ("unstaged" in query)]
        missing = "They were purged."
    else:
        wanted = _selection(query)
        listing, (title, details) = list_documents(view, wanted, start), _title(wanted)
        missing = "They are records that gave no row."
    return {"title": title, "details": details, "listing": listing, "missing": missing, **_paging(query, listing.total)}


def document(view: SnapshotView, query: Query) -> dict[str, Any]:
    """What a key names, in this version or else in another. If it names nothing, it is a phrase."""
    page: dict[str, Any] = {"story": None, "listing": None, "findings": None, "note": "", "version": view.label.version}
    if not (key := query.get("doc", "").strip()):
        return page
    rows = [] if "phrase" in query else named_rows(view, key)
    if not rows and "phrase" not in query:
        page["note"] = purge_of(view, key).strip()
        if not page["note"] and (other := version_with(view, key)):
            page |= {"note": f"{view.label.version} does not have it, but {other} does.", "version": other}
            view = SnapshotView(view.corpus, other)
            rows = named_rows(view, key)
    start = PAGE * (_page_number(query) - 1)
    if len(rows) == 1:
        whole = story(view, rows[0]["shard"], rows[0]["id"])
        parts = _parts(whole.text or "") if not whole.turns else [""]
        paging = _paging(query, len(parts), 1)
        return page | {"story": whole, "text": parts[min(paging["page"], len(parts)) - 1], **paging}
    if rows:
        picks = [Pick(row["shard"], row["id"], None if row["is_valid"] else "dropped") for row in rows[start:][:PAGE]]
        return page | {"listing": Listing(len(rows), fetch_samples(view, {"": picks})[""]), **_paging(query, len(rows))}
    with engine_for_size(scan_size(view.corpus)) as engine:
        found = find(view.corpus, engine, [key])
    return page | {"findings": found, "shown": found.documents[start:][:PAGE], **_paging(query, len(found.documents))}


def _parts(text: str) -> list[str]:
    """Cut between lines or words, where there are any."""
    parts, start = [], 0
    while len(text) - start > _PART:
        ends = (text.rfind(space, start + _PART // 2, start + _PART) + 1 for space in "\n ")
        stop = next(filter(None, ends), start + _PART)
        parts.append(text[start:stop])
        start = stop
    return [*parts, text[start:]]


def _selection(query: Query) -> Selection:
    try:
        values = json.loads(query.get("values", "[]"))
    except ValueError:
        values = None
    if not isinstance(values, list) or not all(isinstance(each, str | None) for each in values):
        raise UsageError("`values` should be a JSON list of texts.")
    state, stage, reason, column = query.get("state", "all"), *map(query.get, ("stage", "reason", "column"))
    return Selection(state, stage, reason, column, values, "excluding" in query, query.get("benchmark"))


def _title(wanted: Selection) -> tuple[str, list[str | None]]:
    title = _STATES.get(wanted.state, wanted.state.capitalize())
    if wanted.stage:
        title += f" {wanted.stage}" if wanted.state == "seen" else f" by {wanted.stage}"
    values = "any other" if wanted.is_excluding else ", ".join(each or "not measured" for each in wanted.values)
    benchmark = wanted.benchmark and f"with items of {wanted.benchmark}"
    return title, [wanted.reason, wanted.column and f"{wanted.column}: {values}", benchmark]


def _page_number(query: Query) -> int:
    text = query.get("page", "1")
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
        raise UsageError("A page's number should be 1 or more.")
    return int(text)


def _paging(query: Query, total: int, each: int = PAGE) -> dict[str, int]:
    return {"page": _page_number(query), "pages": max(math.ceil(total / each), 1)}

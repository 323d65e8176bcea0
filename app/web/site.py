"""The local page's answers. Each is a function of the query string, and none of them writes."""

import itertools
import shlex
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from calve import wording
from calve.catalog.errors import CalveError, UsageError
from calve.catalog.refs import versions
from calve.jobs.evidence.records import ablations_of
from calve.jobs.explore.difference import compare
from calve.jobs.explore.overview import Overview, overview
from calve.jobs.explore.trial import TrialRequest, try_rule
from calve.jobs.explore.values import as_values
from calve.jobs.explore.view import SnapshotView
from calve.sql.query import run_query
from calve.sql.table_references import bind_tables
from calve.tables.corpus import CorpusTables
from calve.tables.json_text import as_cell
from calve.tables.versioning import named_refs
from calve.web import lists
from calve.web.lists import Query
from calve.web.pages import render

MOST_ROWS = 200
_LONGEST_CELL = 2000
_REMEMBERED = 16
_SAMPLES = 3
_PINS = ("export/", "ablation/")
_TEMPLATES = {
    "/": "overview.html",
    "/documents": "documents.html",
    "/document": "document.html",
    "/compare": "compare.html",
    "/sql": "sql.html",
    "/try": "trial.html",
}
_FORMS = ("/document", "/compare", "/sql", "/try")
"""These show a mistake beside what the user asked."""
_FIRST_QUERY = (
    "SELECT filter_stage, filter_reason, count(*) AS documents\nFROM documents\nGROUP BY ALL\nORDER BY 3 DESC"
)


@dataclass(frozen=True)
class Site:
    open_corpus: Callable[[], CorpusTables]
    """Called for each request, so that new versions show up."""
    overviews: dict[Any, Overview] = field(default_factory=dict)
    trying: threading.Lock = field(default_factory=threading.Lock)
    """A trial may run stages, and planning those is not safe on two threads."""

    def answer(self, path: str, query: Query) -> tuple[int, str]:
        """The status and the HTML."""
        pages = {"/": self._overview, "/documents": lists.documents, "/document": lists.document}
        pages |= {"/compare": _compare, "/sql": _sql, "/try": _trial}
        site = {"path": path, "query": query, "at": query.get("at") or "main", "refs": [], "corpus": ""}
        try:
            corpus = self.open_corpus()
            others = [ref.name for ref in named_refs(corpus.documents) if not ref.name.startswith(_PINS)]
            site |= {"corpus": corpus.name, "refs": [*reversed(versions(corpus.documents.metadata)), *others]}
            if path not in pages:
                return 404, render("problem.html", site=site, problem="There is no such page.")
            view = SnapshotView(corpus, query.get("at") or None)
            site["at"] = view.label.version
            with self.trying if path == "/try" or "trial" in query else nullcontext():
                return 200, render(_TEMPLATES[path], site=site, problem=None, **pages[path](view, query))
        except CalveError as error:
            template = _TEMPLATES[path] if path in _FORMS else "problem.html"
            return 400 if isinstance(error, UsageError) else 500, render(template, site=site, problem=str(error))

    def _overview(self, view: SnapshotView, _: Query) -> dict[str, Any]:
        previous = view.previous()
        key = view.label, previous and previous.label
        if len(self.overviews) > _REMEMBERED:
            self.overviews.clear()
        report = self.overviews.get(key) or self.overviews.setdefault(key, overview(view, text=True))
        return {"report": replace(report, ablations=ablations_of(view.corpus, view.snapshot))}  # One may be newer.


def _compare(view: SnapshotView, query: Query) -> dict[str, Any]:
    old = SnapshotView(view.corpus, query["from"]) if query.get("from") else view.previous()
    return {"change": old and compare(old, view, _SAMPLES)}


def _sql(view: SnapshotView, query: Query) -> dict[str, Any]:
    text = query.get("q") or _FIRST_QUERY
    with run_query(view.corpus.connection, view.corpus, text, view.snapshot.snapshot_id) as batches:
        slices = (batch.slice(0, MOST_ROWS + 1) for batch in batches)
        every = (row for batch in slices for row in zip(*map(as_values, batch.columns), strict=True))
        rows, names = list(itertools.islice(every, MOST_ROWS + 1)), batches.schema.names
    cells = [[(_cell(value), type(value) in (int, float)) for value in row] for row in rows[:MOST_ROWS]]
    return {"text": text, "names": names, "rows": cells, "is_cut": len(rows) > MOST_ROWS, "read": _read(view, text)}


def _read(view: SnapshotView, query: str) -> str:
    """The version that a query's ids are of. The query may name another than the page's."""
    bound = bind_tables(view.corpus.connection, view.corpus, query, view.label.version)[1].values()
    refs = {each.ref for each in bound if each.is_home and each.rows.name == "documents"}
    return (SnapshotView(view.corpus, *refs) if len(refs) == 1 else view).label.version


def _cell(value: Any) -> str:
    text = as_cell(value)
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"


def _trial(view: SnapshotView, query: Query) -> dict[str, Any]:
    settings, connection = lists.thresholds(query), view.corpus.connection
    trial = try_rule(view, TrialRequest(settings=settings))
    place = (
        ["--warehouse", str(connection.warehouse)] if connection.warehouse else ["--catalog", connection.catalog.name]
    )
    command = shlex.join(["calve", "try", *place, "--corpus", trial.corpus, "--at", trial.version])
    return {"trial": trial, "settings": settings, "command": command, "flags": wording.set_flags(trial.settings)}

"""The local page's answers. Each is a function of the query string, and none of them writes."""

import itertools
import json
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from calve.catalog.errors import CalveError, UsageError
from calve.catalog.refs import versions
from calve.jobs.explore.explanation import explain
from calve.jobs.explore.overview import Overview, overview
from calve.jobs.explore.trial import TrialRequest, try_rule
from calve.jobs.explore.view import SnapshotView
from calve.sql.query import run_query
from calve.tables.corpus import CorpusTables
from calve.tables.json_text import as_cell
from calve.tables.versioning import named_refs
from calve.web.pages import render

MOST_ROWS = 200
_LONGEST_CELL = 2000
_REMEMBERED = 16
_FORMS = {"/document": "document.html", "/sql": "sql.html", "/try": "trial.html"}
_FIRST_QUERY = (
    "SELECT filter_stage, filter_reason, count(*) AS documents\nFROM documents\nGROUP BY ALL\nORDER BY 3 DESC"
)

Query = Mapping[str, str]


@dataclass(frozen=True)
class Site:
    open_corpus: Callable[[], CorpusTables]
    """Called for each request, so that new versions show up."""
    overviews: dict[Any, Overview] = field(default_factory=dict)

    def answer(self, path: str, query: Query) -> tuple[int, str]:
        """The status and the HTML."""
        pages = {"/": self._overview, "/document": _document, "/sql": _sql, "/try": _trial}
        site = {"path": path, "query": query, "at": query.get("at") or "main", "refs": [], "corpus": ""}
        try:
            corpus = self.open_corpus()
            others = [ref.name for ref in named_refs(corpus.documents) if not ref.name.startswith("export/")]
            site |= {"corpus": corpus.name, "refs": [*reversed(versions(corpus.documents.metadata)), *others]}
            if path not in pages:
                return 404, render("problem.html", site=site, problem="There is no such page.")
            view = SnapshotView(corpus, query.get("at") or None)
            site["at"] = view.label.version
            return 200, render(_FORMS.get(path, "overview.html"), site=site, problem=None, **pages[path](view, query))
        except CalveError as error:
            template = _FORMS.get(path, "problem.html")
            return 400 if isinstance(error, UsageError) else 500, render(template, site=site, problem=str(error))

    def _overview(self, view: SnapshotView, _: Query) -> dict[str, Any]:
        previous = view.previous()
        key = view.label, previous and previous.label
        if len(self.overviews) > _REMEMBERED:
            self.overviews.clear()
        report = self.overviews.get(key) or self.overviews.setdefault(key, overview(view, text=True))
        return {"report": report}


def _document(view: SnapshotView, query: Query) -> dict[str, Any]:
    return {"found": explain(view, query["doc"]) if query.get("doc") else None}


def _sql(view: SnapshotView, query: Query) -> dict[str, Any]:
    text = query.get("q") or _FIRST_QUERY
    with run_query(view.corpus.connection, view.corpus, text, view.snapshot.snapshot_id) as batches:
        slices = (batch.slice(0, MOST_ROWS + 1) for batch in batches)
        every = (row for batch in slices for row in zip(*(each.to_pylist() for each in batch.columns), strict=True))
        rows, names = list(itertools.islice(every, MOST_ROWS + 1)), batches.schema.names
    cells = [[(_cell(value), type(value) in (int, float)) for value in row] for row in rows[:MOST_ROWS]]
    return {"text": text, "names": names, "rows": cells, "is_cut": len(rows) > MOST_ROWS}


def _cell(value: Any) -> str:
    text = as_cell(value)
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"


def _trial(view: SnapshotView, query: Query) -> dict[str, Any]:
    """Only numbers, for rules that the job has. A typed rule could name a file."""
    try:
        settings = {name: json.loads(value) for name, value in query.items() if "." in name}
    except ValueError:
        settings = {}
    if not settings or any(type(value) not in (int, float) for value in settings.values()):
        raise UsageError("Give thresholds as STAGE.OPTION=NUMBER.")
    trial = try_rule(view, TrialRequest(settings=settings))
    flags = [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    command = shlex.join(["calve", "try", "--corpus", trial.corpus, "--at", trial.version, *flags])
    return {"trial": trial, "command": command}

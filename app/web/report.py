"""Writes a version's report as one file."""

from pathlib import Path

from calve.catalog.errors import UsageError
from calve.catalog.storage import draft_in, finish
from calve.jobs.explore.public_overview import public_overview
from calve.jobs.explore.view import SnapshotView
from calve.web.pages import render

_MARK = b'<meta name="generator" content="calve">'


def write_report(view: SnapshotView, path: Path, *, text: bool, allow_unredacted: bool) -> None:
    if path.is_dir() or (path.exists() and not _is_report(path)):
        raise UsageError(f"{path} exists and is not a report, so calve will not overwrite it. Choose another name.")
    page = render(
        "overview.html", report=public_overview(view, text=text, allow_unredacted=allow_unredacted), site=None
    )
    with draft_in(path.absolute().parent) as draft:
        draft.write_text(page, encoding="utf-8")
        finish(draft, path)


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK in file.read(500)

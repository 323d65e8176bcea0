"""The pieces that answers for people are made of: headings, tables, samples and edits."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from calve.catalog.counting import amount
from calve.cli.transcript import Transcript
from calve.terminal import printable, table_lines
from calve.wording import share, values

if TYPE_CHECKING:
    from calve.jobs.explore.languages import Shrinkage
    from calve.jobs.explore.samples import Sample

_WIDEST = 120
_SAMPLE_LINES = 3
_MOST_LANGUAGES = 10
_EDIT_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def say(text: str = "", *, indent: int = 0, wrap: bool = True, **style: Any) -> None:
    """Prints one paragraph of anyone's text. `style` is click's, and shows only on a terminal."""
    margin, text = " " * indent, printable(text)
    if isinstance(sys.stdout, Transcript):
        return sys.stdout.paragraph(text, indent, style)
    lines = _wrapped(text, indent) if wrap and sys.stdout.isatty() else [text]
    for line in lines or [""]:
        is_styled = style and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        print(margin + click.style(line, **style) if is_styled else (margin + line).rstrip())


def heading(text: str) -> None:
    say()
    say(text, bold=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, left: Sequence[int] = (0,), indent: int = 2) -> None:
    """Columns are aligned right, but for those at the positions in `left`."""
    rows, right = list(rows), [position not in left for position in range(len(header))]
    lines = table_lines(header, rows, right, indent=indent)
    if isinstance(sys.stdout, Transcript):
        return sys.stdout.table(list(lines), [header, *rows], right, indent)
    for number, line in enumerate(lines):
        say(line, indent=indent, wrap=False, **({"dim": True} if number < 2 else {}))


def excerpt(text: str, *, indent: int, lines: int = _SAMPLE_LINES) -> None:
    flowing = " ¶ ".join(filter(None, (" ".join(line.split()) for line in text[: 2 * _WIDEST * lines].splitlines())))
    wrapped = _wrapped(printable(flowing or "(no text)"), indent + 3)
    shown = [line + "…" * (number == lines - 1 and len(wrapped) > lines) for number, line in enumerate(wrapped[:lines])]
    if isinstance(sys.stdout, Transcript):
        return sys.stdout.quotation(shown, indent)
    for line in shown:
        say(f"│ {line}", indent=indent, wrap=False)


def edits(lines: Sequence[str], *, indent: int, most: int) -> None:
    room = _width() - indent
    for line in map(printable, lines[:most]):
        line = line if len(line) <= room else line[: room - 1] + "…"
        say(line, indent=indent, wrap=False, fg=_EDIT_COLOURS.get(line[:1]))
    if len(lines) > most:
        say(f"({amount(len(lines) - most, 'more lines')} with --json)", indent=indent, dim=True)


def samples(title: str, chosen: Sequence["Sample"], colour: str) -> None:
    if chosen:
        heading(title)
    for number, sample in enumerate(chosen):
        if number:
            say()
        if label := ": ".join(filter(None, [sample.note, values(sample.values)])):
            say(label, indent=2, fg=colour)
        say(
            "  ".join(filter(None, [sample.id, sample.source, sample.url or sample.source_id])),
            indent=2,
            wrap=False,
            dim=True,
        )
        if sample.edits:
            edits(sample.edits, indent=2, most=len(sample.edits))
        elif sample.text is not None:
            excerpt(sample.text, indent=2)


def languages(shrunk: Mapping[str, "Shrinkage"]) -> None:
    if not shrunk:
        return
    heading("Languages that shrink" + " most" * (len(shrunk) > _MOST_LANGUAGES))
    rows = [
        [name, f"{each.before:,}", f"{each.after:,}", share(each.before - each.after, each.before)]
        for name, each in shrunk.items()
    ]
    table(["language", "before", "after", "lost"], rows[:_MOST_LANGUAGES])
    if gone := [name for name, each in shrunk.items() if not each.after]:
        say(f"No document is left in: {', '.join(gone)}.", indent=2, fg="red")


def _width() -> int:
    return max(min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST), 40)


def _wrapped(text: str, indent: int) -> list[str]:
    return textwrap.wrap(text, _width() - indent, break_on_hyphens=False)

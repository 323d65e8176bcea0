"""The pieces that answers for people are made of: headings, figures, tables, samples and edits."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from calve.tables.json_text import as_text, to_json
from calve.terminal import printable, table_lines

if TYPE_CHECKING:
    from calve.jobs.explore.samples import Sample

_WIDEST = 120
_SAMPLE_LINES = 3
_LONGEST_VALUE = 80
_EDIT_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def say(text: str = "", *, indent: int = 0, wrap: bool = True, **style: Any) -> None:
    """Prints one paragraph of anyone's text. `style` is click's, and shows only on a terminal."""
    margin, text = " " * indent, printable(text)
    lines = _wrapped(text, indent) if wrap and sys.stdout.isatty() else [text]
    for line in lines or [""]:
        is_styled = style and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        print(margin + click.style(line, **style) if is_styled else (margin + line).rstrip())


def heading(text: str) -> None:
    say()
    say(text, bold=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, left: Sequence[int] = (0,)) -> None:
    """Columns are aligned right, but for those at the positions in `left`."""
    lines = table_lines(header, rows, [position not in left for position in range(len(header))], indent=2)
    for number, line in enumerate(lines):
        say(line, indent=2, wrap=False, **({"dim": True} if number < 2 else {}))


def documents(count: int) -> str:
    return f"{count:,} document{'s' * (count != 1)}"


def share(part: float, whole: float) -> str:
    if not part or not whole:
        return ""
    return "<0.1%" if part / whole < 0.001 else ">99.9%" if 0.999 < part / whole < 1 else f"{part / whole:.1%}"


def rounded(count: float) -> str:
    """Three digits of an estimate."""
    count = float(f"{count:.3g}")
    size, unit = next(((s, u) for s, u in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "K")) if count >= s), (1, ""))
    return f"{count / size:.3g}{unit}"


def shown(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, dict) and value.keys() == {"old", "new"}:
        return f"{shown(value['old'])} -> {shown(value['new'])}"
    if isinstance(value, float):
        return f"{value:.6g}"
    text = (
        f"'{value}'" if isinstance(value, str) else to_json(value) if isinstance(value, bool | list) else as_text(value)
    )
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 1] + "…"


def values(named: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {shown(value)}" for name, value in named.items())


def excerpt(text: str, *, indent: int, lines: int = _SAMPLE_LINES) -> None:
    flowing = " ¶ ".join(filter(None, (" ".join(line.split()) for line in text[: 2 * _WIDEST * lines].splitlines())))
    wrapped = _wrapped(printable(flowing or "(no text)"), indent + 3)
    for number, line in enumerate(wrapped[:lines]):
        say(f"│ {line}{'…' * (number == lines - 1 and len(wrapped) > lines)}", indent=indent, wrap=False)


def edits(lines: Sequence[str], *, indent: int, most: int) -> None:
    room = _width() - indent
    for line in map(printable, lines[:most]):
        line = line if len(line) <= room else line[: room - 1] + "…"
        say(line, indent=indent, wrap=False, fg=_EDIT_COLOURS.get(line[:1]))
    if len(lines) > most:
        say(f"({len(lines) - most:,} more lines with --json)", indent=indent, dim=True)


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


def _width() -> int:
    return max(min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST), 40)


def _wrapped(text: str, indent: int) -> list[str]:
    return textwrap.wrap(text, _width() - indent, break_on_hyphens=False)

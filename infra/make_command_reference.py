"""Writes docs/commands.md from the command line's own help: `.venv/bin/python infra/make_command_reference.py`."""

import inspect
import re
from pathlib import Path

import click

from calve.cli import calve

DOCS = Path(__file__).parents[1] / "docs"
PAGE = DOCS / "commands.md"
RANGE = re.compile(r"; x>=\d+|\[[\d<=]*x[<>]=\d+\]")  # As click writes a number's bounds.
INTRODUCTION = """\
<!-- Written by infra/make_command_reference.py. To change it, edit the help in app/cli/ and run that script. -->
# Commands

This page lists every command and option, as `calve COMMAND --help` does. [Using the command line](command-line.md)
explains what they have in common, such as how to write a REF or a SIZE."""


def examples(command: click.Command) -> list[str]:
    return re.findall(r"(?:Example:|^) *(calve .*\S)", command.epilog or "", re.MULTILINE)


def explanation(name: str) -> str:
    """A link to the section of the manual that is headed by this command."""
    for path in sorted(set(DOCS.glob("*.md")) - {PAGE}):
        text = path.read_text()
        if heading := re.search(rf"^## (`calve {name}\b.*)", text, re.MULTILINE):
            title = text.partition("\n")[0].removeprefix("# ")
            return f"[{title}]({path.name}#{anchor(heading[1])})"
    raise LookupError(f"No page in docs/ has a section that is headed `calve {name}`.")


def anchor(heading: str) -> str:
    """As GitHub makes it."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def option_table(context: click.Context, leaving_out: set[str | None]) -> list[str]:
    options = [each for each in context.command.params if each.name not in leaving_out]
    records = [
        record for each in options if isinstance(each, click.Option) and (record := each.get_help_record(context))
    ]
    rows = [f"| `{_cell(flag)}` | {_cell(RANGE.sub('', meaning))} |" for flag, meaning in records]
    return ["\n".join(["| Option | Meaning |", "| --- | --- |", *rows])] if rows else []


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def section(name: str, command: click.Command) -> list[str]:
    context = click.Context(command)
    return [
        f"## {name}",
        f"`{' '.join(['calve', name, *command.collect_usage_pieces(context)])}`",
        f"{inspect.cleandoc(command.help or '')}\n\nSee {explanation(name)}.",
        "\n".join(["```console", *examples(command), "```"]),
        *option_table(context, leaving_out={each.name for each in calve.params}),
    ]


def reference() -> str:
    commands = sorted(calve.commands.items())
    rows = [f"| [`{name}`](#{name}) | {command.get_short_help_str(120)} |" for name, command in commands]
    parts = [
        INTRODUCTION,
        "\n".join(["| Command | What it does |", "| --- | --- |", *rows]),
        "## Options of every command",
        "These may stand before or after the command's name. `calve --version` prints the version.",
        *option_table(click.Context(calve), leaving_out={"version"}),
        *(part for name, command in commands for part in section(name, command)),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())

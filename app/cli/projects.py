"""The command that starts a project."""

import shlex
from typing import Any

import click

from calve import functions
from calve.cli import display
from calve.cli.shared import GlobalOptions, calve
from calve.terminal import printable


@calve.command(epilog="Example: calve init law --input opinions/ --input contracts/ --recipe legal")
@click.argument("folder", metavar="DIR")
@click.option("--input", "inputs", multiple=True, required=True, metavar="PATH", help="Add a source. Repeatable.")
@click.option("--recipe", default="fineweb", show_default=True, metavar="NAME", help="Start from this recipe.")
def init(shared: GlobalOptions, /, folder: str, **options: Any) -> None:
    """Write a job file for your data, with rules to edit."""
    files = list(map(str, functions.init(folder, corpus=shared.corpus, **options)))
    if shared.json:
        return display.print_json({"job": files[0], "files": files})
    for file in files:
        print(printable(f"Wrote {file}"))
    print(f"\nCheck the fields in the job file, then: calve run {printable(shlex.quote(files[0]))}")
    return None

"""The commands that make pages."""

import sys
import threading
from contextlib import suppress

import click

from calve.cli import display
from calve.cli.shared import REF_HELP, GlobalOptions, calve
from calve.terminal import printable


@calve.command(epilog="Example: calve report web-v3.html --at v3 --no-text")
@click.argument("file", default="report.html")
@click.option("--at", metavar="REF", help=REF_HELP)
@click.option("--no-text", is_flag=True, help="Leave out all text, addresses and file names of documents.")
@click.option("--allow-unredacted", is_flag=True, help="Also show documents that the job's pii stage has not seen.")
def report(shared: GlobalOptions, file: str, at: str | None, no_text: bool, allow_unredacted: bool) -> None:
    """Write a version's report as one HTML file. FILE is report.html by default."""
    path = shared.open().report(file, at=at, text=not no_text, allow_unredacted=allow_unredacted)
    display.print_json({"path": str(path)}) if shared.json else print(printable(f"Wrote {path}."))


@calve.command(epilog="Example: calve ui --port 8411")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Listen on this port, not any free one."
)
def ui(shared: GlobalOptions, port: int) -> None:
    """Explore a corpus in a browser. It changes nothing."""
    with shared.open().ui(port=port) as url, suppress(KeyboardInterrupt):
        display.print_json({"url": url}) if shared.json else print(f"Open {url} in a browser. Ctrl+C stops it.")
        sys.stdout.flush()
        threading.Event().wait()

"""The commands that run jobs and move refs."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import click

from calve.catalog.counting import amount
from calve.catalog.errors import CalveError, UsageError
from calve.cli import display, run_display
from calve.cli.shared import REF_HELP, GlobalOptions, calve, engine_options, input_option, read_settings, set_option
from calve.functions import run_tests

_recompute = click.option(
    "--recompute", multiple=True, metavar="STAGE", help="Compute this stage again, although nothing has changed."
)
_salvage = click.option("--salvage", is_flag=True, help="Keep all that can be read of damaged sources.")


@calve.command(epilog="Example: calve run fineweb --input crawl/ --corpus web")
@click.argument("job")
@input_option
@set_option
@engine_options
@click.option("--tag", metavar="NAME", help="Give the result this name as well.")
@click.option("--branch", metavar="NAME", help="Put the result on this branch, and leave main alone.")
@click.option("--sample", type=click.IntRange(min=1), metavar="N", help="Run a pilot on N records, unpublished.")
@click.option("--until", metavar="STAGE", help="Run a pilot that stops after this stage, unpublished.")
@_recompute
@_salvage
@click.option("--accept-drift", is_flag=True, help="Publish although signals have drifted.")
@click.option("--accept-loss", is_flag=True, help="Publish although most of a source, or a column's values, vanished.")
@click.option("--allow-unredacted", is_flag=True, help="Let errors quote documents, although the job redacts them.")
def run(shared: GlobalOptions, /, job: str, settings: Sequence[str], **options: Any) -> None:
    """Run a job, and publish the result as a version.

    JOB is a job file or the name of a recipe. Only what changed is computed, and a stopped run goes on where it was.
    """
    with redirect_stdout(sys.stderr):  # For the threads that a user's file may start.
        result = shared.open().run(job, settings=read_settings(settings), progress=True, **options)
    shared.show(result, run_display.print_run)


@calve.command(epilog="Example: calve plan fineweb --input crawl/ --set gopher_quality.min_words=30")
@click.argument("job")
@input_option
@set_option
@_recompute
@_salvage
@click.option("--price", type=float, metavar="AMOUNT", help="Estimate the models' cost at this price per GPU-hour.")
def plan(shared: GlobalOptions, /, job: str, settings: Sequence[str], **options: Any) -> None:
    """Show what a run would reuse and compute, and why."""
    shared.show(shared.open().plan(job, settings=read_settings(settings), **options), run_display.print_plan)


@calve.command(epilog="Example: calve status --corpus web")
def status(shared: GlobalOptions) -> None:
    """Show the runs that are going, or that failed or died."""
    shared.show(shared.open().status(), run_display.print_status)


class _TestsFailed(CalveError):
    def __init__(self, message: str, tests: list[Any]) -> None:
        super().__init__(message)
        self._tests = tests

    @property
    def details(self) -> dict[str, object]:
        return {"tests": self._tests}


@calve.command(epilog="Example: calve test rules/short.test.yaml")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
def test(shared: GlobalOptions, paths: Sequence[str]) -> None:
    """Test rules and stages on rows that you make up.

    A PATH is a test file, or a folder to search for `*.test.yaml`. The default is the current folder.
    """
    results = run_tests(*paths)
    tests = display.as_data(results)
    if not shared.json:
        run_display.print_tests(results)
    if failed := sum(bool(result.problems) for result in results):
        raise _TestsFailed(f"{failed} of {amount(len(results), 'tests')} failed.", tests)
    display.print_json({"tests": tests}) if shared.json else print(f"{len(results)} passed.")


@calve.command(epilog="Example: calve tag acme-2026-03 --at v4")
@click.argument("name", required=False)
@click.option("--at", metavar="REF", help=REF_HELP)
@click.option("--delete", is_flag=True, help="Remove the tag or branch NAME. No data is deleted.")
def tag(shared: GlobalOptions, name: str | None, at: str | None, delete: bool) -> None:
    """Give a snapshot a name. Without NAME, list the tags and branches."""
    if name is None and (delete or at):
        raise UsageError("Give the tag's NAME.")
    if delete and at:
        raise UsageError("Give --at or --delete, not both.")
    corpus = shared.open()
    if name is None:
        refs = corpus.refs()
        shared.show(refs, run_display.print_refs)
    else:
        ref = corpus.delete_ref(name) if delete else corpus.tag(name, at=at)
        shared.show(ref, partial(run_display.print_ref, was_deleted=delete))


@calve.command(epilog="Example: calve rollback v3")
@click.argument("ref")
def rollback(shared: GlobalOptions, ref: str) -> None:
    """Make an earlier version current again. Later ones stay readable."""
    shared.show(shared.open().rollback(ref), run_display.print_rollback)

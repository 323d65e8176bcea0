"""The commands that run jobs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from calve.api.running import ENGINES
from calve.cli import display
from calve.cli.shared import Shared, calve, read_settings, shared_options
from calve.terminal import printable, table_lines

if TYPE_CHECKING:
    from calve.jobs.run import RunResult
    from calve.tables.history import StageResult


@calve.command(epilog="Example: calve run fineweb --input crawl/ --corpus web")
@click.argument("job")
@click.option("--input", "inputs", multiple=True, metavar="PATH", help="A source, in place of the job's. Repeatable.")
@click.option("--set", "settings", multiple=True, metavar="STAGE.OPTION=VALUE", help="Change an option. Repeatable.")
@click.option("--engine", type=click.Choice(ENGINES), default="local", help="Where the work runs.")
@click.option("--workers", type=click.IntRange(min=1), metavar="N", help="Processes.  [default: one per core]")
@click.option("--tag", metavar="NAME", help="One more name for the resulting version.")
@shared_options
@click.pass_obj
def run(shared: Shared, /, job: str, settings: Sequence[str], **options: Any) -> None:
    """Run a job file or a built-in recipe, and publish a version.

    Only what changed is computed, and a stopped run goes on where it was.
    """
    result = shared.open().run(job, settings=read_settings(settings), progress=True, **options)
    display.print_json(display.as_data(result)) if shared.json else _print_run(result)


def _print_run(result: "RunResult") -> None:
    def row(stage: "StageResult") -> list[str]:
        dropped = stage.documents_in - stage.documents_out
        share = f"{dropped / stage.documents_in:.1%}" if dropped else ""
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in list(stage.dropped.items())[:2])
        more = ", ..." if len(stage.dropped) > 2 else ""
        took = f"{stage.seconds:.1f}s" if stage.seconds else "reused"
        return [stage.name, f"{stage.documents_in:,}", f"{stage.documents_out:,}", share, took, reasons + more]

    header = ["stage", "in", "out", "dropped", "time", "why"]
    print(*table_lines(header, map(row, result.stages), [False, True, True, True, True, False]), sep="\n")
    for stage in result.stages:
        for note, count in stage.notes.items():
            print(printable(f"{stage.name}: {count:,} {note}"))
    what = f"{result.corpus} {result.version} (snapshot {result.snapshot_id})"
    size = f"{result.stages[-1].documents_out:,} documents"
    print(f"\nPublished {what}: {size}." if result.changed else f"\nNothing changed: {what} still holds {size}.")

"""The command line. Results go to stdout and progress to stderr."""

import io
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import click

from calve import api, display
from calve.catalog.errors import CalveError, Place, UsageError, VerificationError
from calve.terminal import printable

FAILED, BAD_USAGE, INTERRUPTED, BROKEN_PIPE = 1, 2, 130, 141
_REF_HELP = "A snapshot id, version, tag, VERSION/STAGE or timestamp.  [default: main]"


@dataclass
class _Shared:
    """The options that may stand before or after a command's name."""

    warehouse: str | None = None
    catalog: str | None = None
    corpus: str | None = None
    json: bool = False
    debug: bool = False

    def open(self) -> api.Corpus:
        return api.Corpus(self.corpus, warehouse=self.warehouse, catalog=self.catalog)


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    def remember(context: click.Context, parameter: click.Parameter, value: Any) -> None:
        if value:
            setattr(context.ensure_object(_Shared), str(parameter.name), value)

    options: dict[str, dict[str, Any]] = {
        "--debug": {"is_flag": True, "help": "Show an error's traceback."},
        "--json": {"is_flag": True, "help": "Print the result, or the error, as one JSON value."},
        "--corpus": {"metavar": "NAME", "help": "The corpus, when there is more than one."},
        "--catalog": {"metavar": "NAME", "help": "A catalog from PyIceberg's configuration, in place of --warehouse."},
        "--warehouse": {"metavar": "DIR", "help": "Where the data lives.  [default: $CALVE_WAREHOUSE or ./warehouse]"},
    }
    for flag, settings in options.items():
        command = click.option(flag, expose_value=False, callback=remember, **settings)(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="calve", prog_name="calve")
@_shared_options
def calve() -> None:
    """Curate LLM training data on Apache Iceberg."""


@calve.command(epilog="Example: calve run fineweb --input crawl/ --corpus web")
@click.argument("job")
@click.option("--input", "inputs", multiple=True, metavar="PATH", help="A source, in place of the job's. Repeatable.")
@click.option("--set", "settings", multiple=True, metavar="STAGE.OPTION=VALUE", help="Change an option. Repeatable.")
@click.option("--engine", type=click.Choice(api.ENGINES), default="local", help="Where the work runs.")
@click.option("--workers", type=click.IntRange(min=1), metavar="N", help="Processes.  [default: one per core]")
@click.option("--tag", metavar="NAME", help="One more name for the resulting version.")
@_shared_options
@click.pass_obj
def run(shared: _Shared, /, job: str, settings: Sequence[str], **options: Any) -> None:
    """Run a job file or a built-in recipe, and publish a version.

    Only what changed is computed, and a stopped run goes on where it was.
    """
    result = shared.open().run(job, settings=dict(map(_setting, settings)), progress=True, **options)
    display.print_json(display.as_data(result)) if shared.json else display.print_run(result)


def _setting(text: str) -> tuple[str, Any]:
    from calve.jobs.located_yaml import read_value

    key, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"--set {text}: Write it as STAGE.OPTION=VALUE.")
    return key.strip(), read_value(value, Place(f"--set {key}"))


@calve.command(epilog="""Example: calve sql "SELECT text FROM documents FOR VERSION AS OF 'v1/ingest' LIMIT 3" """)
@click.argument("query")
@click.option("--at", metavar="REF", help=_REF_HELP)
@click.option("--format", type=click.Choice(["table", "jsonl", "csv", "parquet"]), help="[default: table]")
@click.option("--engine", type=click.Choice(["duckdb"]), default="duckdb", expose_value=False, help="What runs it.")
@_shared_options
@click.pass_obj
def sql(shared: _Shared, query: str, at: str | None, format: str | None) -> None:
    """Query a corpus at any version. QUERY is one SELECT, or - for stdin."""
    if shared.json and format:
        raise UsageError("Give --json or --format, not both.")
    with shared.open().sql_batches(sys.stdin.read() if query == "-" else query, at=at) as batches:
        display.print_rows(batches, "json" if shared.json else format or "table")


@calve.command(epilog="Example: calve log --corpus web")
@_shared_options
@click.pass_obj
def log(shared: _Shared) -> None:
    """List the versions and their stages, newest first."""
    versions = shared.open().log()
    display.print_json(list(map(display.as_data, versions))) if shared.json else display.print_log(versions)


@calve.command(epilog="Example: calve export out --at v1 --format jsonl --columns language,word_count")
@click.argument("folder", metavar="DIR")
@click.option("--at", metavar="REF", help=_REF_HELP)
@click.option("--format", type=click.Choice(["parquet", "jsonl"]), default="parquet", show_default=True)
@click.option("--columns", default="", metavar="A,B", help="Columns besides id, text, source, url and license.")
@click.option("--seed", type=int, default=0, metavar="N", show_default=True, help="Decides the documents' order.")
@_shared_options
@click.pass_obj
def export(shared: _Shared, /, folder: str, columns: str, **options: Any) -> None:
    """Write a snapshot's valid documents, with a manifest."""
    result = shared.open().export(folder, columns=columns.replace(",", " ").split(), progress=True, **options)
    display.print_json(display.export_data(result)) if shared.json else display.print_export("Exported", result)


@calve.command(epilog="Example: calve verify out")
@click.argument("folder", metavar="DIR")
@_shared_options
@click.pass_obj
def verify(shared: _Shared, folder: str) -> None:
    """Check an export against its manifest, offline."""
    result = api.verify(folder)
    display.print_json(display.export_data(result)) if shared.json else display.print_export("Verified", result)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Known before parsing, so that a mistake in the arguments is reported in the form that was asked for.
    shared = _Shared(json="--json" in arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        calve.main(arguments, prog_name="calve", standalone_mode=False, obj=shared)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        if shared.json:
            display.print_json({"error": error.format_message()})
        return error.exit_code
    except (click.Abort, KeyboardInterrupt) as error:
        _report(shared, error, "Interrupted. Finished work is kept: run the command again to go on.")
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except Exception as error:
        is_expected = isinstance(error, CalveError | OSError)
        unexpected = f"Unexpected {type(error).__name__}: {error}\nRun again with --debug to see where."
        _report(shared, error, str(error) if is_expected else unexpected)
        return BAD_USAGE if isinstance(error, UsageError) else FAILED
    return 0


def _report(shared: _Shared, error: BaseException, message: str) -> None:
    details = "".join(traceback.format_exception(error)) if shared.debug else ""
    print(printable(f"{details}error: {message}", keep="\n"), file=sys.stderr)
    if shared.json:
        problems = {"problems": error.problems} if isinstance(error, VerificationError) else {}
        display.print_json({"error": message, **problems})

"""The command line. Results go to stdout and progress to stderr."""

import gc
import io
import os
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress

import click

from calve.catalog.errors import CalveError, UsageError
from calve.cli import (  # noqa: F401 (importing a module adds its commands)
    ablating,
    delivery,
    display,
    explaining,
    finding,
    maintenance,
    models,
    projects,
    reading,
    running,
    showing,
    trying,
)
from calve.cli.shared import GlobalOptions, calve
from calve.terminal import printable

FAILED, BAD_USAGE, INTERRUPTED, BROKEN_PIPE = 1, 2, 130, 141
_SECONDS_FOR_THREADS = 5


def start() -> int:
    """As a program of its own. Most of a short command's objects are modules', which the collector need not search."""
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    # A user's file, once imported, may have left a function that prints at exit, or a thread that never ends.
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    os.dup2(2, 1)
    if sum(not thread.daemon for thread in threading.enumerate()) > 1:
        leaving = threading.Timer(_SECONDS_FOR_THREADS, os._exit, [status])
        leaving.daemon = True
        leaving.start()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Known before parsing, so that a mistake in the arguments is reported in the form that was asked for.
    shared = GlobalOptions(json="--json" in arguments)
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
        if type(error).__module__.startswith("strictyaml"):  # PyIceberg reads it on import. Its lines hold secrets.
            line = getattr(getattr(error, "problem_mark", None), "line", None)
            error = UsageError(f".pyiceberg.yaml is not valid{'' if line is None else f', at line {line + 1}'}.")
        is_expected = isinstance(error, CalveError | OSError)
        unexpected = f"Unexpected {type(error).__name__}: {error}\nRun again with --debug to see where."
        _report(shared, error, str(error) if is_expected else unexpected)
        return BAD_USAGE if isinstance(error, UsageError) else FAILED
    return 0


def _report(shared: GlobalOptions, error: BaseException, message: str) -> None:
    details = "".join(traceback.format_exception(error)) if shared.debug else ""
    print(printable(f"{details}error: {message}", keep="\n"), file=sys.stderr)
    if shared.json:
        display.print_json({"error": message, **(error.details if isinstance(error, CalveError) else {})})

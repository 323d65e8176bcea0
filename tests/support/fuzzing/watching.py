"""Holds a trial to its caps and notes what goes wrong, in the fuzzer's process and in those of capped readers."""

import faulthandler
import json
import os
import resource
import signal
import sys
import time
import traceback
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from calve.catalog.errors import CalveError
from calve.transforms.readers.memory_cap import OverMemory
from calve.transforms.readers.problems import BadFile, BadRecord

LOG = "FUZZ_LOG"
"""The variable that names the file of notes."""
MEMORY = 1 << 30
"""What a trial may add to the address space."""
_LIKE_BUGS = (ArithmeticError, AssertionError, AttributeError, IndexError, KeyError, RecursionError, TypeError)


class Noted(Exception):
    """Ends a trial whose failure is in the log."""


def note(kind, what=""):
    with open(os.environ[LOG], "a") as log:
        print(json.dumps([kind, what]), file=log)


def _is_ours(frame):
    return frame.f_globals.get("__name__", "").startswith("calve.")


def _place(frames):
    """The innermost of calve's own."""
    own = [f"{Path(frame.f_code.co_filename).name}:{line}" for frame, line in frames if _is_ours(frame)]
    return own[-1] if own else "?"


def _described(error):
    return f"{type(error).__name__} at {_place(traceback.walk_tb(error.__traceback__))}"


def _over_time(_signal, frame):
    note("failed", f"over the cap on time at {_place(reversed(list(traceback.walk_stack(frame))))}")
    raise Noted


def _watch(problem):
    """A reader that catches much could call its own bug a damaged file."""
    original = problem.__init__

    def init(self, *arguments):
        original(self, *arguments)
        caught = sys.exception()
        if isinstance(self, OverMemory):
            note("stopped", "the reader's own process crashed or reached its cap")
        elif getattr(self, "reason", "") == "nested_too_deeply":
            return
        elif isinstance(caught, _LIKE_BUGS) or (type(caught) is ValueError and "encodings" not in str(caught)):
            *_, (innermost, _) = traceback.walk_tb(caught.__traceback__)
            if _is_ours(innermost):
                note("hidden", _described(caught))

    problem.__init__ = init


@cache
def _prepare():
    _watch(BadRecord)
    _watch(BadFile)
    signal.signal(signal.SIGPROF, _over_time)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()


def _limit(kind, most):
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))


@contextmanager
def watched(seconds, passes=(CalveError,)):
    """The timer tells where Python code is stuck, and the limit ends native code that never looks at it."""
    _prepare()
    _limit(resource.RLIMIT_AS, int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + MEMORY)
    _limit(resource.RLIMIT_CPU, int(time.process_time() + 2 * seconds + 1))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    except (Noted, *passes):
        raise
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        note("failed", _described(error))
        raise Noted from None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def read_watched(read, seconds, file, limits):
    """In a capped reader's process, where calve itself answers for memory."""
    with watched(seconds, (BadRecord, BadFile, CalveError, MemoryError)):
        items = list(read(file, limits))
    return items

"""Progress on stderr: bars on a terminal, and elsewhere a line for each step and each minute of it."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from calve.jobs.progress import Progress
from calve.terminal import printable

if TYPE_CHECKING:
    import rich.progress

_SECONDS_BETWEEN_LINES = 60


def warn(message: str) -> None:
    print("warning:", printable(message, keep="\n"), file=sys.stderr, flush=True)


class _Lines(Progress):
    def begin(self, label: str, total: int) -> None:
        self._label, self._total, self._done, self._shown_at = printable(label), total, 0, time.monotonic()
        print(f"{self._label} ...", file=sys.stderr, flush=True)

    def advance(self, amount: int) -> None:
        self._done += amount
        if self._total and time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_LINES:
            self._shown_at = time.monotonic()
            print(f"{self._label} ... {self._done / self._total:.1%}", file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        warn(message)


class _Bars(_Lines):
    def __init__(self, bars: "rich.progress.Progress") -> None:
        self._bars = bars

    def begin(self, label: str, total: int) -> None:
        for task in self._bars.tasks:
            if task.total is None:
                self._bars.remove_task(task.id)
        self._task = self._bars.add_task(printable(label), total=total or None)

    def advance(self, amount: int) -> None:
        self._bars.advance(self._task, amount)


@contextmanager
def showing_progress(wanted: bool) -> Iterator[Progress]:
    if not wanted or not sys.stderr.isatty():
        yield _Lines() if wanted else Progress()
        return
    import rich.console
    import rich.progress as widgets

    columns = (
        widgets.SpinnerColumn(),
        widgets.TextColumn("{task.description}", markup=False),
        widgets.BarColumn(),
        widgets.TaskProgressColumn(),
        widgets.TimeElapsedColumn(),
    )
    with widgets.Progress(*columns, console=rich.console.Console(stderr=True), transient=True) as bars:
        yield _Bars(bars)

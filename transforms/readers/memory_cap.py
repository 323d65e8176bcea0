"""Runs a reader whose library allocates whatever a file asks for, in a process whose memory is capped.

The process reads the file through its parent, answers one item at a time, and is kept for the next file.
"""

import atexit
import io
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import IO, Any, TypeVar

from calve.catalog.errors import CalveError
from calve.transforms.readers.problems import BadFile, BadRecord, Limits

_Item = TypeVar("_Item")
_CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV, signal.SIGTRAP)
# Threads' stacks and Arrow's own allocator would count against the cap without being used.
_ENVIRONMENT = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class OverMemory(BadFile):
    pass


class _Process:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
        environment = os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with theirs:
            quiet: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            self.process = subprocess.Popen(command, pass_fds=[theirs.fileno()], env=environment, **quiet)

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()


_idle: list[_Process] = []


@atexit.register
def _end_idle() -> None:
    while _idle:
        _idle.pop().end()


def memory_cap(limits: Limits, file_bytes: int) -> int:
    return (256 << 20) + 4 * limits.record_bytes + 8 * file_bytes


def read_capped(
    read: Callable[[IO[bytes], Limits], Iterable[_Item]], file: IO[bytes], limits: Limits
) -> Iterator[_Item]:
    """The items of `read(file, limits)`. Raises what it raises, or OverMemory."""
    size = file.seek(0, os.SEEK_END)
    child, is_waiting = _idle.pop() if _idle else _Process(), False
    try:
        kind, value = _ask(child, (read, size, limits), file)
        while kind == "item":
            is_waiting = True
            yield value
            is_waiting = False
            kind, value = _ask(child, "more", file)
        is_waiting = kind != "died"
        if kind == "died":
            raise _death(value, memory_cap(limits, size))
        if value is not None:
            raise value
    finally:
        if is_waiting:
            _idle.append(child)
        else:
            child.end()


def call_capped(read: Callable[[bytes, Limits], _Item], data: bytes, limits: Limits) -> _Item:
    """For a file that is one record."""
    try:
        (item,) = read_capped(partial(_whole, read), io.BytesIO(data), limits)
    except OverMemory as error:
        raise BadRecord("record_too_large", str(error)) from None
    return item


def _whole(read: Callable[[bytes, Limits], _Item], file: IO[bytes], limits: Limits) -> list[_Item]:
    return [read(file.read(), limits)]


def _ask(child: _Process, request: Any, file: IO[bytes]) -> tuple[str, Any]:
    while True:
        try:
            child.connection.send(request)
            kind, value = child.connection.recv()
        except (EOFError, OSError):
            return "died", child.process.wait()
        if kind != "read":
            return kind, value
        file.seek(value[0])
        request = file.read(value[1])


def _death(status: int, cap: int) -> Exception:
    if -status in _CRASHES:
        return OverMemory(
            f"its reader crashed, or needed over the {cap >> 20:,} MiB that the limit record_bytes allows"
        )
    # This is no fault of the file's, and so must not be remembered as one.
    return CalveError(f"A reader's process ended with status {status}. If memory ran out, use fewer --workers.")


class _ParentsFile(io.RawIOBase):
    def __init__(self, parent: Connection, size: int) -> None:
        self._parent, self._size, self._at = parent, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._size - self._at)
        self._parent.send(("read", (self._at, left if size < 0 else min(size, left))))
        data: bytes = self._parent.recv()
        self._at += len(data)
        return data


def _serve(parent: Connection) -> None:
    items: Iterator[Any] = iter(())
    while True:
        request = parent.recv()
        try:
            if request != "more":
                read, size, limits = request
                items = iter(())  # The last file's memory is not this one's to use.
                _cap_memory(memory_cap(limits, size))
                items = iter(read(_ParentsFile(parent, size), limits))
            parent.send(next((("item", item) for item in items), ("end", None)))
        except BaseException as error:
            if isinstance(error, MemoryError) or not isinstance(error, Exception):  # The second is a panic in Rust.
                os.abort()
            parent.send(("end", error))


def _cap_memory(more: int) -> None:
    with suppress(OSError, ValueError):  # Only Linux tells and enforces it.
        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (used + more, resource.getrlimit(resource.RLIMIT_DATA)[1]))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))

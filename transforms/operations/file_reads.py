"""Sees which files a user's code opens, through Python's audit hook. Native code and other programs pass unseen."""

import os
import sys
import sysconfig
import traceback
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

VOLATILE = ("/proc/", "/sys/", "/dev/")
_SYSTEM = (*VOLATILE, "/etc/", "/usr/", "/System/", "/private/etc/")
"""What the standard library reads there, such as time zones, is installed like a package."""
_EVENTS = frozenset({"open", "sqlite3.connect", "os.listdir", "os.scandir"})
_LIBRARY = sysconfig.get_path("stdlib")
_watches: list[tuple[Collection[str], dict[str, bool]]] = []


@contextmanager
def watching(code_files: Collection[str], roots: Sequence[Path], since: float) -> Iterator[set[Path]]:
    """When it ends, the set holds the files read and the folders listed for that code, if older than `since`.

    A file that a library opens counts only within the project's `roots`. Elsewhere it is the library's own business.
    """
    _install_hook()
    opened: dict[str, bool] = {}
    found: set[Path] = set()
    _watches.append((code_files, opened))
    try:
        yield found
    finally:
        _watches.pop()
    for name, is_direct in opened.items():
        path = Path(name)
        own = [path.relative_to(root).parts for root in roots if path.is_relative_to(root)]
        if path.suffix in (".py", ".pyc") or "site-packages" in path.parts or not path.exists():
            continue
        # Hidden folders hold libraries' caches and settings.
        is_users = is_direct and (bool(own) or not name.startswith(_SYSTEM))
        if (is_users or any(not "".join(parts).startswith(".") for parts in own)) and path.stat().st_ctime < since:
            found.add(path.resolve())


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watches or event not in _EVENTS or isinstance(arguments[0], int):
        return
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC):
        return
    code_files, opened = _watches[-1]
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1))]
    callers = [file for file in files if "site-packages" in file or not file.startswith((_LIBRARY, "<frozen"))]
    is_listing = event.startswith("os.")
    if is_listing and ("importlib" in files[0] or not callers or callers[0] not in code_files):
        return
    if any(file in code_files for file in callers):
        name = os.path.abspath(os.fsdecode(arguments[0] or "."))
        opened[name] = opened.get(name, False) or callers[0] in code_files

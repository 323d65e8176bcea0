"""How a model's task tells the driver of its progress before it ends: by a small file, which works on every engine."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from calve.catalog.errors import StorageError
from calve.catalog.storage import StoredPath, json_files, json_path, read_json, remove, to_path, write_json
from calve.transforms.api.models import NOTICES

_SECONDS_ON_DISK, _SECONDS_IN_A_BUCKET = 0.5, 5


@dataclass
class News:
    saved: int = 0
    """Documents whose outputs or errors are safe."""
    notices: list[str] = field(default_factory=list)


class _Collector(logging.Handler):
    def __init__(self, notices: list[str]) -> None:
        super().__init__()
        self._notices = notices

    def emit(self, record: logging.LogRecord) -> None:
        if (notice := record.getMessage()) not in self._notices:
            self._notices.append(notice)


@contextmanager
def reporting(folder: StoredPath, task: str) -> Iterator[News]:
    """A task that succeeds takes its file away, since its result says the same."""
    news, told, path = News(), asdict(News()), json_path(folder, task)

    def tell() -> None:
        nonlocal told
        if (latest := asdict(news)) != told:
            write_json(path, latest)
            told = latest

    NOTICES.addHandler(collector := _Collector(news.notices))
    try:
        with every_so_often(tell, folder):
            yield news
    except BaseException:
        with suppress(OSError, StorageError):
            tell()
        raise
    finally:
        NOTICES.removeHandler(collector)
    remove(path)


def read_news(folder: StoredPath) -> dict[str, News]:
    """By task."""
    found = {Path(entry.path).name.partition(".")[0]: read_json(to_path(entry.path)) for entry in json_files(folder)}
    return {task: News(**news) for task, news in found.items() if news}


def discard(folder: StoredPath) -> None:
    for entry in json_files(folder):
        remove(to_path(entry.path))
    if isinstance(folder, Path):
        os.rmdir(folder)


@contextmanager
def every_so_often(call: Callable[[], None], folder: StoredPath) -> Iterator[None]:
    """News that cannot be written or read must not end the work."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(_SECONDS_ON_DISK if isinstance(folder, Path) else _SECONDS_IN_A_BUCKET):
            with suppress(OSError, StorageError):
                call()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()

"""Shows how far a model has come, while its tasks still run."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from calve.catalog.errors import StorageError
from calve.catalog.storage import StoredPath
from calve.jobs.progress import Progress
from calve.jobs.tasks.news import News, discard, every_so_often, read_news


@contextmanager
def following(progress: Progress, stage: str, folder: StoredPath, tasks: int) -> Iterator[Callable[[str, News], None]]:
    """The function that it gives takes a finished task's name and last news."""
    saved: dict[str, int] = {}
    ended: set[str] = set()
    shown: set[str] = set()
    lock, total = threading.Lock(), 0

    def show(task: str, news: News, *, is_last: bool) -> None:
        nonlocal total
        with lock:
            if task in ended:
                return
            ended.update([task] * is_last)
            if (more := news.saved - saved.get(task, 0)) > 0:
                saved[task], total = news.saved, total + more
                progress.advance(more)
            progress.count(len(ended), tasks, total)
            for notice in news.notices:
                if notice not in shown:
                    shown.add(notice)
                    progress.warn(f"Stage '{stage}': {notice}")

    def look() -> None:
        for task, news in read_news(folder).items():
            show(task, news, is_last=False)

    progress.count(0, tasks, 0)
    try:
        with every_so_often(look, folder):
            yield lambda task, news: show(task, news, is_last=True)
    finally:
        with suppress(OSError, StorageError):
            look()  # A task that failed has left its last.
            discard(folder)

"""Hands out the tasks that have no receipt yet."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from calve.jobs.local_engine import Engine
from calve.jobs.progress import Progress
from calve.jobs.tasks import receipts
from calve.jobs.tasks.receipts import Receipt
from calve.tables.files import ShardFile


@dataclass(frozen=True)
class Work:
    key: str
    task: Any
    size: int


@dataclass(frozen=True)
class Done:
    receipts: Sequence[Receipt]
    documents_computed: int

    @property
    def files(self) -> list[ShardFile]:
        return [file for receipt in self.receipts for file in receipt.files]


@dataclass(frozen=True)
class Dispatcher:
    engine: Engine
    progress: Progress
    work_folder: Path

    def run(
        self,
        label: str,
        function: Callable[[Any], Receipt],
        work: Sequence[Work],
        content: Mapping[int, Sequence[ShardFile]],
    ) -> Done:
        found = [receipts.find(self.work_folder, each.key, content) for each in work]
        # Largest first, so that the cores finish together.
        missing = sorted((at for at, receipt in enumerate(found) if receipt is None), key=lambda at: -work[at].size)
        self.progress.begin(label, sum(work[at].size for at in missing))
        computed, documents, done = 0, 0, len(work) - len(missing)
        self.progress.count(done, len(work), documents)
        perform = partial(receipts.perform, function, self.work_folder)
        for position, receipt in self.engine.map(perform, [(work[at].key, work[at].task) for at in missing]):
            found[missing[position]] = receipt
            computed, documents, done = computed + receipt.documents_seen, documents + receipt.documents_in, done + 1
            self.progress.advance(work[missing[position]].size)
            self.progress.count(done, len(work), documents)
        return Done([receipt for receipt in found if receipt is not None], computed)

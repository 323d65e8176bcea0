"""Hands out the tasks that have no receipt yet."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from calve.catalog.s3 import S3Path
from calve.catalog.storage import StoredPath
from calve.jobs.engines.pools import CPU, EnginePools
from calve.jobs.engines.protocol import Engine, Resources
from calve.jobs.progress import Progress
from calve.tables import receipts
from calve.tables.files import ShardFile
from calve.tables.receipts import Receipt, Work

Content = Mapping[int, tuple[ShardFile, ...]]
_LOOKUPS_AT_ONCE = 32


@dataclass(frozen=True)
class Done:
    receipts: Sequence[Receipt]
    documents_computed: int
    notes: Mapping[str, int] = field(default_factory=dict)
    """About this run's work. Those about the rows are in the receipts."""

    @property
    def files(self) -> list[ShardFile]:
        return [file for receipt in self.receipts for file in receipt.files]


@dataclass(frozen=True)
class Dispatcher:
    pools: EnginePools
    progress: Progress
    work_folder: StoredPath
    pool: str | None = None
    """The pool that the stage names."""
    began: float = field(default_factory=time.time)

    def engine(self, kind: str = CPU) -> Engine:
        return self.pools.engine_for(kind, self.pool)

    def find(self, keys: Sequence[str], content: Content) -> list[Receipt | None]:
        look_up = partial(receipts.find, self.work_folder, content=content)
        if not isinstance(self.work_folder, S3Path):
            return list(map(look_up, keys))
        with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as helpers:
            return list(helpers.map(look_up, keys))

    def run(
        self,
        label: str,
        function: Callable[[Any], Receipt],
        work: Sequence[Work],
        content: Content,
        *,
        kind: str = CPU,
        resources: Resources | None = None,
    ) -> Done:
        found = self.find([each.key for each in work], content)
        # Largest first, so that the cores finish together.
        missing = sorted((at for at, receipt in enumerate(found) if receipt is None), key=lambda at: -work[at].size)
        computed, documents, done = 0, 0, len(work) - len(missing)
        if missing:
            self.progress.begin(label, sum(work[at].size for at in missing))
            self.progress.count(done, len(work), documents)
            engine, allocation = (
                self.pools.allocate(resources, self.pool, uses_gpu=False) if resources else (self.engine(kind), None)
            )
            perform = partial(receipts.perform, function, self.work_folder)
            for position, receipt in engine.map(perform, [(work[at].key, work[at].task) for at in missing], allocation):
                found[missing[position]] = receipt
                computed += receipt.documents_seen
                documents += receipt.documents_in
                done += 1
                self.progress.advance(work[missing[position]].size)
                self.progress.count(done, len(work), documents)
        return Done([receipt for receipt in found if receipt is not None], computed)

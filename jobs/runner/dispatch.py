"""Hands out the tasks that have no receipt yet."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from calve.catalog.s3 import S3Path
from calve.catalog.storage import StoredPath, fingerprint
from calve.jobs.engines.exchanging import Scratch, run_exchange
from calve.jobs.engines.pools import CPU, SHUFFLE, EnginePools
from calve.jobs.engines.protocol import Engine, Resources
from calve.jobs.planning.plan import PlannedStage
from calve.jobs.progress import Progress
from calve.jobs.tasks.remote_call import Isolated
from calve.tables import receipts
from calve.tables.receipts import Done, Receipt, Work
from calve.transforms.api.exchange import Exchange
from calve.transforms.api.operation import Content, Map

_LOOKUPS_AT_ONCE = 32


@dataclass(frozen=True)
class Dispatcher:
    pools: EnginePools
    progress: Progress
    work_folder: StoredPath
    pool: str | None = None
    """The pool that the stage names."""
    isolates: bool = False
    began: float = field(default_factory=time.time)

    def engine(self, kind: str = CPU) -> Engine:
        return self.pools.engine_for(kind, self.pool)

    def find(self, keys: Sequence[str], content: Content) -> list[Receipt | None]:
        look_up = partial(receipts.find, self.work_folder, content=content)
        if not isinstance(self.work_folder, S3Path):
            return list(map(look_up, keys))
        with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as helpers:
            return list(helpers.map(look_up, keys))

    def map(self, stage: PlannedStage, phase: Map, content: Content) -> Done:
        work = [
            Work(
                fingerprint(phase.tag, stage.definition_id, each.documents.digest, *phase.salt),
                each,
                each.documents.rows,
            )
            for each in phase.shards
        ]
        return self.run(f"{stage.name}: {phase.label}", phase.function, work, content)

    def exchange(self, stage: PlannedStage, phase: Exchange, scratch: Scratch) -> Done:
        self.progress.begin(f"{stage.name}: {phase.label}", 0)
        return run_exchange(self.engine(SHUFFLE), phase, scratch, stage.operation.error)

    def run(
        self,
        label: str,
        function: Callable[[Any], Receipt],
        work: Sequence[Work],
        content: Content,
        *,
        kind: str = CPU,
        resources: Resources | None = None,
        check: Callable[[int, Receipt], None] = lambda at, receipt: None,
    ) -> Done:
        """`check` gets each receipt once it is known, with the place of its work. It may raise to stop the rest."""
        found = self.find([each.key for each in work], content)
        for at, known in enumerate(found):
            if known is not None:
                check(at, known)
        # Largest first, so that the cores finish together.
        missing = sorted((at for at, receipt in enumerate(found) if receipt is None), key=lambda at: -work[at].size)
        computed, documents, done = 0, 0, len(work) - len(missing)
        if missing:
            self.progress.begin(label, sum(work[at].size for at in missing))
            self.progress.count(done, len(work), documents)
            engine, allocation = (
                self.pools.allocate(resources, self.pool, uses_gpu=False) if resources else (self.engine(kind), None)
            )
            perform: Callable[[Any], Receipt] = partial(receipts.perform, function, self.work_folder)
            perform = Isolated(perform) if self.isolates else perform
            for position, receipt in engine.map(perform, [(work[at].key, work[at].task) for at in missing], allocation):
                check(missing[position], receipt)
                found[missing[position]] = receipt
                computed += receipt.documents_seen
                documents += receipt.documents_in
                done += 1
                self.progress.advance(work[missing[position]].size)
                self.progress.count(done, len(work), documents)
        return Done([receipt for receipt in found if receipt is not None], computed)

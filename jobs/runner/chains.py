"""Which later stages a shard goes through along with a stage, and what each of them is credited with."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from calve.jobs.planning.plan import PlannedStage
from calve.jobs.tasks.chain import Link
from calve.jobs.tasks.step import Call, Query, WriteTarget
from calve.tables.receipts import Receipt
from calve.transforms.dedup.methods import Dedup, MinHash


@dataclass(frozen=True)
class ChainedWork:
    """Work that was done for a stage before its turn."""

    seconds: float = 0.0
    documents: int = 0
    places: frozenset[str] = frozenset()

    def __add__(self, other: "ChainedWork") -> "ChainedWork":
        return ChainedWork(self.seconds + other.seconds, self.documents + other.documents, self.places | other.places)


def links_after(
    stages: Sequence[PlannedStage], targets: Sequence[WriteTarget], judged: Collection[str]
) -> tuple[Link, ...]:
    """For the first of `stages`. Nothing runs ahead of a `judged` stage's verdict, which may end the run."""
    first, has_waited = stages[0], False
    links: list[Link] = []
    if first.step.is_global or first.resources:
        return ()
    for earlier, stage, target in zip(stages, stages[1:], targets[1:], strict=False):
        step, operation = stage.step, stage.step.operation
        if earlier.step.name in judged or stage.resources or stage.pool != first.pool:
            break
        if isinstance(operation, Dedup) and operation.signature is None:
            has_waited = True  # Exact dedup changes no text, and drops only copies of those that stay.
            continue
        link = Link(stage.definition_id, step, target)
        if isinstance(operation, Dedup) and isinstance(operation.signature, MinHash) and step.where is None:
            is_in_memory = any("text" in each.reads for each in (first.step, *(link.step for link in links)))
            return (*links, link) if is_in_memory else tuple(links)
        # A user's function may be costly or have effects, so it is never called ahead of its turn.
        is_own = isinstance(operation, Query) or (isinstance(operation, Call) and isinstance(operation.code, str))
        if has_waited or step.is_global or not is_own:
            break
        links.append(link)
    return tuple(links)


def chained_work(
    first: str, receipts: Iterable[Receipt], seconds: float, places: Iterable[str]
) -> dict[str, ChainedWork]:
    """Shares the clock's `seconds` out by the workers' time. What is left over is the first stage's."""
    totals: dict[str, ChainedWork] = defaultdict(ChainedWork)
    for receipt in receipts:
        for name, effort in receipt.efforts.items():
            totals[name] += ChainedWork(effort.seconds, effort.documents)
    whole = sum(total.seconds for total in totals.values()) or 1.0
    return {
        name: ChainedWork(seconds * total.seconds / whole, total.documents, frozenset(places))
        for name, total in totals.items()
        if name != first
    }

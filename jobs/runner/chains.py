"""Which later stages a shard goes through along with a stage, and what each of them is credited with."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from calve.jobs.planning.plan import PlannedStage
from calve.jobs.tasks.chain import Link
from calve.tables.receipts import Receipt
from calve.tables.write_target import WriteTarget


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
    if first.operation.is_global or first.resources:
        return ()
    for earlier, stage, target in zip(stages, stages[1:], targets[1:], strict=False):
        operation = stage.operation
        if earlier.name in judged or stage.resources or stage.pool != first.pool:
            break
        link = Link(stage.definition_id, operation, target)
        earlier_ones = first.operation, *(each.operation for each in links)
        if operation.chaining == "warms" and any("text" in each.reads for each in earlier_ones):
            return (*links, link)
        if operation.chaining == "waits":
            has_waited = True
        elif operation.chaining == "runs" and not has_waited:
            links.append(link)
        else:
            break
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

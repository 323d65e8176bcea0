"""Makes purges stand. A run ends by erasing the raw text that it needed, if `purge --unredacted` forbids keeping that,
and whatever it wrote after a purge that it slept through.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from calve.catalog.errors import UsageError
from calve.jobs.disclosure.gate import is_redaction
from calve.jobs.engines.local import WORTH_A_WORKER, LocalEngine
from calve.jobs.engines.pools import SHUFFLE, EnginePools
from calve.jobs.engines.protocol import Engine
from calve.jobs.maintenance.blanking import Blanking
from calve.jobs.maintenance.edits import Removal
from calve.jobs.maintenance.erasure import DOCUMENTS, UNREDACTED, Erasure, erase, has_unredacted_order
from calve.jobs.maintenance.history_rewrite import plan_rewrite
from calve.jobs.maintenance.inventory import Inventory
from calve.jobs.planning.plan import Plan
from calve.jobs.runner.run import RunResult
from calve.tables import history
from calve.tables.corpus import CorpusTables
from calve.tables.locking import deleting, writing
from calve.tables.side_tables import all_rows


def run_under_orders(corpus: CorpusTables, plan: Plan, pools: EnginePools, run: Callable[[], RunResult]) -> RunResult:
    if has_unredacted_order(corpus) and not any(is_redaction(stage.definition) for stage in plan.stages):
        raise UsageError(
            f"Corpus '{corpus.name}' keeps no unredacted text since `calve purge --unredacted`, and this run would "
            "pass no `pii` stage. Add one, or run the job into another corpus with --corpus."
        )
    result, has_missed_a_purge = None, False
    try:
        with writing(corpus):
            purges = all_rows(corpus.existing("purges"))
            try:
                result = run()
            finally:  # Only a lapsed lease lets one in.
                has_missed_a_purge = result is None and len(all_rows(corpus.existing("purges"))) > len(purges)
    finally:
        if has_missed_a_purge:
            _erase_uncommitted(corpus, LocalEngine(1))
        # It is asked again, since a run that begins during a purge waits for it.
        new_ids: Mapping[int, int] = {}
        if has_unredacted_order(corpus):
            # A run may have failed because its engine did, and the raw text must go all the same.
            is_spread = result is not None and corpus.content_bytes() >= WORTH_A_WORKER
            new_ids = _erase_unredacted(corpus, pools.engine_for(SHUFFLE) if is_spread else LocalEngine(1))
    stages = tuple(replace(each, snapshot_id=new_ids.get(each.snapshot_id, each.snapshot_id)) for each in result.stages)
    return replace(result, snapshot_id=new_ids.get(result.snapshot_id, result.snapshot_id), stages=stages)


def _erase_uncommitted(corpus: CorpusTables, engine: Engine) -> None:
    with deleting(corpus, waits=True):
        nothing = plan_rewrite(Inventory(corpus, engine), Removal({}))
        erase(engine, [Erasure(corpus, nothing, DOCUMENTS, None)], frozenset())


def _erase_unredacted(corpus: CorpusTables, engine: Engine) -> Mapping[int, int]:
    with deleting(corpus, waits=True):
        inventory, table = Inventory(corpus, engine), corpus.documents
        main = table.current_snapshot()
        assert main is not None
        edit = Blanking(inventory, spared=history.before_compaction(table, main).snapshot_id)
        rewrite = plan_rewrite(inventory, edit)
        erase(engine, [Erasure(corpus, rewrite, UNREDACTED, "The standing order, after a run")], frozenset())
    return rewrite.new_ids

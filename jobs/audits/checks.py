"""Holds a run's snapshots to the job's audits. Each failure is a text that says where, what and by how much."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from pyiceberg.table.snapshots import Snapshot

from calve.catalog.counting import amount
from calve.catalog.refs import version_of
from calve.jobs.audits.drift import Drift, measure_drift
from calve.jobs.audits.plan import VERDICT, DriftAudit, DropBounds
from calve.jobs.audits.samples import draw_samples
from calve.jobs.engines.pools import EnginePools
from calve.sql.snapshots import stored_at
from calve.tables import history
from calve.tables.corpus import CorpusTables
from calve.tables.history import StageResult

_SHOWN_SIGNALS = 8


def bounds_problems(bounds: Sequence[DropBounds], result: StageResult) -> Iterator[str]:
    dropped = result.documents_lost
    for audit in bounds:
        if audit.stage != result.name or not result.documents_in:
            continue
        share = dropped / result.documents_in
        if not audit.least <= share <= audit.most:
            limit = f"max_dropped is {audit.most:g}" if share > audit.most else f"min_dropped is {audit.least:g}"
            reasons = ", ".join(f"{reason} {count:,}" for reason, count in list(result.dropped.items())[:3])
            yield (
                f"{audit.place}: Stage '{result.name}' dropped {dropped:,} of "
                f"{amount(result.documents_in, 'documents')} ({share:.1%}), and {limit}."
                + (f" Reasons: {reasons}." if reasons else "")
            )


def drift_problems(
    corpus: CorpusTables, audit: DriftAudit, before: Snapshot, after: Snapshot, pools: EnginePools
) -> Iterator[str]:
    table = corpus.documents
    (old_ingest, *old_stages), (new_ingest, *new_stages) = (
        [history.definition_id(stage) for stage in history.lineage(table, snapshot)] for snapshot in (before, after)
    )
    if old_ingest == new_ingest and (old_stages == new_stages or audit.place is None):
        return
    old, new = stored_at(corpus.documents, before), stored_at(corpus.documents, after)
    shared = {(each.name, each.type) for each in old.columns} & {(each.name, each.type) for each in new.columns}
    # Under other rules, other verdicts are what was asked for.
    signals = [name for name in audit.signals if name in dict(shared) and (name != VERDICT or old_stages == new_stages)]
    if not signals:
        return
    samples = draw_samples(pools, corpus.work_folder, old, new, signals, audit.source)
    drifts = measure_drift(samples, signals, audit.limit)
    version = version_of(table.metadata, before.snapshot_id) or "the last version"
    for (source, is_new, documents), found in groupby(drifts, lambda each: (each.source, each.is_new, each.documents)):
        if not is_new and audit.place is None:
            continue
        who = f"its {documents:,} new documents differ from those in" if is_new else "its documents measure unlike in"
        where = f"{audit.place}: " if audit.place else ""
        yield f"{where}Source '{source}' has drifted by over {audit.limit:g}: {who} {version}.{_lines(list(found))}"


def _lines(drifts: Sequence[Drift]) -> str:
    lines = [f"{drift.signal}: drift {drift.distance:.2f}, {drift.how}" for drift in drifts[:_SHOWN_SIGNALS]]
    if rest := drifts[_SHOWN_SIGNALS:]:
        lines.append(f"and {', '.join(drift.signal for drift in rest)}")
    return "".join(f"\n  {line}" for line in lines)

"""Holds a run's snapshots to the job's audits. Each failure is a text that says where, what and by how much."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import duckdb
from pyiceberg.table.snapshots import Snapshot

from calve.catalog.counting import amount
from calve.catalog.quoting import hide_secrets, quoted
from calve.catalog.refs import version_of
from calve.jobs.audits.drift import Drift, measure_drift
from calve.jobs.audits.plan import VERDICT, DriftAudit, DropBounds, QueryAudit
from calve.sql.duck import (
    Database,
    explain_error,
    paths_of,
    quote_name,
    select_stored,
    spilling_database,
    stored_content,
)
from calve.sql.snapshots import stored_at
from calve.tables import history
from calve.tables.columns import CONTENT_NAMES
from calve.tables.corpus import CorpusTables
from calve.tables.history import StageResult

_SHOWN_ROWS, _SHOWN_COLUMNS, _SHOWN_CHARACTERS, _SHOWN_SIGNALS = 5, 6, 60, 8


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


def query_problems(corpus: CorpusTables, audit: QueryAudit, snapshot: Snapshot, threads: int) -> Iterator[str]:
    documents, content = stored_at(corpus.documents, snapshot), None
    if set(audit.reads) & set(CONTENT_NAMES):
        texts = corpus.content_files()
        content = stored_content(text for file in documents.files for text in texts.get(file.shard, ()))
    with spilling_database(paths_of(documents, content), corpus.work_folder, threads) as database:
        for name, table in audit.lookups.items():
            database.register(name, table)
        database.execute(f"""
            CREATE VIEW documents AS SELECT {", ".join(map(quote_name, audit.reads))}
            FROM ({select_stored(database, documents, content)}) WHERE is_valid OR {audit.sees_dropped}
        """)
        try:
            ((count,),) = database.sql(f"SELECT count(*) FROM ({audit.sql})").fetchall()
            if not count:
                return
            problem = f"found {amount(count, 'bad rows')}. {audit.description}".strip()
            problem += "".join(f"\n  {row}" for row in _first_rows(database, audit.sql))
        except duckdb.Error as error:
            problem = f"could not run: {explain_error(error)}"
    yield hide_secrets(f"{audit.place}: Audit '{audit.name}' {problem}", audit.secrets)


def _first_rows(database: Database, query: str) -> Iterator[str]:
    shown = f"SELECT CAST(COLUMNS(*) AS VARCHAR) FROM ({query}) ORDER BY ALL LIMIT {_SHOWN_ROWS}"
    for row in database.sql(shown).to_arrow_table().to_pylist():
        cells = ((name, "NULL" if value is None else " ".join(value.split())) for name, value in row.items())
        yield ", ".join(f"{name}={quoted(value[:_SHOWN_CHARACTERS])}" for name, value in list(cells)[:_SHOWN_COLUMNS])


def drift_problems(
    corpus: CorpusTables, audit: DriftAudit, before: Snapshot, after: Snapshot, threads: int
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
    with spilling_database(paths_of(old, new), corpus.work_folder, threads) as database:
        drifts = measure_drift(database, old, new, signals, audit.source, audit.limit)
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

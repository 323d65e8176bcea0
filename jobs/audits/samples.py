"""Draws the samples of two snapshots that drift compares. The driver sees counts and samples, and no other row."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.errors import CalveError
from calve.catalog.storage import StoredPath
from calve.jobs.audits.placing import ROW_BYTES, in_portions, placed
from calve.jobs.audits.plan import VERDICT
from calve.jobs.engines.exchanging import Scratch, run_exchange, scratch_in
from calve.jobs.engines.pools import SHUFFLE, EnginePools
from calve.jobs.tasks import audit_shards
from calve.jobs.tasks.audit_shards import IDS, IS_NEW, Bounds, Census, Pair, Sampler, Samples
from calve.sql.duck import Stored
from calve.tables.columns import arrow_schema
from calve.tables.files import by_shard, read_row_groups
from calve.transforms.api.exchange import Exchange, Side, Source, spread

_LARGEST_SAMPLE, _SMALLEST_SAMPLE, _ALL_SAMPLES = 20_000, 2_000, 500_000


def draw_samples(
    pools: EnginePools, work: StoredPath, before: Stored, after: Stored, signals: Sequence[str], source: str | None
) -> Iterator[tuple[str, int, Samples]]:
    """For each source that there was, or the one named: how many new documents it has, and its samples."""
    was, now = by_shard(before.files), by_shard(after.files)
    pairs = [Pair(was.get(shard, ()), now.get(shard, ())) for shard in sorted({*was, *now})]
    rows = sum(pair.rows for pair in pairs)
    counted = [each for some in in_portions(pools, audit_shards.take_census, pairs, rows) for each in some]
    sizes = _total([each.before for each in counted])
    if not (names := {name for name in sizes if source in (None, name)}):
        return
    most = min(_LARGEST_SAMPLE, max(_SMALLEST_SAMPLE, _ALL_SAMPLES // len(names)))
    read = {*IDS.names, "is_valid", *signals, *["duplicate_of"] * (VERDICT in signals)}
    schema = arrow_schema(column for column in after.columns if column.name in read)
    census = {pair: each for pair, each in zip(pairs, counted, strict=True) if {*each.before, *each.arrived} & names}
    with scratch_in(work) as scratch:
        arrivals, added = _arrivals(pools, scratch, schema, census)
        sampler = Sampler(schema, _bounds(names, sizes, most), _bounds(names, added, most))
        drawn = in_portions(pools, sampler, [*(pair for pair in census if pair.before), *arrivals], rows)
    old, again, new = (_with_verdicts(pa.concat_tables(each)) for each in zip(*drawn, strict=True))
    for name in sorted(names):
        yield name, added[name], (_of(old, name), _of(again, name), _of(new, name))


def _arrivals(
    pools: EnginePools, scratch: Scratch, schema: pa.Schema, census: Mapping[Pair, Census]
) -> tuple[list[Source], Counter[str]]:
    """The documents that are new to their shards, and how many of them are new to the corpus."""
    grown, shrunk = [pair for pair in census if census[pair].arrived], [pair for pair in census if census[pair].left]
    arrivals: list[Source] = [partial(audit_shards.arrivals, schema, pair) for pair in grown]
    if not (grown and shrunk):
        return arrivals, _total([each.arrived for each in census.values()])
    marked, size = schema.append(IS_NEW), ROW_BYTES * sum(pair.rows for pair in {*grown, *shrunk})
    sides = {
        "arrived": Side(marked, arrivals, "id"),
        "left": Side(IDS, [partial(audit_shards.departures, pair) for pair in shrunk], "id"),
    }
    exchange = Exchange("ids", sides, spread(audit_shards.mark_new, size), marked, size, tally=audit_shards.count_new)
    with placed(pools, SHUFFLE, size) as engine:
        (receipt,) = run_exchange(engine, exchange, scratch, CalveError).receipts
    return [partial(read_row_groups, file.path) for file in receipt.files], Counter(receipt.notes)


def _total(counts: Sequence[Counter[str]]) -> Counter[str]:
    total = Counter[str]()
    for each in counts:
        total.update(each)
    return total


def _bounds(names: Collection[str], sizes: Counter[str], most: int) -> Bounds:
    """Ids are hashes, so the lowest are a random sample, and the same one in every run."""
    return {name: "g" if sizes[name] <= most else f"{round(most * 2**32 / sizes[name]):08x}" for name in names}


def _with_verdicts(rows: pa.Table) -> pa.Table:
    if VERDICT not in rows.column_names:
        return rows
    # A source has more duplicates the larger it gets, so they count as kept.
    is_kept = pc.or_(rows["is_valid"], rows["duplicate_of"].is_valid())
    return rows.drop_columns(VERDICT).append_column(VERDICT, pc.if_else(is_kept, "(kept)", rows[VERDICT]))


def _of(rows: pa.Table, source: str) -> pa.Table:
    return rows.filter(pc.equal(rows["source"], source))

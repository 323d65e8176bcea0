"""What the built-in audits ask of shards: counts, which add up, and samples, which are chosen by id."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from calve.tables.files import ShardFile, conformed, read_file
from calve.tables.purged import EMPTY_TEXT_ID

IS_NEW = pa.field("calve_new", pa.bool_())
IDS = pa.schema([("id", pa.string()), ("source", pa.string())])

Values = Counter[tuple[str, str]]
"""By source and column, how many valid documents have a value."""
Bounds = Mapping[str, str]
"""By source, the id below which a document is in the sample."""
Samples = tuple[pa.Table, pa.Table, pa.Table]
"""Documents of the earlier snapshot, those documents as they are now, and new ones."""


def count_values(columns: Sequence[str], files: Sequence[ShardFile]) -> Values:
    counts = Values()
    for file in files:
        rows = read_file(file.path, list({"source", "is_valid", "content_id", *columns} - {"text"}))
        for source in pc.unique(rows["source"]).to_pylist():
            is_own = pc.and_(rows["is_valid"], pc.equal(rows["source"], source))
            for name in columns:
                has = pc.not_equal(rows["content_id"], EMPTY_TEXT_ID) if name == "text" else rows[name].is_valid()
                counts[source, name] += pc.sum(pc.and_(is_own, has), min_count=0).as_py()
    return counts


@dataclass(frozen=True)
class Pair:
    """One shard's files in two snapshots."""

    before: tuple[ShardFile, ...]
    after: tuple[ShardFile, ...]

    @property
    def rows(self) -> int:
        return sum(file.rows for file in {*self.before, *self.after})


@dataclass(frozen=True)
class Census:
    """Of one shard. A document that has `arrived` is new, unless it has `left` another."""

    before: Counter[str]
    arrived: Counter[str]
    left: int


def take_census(pairs: Sequence[Pair]) -> list[Census]:
    found = []
    for pair in pairs:
        if pair.before == pair.after:
            found.append(Census(by_source(_read(pair.before, IDS.remove(0))), Counter(), 0))
        else:
            was, now = _read(pair.before, IDS), _read(pair.after, IDS)
            arrived = _without(now, was)
            found.append(Census(by_source(was), by_source(arrived), len(was) - len(now) + len(arrived)))
    return found


def by_source(rows: pa.Table) -> Counter[str]:
    return Counter({each["values"]: each["counts"] for each in pc.value_counts(rows["source"]).to_pylist()})


def departures(pair: Pair) -> Iterator[pa.Table]:
    yield _without(_read(pair.before, IDS), _read(pair.after, IDS))


def arrivals(schema: pa.Schema, pair: Pair) -> Iterator[pa.Table]:
    rows = _without(_read(pair.after, schema), _read(pair.before, IDS))
    yield rows.append_column(IS_NEW, pa.repeat(True, len(rows)))


def mark_new(arrived: pa.Table, left: pa.Table) -> Iterator[pa.Table]:
    is_new = pc.invert(pc.is_in(arrived["id"], left["id"]))
    yield arrived.drop_columns(IS_NEW.name).append_column(IS_NEW, is_new).sort_by("id")


def count_new(rows: pa.Table) -> Counter[str]:
    return by_source(rows.filter(rows[IS_NEW.name]))


@dataclass(frozen=True)
class Sampler:
    schema: pa.Schema
    old: Bounds
    new: Bounds

    def __call__(self, items: Sequence[Pair | Callable[[], Iterable[pa.Table]]]) -> Samples:
        """A pair gives the documents that it had, and a function gives arrivals."""
        old, again, new = ([self.schema.empty_table()] for _ in range(3))
        for item in items:
            if isinstance(item, Pair):
                old.append(was := _below(_read(item.before, self.schema), self.old))
                now = was if item.before == item.after else _read(item.after, self.schema)
                again.append(now if now is was else now.filter(pc.is_in(now["id"], was["id"])))
                continue
            for rows in item():
                is_new, rows = rows[IS_NEW.name], conformed(rows, self.schema)
                again.append(_below(rows.filter(pc.invert(is_new)), self.old))
                new.append(_below(rows.filter(is_new), self.new))
        return _joined(old), _joined(again), _joined(new)


def _joined(tables: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables).combine_chunks()


def _below(rows: pa.Table, bounds: Bounds) -> pa.Table:
    limits = pa.array(bounds.values(), pa.string()).take(pc.index_in(rows["source"], pa.array(bounds, pa.string())))
    return rows.filter(pc.less(rows["id"], limits))


def _without(rows: pa.Table, others: pa.Table) -> pa.Table:
    if rows["id"].equals(others["id"]):
        return rows.slice(0, 0)
    return rows.filter(pc.invert(pc.is_in(rows["id"], others["id"])))


def _read(files: Sequence[ShardFile], schema: pa.Schema) -> pa.Table:
    tables = [conformed(read_file(file.path, schema.names), schema) for file in files]
    return pa.concat_tables(tables) if tables else schema.empty_table()

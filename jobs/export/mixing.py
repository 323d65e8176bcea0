"""Draws documents until each group has its share of each phase, repeating them only when all have been used."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from calve.catalog.errors import CalveError, suggestion
from calve.jobs.export.fitting import closest_fit, first_fit
from calve.jobs.export.options import ExportOptions
from calve.sql import duck

EVERYTHING = "all"
"""The one group of a budget that has no weights."""
_BATCH_ROWS = 1 << 16


@dataclass(frozen=True)
class MixShare:
    """One group's part in one phase, in tokens, or in bytes of text if there is no tokenizer."""

    phase: str | None
    group: str
    weight: float
    asked: int
    achieved: int
    available: int


def mix_groups(options: ExportOptions) -> tuple[str, ...] | None:
    mixes = [phase.mix or options.mix for phase in options.phases] or [options.mix]
    return tuple(sorted({group for mix in mixes for group, weight in (mix or {}).items() if weight})) or None


def draw(database: duck.Database, options: ExportOptions, other_groups: Sequence[str], out: Path) -> list[MixShare]:
    """Writes the rows of `sizes` that are drawn, each with its `epoch`, and with its phase before its `folder`."""
    found = database.sql("SELECT mix_group, sum(size), count(*) FROM sizes GROUP BY ALL").fetchall()
    available = {group: size for group, size, _ in found}
    counts = {group: count for group, _, count in found}
    asks = _asks(options, available)
    _check_supply(options, asks, available, other_groups)
    shares, writer = [], None
    try:
        for group in sorted(available):
            own = [ask for ask in asks if ask.group == group]
            rooms = [ask.asked for ask in own]
            for epoch in range(math.ceil(sum(rooms) / available[group])):
                for phase, rows in _epoch(database, options.seed, group, counts[group], rooms):
                    rows = _placed(rows, own[phase].phase, epoch)
                    writer = writer or pq.ParquetWriter(out, rows.schema)
                    writer.write_table(rows)
            shares += [
                MixShare(ask.phase, group, ask.weight, ask.asked, ask.asked - room, available[group])
                for ask, room in zip(own, rooms, strict=True)
            ]
    finally:
        if writer is not None:
            writer.close()
    if nothing := next((share for share in shares if not share.achieved), None):
        raise CalveError(
            f"No document of '{nothing.group}' fits in its share of the mix, which is {nothing.asked:,} "
            f"{unit(options)}. Give it more weight, or raise the budget."
        )
    phases = [ask.phase for ask in asks]
    return sorted(shares, key=lambda share: phases.index(share.phase))


def unit(options: ExportOptions) -> str:
    return "tokens" if options.tokenizer else "bytes"


def _asks(options: ExportOptions, available: Mapping[str, int]) -> list[MixShare]:
    width = len(str(len(options.phases)))
    plans: list[tuple[str | None, int | None, Mapping[str, float] | None]] = [
        (f"{number:0{width}}-{phase.name}", phase.tokens, phase.mix or options.mix)
        for number, phase in enumerate(options.phases, 1)
    ]
    asks = []
    for phase, budget, mix in plans or [(None, options.tokens, options.mix)]:
        given = {group: weight for group, weight in sorted((mix or {EVERYTHING: 1}).items()) if weight}
        weights = {group: weight / math.fsum(given.values()) for group, weight in given.items()}
        # With no budget, the mix is as large as its scarcest group allows.
        most = {group: int(available.get(group, 0) * options.max_epochs) for group in weights}
        total = budget or min(most[group] / weight for group, weight in weights.items())
        for group, weight in weights.items():
            asked = round(total * weight)
            asks.append(MixShare(phase, group, weight, asked if budget else min(asked, most[group]), 0, 0))
    return asks


def _check_supply(
    options: ExportOptions, asks: Sequence[MixShare], available: Mapping[str, int], others: Sequence[str]
) -> None:
    problems = []
    for group in dict.fromkeys(ask.group for ask in asks):
        needed, has = sum(ask.asked for ask in asks if ask.group == group), available.get(group, 0)
        if not has:
            problems.append(f"'{group}' has no documents. {suggestion(group, sorted({*available, *others}))}")
        elif needed > has * options.max_epochs:
            problems.append(
                f"'{group}' is {needed - int(has * options.max_epochs):,} {unit(options)} short: it has {has:,} and "
                f"needs {needed:,}, which takes --max-epochs {math.ceil(needed / has * 100) / 100:g}."
            )
    if problems:
        advice = "Lower the budget or the weight, or allow more repeats." if len(available) else ""
        raise CalveError("\n  ".join(filter(None, ["The data cannot supply this mix:", *problems, advice])))


def _epoch(
    database: duck.Database, seed: int, group: str, count: int, rooms: list[int]
) -> Iterator[tuple[int, pa.Table]]:
    """One pass over a group. Each document goes to the first phase with room for it, and `rooms` shrink."""
    # Not by the shuffle's hash, or what is drawn from a large group would all come first.
    order = f"hash_fraction('draw:' || id, {seed}), id"
    query = f"SELECT * FROM sizes WHERE mix_group = {duck.quote_text(group)} ORDER BY {order}"
    reader = database.sql(query).to_arrow_reader(_BATCH_ROWS)
    for batch in reader:
        rows = pa.Table.from_batches([batch])
        for phase, room in enumerate(rooms):
            sizes = rows["size"].to_numpy()
            # An exchange depends on what else is in the batch, and only a small group needs one.
            chosen = (closest_fit if count == batch.num_rows else first_fit)(sizes, room)
            if chosen.any():
                rooms[phase] -= int(sizes[chosen].sum())
                yield phase, rows.filter(chosen)
                rows = rows.filter(~chosen)
        if max(rooms) <= 0:
            break
    reader.close()


def _placed(rows: pa.Table, phase: str | None, epoch: int) -> pa.Table:
    folders = rows["folder"].combine_chunks().dictionary_encode()
    names = pa.array(["/".join(filter(None, [phase, name])) for name in folders.dictionary.to_pylist()], pa.string())
    rows = rows.set_column(rows.column_names.index("folder"), "folder", names.take(folders.indices))
    return rows.append_column("epoch", pa.array(np.full(rows.num_rows, epoch)))

"""Draws documents until each group has its share of each phase, repeating them only when all have been used."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.errors import CalveError, suggestion
from calve.catalog.storage import StoredPath
from calve.jobs.export.fitting import closest_fit, first_fit
from calve.jobs.export.options import ExportOptions
from calve.jobs.export.shuffle import FACT_BYTES
from calve.jobs.export.spill import ADDRESSES, SIZES, Spill
from calve.tables.batching import in_parts
from calve.tables.files import ShardFile, ShardWriter, read_file, read_row_groups
from calve.transforms.api.exchange import Exchange, rows_in, stored

EVERYTHING = "all"
"""The one group of a budget that has no weights."""
CANDIDATES = pa.schema([("#size", pa.int64()), *ADDRESSES])
_DRAWN = pa.schema([*ADDRESSES, ("phase", pa.string()), ("epoch", pa.int64())])
_BATCH_ROWS, _FILE_ROWS = 1 << 16, 1 << 19


@dataclass(frozen=True)
class MixShare:
    """One group's part in one phase, in tokens, or in bytes of text if there is no tokenizer."""

    phase: str | None
    group: str
    weight: float
    asked: int
    achieved: int
    available: int


@dataclass(frozen=True)
class DrawTask:
    options: ExportOptions
    asks: Sequence[MixShare]
    ranges: Mapping[str, Sequence[ShardFile]]
    """Each group's candidates, in the order in which they are drawn."""
    scratch: StoredPath


def mix_groups(options: ExportOptions) -> tuple[str, ...] | None:
    mixes = [phase.mix or options.mix for phase in options.phases] or [options.mix]
    return tuple(sorted({group for mix in mixes for group, weight in (mix or {}).items() if weight})) or None


def asks_of(options: ExportOptions, available: Mapping[str, int], other_groups: Sequence[str]) -> list[MixShare]:
    """The shares, with nothing achieved yet. Raises if the data cannot supply them."""
    asks = _asks(options, available)
    _check_supply(options, asks, available, other_groups)
    return [replace(ask, available=available[ask.group]) for ask in asks]


def draw(task: DrawTask) -> tuple[list[MixShare], list[ShardFile]]:
    """The files say which documents were drawn, for which phase and in which epoch."""
    options, asks = task.options, task.asks
    shares: list[MixShare] = []

    def drawn() -> Iterator[pa.Table]:
        for group, ranges in sorted(task.ranges.items()):
            own = [ask for ask in asks if ask.group == group]
            rooms = [ask.asked for ask in own]
            for epoch in range(math.ceil(sum(rooms) / own[0].available)):
                for phase, rows in _epoch(ranges, rooms):
                    rows = rows.append_column("phase", pa.repeat(own[phase].phase or "", rows.num_rows))
                    yield rows.append_column("epoch", pa.repeat(epoch, rows.num_rows))
            shares.extend(replace(ask, achieved=ask.asked - room) for ask, room in zip(own, rooms, strict=True))

    files = write_drawn(drawn(), task.scratch)
    if nothing := next((share for share in shares if not share.achieved), None):
        raise CalveError(
            f"No document of '{nothing.group}' fits in its share of the mix, which is {nothing.asked:,} "
            f"{unit(options)}. Give it more weight, or raise the budget."
        )
    phases = [ask.phase for ask in asks]
    return sorted(shares, key=lambda share: phases.index(share.phase)), files


def write_drawn(tables: Iterable[pa.Table], scratch: StoredPath) -> list[ShardFile]:
    files = []
    for number, pieces in _in_runs(tables, _FILE_ROWS):
        with ShardWriter(scratch, number, _DRAWN) as writer:
            for rows in pieces:
                writer.write(rows)
        files += [writer.file] if writer.file else []
    return files


def returning(drawn: Sequence[ShardFile], spills: Sequence[Spill | None], *, counts_copies: bool) -> Exchange:
    """Makes a file for each spill, of the sizes of what was drawn from it."""
    receivers = {number: partial(_placed, spill, counts_copies) for number, spill in enumerate(spills)}
    schema = SIZES.append(pa.field("#copies", pa.int64())) if counts_copies else SIZES
    return Exchange(
        "drawing", {"drawn": stored(_DRAWN, drawn, "#spill")}, receivers, schema, FACT_BYTES * rows_in(drawn)
    )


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


def _in_runs(tables: Iterable[pa.Table], length: int) -> Iterator[tuple[int, Iterator[pa.Table]]]:
    return in_parts(tables, lambda rows: np.ones(rows.num_rows, np.int64), length)


def _epoch(ranges: Sequence[ShardFile], rooms: list[int]) -> Iterator[tuple[int, pa.Table]]:
    """One pass over a group. Each document goes to the first phase with room for it, and `rooms` shrink."""
    is_small = sum(file.rows for file in ranges) <= _BATCH_ROWS
    for _, pieces in _in_runs((rows for file in ranges for rows in read_row_groups(file.path)), _BATCH_ROWS):
        rows = pa.concat_tables(pieces)
        for phase, room in enumerate(rooms):
            sizes = rows["#size"].to_numpy()
            # An exchange depends on what else is in the batch, and only a small group needs one.
            chosen = (closest_fit if is_small else first_fit)(sizes, room)
            if chosen.any():
                rooms[phase] -= int(sizes[chosen].sum())
                yield phase, rows.filter(chosen)
                rows = rows.filter(~chosen)
        if max(rooms) <= 0:
            break


def _placed(spill: Spill | None, counts_copies: bool, drawn: pa.Table) -> Iterator[pa.Table]:
    """The sizes, each with its `epoch`, and with its phase before its `folder`."""
    if spill is None or not drawn.num_rows:
        return
    drawn = drawn.combine_chunks().sort_by([(name, "ascending") for name in ("#line", "phase", "epoch")])
    rows = read_file(spill.sizes.path).take(drawn["#line"])
    folders = pc.utf8_trim(pc.binary_join_element_wise(drawn["phase"], rows["folder"], "/"), "/")
    rows = rows.drop_columns(["folder", "epoch"]).append_column("folder", folders)
    yield _numbered(rows) if counts_copies else rows.append_column("epoch", drawn["epoch"])


def _numbered(rows: pa.Table) -> pa.Table:
    """A document's `#copies` in one folder, which are adjacent rows, get the epochs 0, 1 and so on."""
    keys = (rows["#line"].to_numpy(), pc.index_in(rows["folder"], pc.unique(rows["folder"])).to_numpy())
    starts = np.flatnonzero(np.diff(keys, prepend=-1).any(axis=0))
    counts = np.diff(starts, append=rows.num_rows)
    epochs = np.arange(rows.num_rows) - np.repeat(starts, counts)
    return rows.append_column("epoch", pa.array(epochs)).append_column("#copies", pa.array(np.repeat(counts, counts)))

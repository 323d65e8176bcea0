"""Brings the texts of pairs of documents together, wherever in the corpus they are."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calve.tables.batching import Numbers
from calve.tables.content import BATCH_BYTES
from calve.transforms.api.exchange import POSITION, Exchange, Side, Source, parts_for, stored
from calve.transforms.api.operation import Files, Steps
from calve.transforms.dedup.rosters import Roster, position_of, row_of

Judge = Callable[[pa.Table, pa.Array, Numbers, Numbers], pa.Table]
"""It gets some pairs, some texts, and for each pair the places of its `one` and its `other` among those."""
_ENDS = pa.schema([("one", pa.int64()), ("other", pa.int64())])
_TEXTS = pa.schema([POSITION, ("node", pa.int64()), ("text", pa.large_string())])
_PAIR_BYTES = 32


def judge_pairs(
    rosters: Sequence[Roster], pairs: Sequence[Source], given: pa.Schema, count: int, judge: Judge, schema: pa.Schema
) -> Steps[Files]:
    """The `given` rows, about `count` of them, have the nodes `one` and `other`. Equal rows are judged once."""
    if not count:
        return []
    text_bytes = sum(each.text_bytes for each in rosters)
    size = count * _PAIR_BYTES + text_bytes
    # A shard may be in so many pairs that their texts would not fit one task.
    pieces = -(-parts_for(count * text_bytes // sum(each.shard.documents.rows for each in rosters)) // len(rosters))
    sides = {"pairs": Side(_ENDS, pairs, _by_one)}
    senders = {roster.position: partial(_texts_to_send, roster, pieces) for roster in rosters}
    texts = (yield Exchange("texts of pairs", sides, senders, _TEXTS, size)).files
    sides = {"pairs": Side(given, pairs, partial(_by_other, pieces)), "texts": stored(_TEXTS, texts, POSITION.name)}
    judges = dict(enumerate(partial(_judged, roster, judge) for roster in rosters for _ in range(pieces)))
    return (yield Exchange("pairs", sides, judges, schema, size + 3 * sum(file.size for file in texts))).files


def _by_one(pairs: pa.Table) -> Numbers:
    return position_of(pairs["one"].to_numpy())


def _by_other(pieces: int, pairs: pa.Table) -> Numbers:
    nodes = pairs["other"].to_numpy()
    return position_of(nodes) * pieces + row_of(nodes) % pieces


def _texts_to_send(roster: Roster, pieces: int, pairs: pa.Table) -> Iterator[pa.Table]:
    wanted = _distinct(pa.table({"node": pairs["one"], POSITION.name: _by_other(pieces, pairs)}))
    for texts in roster.texts(np.unique(wanted["node"])):
        places = pc.index_in(wanted["node"], texts["node"])
        own, places = wanted.filter(places.is_valid()), places.drop_null()
        sized = own.append_column("place", places)
        ends = np.cumsum(pc.binary_length(texts["text"]).take(places).to_numpy())
        for rows in np.split(np.arange(len(ends)), np.flatnonzero(np.diff(ends // BATCH_BYTES)) + 1):
            some = sized.take(rows)
            yield some.append_column("text", texts["text"].take(some["place"]))


def _judged(roster: Roster, judge: Judge, pairs: pa.Table, texts: pa.Table) -> Iterator[pa.Table]:
    pairs, sent = _distinct(pairs), texts["node"].combine_chunks()
    sent_texts = texts["text"].combine_chunks()
    pairs = pairs.append_column("place", pc.index_in(pairs["one"], sent))
    for own in roster.texts(np.unique(pairs["other"])):
        others = pc.index_in(pairs["other"], own["node"])
        some = pairs.filter(others.is_valid())
        wanted, ones = np.unique(some["place"], return_inverse=True)
        both = pa.concat_arrays([sent_texts.take(wanted), own["text"].combine_chunks().cast(pa.large_string())])
        yield judge(
            some.drop_columns("place"), both, ones, len(wanted) + others.drop_null().to_numpy().astype(np.int64)
        )


def _distinct(rows: pa.Table) -> pa.Table:
    return rows.group_by(rows.column_names, use_threads=False).aggregate([])

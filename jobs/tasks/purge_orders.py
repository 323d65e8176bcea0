"""Knows a purged document again, in a purge and in every later ingest, by the keys that the purge stores."""

import base64
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calve.tables.purged import Keys, is_purged, key
from calve.transforms.fingerprints import PASSAGE, Wording, fingerprint, is_copy, is_revision, word_runs
from calve.transforms.kernels.jit import Array
from calve.transforms.urls import canonical_url

FINGERPRINT = "fingerprint:"
_RECORD_NUMBER = re.compile(r"\D*\d{1,4}\D*|[\d\W_]*")
_MOST_HEADS = 12
_LARGEST_PAGE = 20_000_000

Row = Mapping[str, Any]
Kind = Literal["open", "whole", "addressed"]
"""What a fingerprint fits besides revisions at its addresses: any copy, one with all and only its passages, or none."""


@dataclass(frozen=True)
class _Order:
    passages: Array
    kind: str


@dataclass(frozen=True)
class _Index:
    exact: Keys
    orders: list[_Order]
    by_head: Mapping[int, list[int]]
    by_address: Mapping[str, list[int]]


def wording_of(row: Row) -> Wording:
    """Of a page, its main content: the rest changes with every visit, and is the same on its site's other pages."""
    text = row["text"]
    if row["text_format"] == "html" and len(text) <= _LARGEST_PAGE:
        from calve.transforms.html.extractors import with_resiliparse

        text = with_resiliparse(text.encode()) or text
    return Wording(text)


def addresses_of(row: Row) -> Iterator[str]:
    """Where a document's revisions turn up. A stranger may turn up there too, so none counts without the text."""
    if page := canonical_url(row["url"]):
        yield key("page", page)
    if row["source_id"] and not _RECORD_NUMBER.fullmatch(row["source_id"]):
        yield key("name", row["source"], row["source_id"])


def fingerprint_keys(row: Row, kind: Kind, addresses: Collection[str]) -> Iterator[str]:
    if len(passages := fingerprint(wording_of(row))):
        parts = [kind, base64.b64encode(passages.tobytes()).decode(), *sorted(addresses)]
        yield FINGERPRINT + " ".join(parts)


def is_ordered_out(rows: pa.Table, keys: Keys) -> pa.Array:
    """For each record as ingested, with `text` and `text_format`, whether it is a purged document or a copy."""
    index = _index(keys)
    found = is_purged(rows, index.exact).to_numpy(zero_copy_only=False).copy()
    if not index.orders:
        return pa.array(found)
    by_text, by_address = _with_heads(rows["text"], index), {}
    if index.by_address:
        for at, row in enumerate(rows.select(["source", "source_id", "url"]).to_pylist()):
            if own := [order for address in addresses_of(row) for order in index.by_address.get(address, ())]:
                by_address[at] = own
    for at in {*by_text, *by_address}:
        if not found[at]:
            text = wording_of({name: rows[name][at].as_py() for name in ("text", "text_format")})
            alike, placed = ([index.orders[each] for each in own.get(at, ())] for own in (by_text, by_address))
            found[at] = any(is_revision(text, each.passages) for each in placed) or any(
                is_copy(text, each.passages, is_whole=each.kind == "whole") for each in alike
            )
    return pa.array(found)


def _with_heads(texts: pa.ChunkedArray, index: _Index) -> Mapping[int, Iterable[int]]:
    """The orders that each text is worth comparing with. Nearly all texts have none."""
    runs, ends = word_runs(texts)
    hits = np.flatnonzero(pc.is_in(pa.array(runs), pa.array(list(index.by_head), pa.uint64())))
    found = defaultdict(set)
    for at, head in zip((np.searchsorted(ends, hits, "right") - 1).tolist(), runs[hits].tolist(), strict=True):
        found[at].update(index.by_head[head])
    return found


@lru_cache(maxsize=1)
def _index(keys: Keys) -> _Index:
    orders: list[_Order] = []
    by_head, by_address = defaultdict(list), defaultdict(list)
    for each in sorted(each for each in keys if each.startswith(FINGERPRINT)):
        kind, passages, *addresses = each.removeprefix(FINGERPRINT).split()
        for address in addresses:
            by_address[address].append(len(orders))
        orders.append(_Order(np.frombuffer(base64.b64decode(passages), PASSAGE), kind))
    listed = (order.passages["head"].tolist() if order.kind != "addressed" else () for order in orders)
    heads = [list(dict.fromkeys(filter(None, own))) for own in listed]
    counts = Counter(head for own in heads for head in own)
    for at, own in enumerate(heads):
        # By a template's own passages, each of its documents would be compared with every purged one.
        fewest = max(min((counts[head] for head in own), default=0), _MOST_HEADS)
        rare = [head for head in own if counts[head] <= fewest]
        for head in rare[:: max(len(rare) // _MOST_HEADS, 1)]:
            by_head[head].append(at)
    return _Index(frozenset(each for each in keys if not each.startswith(FINGERPRINT)), orders, by_head, by_address)

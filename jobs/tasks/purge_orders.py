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

from calve.tables import chats
from calve.tables.columns import PLACEHOLDER
from calve.tables.purged import Keys, is_purged, key
from calve.transforms.dedup.apparatus import (
    LEAST_SIGNS,
    SIGN_OF_LAYOUT,
    readings,
    unescaped,
    with_words_restored,
    without_layout,
)
from calve.transforms.dedup.fingerprints import (
    PASSAGE,
    Array,
    NormalizedText,
    fingerprint,
    is_copy,
    is_quoted,
    is_revision,
    with_gaps,
    without_page_numbers,
    without_provenance,
    word_runs,
)
from calve.transforms.dedup.shared_runs import Runs, sharing
from calve.transforms.text.urls import canonical_url

FINGERPRINT = "fingerprint:"
_RECORD_NUMBER = re.compile(r"\D*0*\d{1,4}\D*|[\d\W_]*")
_MOST_HEADS = 12
_SHORTEST_OWN_OPENING = 100
_LARGEST_PAGE = 20_000_000

Row = Mapping[str, Any]
Kind = Literal["open", "continued", "whole", "addressed"]
"""What a fingerprint fits besides revisions at its addresses: any copy, one with all its passages, one with all and
only those, or none."""
Likeness = Literal["quoting", "similar"]


@dataclass(frozen=True)
class _Order:
    passages: Array
    kind: str


@dataclass(frozen=True)
class _Index:
    exact: Keys
    orders: list[_Order]
    heads: pa.Array
    by_head: Mapping[int, list[int]]
    least_heads: list[int]
    """For each order, how many of its heads a copy has even if markup breaks some."""
    by_address: Mapping[str, list[int]]


def content_of(row: Row) -> str:
    """Of a page, its main content: the rest changes with every visit, and is the same on its site's other pages."""
    text: str = row["text"]
    if row["text_format"] == "html" and len(text) <= _LARGEST_PAGE:
        from calve.transforms.html.extractors import with_resiliparse

        text = with_resiliparse(text.encode()) or text
    return without_page_numbers(text)


def turns_of(row: Row, *, only_the_users: bool = False) -> str | None:
    """Of a chat, what was said, without the instructions that it shares with other chats."""
    if not row.get("structure"):
        return None
    said = (each for each in chats.messages(chats.parse(row["structure"])) if each["role"] not in chats.INSTRUCTIONS)
    return chats.words(each for each in said if each["role"] == "user" or not only_the_users)


def addresses_of(row: Row) -> Iterator[str]:
    """Where a document's revisions turn up. A stranger may turn up there too, so none counts without the text."""
    if page := canonical_url(row["url"]):
        yield key("page", page)
    if row["source_id"] and not _RECORD_NUMBER.fullmatch(row["source_id"]):
        yield key("name", row["source"], row["source_id"])


def _place_of(row: Row) -> str:
    """Less than an address: a rewritten file may give a record's number to another from the same template."""
    path, _, record = (row["origin"] or "").rpartition(":")
    return key("place", row["source"], path, row["source_id"] or record)


def fingerprint_keys(row: Row, kind: Kind, addresses: Collection[str]) -> Iterator[str]:
    for form, fits, places in _forms(row, kind, sorted(addresses)):
        if row["content_id"] == row["raw_content_id"]:
            passages = fingerprint(NormalizedText(form))
        else:  # The raw text was erased, and this is what `pii` made of it.
            passages = with_gaps([NormalizedText(each) for each in PLACEHOLDER.split(form)[:: PLACEHOLDER.groups + 1]])
        if passages["length"].any():
            parts = [fits, base64.b64encode(passages.tobytes()).decode(), _place_of(row), *places]
            yield FINGERPRINT + " ".join(parts)


def _forms(row: Row, kind: Kind, addresses: list[str]) -> Iterator[tuple[str, Kind, list[str]]]:
    text = content_of(row)
    if (turns := turns_of(row)) is not None:
        # Many chats open alike. Only a user's own words show that a longer one is this one, continued.
        is_own = len(NormalizedText(turns_of(row, only_the_users=True) or "").letters) >= _SHORTEST_OWN_OPENING
        yield text, kind if kind != "open" else "continued" if is_own else "whole", []
        if addresses:
            yield turns, "addressed", addresses
        return
    yield text, kind, addresses
    # This may be the copy. A mirror's notice is too short to be a passage that the original could lack.
    if (original := without_provenance(text)) != text:
        yield original, "whole" if kind == "open" else kind, addresses
    if (bare := without_layout(text)) != text and NormalizedText(bare).letters != NormalizedText(text).letters:
        yield bare, kind, addresses


def is_ordered_out(rows: pa.Table, keys: Keys) -> pa.Array:
    """For each record as ingested, with its `text`, whether it is a purged document or a copy.

    One that could not be read goes for a single passage: it may be cut anywhere, and no version could use it.
    """
    index = _index(keys)
    found = is_purged(rows, index.exact).to_numpy(zero_copy_only=False).copy()
    if not index.orders:
        return pa.array(found)
    by_text = _with_heads(rows, index)
    found[[at for at in by_text if rows["filter_reason"][at].is_valid]] = True
    for at, row in enumerate(rows.select(["source", "source_id", "url", "origin"]).to_pylist()):
        addressed = [order for address in addresses_of(row) for order in index.by_address.get(address, ())]
        placed = index.by_address.get(_place_of(row), [])
        if not found[at] and (addressed or placed or at in by_text):
            found[at] = any(
                any(is_revision(text, index.orders[each].passages) for each in addressed)
                or any(_fits(text, index.orders[each], each in placed) for each in {*placed, *by_text.get(at, ())})
                for text in _readings(rows, at)
            )
    return pa.array(found)


def likenesses(rows: pa.Table, keys: Keys, runs: Runs) -> dict[str, Likeness]:
    """By id, the records that have all the text of a purged document within their own, or else half of it."""
    index, found = _index(keys), dict[str, Likeness]()
    found.update((rows["id"][at].as_py(), "similar") for at in sharing(rows["text"], runs))
    for at, numbers in _with_heads(rows, index).items():
        pairs = [(text, index.orders[each]) for text in _readings(rows, at) for each in numbers]
        if any(is_quoted(text, order.passages) for text, order in pairs):
            found[rows["id"][at].as_py()] = "quoting"
        # The other kinds are of chats, which share system prompts, and of copies.
        elif any(order.kind == "open" and is_revision(text, order.passages) for text, order in pairs):
            found[rows["id"][at].as_py()] = "similar"
    return found


def _readings(rows: pa.Table, at: int) -> Iterator[NormalizedText]:
    return map(NormalizedText, readings(content_of({name: rows[name][at].as_py() for name in ("text", "text_format")})))


def _fits(text: NormalizedText, order: _Order, slips: int) -> bool:
    may_add, may_lack = order.kind != "whole", order.kind == "open"
    return order.kind != "addressed" and is_copy(text, order.passages, may_add=may_add, may_lack=may_lack, slips=slips)


def _searched(rows: pa.Table) -> pa.ChunkedArray:
    """The texts, without what would part most runs of their words. An unread record's may have stayed in `metadata`."""
    is_laid_out = pc.match_substring_regex(rows["text"], f"(?:{SIGN_OF_LAYOUT})(?s:.*)" * LEAST_SIGNS)
    is_page = pc.equal(rows["text_format"], "html").fill_null(False)  # Its paragraphs are whole between the tags.
    is_odd = pc.or_kleene(rows["filter_reason"].is_valid(), pc.and_not(is_laid_out, is_page))
    if not pc.any(is_odd).as_py():
        return rows["text"]
    texts = [
        unescaped(f"{row['text']}\n{row['metadata']}")
        if row["filter_reason"]
        else "\n".join(dict.fromkeys([row["text"], with_words_restored(row["text"])]))
        for row in rows.select(["text", "metadata", "filter_reason"]).filter(is_odd).to_pylist()
    ]
    return pc.replace_with_mask(rows["text"], is_odd.combine_chunks(), pa.array(texts, rows["text"].type))


def _with_heads(rows: pa.Table, index: _Index) -> Mapping[int, Iterable[int]]:
    """The orders that each record is worth comparing with. Nearly all have none."""
    runs, ends = word_runs(_searched(rows))
    hits = np.flatnonzero(pc.is_in(pa.array(runs), index.heads))
    pairs = set(zip((np.searchsorted(ends, hits, "right") - 1).tolist(), runs[hits].tolist(), strict=True))
    found = defaultdict(list)
    for (at, order), count in Counter((at, order) for at, head in pairs for order in index.by_head[head]).items():
        if count >= index.least_heads[order] or rows["filter_reason"][at].is_valid:
            found[at].append(order)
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
    least = []
    for at, own in enumerate(heads):
        # By a template's own passages, each of its documents would be compared with every purged one.
        fewest = max(min((counts[head] for head in own), default=0), _MOST_HEADS)
        rare = [head for head in own if counts[head] <= fewest]
        chosen = rare[:: max(len(rare) // _MOST_HEADS, 1)]
        least.append(len(chosen) // 3)
        for head in chosen:
            by_head[head].append(at)
    exact = frozenset(each for each in keys if not each.startswith(FINGERPRINT))
    return _Index(exact, orders, pa.array(list(by_head), pa.uint64()), by_head, least, by_address)

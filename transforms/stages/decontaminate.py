"""Finds documents that share word n-grams with a benchmark's test items, and drops them or cuts the overlap out."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from annotated_types import Interval

from calve.catalog.counting import amount
from calve.catalog.errors import UsageError
from calve.tables import chats
from calve.transforms.api.function import Prepared, stage
from calve.transforms.selection.benchmark_items import Benchmark, Items, read_items

if TYPE_CHECKING:
    from calve.transforms.kernels.overlap import Index

VERSION = 3
NGRAM, MIN_WORDS = 13, 8
_Numbers = npt.NDArray[Any]
_Words = Annotated[int, Interval(ge=1, le=1000)]
_Mode = Literal["drop", "cut", "mark"]
_WORD, _SIGNS = re.compile(r"[^\W_]"), r"(?:[^\w\s]|_){0,8}"
_LEADING_SIGNS, _TRAILING_SIGNS = re.compile(rf"(?<!\S){_SIGNS}\Z"), re.compile(_SIGNS)


@dataclass(frozen=True)
class _Search:
    index: "Index"
    text: _Numbers
    """Like `first_word`, for each of the index's hashes."""
    first_word: _Numbers
    words: _Numbers
    """For each text, the length of its n-grams."""
    findable: _Numbers
    """For each text, the words that lie in any of its n-grams."""
    names: list[tuple[str, str]]
    """Each text's benchmark and item."""


@stage(
    reads=["text"],
    writes={
        "contamination_benchmark": ("string", "The benchmark of the test item that the document overlaps most."),
        "contamination_item": ("string", "That item's id, or else its record number."),
        "contamination_overlap": ("double", "The share of the words of that item's field that the document holds."),
        "contamination_matches": ("list<string>", "Every item that the document overlaps, as benchmark:item."),
    },
)
def decontaminate(
    batch: pa.Table,
    *,
    benchmarks: list[Path | Benchmark],
    mode: _Mode = "drop",
    ngram: _Words = NGRAM,
    min_words: _Words = MIN_WORDS,
    min_coverage: Annotated[float, Interval(ge=0, lt=1)] = 0,
    margin: Annotated[int, Interval(ge=0, lt=2**31)] = 0,
) -> dict[str, Any]:
    from calve.transforms.kernels.overlap import find_grams

    search = _search(benchmarks if isinstance(benchmarks, Items) else read_items(benchmarks), ngram, min_words)
    hits = find_grams(batch["text"], search.index)
    nothing: list[Any] = [None] * batch.num_rows
    benchmark, item, matches, reason, text = (nothing.copy() for _ in range(5))
    overlap = np.zeros(batch.num_rows)
    for own in np.split(hits, np.flatnonzero(np.diff(hits[:, 0])) + 1) if len(hits) else ():
        row = int(own[0, 0])
        texts, shares, grams = _overlaps(search, np.unique(own[:, 1]), min_coverage)
        if not len(texts):
            continue
        (benchmark[row], item[row]), overlap[row] = search.names[texts[0]], shares[0]
        matches[row] = list(dict.fromkeys(":".join(search.names[at]) for at in texts))
        if mode == "cut":
            spans = own[np.isin(own[:, 1], grams), 2:]
            text[row] = _cut(batch["text"][row].as_py(), spans, margin)
            if _outlasts_cuts(batch["structure"][row].as_py(), spans, min_coverage):
                reason[row] = f"contaminated_{benchmark[row]}"
        if not text[row]:
            reason[row] = f"contaminated_{benchmark[row]}"
    return {
        "contamination_benchmark": benchmark,
        "contamination_item": item,
        "contamination_overlap": overlap,
        "contamination_matches": matches,
        **({} if mode == "mark" else {"filter_reason": reason}),
        **({"text": text} if mode == "cut" else {}),
    }


def prepare(benchmarks: list[Path | Benchmark], mode: _Mode, ngram: int, min_words: int, margin: int) -> Prepared:
    from calve.transforms.kernels.overlap import has_grams

    if margin and mode == "drop":
        raise UsageError("`margin` widens what is cut. Add `mode: cut`, or leave it out.")
    items = read_items(benchmarks)
    texts = items.texts.append_column("found", pa.array(has_grams(items.texts["text"], ngram, min(ngram, min_words))))
    indexed, warnings = {}, []
    for name in texts["benchmark"].unique().to_pylist():
        own = texts.filter(pc.equal(texts["benchmark"], name))
        usable, count = own.filter(own["found"]), len(own["item"].unique())
        too_short = f"too short to look for (under {min(ngram, min_words)} words or 16 letters, or only digits)"
        if not usable.num_rows:
            raise UsageError(f"Every text of '{name}' is {too_short}. Choose other `fields`, or lower `min_words`.")
        indexed[name] = counts = {
            "fields": own["field"].unique().to_pylist(),
            "items": count,
            "items_skipped": count - len(usable["item"].unique()),
            "texts": own.num_rows,
            "texts_skipped": own.num_rows - usable.num_rows,
        }
        if counts["texts_skipped"]:
            warnings.append(
                f"{counts['texts_skipped']:,} of the {amount(own.num_rows, 'texts')} of '{name}' "
                f"{'is' if counts['texts_skipped'] == 1 else 'are'} {too_short}, "
                f"which leaves out {counts['items_skipped']:,} of its {amount(count, 'items')}."
            )
    writes = {"drop": ["filter_reason"], "cut": ["filter_reason", "text"], "mark": []}[mode]
    return Prepared(
        reads=["structure"] if mode == "cut" else [],
        writes=dict.fromkeys(writes, "string"),
        pins={"benchmarks": indexed, "texts_sha256": items.digest},
        options={"benchmarks": items},
        warnings=warnings,
    )


@lru_cache(maxsize=2)
def _search(items: Items, ngram: int, min_words: int) -> _Search:
    from calve.transforms.kernels.overlap import index_of
    from calve.transforms.selection.own_grams import own_grams

    grams = own_grams(items.texts, ngram, min(ngram, min_words))
    words, findable = np.zeros((2, items.texts.num_rows), np.int32)
    words[grams.text] = grams.words
    texts, covered = _covered(grams.text, grams.first_word, words)
    findable[texts] = covered
    index, order = index_of(grams), np.argsort(grams.hash, kind="stable")
    names = list(zip(items.texts["benchmark"].to_pylist(), items.texts["item"].to_pylist(), strict=True))
    return _Search(index, grams.text[order], grams.first_word[order], words, findable, names)


def _covered(text: _Numbers, first_word: _Numbers, words: _Numbers) -> tuple[_Numbers, _Numbers]:
    """The texts that these n-grams are of, and how many words of each lie in at least one. Each text's are in order."""
    starts = np.flatnonzero(np.diff(text, prepend=np.int32(-1)))
    # All the n-grams of a text have as many words, so each adds what it reaches beyond the one before.
    added = np.minimum(np.diff(first_word, prepend=np.int32(0)), words[text])
    added[starts] = words[text[starts]]
    return text[starts], np.add.reduceat(added, starts)


def _overlaps(search: _Search, grams: _Numbers, min_coverage: float) -> tuple[_Numbers, _Numbers, _Numbers]:
    """The benchmark's texts that the n-grams cover enough of, most covered first; their shares; and their n-grams."""
    hashes = search.index.hashes
    sizes = np.searchsorted(hashes, hashes[grams], "right") - grams
    uses = np.arange(sizes.sum()) + np.repeat(grams - (np.cumsum(sizes) - sizes), sizes)
    in_order = uses[np.lexsort((search.first_word[uses], search.text[uses]))]
    texts, covered = _covered(search.text[in_order], search.first_word[in_order], search.words)
    shares = covered / search.findable[texts]
    order = np.lexsort((-covered, -shares))[: np.count_nonzero(shares > min_coverage)]
    return texts[order], shares[order], np.repeat(grams, sizes)[np.isin(search.text[uses], texts[order])]


def _outlasts_cuts(structure: str | None, spans: _Numbers, min_coverage: float) -> bool:
    """A chat is cut a message at a time, which misses an overlap that counts only across messages."""
    if structure is None:
        return False
    ends = np.cumsum([len(part) + len("\n\n") for part in chats.parts(chats.parse(structure))])
    first, last = np.searchsorted(ends, spans[:, 0], "right"), np.searchsorted(ends, spans[:, 1], "left")
    return bool((first != last).any() or (min_coverage and first.min() != first.max()))


def _cut(text: str, spans: _Numbers, margin: int) -> str:
    """The text without the spans, the signs that cling to them, and any piece that is then left with no word."""
    pieces, done = [], 0
    reached = np.maximum.accumulate(spans[:, 1])
    is_first = np.append(True, spans[1:, 0] > reached[:-1])
    for start, stop in zip(spans[is_first, 0].tolist(), reached[np.roll(is_first, -1)].tolist(), strict=True):
        start, stop = max(start - margin, 0), min(stop + margin, len(text))
        if signs := _LEADING_SIGNS.search(text, max(start - 8, 0), start):
            start = signs.start()
        pieces.append(text[done:start])
        done = signs.end() if (signs := _TRAILING_SIGNS.match(text, stop)) else stop
    return "".join(piece for piece in [*pieces, text[done:]] if _WORD.search(piece))

"""What workers do for `find`: search each stored text once, and follow the few that match through the versions."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.errors import UsageError
from calve.tables.files import ShardFile, read_file, read_row_groups

if TYPE_CHECKING:
    from calve.transforms.text.searching import Patterns, Phrases

MOST_TEXTS = 100_000
_CONTEXT, _LONGEST_MATCH = 80, 2000
_IDENTITY = ("source", "source_id", "url", "origin")


@dataclass(frozen=True)
class Sought:
    texts: tuple[str, ...]
    is_regex: bool


@dataclass(frozen=True)
class Match:
    """The first place at which a text has one phrase or pattern."""

    phrase: str
    before: str
    text: str
    after: str


class Fate(NamedTuple):
    state: str
    stage: str | None = None
    reason: str | None = None


class Trail(NamedTuple):
    identity: Mapping[str, Any]
    fates: dict[int, Fate]
    """By the place of each line of stages in which the document ever has a match."""
    texts: list[str]
    """Its texts that match. Those of later lines and stages come later."""


Line = Sequence[tuple[str, Sequence[ShardFile]]]
"""One shard's files at each stage of a version."""


def check_count(texts: int) -> None:
    if texts > MOST_TEXTS:
        raise UsageError(f"Over {MOST_TEXTS:,} texts match. Look for something longer, or count them with `calve sql`.")


@lru_cache(maxsize=1)
def _searcher(sought: Sought) -> "Phrases | Patterns":
    from calve.transforms.text.searching import Patterns, Phrases

    return (Patterns if sought.is_regex else Phrases)(sought.texts)


def scan(sought: Sought, files: Sequence[ShardFile]) -> dict[tuple[int, str], list[Match]]:
    """By shard and `content_id`."""
    found = defaultdict(list)
    for file in files:
        for rows in read_row_groups(file.path, ["content_id", "text", "structure"]):
            texts = _all_words(rows)
            for row, number, start, stop in _searcher(sought).hits(texts):
                text, stop = texts[row].as_py(), min(stop, start + _LONGEST_MATCH)
                before = "…" * (start > _CONTEXT) + text[max(0, start - _CONTEXT) : start]
                around = before, text[start:stop], text[stop : stop + _CONTEXT] + "…" * (stop + _CONTEXT < len(text))
                found[file.shard, rows["content_id"][row].as_py()].append(Match(sought.texts[number], *around))
            check_count(len(found))
    return dict(found)


def _all_words(rows: pa.Table) -> pa.Array:
    """A chat's text lacks its tools and the like."""
    texts, structures = rows["text"].combine_chunks().fill_null(""), rows["structure"].combine_chunks()
    if structures.null_count == len(structures):
        return texts
    whole = ["\n".join(_strings(json.loads(each))) for each in structures.drop_null().to_pylist()]
    return pc.replace_with_mask(texts, structures.is_valid(), pa.array(whole, texts.type))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [each for key, each in value.items() if key not in ("role", "type", "weight")]
    if isinstance(value, list):
        yield from (text for each in value for text in _strings(each))
    elif value is not None:
        yield str(value).encode(errors="replace").decode()
    if isinstance(value, str) and value.startswith(("{", "[")) and "\\" in value:  # A tool's result, with escapes.
        with suppress(ValueError, RecursionError):
            yield from _strings(json.loads(value))


def follow(task: tuple[Collection[str], Sequence[Line]]) -> dict[str, Trail]:
    """By id, for the documents of one shard that ever have one of the texts."""
    texts, lines = task
    wanted, holders = pa.array(sorted(texts), pa.string()), {}
    for file in {file for line in lines for _, files in line for file in files}:
        rows = read_file(file.path, ["id", "content_id"])
        rows = rows.filter(pc.is_in(rows["content_id"], wanted))
        holders[file] = dict(zip(*rows.to_pydict().values(), strict=True))
    ids, lasts = pa.array({each for own in holders.values() for each in own}, pa.string()), {}
    for file in {file for line in lines for file in line[-1][1]}:
        rows = read_file(file.path, ["id", *_IDENTITY, "is_valid", "filter_stage", "filter_reason"])
        lasts[file] = {row["id"]: row for row in rows.filter(pc.is_in(rows["id"], ids)).to_pylist()}
    trails: dict[str, Trail] = {}
    for place, line in enumerate(lines):
        held = [{key: text for file in files for key, text in holders[file].items()} for _, files in line]
        for key, row in ((key, row) for file in line[-1][1] for key, row in lasts[file].items()):
            if stages := [at for at, own in enumerate(held) if key in own]:
                trail = trails.setdefault(key, Trail({name: row[name] for name in _IDENTITY}, {}, []))
                trail.texts.extend(held[at][key] for at in stages)
                if stages[-1] + 1 < len(line):
                    trail.fates[place] = Fate("rewritten", line[stages[-1] + 1][0])
                else:
                    state = "valid" if row["is_valid"] else "dropped"
                    trail.fates[place] = Fate(state, row["filter_stage"], row["filter_reason"])
    return trails

"""Searches every field of some documents at once, and gives the fields back with the values replaced."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from calve.tables.columns import OPAQUE, STRUCTURE, TEXT
from calve.transforms.pii.pieces import Change, Piece, changed_chat, changed_value, lead_of, lead_of_path
from calve.transforms.pii.repeats import with_repeats
from calve.transforms.pii.search import Search
from calve.transforms.pii.windows import Span, merged
from calve.transforms.text.long_texts import as_array, encoded

_AFTER_KEY, _ENDS_VALUE = re.compile(r'(\\*"): {0,2}\Z'), re.compile(r"\s*[,}]")

Replace = Callable[[str, str], str]
"""From a kind and a value to what stands in its place."""
RawFields = Mapping[tuple[str, str], Sequence[Sequence[str]]]
"""For a source and a column, the paths of the raw fields that the column was made from."""


@dataclass(frozen=True)
class Redacted:
    counts: Mapping[int, Counter[str]]
    """For each row that has any, its values by kind."""
    columns: dict[str, Any]
    """A chat's `text` is NULL, since it follows from its structure. So is a `structure` that stays as it is."""


def redact(batch: pa.Table, search: Search, replace: Replace, raw_fields: RawFields) -> Redacted:
    columns = {name: batch[name].combine_chunks() for name in batch.column_names if name not in OPAQUE}
    if STRUCTURE.name in columns:
        columns[TEXT.name] = pc.if_else(columns[STRUCTURE.name].is_valid(), None, columns[TEXT.name])
    fields = [_Field(name, column) for name, column in columns.items()]
    records: dict[int, list[tuple[_Field, int, Piece]]] = defaultdict(list)
    for field in fields:
        for place, piece in field.pieces():
            records[field.row(place)].append((field, place, piece))

    renamed = _under_raw_names(fields, batch["source"].to_pylist(), raw_fields) if raw_fields else {}
    pieces = [piece for record in records.values() for *_, piece in record]
    pieces += (other for pairs in renamed.values() for _, other in pairs)
    found = _found(list(dict.fromkeys(pieces)), next(field for field in fields if field.name == TEXT.name), search)
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    spans: dict[int, dict[Piece, list[Span]]] = {}
    for row, record in records.items():
        own = {piece: found[piece] for *_, piece in record if piece in found}
        for piece, other in renamed.get(row, ()):
            if other in found:
                own[piece] = merged([*own.get(piece, ()), *found[other]])
        if own:
            spans[row] = with_repeats([piece for *_, piece in record], own)
            for field, place, piece in record:
                if piece in spans[row]:
                    field.hits.add(place)
                    counts[row].update(span.kind for span in spans[row][piece])

    def change(row: int, piece: Piece) -> Iterator[str]:
        return _replaced(piece.text, spans[row].get(piece, ()), replace)

    return Redacted(counts, {field.name: field.changed(change) for field in fields})


def _under_raw_names(
    fields: Sequence["_Field"], sources: Sequence[str], raw_fields: RawFields
) -> dict[int, list[tuple[Piece, Piece]]]:
    """By row, each piece of a mapped column, and the same with the name that its source gave it."""
    pairs: dict[int, list[tuple[Piece, Piece]]] = defaultdict(list)
    for field in fields:
        leads = {each: [*map(lead_of_path, raw_fields.get((each, field.name), ()))] for each in set(sources)}
        for place, text in enumerate(field.texts if any(leads.values()) else ()):
            for lead in leads[sources[field.row(place)]] if text else ():
                pairs[field.row(place)] += zip(field.split(text, field.lead), field.split(text, lead), strict=True)
    return pairs


def _found(pieces: Sequence[Piece], text: "_Field", search: Search) -> dict[Piece, list[Span]]:
    """Nearly all the bytes are whole texts, which are searched as they lie in their column."""
    is_wanted = set(pieces)
    whole = [Piece("", each) for each in text.texts]
    is_whole = [piece in is_wanted for piece in whole]
    column = text.items if all(is_whole) else text.items.filter(pa.array(is_whole, pa.bool_()))
    whole = list(compress(whole, is_whole))
    is_wanted.difference_update(whole)
    others = [piece for piece in pieces if piece in is_wanted]
    return {
        group[at]: spans
        for group, array in ((whole, column), (others, None))
        if group
        for at, spans in search.spans_in(group, array).items()
    }


class _Field:
    """A column as a row of strings. A list's items stand side by side."""

    def __init__(self, name: str, column: pa.Array) -> None:
        self.name, self._column = name, column
        self.lead = "" if name == TEXT.name else lead_of(name)
        self.hits: set[int] = set()
        is_list = pa.types.is_list(column.type)
        self.items = column.flatten() if is_list else column
        self._rows = pc.list_parent_indices(column).to_numpy() if is_list else None
        self.texts = _as_texts(self.items)

    def row(self, place: int) -> int:
        return place if self._rows is None else int(self._rows[place])

    def pieces(self) -> Iterator[tuple[int, Piece]]:
        return ((at, piece) for at, text in enumerate(self.texts) if text for piece in self.split(text, self.lead))

    def split(self, text: str, lead: str) -> list[Piece]:
        seen: list[Piece] = []

        def note(piece: Piece) -> str:
            seen.append(piece)
            return piece.text

        self._changed(text, lead, note)
        return seen

    def changed(self, change: Callable[[int, Piece], Iterator[str]]) -> pa.Array:
        items = pa.nulls(len(self.items), pa.string()) if self.name == STRUCTURE.name else self.items
        if not self.hits:
            return items if self._rows is None else self._column
        mask = pa.array([place in self.hits for place in range(len(items))])
        if items.type == pa.string():
            new = [self._encoded(self.texts[at], partial(change, self.row(at))) for at in sorted(self.hits)]
            items = as_array(new) if len(new) == len(items) else pc.replace_with_mask(items, mask, as_array(new))
        else:  # A date or a number has no room for a placeholder.
            items = pc.if_else(mask, None, items)
        if self._rows is None:
            return items
        ends = pc.cumulative_sum(pc.list_value_length(self._column).fill_null(0))
        offsets = pa.concat_arrays([pa.array([0], ends.type), ends])
        return pa.ListArray.from_arrays(offsets, items, self._column.type, mask=self._column.is_null())

    def _encoded(self, text: str, change: Callable[[Piece], Iterator[str]]) -> bytes:
        """A str may take four bytes a character, so a plain text, which may be very long, is not built as one."""
        whole = Piece(self.lead, text)
        if self.name == TEXT.name and self.split(text, self.lead) == [whole]:
            return encoded(change(whole))
        return self._changed(text, self.lead, lambda piece: "".join(change(piece))).encode()

    def _changed(self, text: str, lead: str, change: Change) -> str:
        if self.name == STRUCTURE.name:
            return changed_chat(text, change)
        return changed_value(lead, text, change)


def _as_texts(items: pa.Array) -> Sequence[Any]:
    """Each as it would be written. A fraction or a truth value is a measure of something, and is not read."""
    kind = items.type
    if pa.types.is_binary(kind):
        return [item and item.decode(errors="replace") for item in items.to_pylist()]
    if pa.types.is_float64(kind):  # A spreadsheet's column of whole numbers often arrives as one.
        is_whole = pc.and_(pc.equal(pc.floor(items), items), pc.less(pc.abs(items), 2.0**63))
        items = pc.if_else(is_whole, items, None).cast(pa.int64(), safe=False)
    elif pa.types.is_decimal(kind):
        return [str(int(item)) if item and item == int(item) else None for item in items.to_pylist()]
    elif pa.types.is_timestamp(kind):
        items = items.cast(pa.date32())
    elif pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return ()
    return list(items.cast(pa.string()).to_pylist())


def _replaced(text: str, spans: Sequence[Span], replace: Replace) -> Iterator[str]:
    done = 0
    for start, stop, kind in spans:
        new = replace(kind, text[start:stop])
        # JSON within other text, as between <tool_call> tags, stays JSON too.
        key = text[start:stop].isdigit() and _AFTER_KEY.search(text, max(start - 8, 0), start)
        yield text[done:start]
        yield f"{key[1]}{new}{key[1]}" if key and _ENDS_VALUE.match(text, stop) else new
        done = stop
    yield text[done:]

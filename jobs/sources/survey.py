"""Looks at data that has no mapping yet, and proposes one."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from calve.catalog.errors import UsageError
from calve.jobs.sources.listing import list_files
from calve.jobs.sources.plan import sample, sampled_files
from calve.jobs.spec.source import Source, input_source
from calve.sql.raw_values import FieldPath
from calve.transforms.readers.chats.shapes import as_chat
from calve.transforms.readers.mapping import USUAL_NAMES
from calve.transforms.readers.plugin import plugin_versions
from calve.transforms.readers.problems import BadRecord
from calve.transforms.readers.raw import RawRecord, ReadOptions
from calve.transforms.readers.text_fields import likeliest_field, named_values, text_field

_OTHER_NAMES = {
    "source_id": ("id", "_id", "doc_id", "document_id", "uuid"),
    "url": ("url", "link", "uri", "source_url"),
    "license": ("license", "licence"),
}
_MOST_SOURCES = 50
_RECORDS = 200


@dataclass(frozen=True)
class MappingProposal:
    source: Source
    path: str
    holds: tuple[str, ...]
    """What was found, in words."""
    fields: Mapping[str, FieldPath]
    others: tuple[str, ...]
    """Fields that will stay in `metadata`."""


@dataclass(frozen=True)
class _Shape:
    holds: str
    text: FieldPath | None = None
    is_guess: bool = False


def survey(path: str) -> Iterator[MappingProposal]:
    """One source, or one for each thing in a folder whose files need different mappings."""
    source = input_source(path)
    files, format = list_files(source, path, [])
    options = ReadOptions(format, plugins=plugin_versions((file.name for file in files), format))
    starts = (next(sample([file], options), ([], False))[0][:_RECORDS] for file in sampled_files(files))
    shapes: dict[_Shape, None] = {}
    seen: list[set[FieldPath]] = []
    for records in filter(None, starts):
        shapes[shape := _shape(records)] = None
        if shape.text:
            seen.append(
                {name for record in records for name, value in named_values(record.fields) if value is not None}
            )
    texts = {shape.text for shape in shapes}
    if len(texts) > 1 and any(shape.is_guess for shape in shapes) and Path(path).is_dir():
        children = dict.fromkeys(file.name.partition("/")[0] for file in files)
        if len(children) <= _MOST_SOURCES:
            for child in children:
                yield from survey(os.path.join(path, child))
            return
    fields = {}
    if len(texts) == 1 and (text := texts.pop()):
        common = sorted(set.intersection(*seen), key=lambda name: (len(name), name))
        found = ((field, name) for field, usual in _OTHER_NAMES.items() for name in common if name[-1].lower() in usual)
        fields = {"text": text} | dict(
            reversed([pair for pair in found if pair[0] != "source_id" or len(pair[1]) == 1])
        )
    taken = {"text", *(shape.text[0].lower() for shape in shapes if shape.text and not shape.is_guess)}
    taken |= {raw for field, raw in USUAL_NAMES.items() if field not in fields}
    left = {name[0] for names in seen for name in names if name[:1] not in fields.values()}
    others = sorted(name for name in left if name.lower() not in taken)
    if shapes:
        yield MappingProposal(source, path, tuple(shape.holds for shape in shapes), fields, tuple(others))


def _shape(records: Sequence[RawRecord]) -> _Shape:
    if records[0].text_format:
        return _Shape(f"{records[0].text_format} documents")
    for record in records:
        try:
            name = text_field(record.fields)
            chat = as_chat(record.fields, has_text=name is not None)
        except UsageError:
            break
        except BadRecord:
            continue
        if chat:
            return _Shape("preference pairs" if "chosen" in chat[0] else "chats")
        if name and isinstance(record.fields[name], str | bytes):
            return _Shape(f"records with their text in '{name}'", (name,))
    guess = likeliest_field(record.fields for record in records)
    if guess is None:
        return _Shape("records with no text")
    return _Shape(f"records with the most text in '{'.'.join(guess)}': check that it is the one", guess, is_guess=True)

"""Reads the evaluation files: held-out texts, and questions with their right answers."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from calve.catalog.errors import UsageError
from calve.catalog.storage import user_path
from calve.jobs.evidence.results import ANSWERS, TEXTS
from calve.transforms.readers.cells import as_number, decoded
from calve.transforms.readers.chats.fields import Fields
from calve.transforms.readers.chats.questions import Options, read_options
from calve.transforms.readers.chats.shapes import as_chat
from calve.transforms.readers.problems import BadRecord
from calve.transforms.readers.records import read_records
from calve.transforms.readers.text_fields import text_field
from calve.transforms.selection.benchmark_items import Items, data_files, items_of, stem, strings
from calve.transforms.stages.extract import extract

MOST_BYTES = 20_000_000
_Record = dict[str, Any]
_ROLES = {1: ("text",), 2: ("question", "answer"), 3: ("question", "choices", "answer")}
_RIGHT_ANSWER = re.compile(r"(best|correct|right|gold|canonical|reference)[ _-]?(answer|solution)")
_NAMED = re.compile(r"([\w -]+)=(.+)", re.DOTALL)


@dataclass(frozen=True)
class Item:
    question: str | None
    target: str
    texts: tuple[str, ...]
    """As they stand in the file, which is what a document might hold."""


@dataclass(frozen=True)
class Evaluation:
    name: str
    items: Sequence[Item]
    unscored: int = 0
    """Records that hold something, but nothing to score."""
    is_named: bool = False
    """By the user, and not after its file."""

    @property
    def kind(self) -> str:
        return TEXTS if self.items[0].question is None else ANSWERS


def read_evaluations(given: Sequence[str], fields: Sequence[str]) -> list[Evaluation]:
    """Each is PATH or NAME=PATH. A folder with no name gives a set for each file, but those with one item give one."""
    if not given:
        raise UsageError("An ablation needs texts to measure on. Give --eval PATH: held-out texts, or a question set.")
    choices = [[name.strip().lower() for name in each.split(",")] for each in fields]
    if any(len(names) not in _ROLES or not all(names) for names in choices):
        raise UsageError("--fields is TEXT, QUESTION,ANSWER or QUESTION,CHOICES,ANSWER, as in 'prompt,solution'.")
    named = dict.fromkeys(map(_name_and_path, given))
    records = _records([file for _, path in named for file in data_files(path)])
    for text, names in zip(fields, choices, strict=True):
        if not any(set(names) <= record.keys() for own in records.values() for record in own.values()):
            raise UsageError(f"No evaluation file has the fields of --fields {text}.")
    found: list[tuple[Path, Evaluation]] = []
    for name, path in named:
        sets = {file: _evaluation(file, records[file], choices) for file in data_files(path)}
        joined = [sets.pop(file) for file, each in list(sets.items()) if name or len(each.items) == 1]
        found += sets.items()
        if joined:
            items, unscored = [item for each in joined for item in each.items], sum(each.unscored for each in joined)
            found.append((path, Evaluation(name or stem(path), items, unscored, bool(name))))
    for path, each in found:
        if len({item.question is None for item in each.items}) > 1:
            raise UsageError(f"{path} holds both texts and questions. Part them, or choose with --fields.")
    counts = Counter(each.name for _, each in found)
    if twice := next((each.name for _, each in found if each.is_named and counts[each.name] > 1), None):
        raise UsageError(f"Two evaluation sets are named '{twice}'. Name one otherwise, as in --eval NAME=PATH.")
    return [each if counts[each.name] == 1 else replace(each, name=os.path.relpath(path)) for path, each in found]


def searched_items(evaluations: Sequence[Evaluation]) -> Items:
    """What `decontaminate` looks for: every item, whether it is scored or not. Names would only change the digest."""
    ordered = sorted([item.texts for item in each.items] for each in evaluations)
    return items_of(
        [
            (str(number), str(at), "text", text)
            for number, items in enumerate(ordered)
            for at, texts in enumerate(items)
            for text in texts
        ]
    )


def _name_and_path(text: str) -> tuple[str | None, Path]:
    match = None if user_path(text).exists() else _NAMED.fullmatch(text)
    if not (path := user_path(match[2] if match else text)).exists():
        raise UsageError(f"There is no evaluation file {path}.")
    return match[1] if match else None, Path(os.path.abspath(path))


def _records(files: Sequence[Path]) -> dict[Path, dict[str, _Record]]:
    """Each file's by their places, with fields' names in lower case."""
    found: dict[Path, dict[str, _Record]] = {file: {} for file in files}
    size = 0
    for file, own in found.items():
        for record in (each for each in read_records(file) if not each.skipped):
            place = record.key if record.path == file.name else f"{record.key} of {record.path}"
            if record.problem:
                raise _unreadable(file, place, record.fields.get("error", record.problem))
            if (size := size + record.size) > MOST_BYTES:
                raise UsageError(f"The evaluation files hold over {MOST_BYTES:,} bytes. Give a sample of them.")
            own[place] = {str(key).lower(): value for key, value in record.fields.items()}
            for name in ("text", "html"):
                if isinstance(text := own[place].get(name), str) and "<" in text:
                    own[place][name] = _main_content(text, "html" if name == "html" else record.text_format)
    return found


def _main_content(text: str, text_format: str | None) -> str:
    """A page's markup would reward the arm that has kept the most of it."""
    page = extract(pa.table({"id": [""], "text": [text], "text_format": [text_format or "text"]}))
    return text if page is None else page["text"][0].as_py() or ""


def _unreadable(file: Path, place: str, problem: object) -> UsageError:
    return UsageError(f"Cannot read record {place} of the evaluation file {file}: {problem}")


def _evaluation(file: Path, records: Mapping[str, _Record], choices: Sequence[Sequence[str]]) -> Evaluation:
    items, place = [], ""
    try:
        usual = {}
        for place, record in records.items():
            usual[place] = _with_usual_names(record, choices)
        origins = _origins(list(usual.values()))
        for place, record in usual.items():  # noqa: B007
            items += [item for item in _item(record, origins) if item.target.strip()]
    except BadRecord as error:
        raise _unreadable(file, place, error) from None
    if not items:
        names = ", ".join(dict.fromkeys(name for record in records.values() for name in record))
        hint = f" Its fields are: {names}. Name those to read with --fields." if names not in ("", "text") else ""
        raise UsageError(f"The evaluation file {file} has no text.{hint}")
    return Evaluation(stem(file), items, sum(any(strings(each, ())) for each in usual.values()) - len(items))


def _with_usual_names(record: _Record, choices: Sequence[Sequence[str]]) -> _Record:
    if names := next((names for names in choices if set(names) <= record.keys()), None):
        chosen = dict(zip(_ROLES[len(names)], map(record.get, names), strict=True))
        if names[1:] and names[-1] != "answers" and isinstance(decoded(chosen["answer"]), list) and not names[2:]:
            raise BadRecord("ambiguous_answer", f"'{names[-1]}' is a list. For choices, give QUESTION,CHOICES,ANSWER.")
        return {key: record[key] for key in ("choices", "options") if key in record and len(names) == 2} | chosen
    key = next(filter(_RIGHT_ANSWER.fullmatch, record), None)
    return record if key is None else {"answer": record[key], **record}


def _options(record: _Record) -> Options:
    return read_options(Fields(record, {key: key for key in record}, are_printed=True))


def _position(record: _Record) -> int | None:
    """The answer, if it is a number that is no choice's label."""
    options, number = _options(record), as_number(record.get("answer"))
    is_position = options and str(record.get("answer")).strip() not in options and number in range(len(options) + 1)
    return int(number or 0) if is_position and not isinstance(record["answer"], bool) else None


def _origins(records: Sequence[_Record]) -> set[int]:
    """What the file's answers may count their choices from. None, if they are the choices' own texts."""
    asked = [each for each in records if _options(each) and each.get("answer") not in (None, "")]
    if not all(_position(each) is not None for each in asked):
        return set()
    return {first for first in (0, 1) if all(0 <= (_position(e) or 0) - first < len(_options(e)) for e in asked)}


def _item(record: _Record, origins: set[int]) -> Iterator[Item]:
    """Read as a source would be: a document, or a chat whose last turn is the answer."""
    try:
        text = record[field] if (field := text_field(record)) else None
    except UsageError:
        raise BadRecord("ambiguous_text", "several of its fields could be the text. Give --fields.") from None
    options, position = _options(record), _position(record)
    if origins and position is not None:
        if len(origins) > 1:
            raise BadRecord("ambiguous_answer", "the answers could count the choices from 0 or from 1. Write letters.")
        record = {**record, "answer": list(options)[position - min(origins)]}
    if (found := as_chat(record, has_text=bool(text))) is None:
        yield from [Item(None, text, (text,))] if isinstance(text, str) else []
        return
    chat, taken = found
    *earlier, last = [str(turn["content"] or "") for turn in chat.get("messages") or [*chat["prompt"], *chat["chosen"]]]
    # With the choices in view, a model would only be copying one.
    listed = {f"{label}. {option}": option for label, option in options.items()}
    question = "\n".join(earlier).removesuffix("\n\n" + "\n".join(listed))
    texts = tuple(text for key in dict.fromkeys(taken) for _, text in strings(record[key], ()))
    yield from [Item(question, listed.get(last, last), texts)] if earlier else []

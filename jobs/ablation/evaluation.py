"""Reads the evaluation files, and cuts what is to be scored into a model's windows."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from calve.catalog.errors import UsageError
from calve.jobs.evidence.results import ANSWERS, TEXTS
from calve.jobs.export.tokens import Encoder, encode_plain
from calve.transforms.models.proxy import UNSCORED, Exam, Preset, Windows
from calve.transforms.readers.chats.shapes import as_chat
from calve.transforms.readers.problems import BadRecord
from calve.transforms.readers.records import read_records
from calve.transforms.readers.text_fields import text_field
from calve.transforms.selection.benchmark_items import Items, data_files, items_of, stem, strings

MOST_CHARACTERS = 20_000_000
_RIGHT_ANSWER = re.compile(r"(best|correct|right|gold|canonical|reference)[ _-]?(answer|solution)", re.IGNORECASE)
_WINDOWS_IN_A_PASSAGE = 16
_GLANCES = 24
"""A curve's points are each measured on one part in so many."""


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

    @property
    def kind(self) -> str:
        return TEXTS if self.items[0].question is None else ANSWERS


def read_evaluations(paths: Sequence[Path], fields: Sequence[str]) -> list[Evaluation]:
    """Each file is a set, except that those of a folder that hold one item each are a set together."""
    if not paths:
        raise UsageError("An ablation needs texts to measure on. Give --eval PATH: held-out texts, or a question set.")
    choices = [[name.strip() for name in each.split(",")] for each in fields]
    if any(len(names) > 2 or not all(names) for names in choices):
        raise UsageError("--fields names a text's field, or a question's and its answer's, as in 'prompt,solution'.")
    found: list[tuple[Path, list[Item]]] = []
    characters = 0
    for path in {path.resolve(): path for path in paths}.values():
        if not path.exists():
            raise UsageError(f"There is no evaluation file {path}.")
        single: list[Item] = []
        for file in data_files(path):
            items = []
            for item in _items(file, choices):
                items.append(item)
                if (characters := characters + sum(map(len, item.texts))) > MOST_CHARACTERS:
                    raise UsageError(f"The evaluation files hold over {MOST_CHARACTERS:,} characters. Give a sample.")
            if len(items) > 1:
                found.append((file, items))
            else:
                single += items
        found += [(path, single)] if single else []
    for path, items in found:
        if len({item.question is None for item in items}) > 1:
            raise UsageError(f"{path} holds both texts and questions. Part them, or choose with --fields.")
    names = _distinct_names([path.resolve() for path, _ in found])
    return [Evaluation(name, items) for name, (_, items) in zip(names, found, strict=True)]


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


def exam_of(evaluation: Evaluation, encoder: Encoder, preset: Preset) -> Exam:
    """Short passages from all over the set, chosen by a hash, so that no long text outweighs the others."""
    size = _WINDOWS_IN_A_PASSAGE * preset.context
    passages = {each: None for item in evaluation.items for each in _passages(item, size)}
    ordered = sorted(passages, key=lambda passage: hashlib.sha256(passage[1].encode()).digest())
    ends = np.cumsum([len(target.encode()) for _, target in ordered])
    whole, glance = (
        _windows(ordered[: int(np.searchsorted(ends, most)) + 1], encoder, preset.context)
        for most in (preset.scored_bytes, preset.scored_bytes // _GLANCES)
    )
    if not len(glance.inputs):
        raise UsageError(f"The tokenizer gives no tokens for the texts of {evaluation.name}. Is it the right one?")
    return Exam(whole, glance)


def _distinct_names(paths: Sequence[Path]) -> list[str]:
    """No whole path, since a card shows them."""
    names = list(map(stem, paths))
    in_folders = [f"{path.parent.name}/{name}" for path, name in zip(paths, names, strict=True)]
    for longer in (in_folders, [f"{name} ({number})" for number, name in enumerate(names, 1)]):
        counts = Counter(names)
        names = [name if counts[name] == 1 else longer[at] for at, name in enumerate(names)]
    return names


def _items(file: Path, choices: Sequence[Sequence[str]]) -> Iterator[Item]:
    has_any, names = False, dict[str, None]()
    for record in read_records(file):
        if record.skipped:
            continue
        try:
            if record.problem:
                raise BadRecord(record.problem, str(record.fields.get("error", "")))
            item = _item(record.fields, choices)
        except BadRecord as error:
            raise UsageError(f"Cannot read record {record.key} of the evaluation file {file}: {error}") from None
        names |= dict.fromkeys(record.fields) if item is None else {}
        if item is not None and item.target.strip():
            has_any = True
            yield item
    if not has_any:
        hint = f" Name the text, or the question and its answer, with --fields. It has: {', '.join(names)}."
        raise UsageError(f"The evaluation file {file} has no text.{hint if names else ''}")


def _item(record: Mapping[str, Any], choices: Sequence[Sequence[str]]) -> Item | None:
    """Read as a source would be: a document, or a chat whose last turn is the answer."""
    lower = {key.lower(): value for key, value in record.items()}
    if names := next((names for names in choices if all(name.lower() in lower for name in names)), None):
        record = dict(
            zip(["question", "answer"] if names[1:] else ["text"], map(lower.get, map(str.lower, names)), strict=True)
        )
    elif key := next(filter(_RIGHT_ANSWER.fullmatch, record), None):
        record = {"answer": record[key], **record}
    try:
        field = text_field(record)
    except UsageError as error:
        raise UsageError(f"{str(error).partition(' Choose')[0]} Choose one with --fields.") from None
    text = record[field] if field else None
    if (found := as_chat(record, has_text=bool(text))) is None:
        return Item(None, text, (text,)) if isinstance(text, str) else None
    chat, taken = found
    *earlier, last = [str(turn["content"] or "") for turn in chat.get("messages") or [*chat["prompt"], *chat["chosen"]]]
    texts = tuple(text for key in dict.fromkeys(taken) for _, text in strings(record[key], ()))
    return Item("\n".join(earlier), last, texts) if earlier else None


def _passages(item: Item, size: int) -> Iterator[tuple[str, str]]:
    """Each with the text before it. They end before a space where they can, as a tokenizer's words do."""
    question = "" if item.question is None else f"{item.question}\n"
    text = question + item.target
    for match in re.compile(rf".{{1,{size}}}(?=\s|\Z)|.{{1,{size}}}", re.DOTALL).finditer(text, len(question)):
        yield text[max(match.start() - size, 0) : match.start()], match[0]


def _windows(passages: Sequence[tuple[str, str]], encoder: Encoder, length: int) -> Windows:
    """A passage's first window has up to half its length of what went before."""
    befores, targets = (
        encode_plain(encoder.tokenizer, each, encoder.spellings) for each in zip(*passages, strict=True)
    )
    start = next(each for each in (encoder.bos, encoder.eos, encoder.pad) if each is not None)
    inputs, labels = [], []
    for before, target in zip(befores, targets, strict=True):
        context = np.append(start, before)[-(length // 2) :]
        padding = (0, -(len(context) + len(target) - 1) % length)
        inputs.append(np.pad(np.append(context, target)[:-1], padding))
        labels.append(np.pad(np.append([UNSCORED] * (len(context) - 1), target), padding, constant_values=UNSCORED))
    rows, answers = (np.concatenate(each).astype(np.int32).reshape(-1, length) for each in (inputs, labels))
    is_scored = (answers != UNSCORED).any(axis=1)
    return Windows(rows[is_scored], answers[is_scored], sum(len(target.encode()) for _, target in passages))

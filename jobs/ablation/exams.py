"""Cuts what is to be scored of an evaluation set into a model's windows."""

import hashlib
import re
from collections.abc import Iterator, Sequence

import numpy as np

from calve.catalog.errors import UsageError
from calve.catalog.storage import fingerprint
from calve.jobs.ablation.evaluation import Evaluation, Item
from calve.jobs.export.tokens import Encoder, encode_plain
from calve.transforms.models.proxy import UNSCORED, Exam, Preset, Windows

_WINDOWS_IN_A_PASSAGE = 16
_GLANCES = 24
"""A curve's points are each measured on one part in so many."""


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


def exam_id(exam: Exam) -> str:
    parts = (each for own in (exam.whole, exam.glance) for each in (own.inputs, own.labels))
    return fingerprint([hashlib.sha256(each.tobytes()).hexdigest() for each in parts], exam.whole.bytes)[:16]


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

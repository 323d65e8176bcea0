"""Finds the assistant's turns in a rendered chat: what a model would have to generate to write it.

A turn starts after the template's generation prompt, and ends where the template ends a chat that stops with that turn.
Both are read from short renderings around the turn, and must agree with the whole.
"""

import os
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

from calve.tables.chats import Message, is_learned
from calve.transforms.chat_templates.rendering import Unwritable
from calve.transforms.chat_templates.tracing import TAG, UNTRACEABLE, Marked, Rendering, Trace

Span = tuple[int, int]

_PROBE = "Probe"


def assistant_spans(trace: Trace, special: re.Pattern[str]) -> list[Span]:
    """Of the turns that count in the loss. `special` finds the tokenizer's special tokens."""
    marked, whole = trace.marked, trace.rendering
    messages, markers = marked.messages, defaultdict(list)
    for marker in sorted(whole.positions, key=lambda marker: (whole.positions[marker], marker)):
        markers[marked.owners[marker][0]].append(marker)
    positions = sorted(whole.positions.values())
    units = re.compile(rf"({special.pattern}|{TAG})|\w+|.", re.DOTALL)
    answers = [number for number, message in enumerate(messages) if message["role"] == "assistant"]
    headings: dict[str, list[str]] = {}
    spans: list[Span] = []
    for before, number in zip([None, *answers], answers, strict=False):
        if not (own := markers[number]):
            raise Unwritable("empty_answer")
        if not is_learned(messages[number]):
            continue
        # A template may check the order of turns, but nothing far back changes how it writes one.
        context = messages[:number] if before is None else [*messages[: answers[0]], *messages[before:number]]
        first = whole.positions[own[0]]
        earlier = bisect_left(positions, first)
        low = max(positions[earlier - 1] if earlier else 0, spans[-1][1] if spans else 0)
        after = context[-1]["role"] if context else ""
        if after not in headings:
            headings[after] = _headings(marked, context, units)
        start = _start(whole.text, low, first, headings[after]) or _after_context(marked, whole, context, units)
        if number == len(messages) - 1:
            stop = len(whole.text)
        else:
            alone = marked.render([*context, messages[number]])
            stop = _stop(whole, alone, own[-1], units, special, is_followed=messages[number + 1]["role"] != "assistant")
        holds_only_its_own = bisect_left(positions, stop) - earlier <= len(own)
        if not (low <= start <= first and holds_only_its_own):
            raise Unwritable(UNTRACEABLE)
        spans.append((start, stop))
    if not spans:
        raise Unwritable("no_answer")
    return spans


def _headings(marked: Marked, context: Sequence[Message], units: re.Pattern[str]) -> list[str]:
    """What may stand before an answer, the longest first: a generation prompt can open a thought that a turn lacks."""
    if not any(each["role"] == "user" for each in context):
        context = [{"role": "user", "content": "Hello"}]
    closed = marked.render(context).text
    heading = _beyond(marked.render(context, is_prompt=True).text, closed, units)
    if not heading:  # The template has no generation prompt, though it may have a heading.
        answered = marked.render([*context, {"role": "assistant", "content": _PROBE}]).text
        heading = _beyond(answered.rpartition(_PROBE)[0], closed, units)
    cuts = [unit.start() for unit in units.finditer(heading) if unit[1] or unit[0].isspace()]
    return [heading[:cut] for cut in (len(heading), *reversed(cuts)) if heading[:cut].strip()]


def _beyond(text: str, base: str, units: re.Pattern[str]) -> str:
    """The units of `text` from the first that is not in `base` at the same place."""
    shared = len(os.path.commonprefix([text, base]))  # noqa: RUF071
    begun = (
        unit for unit in units.finditer(text, max(0, shared - 200)) if unit[1] and unit.start() < shared < unit.end()
    )
    return text[next((unit.start() for unit in begun), shared) :]


def _start(text: str, low: int, high: int, headings: Sequence[str]) -> int | None:
    return next((at + len(each) for each in headings if (at := text.find(each, low, high)) >= 0), None)


def _after_context(marked: Marked, whole: Rendering, context: Sequence[Message], units: re.Pattern[str]) -> int:
    """Where a turn has no heading, as after a tool's result in some templates, it starts where its prompt ends."""
    prompt = marked.render(context, is_prompt=True)
    last = max(prompt.positions, key=prompt.positions.__getitem__, default=None)
    if last is None or last not in whole.positions:
        raise Unwritable(UNTRACEABLE)
    position, rest = _matched(whole, prompt, last, units)
    closed = marked.render(context)
    if rest and _matched(whole, closed, last, units)[1].strip():
        raise Unwritable(UNTRACEABLE)
    return position


def _stop(
    whole: Rendering,
    alone: Rendering,
    marker: int,
    units: re.Pattern[str],
    special: re.Pattern[str],
    *,
    is_followed: bool,
) -> int:
    position, rest = _matched(whole, alone, marker, units)
    if special.sub("", rest).strip():
        raise Unwritable(UNTRACEABLE)
    ending = whole.text[whole.positions[marker] : position].rstrip()
    is_closed = any(match.end() == len(ending) for match in special.finditer(ending))
    # The last turn may close with another token than the rest do. GLM's close with none, but the next speaker's.
    closing = re.compile(rf"\s*(?:{special.pattern})").match(whole.text, position)
    return closing.end() if closing and not is_closed and (rest or is_followed) else position


def _matched(whole: Rendering, part: Rendering, marker: int, units: re.Pattern[str]) -> tuple[int, str]:
    """How far the two go on alike after a marker: that place in the whole, and what is left of the part."""
    if marker not in part.positions:
        raise Unwritable(UNTRACEABLE)
    position, tail = whole.positions[marker], part.text[part.positions[marker] :]
    rest = _beyond(tail, whole.text[position : position + len(tail)], units)
    return position + len(tail) - len(rest), rest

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
from calve.transforms.text.chat_templates.rendering import Unwritable
from calve.transforms.text.chat_templates.tracing import TAG, UNTRACEABLE, Marked, Rendering, Trace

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
    headings: dict[tuple[str, bool], list[str]] = {}

    def start_of(context: Sequence[Message], low: int, high: int) -> int:
        for is_probe in (False, True):
            if (key := (context[-1]["role"] if context else "", is_probe)) not in headings:
                headings[key] = _headings(marked, context, units, is_probe=is_probe)
            for heading in headings[key]:
                if (found := whole.text.find(heading, low, high)) >= 0:
                    return found + len(heading)
        return _after_context(marked, whole, context, units)

    spans: list[Span] = []
    for before, number in zip([None, *answers], answers, strict=False):
        if not (own := markers[number]):
            raise Unwritable("empty_answer")
        # A template may check the order of turns, but nothing far back changes how it writes one.
        context = messages[:number] if before is None else [*messages[: answers[0]], *messages[before:number]]
        first = whole.positions[own[0]]
        earlier = bisect_left(positions, first)
        low = max(positions[earlier - 1] if earlier else 0, spans[-1][1] if spans else 0)
        start = start_of(context, low, first)
        if number == len(messages) - 1:
            stop = len(whole.text)
            if _opens_another_turn(whole.text[low:start], whole.text[whole.positions[own[-1]] :], units):
                raise Unwritable(UNTRACEABLE)
        else:
            alone = marked.render([*context, messages[number]])
            is_followed = messages[number + 1]["role"] != "assistant"
            stop = _stop(whole, alone, own[-1], units, special, is_followed=is_followed)
        holds_only_its_own = bisect_left(positions, stop) - earlier <= len(own)
        if not (low <= start <= first and holds_only_its_own):
            raise Unwritable(UNTRACEABLE)
        spans.append((start, stop))
    if not (learned := [span for span, number in zip(spans, answers, strict=True) if is_learned(messages[number])]):
        raise Unwritable("no_answer")
    return learned


def _headings(marked: Marked, context: Sequence[Message], units: re.Pattern[str], *, is_probe: bool) -> list[str]:
    """What may stand before an answer: the generation prompt, or what a template writes before a probe.

    The longest comes first, since a generation prompt can open a thought that an earlier turn lacks.
    """
    if not any(each["role"] == "user" for each in context):
        context = [{"role": "user", "content": "Hello"}]
    if is_probe:
        opened = marked.render([*context, {"role": "assistant", "content": _PROBE}]).text.rpartition(_PROBE)[0]
    else:
        opened = marked.render(context, is_prompt=True).text
    heading = _beyond(opened, marked.render(context).text, units)
    cuts = [unit.start() for unit in units.finditer(heading) if unit[1] or unit[0].isspace()]
    return [heading[:cut] for cut in (len(heading), *reversed(cuts)) if heading[:cut].strip()]


def _opens_another_turn(heading: str, ending: str, units: re.Pattern[str]) -> bool:
    """Some templates end every chat with a generation prompt, asked for or not."""
    before, after = ([unit for unit in units.finditer(text) if unit[0].strip()] for text in (heading, ending))
    return bool(before and after) and before[-1][0] == after[-1][0] and any(unit[1] for unit in after[:-1])


def _beyond(text: str, base: str, units: re.Pattern[str]) -> str:
    """The units of `text` from the first that is not in `base` at the same place."""
    shared = len(os.path.commonprefix([text, base]))  # noqa: RUF071
    begun = (
        unit for unit in units.finditer(text, max(0, shared - 200)) if unit[1] and unit.start() < shared < unit.end()
    )
    return text[next((unit.start() for unit in begun), shared) :]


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

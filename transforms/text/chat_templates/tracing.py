"""Finds where a template wrote each of a chat's texts, and which it left out.

The chat is rendered twice: as it is, and with a numbered marker at each end of each text. The markers are believed only
if the two results are the same without them. They are digits, which no escaping or change of case alters.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from calve.tables.chats import INSTRUCTIONS, REASONING, Chat, Message
from calve.tables.json_text import to_json
from calve.transforms.text.chat_templates.rendering import ChatTemplate, Unwritable, from_json

UNTRACEABLE = "mask_unknown"
THINK_TAGS = re.compile("(</?think>)")
TAG = r"<[^<>\s]{1,40}>"
_WORD_OR_TAG = re.compile(rf"{TAG}|(\w+)")
_WIDTH = 8
_EARLIER_REASONING, _REASONING, _WORDS_BESIDE_CALL = "earlier_reasoning", "reasoning", "words_beside_tool_call"
_DISPENSABLE = (_EARLIER_REASONING, _REASONING, _WORDS_BESIDE_CALL, "tools")
"""Without these, what is left of a chat still makes sense."""


@dataclass(frozen=True)
class Rendering:
    text: str
    positions: Mapping[int, int]
    """Where each marker that survived first stood."""


@dataclass(frozen=True)
class Marked:
    """A chat with its markers in."""

    template: ChatTemplate
    chat: Chat
    messages: Sequence[Message]
    prefix: str
    owners: Sequence[tuple[int, str]]
    """For each marker, its message, or -1 for the tools, and the kind of text that it is in."""

    def render(self, messages: Sequence[Message], *, is_prompt: bool = False) -> Rendering:
        first, *rest = self.template.render(self.chat, messages, is_prompt=is_prompt).split(self.prefix)
        positions: dict[int, int] = {}
        position = len(first)
        for piece in rest:
            if piece[:_WIDTH].isdecimal():
                positions.setdefault(int(piece[:_WIDTH]), position)
            position += len(piece) - _WIDTH
        return Rendering("".join([first, *(piece[_WIDTH:] for piece in rest)]), positions)


@dataclass(frozen=True)
class Trace:
    marked: Marked
    rendering: Rendering
    omissions: frozenset[str]
    """What the template left out of a chat that is usable all the same."""


def absent_digits(value: Any, purpose: str) -> str:
    """Digits that are nowhere in the value, since they are its hash."""
    return str(int.from_bytes(hashlib.sha256(to_json([purpose, value]).encode()).digest()[:10]) + 10**25)


def trace(template: ChatTemplate, chat: Chat, messages: Sequence[Message]) -> Trace:
    """Raises Unwritable if the template refuses the chat, or loses something that the rest depends on."""
    marked = _marked(template, chat, messages)
    text = template.render(chat, messages)
    rendering = marked.render(marked.messages)
    if rendering.text != text:
        raise Unwritable(UNTRACEABLE)
    lost = [owner for marker, owner in enumerate(marked.owners) if marker not in rendering.positions]
    for _, kind in lost:
        if kind not in _DISPENSABLE:
            raise Unwritable(f"template_omits_{kind}")
    return Trace(marked, rendering, frozenset(kind for _, kind in lost))


def _function(holder: Any) -> dict[str, Any]:
    function = holder.get("function", holder) if isinstance(holder, dict) else None
    return function if isinstance(function, dict) else {}


def _marked(template: ChatTemplate, chat: Chat, messages: Sequence[Message]) -> Marked:
    prefix, owners = absent_digits([chat, messages], "markers"), list[tuple[int, str]]()

    def mark(text: str, number: int, kind: str) -> str:
        if not text.strip():
            return text
        start, stop = _inner_bounds(text)
        opening, closing = (f"{prefix}{len(owners) + each:0{_WIDTH}}" for each in (0, 1))
        owners.extend([(number, kind)] * 2)
        return f"{text[:start]}{opening}{text[start:stop]}{closing}{text[stop:]}"

    def mark_name(holder: Any, number: int, kind: str) -> Any:
        function = _function(holder)
        if not isinstance(name := function.get("name", function.get("type")), str):
            raise Unwritable(f"malformed_{kind}")
        named = function | {"name" if "name" in function else "type": mark(name, number, kind)}
        return holder | {"function": named} if "function" in holder else named

    def mark_message(number: int, message: Message) -> Iterator[tuple[str, Any]]:
        role, content, calls = message["role"], message["content"] or "", message.get("tool_calls") or []
        if not isinstance(content, str):
            raise Unwritable("not_text")
        reasoning = _REASONING if number == len(messages) - 1 else _EARLIER_REASONING
        if isinstance(message.get(REASONING), str):
            yield REASONING, mark(message[REASONING], number, reasoning)
        if role != "assistant":
            kind = "tool_result" if role == "tool" else "system_prompt" if role in INSTRUCTIONS else "message"
            yield "content", mark(content, number, kind)
        else:
            pieces = THINK_TAGS.split(content)
            # Only a thought that opens the message is one. An answer may well speak of such tags.
            is_thought = pieces[1:2] == ["</think>"] or (
                pieces[1:4:2] == ["<think>", "</think>"] and not pieces[0].strip()
            )
            answer = pieces.index("</think>") if is_thought else 0
            for at in range(0, len(pieces), 2):
                kind = reasoning if at < answer else _WORDS_BESIDE_CALL if calls else "message"
                pieces[at] = mark(pieces[at], number, kind)
            yield "content", "".join(pieces)
        if not isinstance(calls, list) or not all(
            isinstance(from_json(_function(each).get("arguments")), dict) for each in calls
        ):
            raise Unwritable("malformed_tool_call")
        yield "tool_calls", [mark_name(each, number, "tool_call") for each in calls]

    turns = [message | dict(mark_message(number, message)) for number, message in enumerate(messages)]
    if not isinstance(tools := from_json(chat.get("tools")) or [], list):
        raise Unwritable("malformed_tools")
    return Marked(template, chat | {"tools": [mark_name(each, -1, "tools") for each in tools]}, turns, prefix, owners)


def _inner_bounds(text: str) -> tuple[int, int]:
    """Inside the spaces and tags at a text's ends, since templates strip the first and look for the second."""
    first = next((match for match in _WORD_OR_TAG.finditer(text) if match[1]), None)
    if first is None:
        return len(text) - len(text.lstrip()), len(text.rstrip())
    last = next(match for match in re.finditer(r">[^<>\s]{1,40}<|(\w+)", text[::-1]) if match[1])
    return first.start(), max(first.end(), len(text) - last.start())

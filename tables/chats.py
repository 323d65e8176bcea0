"""The `structure` of chats and preference pairs, and the text that is rendered from it.

A structure is {"messages": [...]} or {"prompt": [...], "chosen": [...], "rejected": [...]}, perhaps with "tools", a
"label" and "chat_template_kwargs". A message has a "role" and a "content", and perhaps "reasoning_content",
"tool_calls" and a "weight". That is the form that chat templates and TRL read, so it leaves without translation.
"""

import json
from collections.abc import Callable, Iterable
from typing import Any

from calve.tables.json_text import to_json

Chat = dict[str, Any]
Message = dict[str, Any]

INSTRUCTIONS = ("system", "developer")
REASONING, TEMPLATE_VARIABLES = "reasoning_content", "chat_template_kwargs"
_CONVERSATIONS = ("messages", "prompt", "chosen", "rejected")
# Everything else in a message is someone's words, which redaction must reach: reasoning and tool calls too.
_NOT_WORDS = frozenset({"role", "type", "id", "tool_call_id", "name", "image", "image_url", "input_audio", "source"})


def parse(structure: str) -> Chat:
    """Raises ValueError for anything but a chat or a pair."""
    chat = json.loads(structure)
    lists = [key for key in _CONVERSATIONS if key in chat] if isinstance(chat, dict) else []
    if lists not in (["messages"], ["prompt", "chosen", "rejected"]):
        raise ValueError('it should have "messages", or "prompt", "chosen" and "rejected"')
    for key in lists:
        if not isinstance(chat[key], list) or not all(map(_is_message, chat[key])):
            raise ValueError(f'"{key}" should be a list of messages, each with a "role" and a "content"')
    return dict(chat)


def _is_message(message: Any) -> bool:
    return isinstance(message, dict) and isinstance(message.get("role"), str) and "content" in message


def messages(chat: Chat) -> list[Message]:
    """A pair's come in the order prompt, chosen, rejected."""
    return [message for key in _CONVERSATIONS for message in chat.get(key, ())]


def is_learned(message: Message) -> bool:
    """Whether the message counts in the loss."""
    return bool(message["role"] == "assistant" and message.get("weight") != 0)


def prompt_and_completion(turns: list[Message]) -> tuple[list[Message], list[Message]]:
    """The completion is what a label judges: all that the assistant did after the user's last message."""
    asked = max((at for at, each in enumerate(turns) if each["role"] == "user"), default=-1)
    start = next((at for at, each in enumerate(turns) if at > asked and is_learned(each)), len(turns))
    return turns[:start], turns[start:]


def words(turns: Iterable[Message]) -> str:
    return "\n\n".join(parts({"messages": list(turns)}))


def parts(chat: Chat) -> list[str]:
    """The pieces of text in the messages, in order. None is empty."""
    found: list[str] = []

    def note(part: str) -> str:
        found.append(part)
        return part

    _map_parts(chat, note)
    return found


def with_parts(chat: Chat, new_parts: Iterable[str]) -> Chat:
    following = iter(new_parts)
    return _map_parts(chat, lambda _: next(following))


def stored_form(chat: Chat) -> tuple[str, str]:
    """The `text` and the `structure`. The text has no role names, so that signals measure only what was said."""
    return "\n\n".join(parts(chat)), to_json(chat)


def _map_parts(chat: Chat, change: Callable[[str], str]) -> Chat:
    def walk(value: Any, kept: frozenset[str]) -> Any:
        if isinstance(value, dict):
            return {
                key: item if key in kept else walk(item, frozenset() if key in ("arguments", "input") else kept)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [walk(item, kept) for item in value]
        return change(value) if value and isinstance(value, str) else value

    return chat | {key: walk(chat[key], _NOT_WORDS) for key in _CONVERSATIONS if key in chat}

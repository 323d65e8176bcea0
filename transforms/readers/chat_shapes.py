"""Brings the usual shapes of chat and preference data into the one that is stored."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from calve.tables.chats import Chat
from calve.transforms.readers.problems import BadRecord

_TURNS = ("messages", "conversations", "conversation", "dialog", "dialogue")
_PROMPTS = ("prompt", "instruction", "question", "query", "problem")
_RESPONSES = ("response", "output", "completion", "answer", "solution")
_PAIRS = (("chosen", "rejected"), ("chosen_messages", "rejected_messages"), ("chosen_response", "rejected_response"))
CHAT_FIELDS = frozenset({*_TURNS, *_PROMPTS, *(chosen for chosen, _ in _PAIRS)})
_ROLES = {"human": "user", "prompter": "user", "gpt": "assistant", "bot": "assistant", "observation": "tool"}
_TRANSCRIPT_TURN = re.compile(r"\n\n(Human|Assistant): ?")

Message = dict[str, Any]


class _Fields:
    """A record's fields by lower-case name, and which of them the chat has taken."""

    def __init__(self, record: Mapping[str, Any], keys: Mapping[str, str]) -> None:
        self._record, self._keys = record, keys
        self.taken: list[str] = []

    def find(self, *names: str) -> str | None:
        return next((name for name in names if self.get(name) is not None), None)

    def get(self, name: str | None) -> Any:
        return self._record[self._keys[name]] if name and name in self._keys else None

    def take(self, name: str | None) -> Any:
        if name and name in self._keys:
            self.taken.append(self._keys[name])
        return self.get(name)


def as_chat(record: Mapping[str, Any], *, has_text: bool) -> tuple[Chat, list[str]] | None:
    """The record as a chat or a pair, with the keys that went into it. None if it is neither.

    A record that `has_text` as well is a chat only in the shapes that nothing else has.
    """
    keys = _lower_case(tuple(record))
    if keys is None:
        return None
    fields = _Fields(record, keys)
    try:
        chat = _pair(fields) or _conversation(fields) or _exchange(fields, has_text)
    except BadRecord:
        if has_text:
            return None
        raise
    if chat is None:
        return None
    if tools := fields.take("tools"):
        chat["tools"] = _from_json(tools)
    if isinstance(fields.get("label"), bool):
        chat["label"] = fields.take("label")
    return chat, fields.taken


@lru_cache(maxsize=256)
def _lower_case(keys: tuple[str, ...]) -> dict[str, str] | None:
    names = {key.lower(): key for key in reversed(keys)}
    return None if CHAT_FIELDS.isdisjoint(names) else names


def _pair(fields: _Fields) -> Chat | None:
    names = next((pair for pair in _PAIRS if all(map(fields.find, pair))), None)
    if names is None:
        return None
    chosen, rejected = (_messages(fields.take(name), "assistant") for name in names)
    # Whole conversations share their beginning, which is the prompt.
    shared = 0
    while shared < min(len(chosen), len(rejected)) - 1 and chosen[shared] == rejected[shared]:
        shared += 1
    turns = fields.take(fields.find(*_TURNS))
    stated = _messages(turns, "user") if turns is not None else _prompt(fields)
    fields.take(fields.find(*_PROMPTS))
    prompt = _with_system(fields, chosen[:shared] or stated)
    return {"prompt": prompt, "chosen": chosen[shared:], "rejected": rejected[shared:]}


def _conversation(fields: _Fields) -> Chat | None:
    name = fields.find(*_TURNS)
    if name is None:
        return None
    turns = _from_json(fields.take(name))
    if not isinstance(turns, list) or not turns:
        raise BadRecord("invalid_chat", f"'{name}' is not a list of messages")
    return {"messages": _with_system(fields, _messages(turns, "user"))}


def _exchange(fields: _Fields, has_text: bool) -> Chat | None:
    prompt, response = fields.find(*_PROMPTS), fields.find(*_RESPONSES)
    instances = fields.get("instances")
    if prompt == "instruction" and isinstance(instances, list) and instances and isinstance(instances[0], dict):
        instruction = fields.take(prompt)
        examples = (example if isinstance(example, dict) else {} for example in fields.take("instances"))
        turns = [turn for each in examples for turn in (_joined(instruction, each.get("input")), each.get("output"))]
        return {"messages": _messages(turns, "user")}
    if prompt is None or response is None or (has_text and (prompt, response) != ("instruction", "output")):
        return None
    history = fields.take("history") or []
    if not isinstance(history, list):
        raise BadRecord("invalid_chat", "'history' is not a list")
    earlier = _messages([turn for each in history for turn in (each if isinstance(each, list) else [each])], "user")
    messages = [*earlier, *_prompt(fields), *_messages(fields.take(response), "assistant")]
    return {"messages": _with_system(fields, messages)}


def _prompt(fields: _Fields) -> list[Message]:
    prompt = fields.take(fields.find(*_PROMPTS, "input"))
    if isinstance(prompt, str) and fields.find(*_PROMPTS):
        fields.take("input")
        prompt = _joined(prompt, fields.take(fields.find("input", "context")))
    return [] if prompt is None else _messages(prompt, "user")


def _joined(instruction: Any, given: Any) -> str:
    return f"{instruction}\n\n{given}" if given not in (None, "") else str(instruction)


def _with_system(fields: _Fields, messages: list[Message]) -> list[Message]:
    name = fields.find("system", "system_prompt")
    if not isinstance(fields.get(name), str) or (messages and messages[0]["role"] == "system"):
        return messages
    system = fields.take(name)
    return [{"role": "system", "content": system}, *messages] if system else messages


def _from_json(value: Any) -> Any:
    """Tables hold lists as JSON text."""
    if isinstance(value, str) and re.match(r"\s*\[\s*\{", value):
        try:
            decoded = json.loads(value)
            json.dumps(decoded, ensure_ascii=False).encode()  # Half a surrogate pair could not be stored.
        except (ValueError, RecursionError):
            return value
        return decoded
    return value


def _messages(value: Any, role: str) -> list[Message]:
    """One message, a list of them, or a transcript. Bare texts in a list take turns."""
    if isinstance(value, str):
        decoded = _from_json(value)
        if isinstance(decoded, list) and not {"role", "from"}.isdisjoint(decoded[0]):
            value = decoded
        elif value.startswith("\n\nHuman:"):
            pieces = _TRANSCRIPT_TURN.split(value)
            value = [{"role": who, "content": what} for who, what in zip(pieces[1::2], pieces[2::2], strict=True)]
    if not isinstance(value, list):
        return [_message(value, role)]
    roles = (role, "assistant" if role == "user" else "user")
    return [_message(each, roles[at % 2]) for at, each in enumerate(value)]


def _message(value: Any, role: str) -> Message:
    if isinstance(value, str | int | float):
        return {"role": role, "content": str(value)}
    if not isinstance(value, dict):
        raise BadRecord("invalid_chat", "a message is neither a text nor an object")
    # Parquet gives every message all the keys that any has.
    rest = {key: item for key, item in value.items() if item is not None}
    speaker = next((rest.pop(key) for key in ("role", "from", "speaker") if key in rest), None)
    content = next((rest.pop(key) for key in ("content", "value", "text") if key in rest), None)
    if not isinstance(speaker, str) or (content is None and not {"tool_calls", "function_call"} & set(rest)):
        raise BadRecord("invalid_chat", "a message lacks a role or a content")
    return {"role": _ROLES.get(speaker.lower(), speaker.lower()), "content": _content(content), **rest}


def _content(content: Any) -> Any:
    """A list of parts becomes one text, unless some part is more than text."""
    if not isinstance(content, list):
        return content if isinstance(content, str | dict | None) else str(content)
    texts = [
        part.get("text") or part.get("value") or "" if isinstance(part, dict) and part.get("type") == "text" else part
        for part in content
    ]
    return "\n".join(texts) if all(isinstance(text, str) for text in texts) else content

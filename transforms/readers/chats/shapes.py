"""Tells which shape a record has, and makes a chat or a preference pair of its fields."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from calve.tables.chats import INSTRUCTIONS, TEMPLATE_VARIABLES, Chat, Message
from calve.transforms.readers.cells import as_boolean, as_number, decoded
from calve.transforms.readers.chats.fields import Fields
from calve.transforms.readers.chats.messages import has_padding, holds_messages, invalid, read_messages, read_tools
from calve.transforms.readers.chats.questions import (
    PROMPTS,
    REPLIES,
    RESPONSES,
    read_answer,
    read_options,
    read_question,
)
from calve.transforms.readers.problems import BadRecord

_TURNS = ("messages", "conversations", "conversation", "dialog", "dialogue")
_PAIRS = (
    ("chosen", "rejected"),
    ("chosen_messages", "rejected_messages"),
    ("chosen_response", "rejected_response"),
    ("preferred_output", "non_preferred_output"),
)
CHAT_FIELDS = frozenset({*_TURNS, *PROMPTS, *(chosen for chosen, _ in _PAIRS)})
SETTINGS = ("tools", "functions", "label", "kto_tag", TEMPLATE_VARIABLES)
"""Fields that belong to a chat, whatever its turns are called."""


def as_chat(record: Mapping[str, Any], *, has_text: bool, is_printed: bool = False) -> tuple[Chat, list[str]] | None:
    """The record as a chat or a pair, with the keys that went into it. None if it is neither.

    A record that `has_text` as well is a chat only in the shapes that nothing else has.
    """
    keys = _lower_case(tuple(record))
    if keys is None:
        return None
    if "preferred_output" in keys and isinstance(request := decoded(record.get("input")), dict):
        found = as_chat({key: each for key, each in record.items() if key != "input"} | request, has_text=has_text)
        return found and (found[0], [*found[1], "input"])
    fields = Fields(record, keys, is_printed)
    try:
        chat = _pair(fields) or _conversation(fields) or _exchange(fields, has_text)
    except BadRecord:
        if has_text:
            return None
        raise
    return None if chat is None else (chat | _settings(fields, chat), fields.taken)


@lru_cache(maxsize=256)
def _lower_case(keys: tuple[str, ...]) -> dict[str, str] | None:
    names = {key.lower(): key for key in reversed(keys)}
    return None if CHAT_FIELDS.isdisjoint(names) else names


def _settings(fields: Fields, chat: Chat) -> Chat:
    settings: Chat = {}
    given = fields.take(fields.find("tools", "functions"))
    if given and (tools := read_tools(given, is_padded=has_padding(decoded(fields.get(fields.has(*_TURNS)))))):
        settings["tools"] = tools
    name = fields.has("kto_tag", "label")
    label = as_boolean(fields.get(name))
    # Beside a question and its answer, a number is more often a class than a verdict.
    if as_number(fields.get(name)) in (0, 1) and (name == "kto_tag" or fields.has("completion", *_TURNS)):
        label = as_number(fields.get(name)) == 1
    if label is not None and "messages" in chat:
        fields.take(name)
        settings["label"] = label
    if isinstance(given := decoded(fields.get(TEMPLATE_VARIABLES)), dict):
        fields.take(TEMPLATE_VARIABLES)
        if variables := {key: value for key, value in given.items() if value is not None}:
            settings[TEMPLATE_VARIABLES] = variables
    return settings


def _pair(fields: Fields) -> Chat | None:
    names = next((pair for pair in _PAIRS if all(map(fields.find, pair)) and fields.has(*pair)), None)
    if names is None:
        return None
    chosen, rejected = (read_messages(fields.take(name), last="assistant") for name in names)
    # Whole conversations share their beginning, which is the prompt.
    shared = 0
    while shared < min(len(chosen), len(rejected)) - 1 and chosen[shared] == rejected[shared]:
        shared += 1
    while shared and chosen[shared - 1]["role"] == "assistant":
        shared -= 1
    if name := fields.has(*_TURNS):
        stated = _turns(fields, name)
        if any(fields.get(fields.has(*PROMPTS)) == each["content"] for each in stated):
            fields.take(fields.has(*PROMPTS))
        for side in (chosen[shared:], rejected[shared:]):
            stated = stated[: -len(side)] if side and stated[-len(side) :] == side else stated
    else:
        stated = [*_history(fields), *read_question(fields, read_options(fields))]
    prompt = _with_system(fields, _merged(stated, chosen[:shared]))
    return {"prompt": prompt, "chosen": chosen[shared:], "rejected": rejected[shared:]}


def _merged(stated: list[Message], shared: list[Message]) -> list[Message]:
    """A pair's prompt, from what its fields state and what both sides begin with. Each may repeat some of the other."""
    if shared and shared[0]["role"] == "assistant":
        return [*stated, *shared]
    if not shared or stated[-len(shared) :] == shared:
        return stated
    is_instructed = shared[0]["role"] in INSTRUCTIONS
    return [*(each for each in stated if each["role"] in INSTRUCTIONS and not is_instructed), *shared]


def _conversation(fields: Fields) -> Chat | None:
    name = fields.has(*_TURNS) or (None if fields.has(*PROMPTS) else fields.find(*_TURNS))
    if name is None:
        return None
    messages = _turns(fields, name)
    if messages[-1]["role"] != "assistant" and fields.has(*REPLIES, "answer"):  # A log of a request and its reply.
        messages += read_answer(fields, {})
    return {"messages": _with_system(fields, messages)}


def _turns(fields: Fields, name: str) -> list[Message]:
    turns = decoded(fields.take(name))
    if not isinstance(turns, list) or not turns:
        raise invalid(f"'{name}' is not a list of messages")
    return read_messages(turns, first="user")


def _exchange(fields: Fields, has_text: bool) -> Chat | None:
    prompt, response = fields.find(*PROMPTS), fields.find(*RESPONSES)
    instances = decoded(fields.get("instances"))
    if prompt == "instruction" and isinstance(instances, list) and instances and isinstance(instances[0], dict):
        instruction, turns = fields.take(prompt), []
        fields.take("instances")
        for each in (example if isinstance(example, dict) else {} for example in instances):
            turns += [f"{instruction}\n\n{each['input']}" if each.get("input") else instruction, each.get("output")]
        return {"messages": read_messages(turns, first="user")}
    if prompt is None or response is None or (has_text and (prompt, response) != ("instruction", "output")):
        return None
    options = read_options(fields)
    earlier, asked = _history(fields), read_question(fields, options)
    if holds_messages(fields.get(prompt), "user"):  # TRL learns from a completion, and never from its prompt.
        asked = [each | {"weight": 0} if each["role"] == "assistant" else each for each in asked]
    return {"messages": _with_system(fields, [*earlier, *asked, *read_answer(fields, options)])}


def _history(fields: Fields) -> list[Message]:
    history = decoded(fields.take("history")) or []
    if not isinstance(history, list):
        raise invalid("'history' is not a list")
    turns = [turn for each in history for turn in (each if isinstance(each, list | tuple) else [each])]
    return read_messages(turns, first="user")


def _with_system(fields: Fields, messages: list[Message]) -> list[Message]:
    name = fields.find("system", "system_prompt", "system_message")
    roles = {message["role"] for message in messages}
    if "system" not in roles:  # OpenAI's newer name for it, which few templates know.
        messages = [each | {"role": "system"} if each["role"] == "developer" else each for each in messages]
    if not (given := fields.get(name)):
        fields.take(name)
        return messages
    parts = decoded(given)
    is_parts = isinstance(parts, list) and parts and all(isinstance(each, dict) and "text" in each for each in parts)
    system = read_messages({"role": "system", "content": parts if is_parts else given})[-1]
    if messages and messages[0]["role"] == "system" and messages[0]["content"] != system["content"]:
        return messages
    fields.take(name)
    return messages if messages and messages[0]["role"] == "system" else [system, *messages]

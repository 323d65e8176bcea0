"""Measures of chats and preference pairs. The rules `chat_hygiene` and `chat_dedup` decide."""

import hashlib
import re
from itertools import pairwise
from typing import Any

from calve.tables import chats
from calve.tables.json_text import to_json
from calve.transforms.api.function import stage

VERSION = 2
_OPENING = 300
_LONG_ANSWER = 40
"""In characters. A shorter answer, such as "Yes." or a label, may rightly come twice."""
_REFUSAL = re.compile(
    r"\bi(?: ?(?:can ?not|can't)| won't| will not|(?:'m| am) (?:not able|unable) to|(?:'m| am) not going to)"
    r" (?:in good conscience |ethically |really )?(?:help(?! but| (?:notic|think|feel|wonder))|assist|provide|fulfil"
    r"|comply|do that|do this|support|generate|create|write|give|share|engage|participate|answer|offer|discuss)"
    r"|\bi (?:must|have to) (?:respectfully )?(?:decline|refuse)|\bi refuse to"
    r"|\bi(?:'m| am) not comfortable|\bi (?:do not|don't) feel comfortable"
    r"|我(?:无法|不能|不会)(?:为[你您])?(?:提供|帮|协助|回答|满足)"
)
_DISCLAIMER = re.compile(
    r"\bas an? (?:ai|artificial intelligence|(?:large )?language model)\b(?:,| language| i\b| model| assistant)"
    r"|作为(?:一个|一名)?(?:ai|人工智能|语言模型)"
)
_MARKER = re.compile(r"<\|[a-z_]{1,30}\|>|\[/?INST\]|<</?SYS>>|<(?:start|end)_of_turn>")


@stage(
    reads=["structure"],
    writes={
        "message_count": ("long", "Messages in the chat. NULL for plain text."),
        "assistant_turns": ("long", "Messages of the assistant."),
        "empty_messages": ("long", "Messages of the user or the assistant with nothing in them."),
        "repeated_answers": ("long", "Long assistant messages that repeat the message or the answer before."),
        "roles_alternate": ("boolean", "Whether the user starts, and no side speaks twice in a row."),
        "ends_with_answer": ("boolean", "Whether the assistant has the last word: in a pair, on both sides."),
        "template_markers": ("long", "Leftovers of chat templates, such as <|im_end|> and [INST]."),
        "ai_disclaimers": ("long", "Assistant messages with a phrase like 'as an AI language model'."),
        "refusals": ("list<boolean>", "For each assistant message, whether it opens by declining."),
        "chosen_chars": ("long", "Characters in a pair's chosen side. NULL for a chat."),
        "rejected_chars": ("long", "Characters in its rejected side."),
        "has_equal_sides": ("boolean", "Whether a pair's two sides are the same, but for spaces within a line."),
        "chat_key": ("string", "A hash of what is asked and answered, whichever side of a pair is chosen."),
        "chosen_key": ("string", "Such a hash of a pair's chosen side, or of a chat's label."),
    },
    per="document",
)
def chat_signals(document: dict[str, Any]) -> dict[str, Any] | None:
    if document["structure"] is None:
        return None
    chat = chats.parse(document["structure"])
    messages = chats.messages(chat)
    answers = [_plain(message) for message in messages if message["role"] == "assistant"]
    is_pair = "prompt" in chat
    start, sides = (chat["prompt"], [chat["chosen"], chat["rejected"]]) if is_pair else (chat["messages"], [[]])
    keys = list(map(_key, sides))
    settings = [chat.get("tools"), chat.get(chats.TEMPLATE_VARIABLES)]
    signals = {
        "message_count": len(messages),
        "assistant_turns": len(answers),
        "empty_messages": sum(map(_is_empty, messages)),
        "repeated_answers": max(_repeated_answers(start + side) for side in sides),
        "roles_alternate": all(_alternates(start + side) for side in sides),
        "ends_with_answer": all(_roles(side if is_pair else start)[-1:] == ["assistant"] for side in sides),
        "template_markers": sum(len(_MARKER.findall(part)) for part in chats.parts(chat)),
        "ai_disclaimers": sum(_DISCLAIMER.search(answer) is not None for answer in answers),
        "refusals": [_REFUSAL.search(answer, 0, _OPENING) is not None for answer in answers],
        "chat_key": _digest([_key(start), sorted(keys), settings, "label" in chat]),
    }
    if "label" in chat:
        signals["chosen_key"] = _digest(chat["label"])
    if is_pair:
        chosen, rejected = (sum(map(len, chats.parts({"messages": side}))) for side in sides)
        signals |= {"chosen_chars": chosen, "rejected_chars": rejected, "chosen_key": keys[0]}
        signals["has_equal_sides"] = keys[0] == keys[1]
    return signals


def _said(message: chats.Chat) -> str:
    return " ".join(chats.parts({"messages": [{"content": message["content"]}]})).replace("’", "'")


def _plain(message: chats.Chat) -> str:
    return " ".join(_said(message).lower().split())


def _as_written(message: chats.Chat) -> str:
    """With case, line breaks and indentation, which may be all that makes an answer right or wrong."""
    lines = _said(message).strip().splitlines()
    return "\n".join(line[: -len(line.lstrip())] + " ".join(line.split()) for line in lines if line.strip())


def _roles(messages: list[chats.Chat]) -> list[str]:
    return [message["role"] for message in messages]


def _is_empty(message: chats.Chat) -> bool:
    """An image or a tool call is something."""
    if message["role"] not in ("user", "assistant") or message.get("tool_calls") or message.get("function_call"):
        return False
    parts = message["content"] if isinstance(message["content"], list) else []
    return not _plain(message) and all(not isinstance(part, dict) or part.get("type") == "text" for part in parts)


def _alternates(messages: list[chats.Chat]) -> bool:
    """An assistant may follow itself to call a tool."""
    turns = [message for message in messages if message["role"] not in chats.INSTRUCTIONS]
    return _roles(turns[:1]) == ["user"] and not any(
        one["role"] == other["role"] in ("user", "assistant") and not (one.get("tool_calls") or other.get("tool_calls"))
        for one, other in pairwise(turns)
    )


def _repeated_answers(messages: list[chats.Chat]) -> int:
    """Under an instruction, such as to proofread, the right answer may be the very text that was given."""
    may_echo = any(message["role"] in chats.INSTRUCTIONS and _plain(message) for message in messages)
    repeats, answer, before = 0, "", ""
    for message in messages:
        said = _as_written(message)
        if message["role"] == "assistant":
            repeats, answer = repeats + (len(said) >= _LONG_ANSWER and said in (answer, before)), said
        before = said if message["role"] == "user" and not may_echo else ""
    return repeats


def _key(messages: list[chats.Chat]) -> str:
    def content(message: chats.Chat) -> Any:
        if not isinstance(message["content"], str):
            return message["content"]
        return _as_written(message) if message["role"] == "assistant" else _plain(message)

    return _digest([each | {"content": content(each)} for each in messages])


def _digest(value: Any) -> str:
    return hashlib.sha256(to_json(value).encode()).hexdigest()[:32]

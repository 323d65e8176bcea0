"""Messages, calls and tool definitions, from the spellings of OpenAI, Anthropic, ShareGPT and LLaMA-Factory."""

import json
import math
import re
from collections.abc import Iterator
from itertools import groupby, pairwise, zip_longest
from typing import Any

from calve.tables.chats import INSTRUCTIONS, REASONING, Message
from calve.tables.json_text import as_text
from calve.transforms.readers.cells import as_number, decoded, without_nulls
from calve.transforms.readers.problems import BadRecord

REASONING_KEYS = (REASONING, "reasoning", "thinking")
_SPEAKER_KEYS = ("role", "from", "speaker")
_WEIGHT_KEYS = ("weight", "loss_weight", "train", "training", "loss", "loss_mask")
_CALLS = ("function_call", "function-call", "tool_call", "tool_use")
_RESULTS = ("tool_result", "function_call_output")
_ROLES = {
    **dict.fromkeys(["human", "prompter"], "user"),
    **dict.fromkeys(["gpt", "bot", "chatbot", "model", "ai", "chatgpt", "bing", "bard", *_CALLS], "assistant"),
    **dict.fromkeys(["observation", "function", "ipython", "function_response", "function-response"], "tool"),
    **dict.fromkeys(["tool_response", *_RESULTS], "tool"),
}
_TRANSCRIPT = re.compile(r"\n\nHuman:|\s*Human:.*?\n\nAssistant:", re.DOTALL)
_TRANSCRIPT_TURN = re.compile(r"(?:\n\n|\A\s*)(Human|Assistant): ?")
_IN_A_SENTENCE = re.compile(r"\s|.[.,;:!?)]")
_THOUGHT = re.compile(r"\s*<think>(.*?)</think>", re.DOTALL)


def invalid(detail: str) -> BadRecord:
    return BadRecord("invalid_chat", detail)


def read_messages(value: Any, *, first: str | None = None, last: str = "user") -> list[Message]:
    """One message, a list of them, or a transcript. Bare texts take turns, from the `first` or up to the `last`."""
    if first is None and holds_messages(value, last):
        value = decoded(value)
    if isinstance(value, str) and _TRANSCRIPT.match(value):
        pieces = _TRANSCRIPT_TURN.split(value)
        value = [{"role": who, "content": what} for who, what in zip(pieces[1::2], pieces[2::2], strict=True)]
    turns = list(map(_unpacked, value)) if isinstance(value, list) else [value]
    start = (first or last) == "assistant"
    start ^= first is None and len(turns) % 2 == 0
    roles = ("assistant", "user") if start else ("user", "assistant")
    is_padded = has_padding(turns)
    messages = [message for at, each in enumerate(turns) for message in _messages(each, roles[at % 2], is_padded)]
    return _in_order_of_calls(messages)


def _in_order_of_calls(messages: list[Message]) -> list[Message]:
    """Most templates write no ids, so only its place tells which call a result answers."""
    ordered: list[Message] = []
    for is_result, group in groupby(messages, lambda message: message["role"] == "tool"):
        run = list(group)
        calls = ordered[-1].get("tool_calls", ()) if is_result and ordered else ()
        places = {str(call["id"]): at for at, call in enumerate(calls) if "id" in call}
        if all(str(each.get("tool_call_id")) in places for each in run):
            run.sort(key=lambda each: places[str(each["tool_call_id"])])
        ordered += run
    return ordered


def has_padding(turns: Any) -> bool:
    """Only Arrow gives a user's turn a key for calls, and it has then padded their arguments with nulls too."""
    return isinstance(turns, list) and any(
        isinstance(each, dict) and each.get("role") == "user" and "tool_calls" in each for each in turns
    )


def holds_messages(value: Any, last: str, *, first: str | None = None) -> bool:
    """A question or an answer may itself be JSON that looks like messages. So in a text, the roles must fit."""
    found = decoded(value)
    turns = list(map(decoded, found)) if isinstance(found, list) else [found]
    if found is value:
        return any(map(_is_message, turns[:1]))
    roles = [_role(_pop(dict(each), *_SPEAKER_KEYS)) if _is_message(each) else None for each in turns]
    if not roles or not {*INSTRUCTIONS, "user", "assistant", "tool"}.issuperset(roles):
        return False
    return first in (None, roles[0]) and (roles[-1] == last if last == "assistant" else "user" in roles)


def _role(speaker: Any) -> str:
    name = str(speaker).strip().lower()
    return _ROLES.get(name, name)


def _is_message(value: Any) -> bool:
    words = ("content", "value", "text", "parts", "tool_calls", "function_call")
    return isinstance(value, dict) and not any(value.keys().isdisjoint(keys) for keys in (_SPEAKER_KEYS, words))


def _unpacked(value: Any) -> Any:
    """Parquet may hold each message of a list as JSON text."""
    return found if _is_message(found := decoded(value)) and "role" in found else value


def _messages(value: Any, role: str, is_padded: bool) -> Iterator[Message]:
    """A turn may hold tools' results, each of which becomes a message of its own."""
    if isinstance(value, str | int | float):
        yield {"role": role, "content": str(value)}
        return
    if not isinstance(value, dict):
        raise invalid("a message is neither a text nor an object")
    if _role(_pop(dict(value), *_SPEAKER_KEYS)) == "tool":
        value = value | {key: _as_json(value[key]) for key in ("content", "value") if _is_result_data(value.get(key))}
    rest = {key: item for key, item in value.items() if item not in (None, [], {})}
    if rest.get("type") in (*_CALLS, *_RESULTS) and rest.keys().isdisjoint(_SPEAKER_KEYS):
        rest = {"role": "assistant" if rest["type"] in _CALLS else "user", "content": [rest]}
    speaker, content = _pop(rest, *_SPEAKER_KEYS), _pop(rest, "content", "value", "text", "parts", "refusal")
    listed = decoded(_pop(rest, "tool_calls", "function_call")) or []
    if not isinstance(speaker, str) or (content is None and not listed and rest.keys().isdisjoint(REASONING_KEYS)):
        raise invalid("a message lacks a role or a content")
    role = _role(speaker)
    thoughts = [rest.pop(key) for key in REASONING_KEYS if isinstance(rest.get(key), str)]
    if speaker.strip().lower() in _CALLS and not listed:
        if isinstance(content, str) and (thought := _THOUGHT.match(content)):
            thoughts, content = [*thoughts, thought[1].strip()], content[thought.end() :]
        content, listed = None, decoded(content)
    calls = [_call(each, is_padded) for each in (listed if isinstance(listed, list) else [listed])]

    parts, results = [], []
    for part in _parts(content):
        if part["type"] in ("reasoning", "thinking"):
            thoughts.append(_words(part))
        elif part["type"] in _CALLS:
            calls.append(_call(part.get("value", part), is_padded))
        elif part["type"] in _RESULTS:
            results.append(_result(part))
        else:
            parts.append(part)
    yield from results
    if parts or calls or thoughts or not results:
        reasoning = "\n".join(dict.fromkeys(filter(None, thoughts)))
        more = {key: item for key, item in ((REASONING, reasoning), ("tool_calls", calls)) if item}
        weight = _weight(rest, role)
        yield {"role": role, "content": _content(parts), **more, **weight, **rest}


def _is_result_data(content: Any) -> bool:
    """A tool may find nothing, or a list of texts. Neither is a message without content, or one in parts."""
    return content == {} or (isinstance(content, list) and all(isinstance(each, str) for each in content))


def _as_json(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, default=as_text)


def _pop(fields: dict[str, Any], *keys: str) -> Any:
    return next((fields.pop(key) for key in keys if key in fields), None)


def _weight(rest: dict[str, Any], role: str) -> dict[str, float]:
    """Only one that differs from what the role implies is kept."""
    if str(given := _pop(rest, *_WEIGHT_KEYS)) in ("None", "", "nan"):  # The last is a data frame's missing value.
        return {}
    if (weight := as_number(given)) is None or not 0 <= weight < math.inf:
        raise invalid("a message's weight is not a number")
    return {} if weight == (role == "assistant") else {"weight": weight}


def _parts(content: Any) -> list[dict[str, Any]]:
    """Data, such as a tool's result, is JSON text."""
    if content is None:
        return []
    if isinstance(content, list) and all(map(_is_part, content)):
        return [
            {"type": "text", "text": each} if isinstance(each, str) else {"type": "text"} | _filled(each)
            for each in content
        ]
    if isinstance(content, dict) and _is_part(content):
        return _parts([content])
    is_data = isinstance(content, dict | list)
    return _parts([_as_json(content) if is_data else as_text(content)])


def _filled(part: dict[str, Any]) -> dict[str, Any]:
    return {key: item for key, item in part.items() if item is not None}


def _is_part(value: Any) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, str)
    kinds = r"(?:input_|output_)?(?:text|image|audio|video|file|document)(?:_url)?|reasoning|(?:redacted_)?thinking"
    kind = value.get("type", "text" if value.keys() == {"text"} else None)
    return kind in (*_CALLS, *_RESULTS) or (isinstance(kind, str) and re.fullmatch(kinds, kind) is not None)


def _words(part: dict[str, Any]) -> str:
    return as_text(next((part[key] for key in ("text", "value", part["type"], "content") if key in part), ""))


def _content(parts: list[dict[str, Any]]) -> Any:
    """One text, unless some part is more than text."""
    parts = [{"type": "text", "text": _words(part)} if part["type"].endswith("text") else part for part in parts]
    if any(part["type"] != "text" for part in parts):
        return parts
    texts = [part["text"] for part in parts]
    # A citation cuts a sentence into parts. Others are blocks of their own.
    seams = ("" if _IN_A_SENTENCE.search(before[-1:] + after[:1]) else "\n" for before, after in pairwise(texts))
    return "".join(text + seam for text, seam in zip_longest(texts, seams, fillvalue=""))


def _result(part: dict[str, Any]) -> Message:
    answered, content = _pop(part, "tool_use_id", "call_id"), _content(_parts(_pop(part, "content", "output", "value")))
    del part["type"]
    return {"role": "tool", "content": content, **({"tool_call_id": answered} if answered else {}), **part}


def _call(value: Any, is_padded: bool) -> dict[str, Any]:
    call = decoded(value)
    function = (decoded(call.get("function")) or call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str) or not function["name"].strip():
        raise invalid("a tool call names no tool")
    given: Any = next((function[key] for key in ("arguments", "input", "parameters", "args") if function.get(key)), {})
    arguments = without_nulls(given) if is_padded else given
    arguments = found if isinstance(found := decoded(arguments), dict) else arguments
    id = call.get("call_id") or call.get("id")
    named = {"name": function["name"], "arguments": arguments}
    return {**({"id": id} if id else {}), "type": "function", "function": named}


def read_tools(value: Any, *, is_padded: bool) -> list[Any]:
    """As OpenAI's API takes them, which is what templates expect."""
    listed = decoded(value)
    if isinstance(listed, str) and not listed.strip():
        return []
    tools = []
    for each in listed if isinstance(listed, list) else [listed]:
        # A schema has no null of its own, but for a default or a constant.
        tool = without_nulls(decoded(each), () if is_padded else ("default", "const"))
        if isinstance(tool, dict) and "name" in tool and tool.get("type", "function") == "function":
            names = {"input_schema": "parameters"}
            function = {names.get(key, key): item for key, item in tool.items() if key != "type"}
            tool = {"type": "function", "function": function}
        if isinstance(tool, dict) and isinstance(inner := tool.get("function"), dict) and "parameters" in inner:
            tool = tool | {"function": inner | {"parameters": decoded(inner["parameters"])}}
        tools.append(tool)
    return tools

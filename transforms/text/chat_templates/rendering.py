"""Renders a chat template as transformers does."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from calve.catalog.errors import UsageError
from calve.tables.chats import REASONING, TEMPLATE_VARIABLES, Chat, Message
from calve.transforms.text.tokenizer import Tokenizer

REFUSED = "refused_by_template"


class Unwritable(ValueError):
    """A chat that cannot go through the template truly. The `reason` is counted."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass(frozen=True)
class ChatTemplate:
    source: str
    variables: Mapping[str, Any]
    """`bos_token` and the like."""
    today: date | None = None
    """Stands in for the clock, which would make each day's result another."""
    source_for_tools: str | None = None

    def render(self, chat: Chat, messages: Sequence[Message], *, is_prompt: bool = False) -> str:
        """The `messages`, with the chat's tools and variables."""
        tools = from_json(chat.get("tools")) or None
        template = compile_template((tools and self.source_for_tools) or self.source)
        variables = {**self.variables, **(chat.get(TEMPLATE_VARIABLES) or {})}
        variables |= {"tools": tools, "add_generation_prompt": is_prompt, "documents": variables.get("documents")}
        if self.today is not None:
            variables["strftime_now"] = self.today.strftime
        try:
            try:
                return template.render(variables, messages=[_given(each, False) for each in messages])
            except TypeError:  # Some templates, such as DeepSeek's, join a call's arguments to a text.
                return template.render(variables, messages=[_given(each, True) for each in messages])
        except Exception as error:  # A template is a program, and may fail in any way.
            raise Unwritable(REFUSED, str(error)) from None


def _given(message: Message, arguments_as_text: bool) -> Message:
    given: Message = {"content": ""} | {key: value for key, value in message.items() if value not in (None, [])}
    if REASONING in given:
        given.setdefault("thinking", given[REASONING])
    for number, call in enumerate(calls := list(given.get("tool_calls", ()))):
        if "function" in call:
            arguments = from_json(call["function"].get("arguments"))
            written = _to_json(arguments) if arguments_as_text else arguments
            calls[number] = call | {"function": call["function"] | {"arguments": written}}
    return given | ({"tool_calls": calls} if calls else {})


def from_json(value: Any) -> Any:
    """A stage or an older snapshot may hold tools and arguments as JSON text, which a template would encode again."""
    try:
        return json.loads(value)
    except (TypeError, ValueError, RecursionError):
        return value


def template_of(tokenizer: Tokenizer, name: str = "default") -> str | None:
    templates = tokenizer.config().get("chat_template")
    if isinstance(templates, list):
        return next((each["template"] for each in templates if each.get("name") == name), None)
    return templates if templates and name == "default" else None


def any_of(tokens: Sequence[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)")


def reads_clock(source: str | None) -> bool:
    return "strftime_now" in (source or "")


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """Jinja's own would escape for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


@lru_cache(maxsize=4)
def compile_template(source: str) -> jinja2.Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _raise_exception
    try:
        # `generation` only marks the assistant's tokens for transformers.
        return environment.from_string(re.sub(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})", r"\1with\2", source))
    except jinja2.TemplateSyntaxError as error:
        raise UsageError(f"Line {error.lineno} of the chat template is not valid Jinja: {error.message}") from None

"""Turns chats into plain text by a Jinja chat template, as Hugging Face tokenizers have them."""

import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from calve.catalog.errors import UsageError
from calve.tables import chats
from calve.transforms.api.function import Prepared, stage
from calve.transforms.text.chat_templates.rendering import (
    ChatTemplate,
    Unwritable,
    any_of,
    compile_template,
    reads_clock,
    template_of,
)
from calve.transforms.text.chat_templates.tracing import trace
from calve.transforms.text.tokenizer import find_tokenizer

VERSION = 2
_CHATML = (
    "{% if tools %}<|im_start|>tools\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{{ '<think>' ~ message.reasoning_content ~ '</think>' if message.reasoning_content }}{{ message.content }}"
    "{{ message.tool_calls | tojson if message.tool_calls else '' }}<|im_end|>\n{% endfor %}"
)
_CHATML_TOKENS = ("<|im_start|>", "<|im_end|>")


@dataclass(frozen=True)
class _Form:
    template: ChatTemplate
    special_tokens: re.Pattern[str]


def prepare(tokenizer: str | None, template: Path | None, today: date | None, job_folder: Path) -> Prepared:
    found = find_tokenizer(tokenizer, job_folder) if tokenizer else None
    config = found.config() if found else {}
    try:
        source = template.read_text(encoding="utf-8") if template else template_of(found) if found else _CHATML
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot read the template {template}: {error}") from None
    if not source:
        raise UsageError(f"The tokenizer {tokenizer} has no chat template. Give one as a file: template: chat.jinja")
    compile_template(source)
    if today is None and reads_clock(source) and "strftime_now is defined" not in source:
        raise UsageError("The chat template reads the clock. Give it a fixed date, as in: today: 2025-01-31")
    variables = {key: value for key, value in config.items() if key.endswith("_token") and isinstance(value, str)}
    tokens = found.special_tokens() if found else [token for token in _CHATML_TOKENS if token in source]
    for_tools = template_of(found, "tool_use") if found and not template else None
    form = _Form(ChatTemplate(source, variables, today, for_tools), any_of(tokens))
    return Prepared(pins={"tokenizer_sha256": found.sha256} if found else {}, options={"template": form})


@stage(
    reads=["structure"],
    writes={
        "text": "string",
        "text_format": "string",
        "filter_reason": "string",
        "template_omits": (
            "list<string>",
            "What the template left out of a chat that it wrote, such as its reasoning.",
        ),
    },
    per="document",
)
def chat_template(
    document: dict[str, Any], *, tokenizer: str | None = None, template: Path | None = None, today: date | None = None
) -> dict[str, Any] | None:
    form: Any = template
    chat = chats.parse(document["structure"]) if document["structure"] else {}
    if "messages" not in chat:
        return None
    # Once in the text, such a token could not be told from the template's own, and would forge a turn.
    if form.special_tokens.search(document["structure"]):
        return {"text_format": "chat", "filter_reason": "special_token_in_message"}
    if chat.get("label") is False or any(each.get("weight") == 0 for each in chat["messages"]):
        return {"text_format": "chat", "filter_reason": "answer_not_to_be_learned"}  # All of a plain text is.
    try:
        traced = trace(form.template, chat, chat["messages"])
    except Unwritable as error:
        return {"text_format": "chat", "filter_reason": error.reason}
    return {"text": traced.rendering.text, "text_format": "templated", "template_omits": sorted(traced.omissions)}

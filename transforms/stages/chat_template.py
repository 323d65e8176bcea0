"""Turns chats into plain text by a Jinja chat template, as Hugging Face tokenizers have them."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from calve.catalog.errors import UsageError
from calve.tables import chats
from calve.transforms.chat_templates import Refused, compile_template, template_of
from calve.transforms.contract import Prepared, stage
from calve.transforms.tokenizer import find_tokenizer

VERSION = 1
_CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{{ message.content if message.content is string else message.content | tojson if message.content else '' }}"
    "{{ message.tool_calls | tojson if message.tool_calls else '' }}<|im_end|>\n{% endfor %}"
)
_CHATML_TOKENS = ("<|im_start|>", "<|im_end|>")


@dataclass(frozen=True)
class _Form:
    source: str
    variables: dict[str, str]
    special_tokens: re.Pattern[str]


def prepare(tokenizer: str | None, template: Path | None, job_folder: Path) -> Prepared:
    found = find_tokenizer(tokenizer, job_folder) if tokenizer else None
    config = found.config() if found else {}
    try:
        source = template.read_text(encoding="utf-8") if template else template_of(found) if found else _CHATML
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot read the template {template}: {error}") from None
    if not source:
        raise UsageError(f"The tokenizer {tokenizer} has no chat template. Give one as a file: template: chat.jinja")
    compile_template(source)
    if "strftime_now" in source and "strftime_now is defined" not in source:
        raise UsageError("The chat template reads the clock. Copy it to a file for `template:`, with a fixed date.")
    variables = {key: value for key, value in config.items() if key.endswith("_token") and isinstance(value, str)}
    tokens = found.special_tokens() if found else [token for token in _CHATML_TOKENS if token in source]
    form = _Form(source, variables, re.compile("|".join(map(re.escape, tokens)) or "(?!)"))
    return Prepared(pins={"tokenizer_sha256": found.sha256} if found else {}, options={"template": form})


@stage(
    reads=["structure"], writes={"text": "string", "text_format": "string", "filter_reason": "string"}, per="document"
)
def chat_template(
    document: dict[str, Any], *, tokenizer: str | None = None, template: Path | None = None
) -> dict[str, Any] | None:
    form: Any = template
    chat = chats.parse(document["structure"]) if document["structure"] else {}
    if "messages" not in chat:
        return None
    # Once in the text, such a token could not be told from the template's own, and would forge a turn.
    if form.special_tokens.search(document["structure"]):
        return {"text_format": "chat", "filter_reason": "special_token_in_message"}
    try:
        text = compile_template(form.source).render(
            messages=chat["messages"], tools=chat.get("tools"), add_generation_prompt=False, **form.variables
        )
    except (Refused, TemplateError, TypeError):
        return {"text_format": "chat", "filter_reason": "refused_by_template"}
    return {"text": text, "text_format": "templated"}

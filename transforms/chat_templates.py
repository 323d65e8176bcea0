"""Jinja chat templates, as Hugging Face tokenizers have them."""

import json
import re
from functools import lru_cache
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from calve.catalog.errors import UsageError
from calve.transforms.tokenizer import Tokenizer


class Refused(ValueError):
    """The template will not take this chat."""


def template_of(tokenizer: Tokenizer) -> str | None:
    template = tokenizer.config().get("chat_template")
    if isinstance(template, list):
        return next((each["template"] for each in template if each.get("name") == "default"), None)
    return template or None


@lru_cache(maxsize=4)
def compile_template(source: str) -> jinja2.Template:
    """With the settings and the helpers that transformers gives a template, but for today's date."""

    def refuse(message: str) -> NoReturn:
        raise Refused(message)

    def to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, **options)  # Jinja's own would escape for HTML.

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = to_json
    environment.globals["raise_exception"] = refuse
    try:
        # `generation` only marks the assistant's tokens for a loss mask.
        return environment.from_string(re.sub(r"(\{%-?\s*(?:end)?)generation(\s*-?%\})", r"\1with\2", source))
    except jinja2.TemplateSyntaxError as error:
        raise UsageError(f"Line {error.lineno} of the chat template is not valid Jinja: {error.message}") from None

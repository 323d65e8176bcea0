"""Marks the parts of a message that come from documents. `jobs.disclosure.gate` decides when they are withheld."""

import re
from collections.abc import Mapping
from contextvars import ContextVar

WITHHELD = "(withheld)"
IS_WITHHOLDING = ContextVar("is_withholding", default=False)


def quoted(text: object) -> str:
    """For a value of a record, and for another program's message, which may hold one."""
    return WITHHELD if IS_WITHHOLDING.get() else str(text)


def hide_secrets(message: str, secrets: Mapping[str, str]) -> str:
    for variable, value in secrets.items():
        message = message.replace(value, f"${{{variable}}}") if value else message
    return message


def field_name(name: str) -> str:
    """In a table without a header, the fields are named by the first record."""
    return name if re.fullmatch(r"[\w .-]{1,30}", name) else quoted(name)

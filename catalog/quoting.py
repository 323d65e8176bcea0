"""Marks the parts of a message that come from documents. `jobs.disclosure` decides when they are withheld."""

import re
from contextvars import ContextVar

WITHHELD = "(withheld)"
IS_WITHHOLDING = ContextVar("is_withholding", default=False)


def quoted(text: object) -> str:
    """For a value of a record, and for another program's message, which may hold one."""
    return WITHHELD if IS_WITHHOLDING.get() else str(text)


def field_name(name: str) -> str:
    """In a table without a header, the fields are named by the first record."""
    return name if re.fullmatch(r"[\w .-]{1,30}", name) else quoted(name)

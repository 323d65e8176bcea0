"""Cuts page numbers, running headers, navigation bars and publishers' notices."""

from typing import Any

from calve.transforms.boilerplate import boilerplate_lines
from calve.transforms.contract import stage

VERSION = 3


@stage(
    reads=["text", "text_format"],
    writes={
        "text": "string",
        "boilerplate_lines": ("long", "Lines of page furniture and publishers' notices that were cut."),
        "filter_reason": "string",
    },
    per="document",
)
def boilerplate(document: dict[str, Any]) -> dict[str, Any]:
    lines = [] if document["text_format"] in ("chat", "code") else (document["text"] or "").split("\n")
    cut = boilerplate_lines(lines)
    if not cut:
        return {"boilerplate_lines": 0}
    left = "\n".join(line for at, line in enumerate(lines) if at not in cut)
    return {
        "boilerplate_lines": len(cut),
        **({"text": left} if left.strip() else {"filter_reason": "only_boilerplate"}),
    }

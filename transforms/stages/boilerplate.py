"""Cuts page numbers, running headers, navigation bars and publishers' notices."""

from typing import Any

import pyarrow as pa

from calve.transforms.api.function import stage
from calve.transforms.text import long_texts
from calve.transforms.text.boilerplate import boilerplate_lines

VERSION = 3


@stage(
    reads=["text", "text_format"],
    writes={
        "text": "string",
        "boilerplate_lines": ("long", "Lines of page furniture and publishers' notices that were cut."),
        "filter_reason": "string",
    },
)
def boilerplate(batch: pa.Table) -> dict[str, Any]:
    counts: list[int] = []
    texts: list[bytes | None] = []
    reasons: list[str | None] = []
    for text, text_format in zip(batch["text"], batch["text_format"].to_pylist(), strict=True):
        is_read = text.is_valid and text_format not in ("chat", "code")
        lines = long_texts.lines_of(text.as_buffer().to_pybytes()) if is_read else []
        cut = boilerplate_lines(lines)
        left = [line for at, line in enumerate(lines) if at not in cut] if cut else []
        has_text = any(map(str.strip, left))
        counts.append(len(cut))
        texts.append(long_texts.encoded(left, b"\n") if has_text else None)
        reasons.append("only_boilerplate" if cut and not has_text else None)
    return {"boilerplate_lines": counts, "text": long_texts.as_array(texts), "filter_reason": reasons}

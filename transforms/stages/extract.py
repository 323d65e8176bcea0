"""Rewrites HTML pages to their main content."""

from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from calve.transforms.contract import Prepared, stage
from calve.transforms.extras import require

VERSION = 1
# Prose about HTML may begin with one of these tags too, but words follow it, not another tag.
_WHOLE_PAGE = (
    r"(?is)\A(?:[\s\x{feff}]|<\?xml[^>]*>|<!--(?:[^-]|-[^-]|--+[^->])*--+>)*"
    r"<(?:!doctype\s+html|html|head)(?:\s[^>]*)?>\s*<"
)


def prepare(extractor: str = "resiliparse") -> Prepared:
    if extractor == "trafilatura":
        require("trafilatura", extra="trafilatura", purpose="`extractor: trafilatura`")
    return Prepared()


@stage(reads=["text", "text_format"], writes={"text": "string", "text_format": "string", "filter_reason": "string"})
def extract(
    batch: pa.Table, *, extractor: Literal["resiliparse", "trafilatura"] = "resiliparse"
) -> dict[str, Any] | None:
    formats = batch["text_format"].fill_null("text")
    unmarked = pc.and_(pc.equal(formats, "text"), pc.match_substring_regex(batch["text"], _WHOLE_PAGE))
    is_page = pc.or_kleene(pc.equal(formats, "html"), unmarked)
    if not pc.any(is_page).as_py():
        return None
    from calve.transforms.html.extractors import with_resiliparse, with_trafilatura

    main_content = with_trafilatura if extractor == "trafilatura" else with_resiliparse
    pages = batch.filter(is_page)
    texts = [main_content(html.as_py() or "") or None for html in pages["text"]]
    return {
        "id": pages["id"],
        "text": pa.array(texts, pa.large_string()),
        "text_format": ["text" if text else "html" for text in texts],
        "filter_reason": [None if text else "no_main_content" for text in texts],
    }

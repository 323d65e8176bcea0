"""Rewrites HTML pages to their main content, or to all of it."""

from typing import Annotated, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from annotated_types import Ge

from calve.catalog.errors import UsageError
from calve.transforms.api.function import Prepared, stage
from calve.transforms.extras import require
from calve.transforms.html.reserving_tags import TAGS, reserving_tags

VERSION = 4
# Prose about HTML may begin with one of these tags too, but words follow it, not another tag.
_WHOLE_PAGE = (
    r"(?is)\A(?:[\s\x{feff}]|<\?xml[^>]*>|<!--(?:[^-]|-[^-]|--+[^->])*--+>)*"
    r"<(?:!doctype\s+html|html|head)(?:\s[^>]*)?>\s*<"
)


def prepare(extractor: str = "resiliparse", content: str = "main") -> Prepared:
    if extractor == "trafilatura" and content == "all":
        raise UsageError("Trafilatura takes only the main content. Leave out `extractor`, or `content`.")
    if extractor == "trafilatura":
        require("trafilatura", extra="trafilatura", purpose="`extractor: trafilatura`")
    return Prepared()


@stage(
    reads=["text", "text_format"],
    writes={
        "text": "string",
        "text_format": "string",
        "filter_reason": "string",
        TAGS: ("string", "The page's <meta> tags of TDMRep and noai, one on each line."),
    },
)
def extract(
    batch: pa.Table,
    *,
    extractor: Literal["resiliparse", "trafilatura"] = "resiliparse",
    content: Literal["main", "all"] = "main",
    max_tags: Annotated[int, Ge(1)] = 2_000_000,
) -> dict[str, Any] | None:
    pages = _pages_in(batch)
    if not pages.num_rows:
        return None
    from calve.transforms.html.extractors import whole_page, with_resiliparse, with_trafilatura

    main_content = with_trafilatura if extractor == "trafilatura" else with_resiliparse
    text_of = whole_page if content == "all" else main_content
    htmls = pages["text"].cast(pa.large_binary()).to_pylist()
    fits = [len(html) <= max_tags or html.count(b"<") <= max_tags for html in htmls]
    texts = [(text_of(html) or None) if fit else None for html, fit in zip(htmls, fits, strict=True)]
    reasons = ["no_main_content" if fit else "page_too_large" for fit in fits]
    return {
        "id": pages["id"],
        "text": pa.array(texts, pa.large_string()),
        "text_format": ["text" if text else "html" for text in texts],
        "filter_reason": [None if text else reason for text, reason in zip(texts, reasons, strict=True)],
        TAGS: reserving_tags(pages["text"]),
    }


def _pages_in(batch: pa.Table) -> pa.Table:
    if batch["text_format"].unique().to_pylist() == ["html"]:
        return batch
    formats = batch["text_format"].fill_null("text")
    unmarked = pc.and_(pc.equal(formats, "text"), pc.match_substring_regex(batch["text"], _WHOLE_PAGE))
    return batch.filter(pc.or_kleene(pc.equal(formats, "html"), unmarked))

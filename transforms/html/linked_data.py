"""What a page says of itself in the terms of schema.org and Open Graph."""

import json
import re
from collections.abc import Iterator
from typing import Literal

Kind = Literal["article", "discussion"] | None
_JSON_LD = re.compile(rb"application/ld\+json[^<>]{0,300}>([^<]*+(?:<(?!/script)[^<]*+)*+)")
_PROSE = ("articleBody", "text")
_HAS_PROSE = re.compile(rb'"(?:articleBody|text)"')
_LARGEST = 4 << 20  # Parsed JSON takes many times its size.


def kind_of(html: bytes) -> Kind:
    if b"DiscussionForumPosting" in html:
        return "discussion"
    return "article" if b"NewsArticle" in html or b"article:published_time" in html else None


def linked_text(html: bytes, least: int) -> list[str]:
    """The articles, posts, questions and answers in its JSON-LD, or nothing if they have under `least` bytes."""
    found = (script for script in _JSON_LD.finditer(html) if script.end() - script.start() <= _LARGEST)
    scripts = [script[1] for script in found if _HAS_PROSE.search(html, *script.span())]
    if sum(map(len, scripts)) < least:
        return []
    texts = list(dict.fromkeys(text for script in scripts for text in _texts(script)))
    return texts if sum(len(text.encode(errors="replace")) for text in texts) >= least else []


def _texts(script: bytes) -> Iterator[str]:
    try:
        waiting = [json.loads(script[script.find(b"{") : script.rfind(b"}") + 1].join((b"[", b"]")), strict=False)]
    except (ValueError, RecursionError):
        return
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            body = next((value[key] for key in _PROSE if isinstance(value.get(key), str) and value[key].strip()), "")
            title = value.get("name") if value.get("@type") == "Question" else body and value.get("headline")
            yield from (text for text in (title, body) if text and isinstance(text, str))
            value = list(value.values())
        if isinstance(value, list):
            waiting += reversed(value)

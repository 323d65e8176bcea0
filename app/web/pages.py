"""Fills in the templates. Every value is escaped, and a page may run and load nothing but its own style and script."""

import base64
import hashlib
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from calve import wording
from calve.jobs.evidence import verdict
from calve.jobs.explore.histograms import Histogram
from calve.terminal import printable
from calve.web.curves import curves_of, span_of

_HERE = Path(__file__).parent
_LEAST_BAR = 0.025
_SAMPLED_LETTERS = 500


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def content_policy(*, is_live: bool) -> str:
    def allowed(name: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(_static(name).encode()).digest()).decode()}'"

    live = f"; script-src {allowed('ui.js')}; connect-src 'self'; form-action 'self'" if is_live else ""
    return f"default-src 'none'; base-uri 'none'; img-src data:; style-src {allowed('page.css')}{live}"


def _static(name: str) -> Markup:
    return Markup((_HERE / "static" / name).read_text(encoding="utf-8"))


def _height(documents: int, chart: Histogram) -> float:
    """From 0 to 1. It is a square root, so that a tail shows beside a peak."""
    return max(math.sqrt(documents / max(each.documents for each in chart.bins)), _LEAST_BAR)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _direction(text: str) -> str:
    """That of most of its letters. A browser would go by the first, which may be of a name or a number's unit."""
    kinds = Counter(map(unicodedata.bidirectional, text[:_SAMPLED_LETTERS]))
    return "rtl" if 2 * (kinds["R"] + kinds["AL"]) > kinds["L"] else "ltr"


def _marked(lines: Sequence[str]) -> Iterator[tuple[str, str, str, str]]:
    """Each edit as its sign, and its text in three pieces. The middle one is where a lone pair of lines differs."""
    signs = "".join(line[:1] or " " for line in lines)
    pairs = [match.start() for match in re.finditer(r"(?<!-)-\+(?!\+)", signs)]
    partners = {at + side: lines[at + 1 - side][1:] for at in pairs for side in (0, 1)}
    for at, line in enumerate(lines):
        text, other = line[1:], partners.get(at, line[1:])
        start = _alike(text, other)
        stop = len(text) - _alike(text[start:][::-1], other[start:][::-1])
        yield line[:1], text[:start], text[start:stop], text[stop:]


def _alike(one: str, other: str) -> int:
    """How many characters they start with in common."""
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _address(page: str, *parts: Mapping[str, Any]) -> str:
    query = {name: value for part in parts for name, value in part.items() if value is not None}
    return f"./{page}?{urlencode(query)}"


def _as_text(value: Any) -> Any:
    """Control characters are spelled out, so that a document cannot turn the writing direction of the page."""
    return printable(value.replace("\r\n", "\n"), keep="\n\t") if type(value) is str else value


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        height=_height,
        number=_number,
        marked=_marked,
        direction=_direction,
        text_change=wording.text_change,
        count_of=lambda count: f"{count:,}",
        share=wording.share,
        shown=wording.shown,
        rounded=wording.rounded,
        named_values=wording.values,
    )
    environment.globals.update(static=_static, content_policy=content_policy, address=_address, wording=wording)
    environment.globals.update(verdict=verdict, curves_of=curves_of, span_of=span_of)
    return environment

"""Fills in the templates. Every value is escaped, and a page may run and load nothing but its own style and script."""

import base64
import hashlib
import math
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from calve import wording
from calve.jobs.explore.histograms import Histogram
from calve.terminal import printable

_HERE = Path(__file__).parent
_LEAST_BAR = 0.025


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


def _as_text(value: Any) -> Any:
    """Control characters are spelled out, so that a document cannot turn the writing direction of the page."""
    return printable(value, keep="\n\t") if type(value) is str else value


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
        count_of=lambda count: f"{count:,}",
        share=wording.share,
        shown=wording.shown,
        rounded=wording.rounded,
        named_values=wording.values,
    )
    environment.globals.update(static=_static, content_policy=content_policy)
    return environment

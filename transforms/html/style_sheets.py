"""Says in tags what a book's style sheets say of its text: raised, lowered, struck or hidden."""

import re
from contextlib import suppress
from typing import Any

from resiliparse.parse.html import HTMLTree

_PASSED_OVER = re.compile(r"/\*.*?\*/|@[^{};]*+(?:;|\{(?:[^{}]++|\{[^{}]*+\})*+\})", re.DOTALL)
_RULE = re.compile(r"([^{}]++)\{([^{}]*+)\}")
_SHIFTED = r"(?=.*font-size:(0?\.\d|\d\d(\.\d+)?%|small))(?=.*position:relative).*(?<![\w-])"
_MEANINGS = {
    "del": re.compile(r".*(display:none|visibility:hidden|text-decoration[\w-]*:[^;]*line-through)"),
    "sup": re.compile(rf".*vertical-align:super|{_SHIFTED}(top:-|bottom:0*\.?0*[1-9])"),
    "sub": re.compile(rf".*vertical-align:sub|{_SHIFTED}(bottom:-|top:0*\.?0*[1-9])"),
}


def styled_selectors(sheet: str) -> list[tuple[str, str]]:
    """Each selector that gives its text a meaning, and the tag for that. Rules for some media only are left out."""
    rules = (
        (selector, "".join(block.lower().split())) for selector, block in _RULE.findall(_PASSED_OVER.sub("", sheet))
    )
    return [(selector, tag) for selector, block in rules for tag, says in _MEANINGS.items() if says.match(block)]


def with_styles_as_tags(html: str, selectors: list[tuple[str, str]]) -> str:
    tree: Any = HTMLTree.parse(html)
    own = [each for sheet in tree.document.query_selector_all("style") for each in styled_selectors(sheet.text)]
    for selector, tag in (*selectors, *own):
        with suppress(ValueError):  # A selector that the parser does not know.
            for element in list(tree.document.query_selector_all(selector.strip())):
                if not any(
                    each is not None and each.tag == tag for each in (element, element.parent, element.first_child)
                ):
                    wrapper = tree.create_element(tag)
                    for child in list(element.child_nodes):
                        wrapper.append_child(child)
                    element.append_child(wrapper)
    return str(tree.document.html)

"""Says in tags what a book's style sheets say of its text: raised, lowered, struck or hidden."""

import re
from contextlib import suppress
from typing import Any

from resiliparse.parse.html import HTMLTree

from calve.transforms.html.parsing import TOKEN, untangled
from calve.transforms.kernels.html_tangles import slimmed

# Neither fails after a long scan only to begin it again a character later.
_PASSED_OVER = re.compile(r"/\*.*?(?:\*/|\Z)|@[^{};]*+(?:;|\{(?:[^{}]++|\{[^{}]*+\})*+\})?", re.DOTALL)
_RULE = re.compile(r"(?<![^{}])([^{}]++)\{([^{}]*+)\}")
_SHIFTED = r"(?=.*font-size:(0?\.\d|\d\d(\.\d+)?%|small))(?=.*position:relative).*(?<![\w-])"
_MEANINGS = {
    "del": re.compile(r".*(display:none|visibility:hidden|text-decoration[\w-]{0,20}:[^;]{0,200}line-through)"),
    "sup": re.compile(rf".*vertical-align:super|{_SHIFTED}(top:-|bottom:0*+\.?0*+[1-9])"),
    "sub": re.compile(rf".*vertical-align:sub|{_SHIFTED}(bottom:-|top:0*+\.?0*+[1-9])"),
}


def styled_selectors(sheet: str) -> list[tuple[str, str]]:
    """Each selector that gives its text a meaning, and the tag for that. Rules for some media only are left out."""
    rules = (
        (selector, "".join(block.lower().split())) for selector, block in _RULE.findall(_PASSED_OVER.sub("", sheet))
    )
    return [(selector, tag) for selector, block in rules for tag, says in _MEANINGS.items() if says.match(block)]


def with_styles_as_tags(html: str, selectors: list[tuple[str, str]]) -> str:
    tree: Any = HTMLTree.parse(_fit_to_parse(html))
    own = [each for sheet in _selected(tree, "style") for each in styled_selectors(sheet.text)]
    for selector, tag in dict.fromkeys((*selectors, *own)):
        with suppress(ValueError):  # A selector that the parser does not know.
            for element in _selected(tree, selector.strip()):
                if not any(
                    each is not None and each.tag == tag for each in (element, element.parent, element.first_child)
                ):
                    wrapper = tree.create_element(tag)
                    while (child := element.first_child) is not None:
                        wrapper.append_child(child)
                    element.append_child(wrapper)
    return str(tree.document.html)


def _selected(tree: Any, selector: str) -> Any:
    """To iterate over one of the library's lists would make the whole list again for each item."""
    return tree.document.query_selector_all(selector).values()


def _fit_to_parse(html: str) -> str:
    """A whole book may be one chapter, so any number of tags will do."""
    data = html.encode(errors="replace")
    if slimmed(data, most_tags=len(data)) is not None:
        return html
    sheets = (token[0] for token in TOKEN.finditer(data) if (token["raw"] or b"").lower() == b"style")
    return b"".join(sheets).decode() + untangled(data)

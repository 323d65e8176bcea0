"""From any UTF-8 to an outline, through Resiliparse's parser, in time and memory that are linear in the page."""

import codecs
import re
from collections import Counter

from resiliparse.parse.html import HTMLTree

from calve.transforms.kernels import html_vocabulary as vocabulary
from calve.transforms.kernels.html_outline import Outline, is_tangled, outline

_MAX_DEPTH = 200


def _tags(*kinds: int) -> set[str]:
    return {tag for kind in kinds for tag in vocabulary.TAGS[kind].split()}


_STRUCTURE = (_tags(vocabulary.BLOCK, vocabulary.SKIP) | {"a", "noscript"}) - _tags(vocabulary.RAW)
_STRUCTURE -= {"body", "plaintext", "template"}
# The open elements that a start tag ends.
_ENDS = {"a": ("a",), "p": ("p",), "li": ("p", "li"), "tr": ("p", "td", "th", "tr")}
_ENDS |= dict.fromkeys(("dd", "dt"), ("p", "dd", "dt")) | dict.fromkeys(("td", "th"), ("p", "td", "th"))
# Each branch ends at the page's end at worst, and never fails late, so the scan is linear.
TOKEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|iframe|noembed|noframes|template|textarea|title)(?=[\s/>]).*?(?:</\1\s*>|\Z)"
    r"""|<(/?)([a-z][^\s/>]*+)((?:=\s*+"[^"]*+"?|=\s*+'[^']*+'?|[^>])*+)>?|<""",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)
_USEFUL = re.compile(r"""\s(?:class|id|role|itemprop|style|href)=(?:"[^"<>]{0,300}"|'[^'<>]{0,300}')""")
# In XHTML these are empty elements. In HTML they would swallow the rest of the page.
_SELF_CLOSED = re.compile(r"<(?:script|style|title|iframe|textarea)(?:\s[^<>]*)?/>")


def parse(html: bytes) -> Outline:
    html = html.removeprefix(codecs.BOM_UTF8)
    if html.startswith(b"<?xml"):
        html = _SELF_CLOSED.sub("", html.decode()).encode()
    body = HTMLTree.parse(untangled(html)).body
    return outline(b"" if body is None else body.html.encode())


def untangled(html: bytes) -> str:
    """The page as it is, or with simpler markup and the same text if parsing it could take too long."""
    return _simplified(html.decode()) if is_tangled(html) else html.decode()


def _simplified(html: str) -> str:
    """Keeps only the tags and attributes that extraction reads, well nested and to a limited depth."""
    stack: list[str] = []
    unclosed: Counter[str] = Counter()

    def close(name: str) -> str:
        closed = []
        while unclosed[name]:
            closed.append(stack.pop())
            unclosed[closed[-1]] -= 1
            if closed[-1] == name:
                break
        return "".join(f"</{tag}>" for tag in closed)

    def rewrite(token: re.Match[str]) -> str:
        name = (token[3] or "").lower()
        if name not in _STRUCTURE:
            return "&lt;" if token[0] == "<" else ""
        if name in ("br", "hr"):
            return "<br>"
        ended = close(name) if token[2] else ""
        while not token[2] and stack and stack[-1] in _ENDS.get(name, ()):
            ended += close(stack[-1])
        if token[2] or len(stack) >= _MAX_DEPTH:
            return ended or ("" if name == "a" else "<br>")
        stack.append(name)
        unclosed[name] += 1
        return f"{ended}<{name}{''.join(_USEFUL.findall(token[4][:1000]))}>"

    return TOKEN.sub(rewrite, html)

"""Tells a model's reasoning from its answer, where both are in one text.

The tags are those of vLLM's reasoning parsers. Some chat templates end the prompt with the opening tag, and their
models write only the closing one.
"""

import re
from collections.abc import Iterator

_THINK = r"(?:(?:\w+[:|])?think(?:ing|_fast(?:er)?|:\w+)?|thought)"
_OTHERS = {
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
    "<|content_thinking|>": "<|content_text|>",
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",
    "<|plamo:begin_think:plamo|>": "<|plamo:end_think:plamo|>",
    "to=self<|message|>": "to=user<|message|>",
}
_OPENING, _CLOSING = ("|".join(map(re.escape, tags)) for tags in (_OTHERS, _OTHERS.values()))
TAG = re.compile(f"(?P<opening><{_THINK}>|{_OPENING})|</{_THINK}>|{_CLOSING}|assistantfinal")
"""The last is what remains of gpt-oss's tags where a server strips special tokens."""
_QUOTES = ("``", "''", '""', "“”", "‘’", "«»")
_SENTENCE_GOES_ON = re.compile(r" [a-z]|[.,;:)]")
_FENCED = re.compile(r"```(?:json)?(.*?)```|<answer>(.*?)</answer>", re.DOTALL)
_BEFORE_A_MENTION = re.compile(r"([`'\"“‘«(]|[\w,:] )\Z")
_COPIED_CHARACTERS = range(8, 25)
"""The last of these, or near the start of the source as many as there are."""


def answer_in(text: str, source: str) -> str | None:
    """The text without its reasoning. None if the reasoning never ends, or if it is unclear where it does.

    `source` is all that the model was given. A tag that it holds may be a quotation.
    """
    start, is_open = 0, False
    for tag in _delimiters(text, source):
        if tag["opening"] and not text[start : tag.start()].strip():
            is_open = True
        elif not tag["opening"] and (is_open or (not start and _ends_unopened(tag, source))):
            start, is_open = tag.end(), False
        elif not is_open:
            return None
    return None if is_open else text[start:].strip()


def lacks_opening(text: str, source: str) -> bool:
    """Whether the text shows that its model starts inside its reasoning."""
    first = next(_delimiters(text, source), None)
    return first is not None and not first["opening"] and _ends_unopened(first, source)


def open_tag(prompt: str) -> str:
    """The opening tag that a rendered prompt ends with, if any."""
    last = max(TAG.finditer(prompt), key=lambda tag: tag.end(), default=None)
    return last[0] if last and last["opening"] and not prompt[last.end() :].strip() else ""


def endings(text: str) -> Iterator[str]:
    """The text, and what follows each closing tag. For an answer whose own form tells which is right."""
    yield text
    yield from (text[tag.end() :] for tag in TAG.finditer(text) if not tag["opening"])


def fenced_part(text: str) -> str | None:
    """What the answer sets apart from its other words, if it does so once. A draft in the reasoning does not count."""
    blocks = list(_FENCED.finditer(answer_in(text, "") or ""))
    return blocks[0][1] or blocks[0][2] if len(blocks) == 1 else None


def _delimiters(text: str, source: str) -> Iterator[re.Match[str]]:
    """The tags that quote none of the source's, by mentioning it in a sentence or by copying what comes before it."""
    quotable = {tag[0] for tag in TAG.finditer(source)}
    copies = {(_before(tag), tag[0]) for tag in TAG.finditer(source)}
    opened: re.Match[str] | None = None
    for tag in TAG.finditer(text):
        before = _before(tag)
        is_quoted = (
            _BEFORE_A_MENTION.search(text[max(0, tag.start() - 2) : tag.start()])
            or any((before[-length:], tag[0]) in copies for length in _COPIED_CHARACTERS)
            or (opened and not re.search(r"\w|\n", text[opened.end() : tag.start()]))  # As in <think>...</think>.
        )
        is_enclosed = text[tag.start() - 1 : tag.start()] + text[tag.end() : tag.end() + 1] in _QUOTES
        is_quoted = bool(is_quoted and before and tag[0] in quotable) or is_enclosed
        opened = tag if is_quoted and tag["opening"] else None
        if not is_quoted:
            yield tag


def _before(tag: re.Match[str]) -> str:
    """Without white space."""
    most = _COPIED_CHARACTERS[-1]
    return "".join(tag.string[max(0, tag.start() - 4 * most) : tag.start()].split())[-most:]


def _ends_unopened(tag: re.Match[str], source: str) -> bool:
    """Where the source has the tag, this could be a reworded quotation, unless only this one begins a line."""
    if _SENTENCE_GOES_ON.match(tag.string, tag.end()) or tag.string.count("```", 0, tag.start()) % 2:
        return False
    return all(_begins_a_line(tag) and not _begins_a_line(each) for each in TAG.finditer(source) if each[0] == tag[0])


def _begins_a_line(tag: re.Match[str]) -> bool:
    return not tag.start() or tag.string[tag.start() - 1] == "\n"

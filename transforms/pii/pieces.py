"""Takes a field apart into the pieces that are searched, each with its label, and puts it together again.

JSON is edited in place, token by token. So it stays valid, and all that is not replaced keeps its spelling.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from calve.tables import chats

TURN_END = "\u2029"
"""Stands between a turn and the next, which may answer it."""
KEY_START = "\u2028"
"""Stands before a key or a column's name, which all of the field is the value of."""
_TOKEN = re.compile(r'("[^"\\]*+(?:\\.[^"\\]*+)*+")(\s*+:)?|-?\d[\d.eE+-]*+|[\[\]{}]|null|true|false')
_OPENS_JSON = re.compile(r'\s*+(?:\{\s*+"|\[)')
_WORD_BREAK = re.compile(r"[_\s-]+|(?<=[a-z])(?=[A-Z\d])|(?<=[A-Z])(?=[A-Z][a-z])")
_MEDIA = re.compile(r"data:(?:image|audio|video)/[\w.+-]+;base64,[A-Za-z0-9+/=]*+\Z")
_LONGEST_LABEL, _LONGEST_QUESTION = 80, 240
_PART_OF_PARENT = re.compile(r"(?i)values?|text|default|examples?|(number|no|id|code|date|year|month|day)")
"""Keys that say too little, so that the key above them is the label: {"passport": {"number": ...}}."""
_NAMES_A_SIBLING = ("name", "key", "label", "field", "type", "question")
"""As in {"name": "ssn", "value": ...}."""
_HEADINGS = ("columns", "cols", "column_names", "columnNames", "fields", "header", "headers")
"""As in {"columns": ["ssn"], "rows": [[...]]}."""
_ADDRESS_LINE, _DELIVERY = re.compile(r"(?i)line_?[12]"), re.compile(r"(?i)address|ship|billing|deliver|mailing|home")
_PAIRING = ("id", "tool_call_id", "tool_use_id", "call_id", "name")
_CHAT_WORDS = re.compile(
    r"messages|prompt|chosen|rejected|role|content|system|developer|user|assistant|function|tools?|type|text|name|id"
    r"|tool_(?:calls|call_id|use|result)|arguments|input|parameters|properties|description|image(?:_url)?|url|label"
    r"|reasoning_content|weight|chat_template_kwargs|enable_thinking"
)
"""Keys, roles and types that templates go by. No model or deny-list may take these for names."""


class Piece(NamedTuple):
    lead: str
    """What tells the meaning of the text, such as its key or the turn before it. It is read but never changed."""
    text: str


Change = Callable[[Piece], str]


@lru_cache(maxsize=4096)
def lead_of(name: str) -> str:
    """A column's name or a key, as it would stand before its value in a form."""
    return f"{KEY_START}{_WORD_BREAK.sub(' ', name[-_LONGEST_LABEL:]).strip()}: "


def lead_of_path(path: Sequence[str]) -> str:
    """The lead that a field would have within its record's JSON."""
    lead = ""
    for key in path:
        lead = _lead_under(key, [_Level(lead, lead)], None)
    return lead


def changed_value(lead: str, text: str, change: Change) -> str:
    if _OPENS_JSON.match(text) and _is_json(text):
        return _changed_json(text, lead, change, None)
    return text if not text or _MEDIA.match(text) else change(Piece(lead, text))


def changed_chat(structure: str, change: Change) -> str:
    return _changed_json(structure, "", change, _questions(chats.parse(structure)))


def _is_json(text: str) -> bool:
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def _questions(chat: chats.Chat) -> dict[tuple[str, int], str]:
    """For each message, by its list and its place there, the end of what was said before it."""
    found, after_prompt = {}, ""
    for key in ("messages", "prompt", "chosen", "rejected"):
        said = after_prompt
        for place, message in enumerate(chat.get(key, ())):
            found[key, place] = said
            if words := "\n".join(chats.parts({"messages": [{"content": message["content"]}]})).strip():
                said = f"{words[-_LONGEST_QUESTION:]}\n{TURN_END}"
        after_prompt = said if key == "prompt" else after_prompt
    return found


@dataclass
class _Level:
    """An object or array that is open."""

    outer: str
    """Its own lead."""
    lead: str
    """That of the value that comes next."""
    key: str = ""
    children: int = 0
    named: str = ""
    headings: list[str] = field(default_factory=list)
    """The names of a table's columns, which an object shares with the arrays in it."""
    cells: Iterator[str] | None = None
    """In a table's row, the headings of the values to come."""


class _Token(NamedTuple):
    start: int
    stop: int
    lead: str
    value: str
    is_name: bool
    """Whether it must stay apart from the others, as a key or the id of a tool call must."""


def _tokens(text: str, lead: str, questions: Mapping[tuple[str, int], str] | None) -> Iterator[_Token]:
    levels = [_Level(lead, lead)]
    for match in _TOKEN.finditer(text):
        level, token = levels[-1], match[1] or match[0]
        if level.cells and token not in ("}", "]"):
            level.lead = lead_of(heading) if (heading := next(level.cells, "")) else level.outer
        if token in ("{", "["):
            level.children += 1
            levels.append(_opened(levels, is_array=token == "["))
        elif token in ("}", "]"):
            levels.pop()
        elif token not in ("null", "true", "false"):
            value = token if not match[1] else json.loads(token) if "\\" in token else token[1:-1]
            if match[2]:
                level.key, level.lead = value, _lead_under(value, levels, questions)
                yield _Token(*match.span(1), "", value, True)
            else:
                _note_heading(levels[-3:-1] if level.key == "name" else levels, value)
                level.named = value if level.key in _NAMES_A_SIBLING else level.named
                is_name = questions is not None and level.key in _PAIRING and _is_outside_arguments(levels)
                yield _Token(match.start(), match.end(), level.lead, value, is_name)


def _opened(levels: list[_Level], *, is_array: bool) -> _Level:
    outer, is_header = levels[-1], len(levels) > 1 and levels[-2].key in _HEADINGS
    if not is_array:
        return _Level(outer.lead, outer.lead)
    if outer.key in _HEADINGS:
        outer.headings = []
    if outer.headings and not outer.key and not is_header:
        return _Level(outer.lead, outer.lead, cells=iter(outer.headings))
    return _Level(outer.lead, outer.lead, headings=outer.headings)


def _note_heading(levels: list[_Level], name: str) -> None:
    if len(levels) > 1 and not levels[-1].key and levels[-2].key in _HEADINGS:
        levels[-1].headings.append(name)


def _is_outside_arguments(levels: list[_Level]) -> bool:
    return not any(level.key in ("arguments", "input") for level in levels[:8])


def _lead_under(key: str, levels: list[_Level], questions: Mapping[tuple[str, int], str] | None) -> str:
    level = levels[-1]
    if questions is not None and key == "content" and len(levels) == 4:
        return questions.get((levels[1].key, levels[2].children - 1), "")
    if key in ("value", "answer") and level.named:
        return lead_of(level.named)
    if _ADDRESS_LINE.fullmatch(key) and _DELIVERY.search(level.outer):
        return lead_of("address")
    if not (part := _PART_OF_PARENT.fullmatch(key)):
        return lead_of(key)
    if not level.outer.endswith(": "):
        return level.outer if key == "text" else lead_of(key)
    return lead_of(f"{level.outer[:-2]} {key}") if part[1] else level.outer


def _changed_json(text: str, lead: str, change: Change, questions: Mapping[tuple[str, int], str] | None) -> str:
    edits, names, of_templates = [], set(), ("", lead_of("role"), lead_of("type"))
    for token in _tokens(text, lead, questions):
        if questions is not None and token.lead in of_templates and _CHAT_WORDS.fullmatch(token.value):
            continue
        if (new := changed_value(token.lead, token.value, change)) != token.value:
            edits.append((token, new))
        elif token.is_name:
            names.add(new)
    if not edits:
        return text
    parts: list[str] = []
    done, distinct = 0, _Names(names)
    for token, new in edits:
        new = distinct.of(token.value, new) if token.is_name else new
        # Half a surrogate pair can be written only as an escape.
        parts += (
            text[done : token.start],
            json.dumps(new, ensure_ascii=False).encode(errors="backslashreplace").decode(),
        )
        done = token.stop
    return "".join([*parts, text[done:]])


class _Names:
    """Keeps names that were equal equal, and those that differed different, by numbering them."""

    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self._given: dict[str, str] = {}
        self._last: dict[str, int] = {}

    def of(self, old: str, new: str) -> str:
        if old not in self._given:
            name = new
            while name in self._taken:
                self._last[new] = self._last.get(new, 1) + 1
                name = f"{new}_{self._last[new]}"
            self._taken.add(name)
            self._given[old] = name
        return self._given[old]

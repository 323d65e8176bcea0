"""Chats and preference pairs as token ids, through the tokenizer's chat template.

A template's special tokens must be tokens, while the same strings inside a message stay text. So the template's are
swapped for stand-ins that no message can hold, and the whole chat is then encoded at once, as plain text.
"""

import json
import re
import secrets
import tempfile
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from calve.jobs.export.samples import Array
from calve.jobs.export.tokens import Encoder, encode_plain, with_added
from calve.tables import chats
from calve.tables.chats import Chat
from calve.transforms.text.chat_templates.masks import assistant_spans
from calve.transforms.text.chat_templates.rendering import ChatTemplate, Unwritable, any_of, template_of
from calve.transforms.text.chat_templates.tracing import THINK_TAGS, UNTRACEABLE, absent_digits, trace
from calve.transforms.text.tokenizer import MODEL_FILE, find_tokenizer

PLAIN_TEMPLATE = """\
{{- bos_token if add_bos_token }}
{%- if tools %}{{ 'tools: ' ~ tools | tojson ~ '\\n' }}{% endif %}
{%- for message in messages %}
    {{- message.role ~ ':' }}
    {{- ' <think>' ~ message.reasoning_content ~ '</think>' if message.reasoning_content }}
    {%- for part in [message.content, message.tool_calls] if part %}
        {{- ' ' ~ (part if part is string else part | tojson) }}
    {%- endfor %}
    {{- (eos_token if message.role == 'assistant' else '') ~ '\\n' }}
{%- endfor %}
{{- 'assistant:' if add_generation_prompt }}
"""
"""For a tokenizer that has no template of its own."""


@dataclass(frozen=True)
class Encoded:
    ids: Array
    marks: Array
    """A chat's loss mask, or 0, 1 and 2 for a pair's prompt, chosen and rejected."""
    omissions: frozenset[str]


class ChatEncoder:
    def __init__(self, encoder: Encoder, scratch: Path) -> None:
        self._encoder = encoder
        source = template_of(encoder.tokenizer) or PLAIN_TEMPLATE
        variables = {"add_bos_token": encoder.bos is not None, **encoder.template_tokens}
        self._template = ChatTemplate(source, variables, encoder.today, template_of(encoder.tokenizer, "tool_use"))
        added = json.loads(encoder.tokenizer.files[MODEL_FILE].read_bytes()).get("added_tokens") or []
        special = {token["content"]: token for token in added if token.get("special")}
        self._special = any_of(list(special))
        structural = "".join([source, *encoder.template_tokens.values()])
        self._control = any_of([token for token in encoder.added if token not in structural])
        nonce = secrets.token_hex(16)
        self._stand_ins = {text: f"\ue000{nonce}{token['id']}\ue001" for text, token in special.items()}
        self._stand_in = re.compile(rf"\ue000{nonce}\d+\ue001")
        stand_ins = [
            token | {"content": self._stand_ins[text], "special": False, "normalized": False}
            for text, token in special.items()
        ]
        path = Path(tempfile.mkdtemp(dir=scratch), MODEL_FILE)
        path.write_bytes(with_added(encoder.tokenizer, stand_ins))
        self._tokenizer = find_tokenizer(str(path))
        self._real_ids = np.arange(encoder.vocab_size + len(special))
        for text, token in special.items():
            self._real_ids[self._tokenizer.backend().token_to_id(self._stand_ins[text])] = token["id"]

    def encode(self, chat: Chat) -> Encoded:
        """Raises Unwritable."""
        gap = absent_digits(chat, "gaps")
        hidden = self._hidden(chat, gap)
        for message, given in zip(chats.messages(hidden), chats.messages(chat), strict=True):
            if message["role"] == "assistant" and isinstance(given["content"], str):
                message["content"] = self._hidden_answer(given["content"], gap)
        return self._conversation(hidden, gap) if "messages" in chat else self._pair(hidden, gap)

    def _conversation(self, chat: Chat, gap: str) -> Encoded:
        traced = trace(self._template, chat, chat["messages"])
        text = traced.rendering.text
        bounds = [0, *(bound for span in assistant_spans(traced, self._special) for bound in span), len(text)]
        pieces = [self._shown(text[start:stop], gap) for start, stop in pairwise(bounds)]
        ids, positions = self._ids_and_positions("".join(pieces), list(accumulate(map(len, pieces[:-1]))))
        mask = np.zeros(len(ids), np.uint8)
        for start, stop in zip(positions[::2], positions[1::2], strict=True):
            mask[start:stop] = 1
        flaws = {
            "weights": any(each.get("weight") not in (None, 0, chats.is_learned(each)) for each in chat["messages"]),
            "no_end_token": not pieces[-2].rstrip().endswith("\ue001"),
        }
        return Encoded(self._real_ids[ids], mask, traced.omissions | {flaw for flaw in flaws if flaws[flaw]})

    def _pair(self, chat: Chat, gap: str) -> Encoded:
        """Cut as TRL cuts it: where the tokens of the prompt and of either side part."""
        sides = [trace(self._template, chat, chat["prompt"] + chat[key]) for key in ("chosen", "rejected")]
        question = self._template.render(chat, chat["prompt"], is_prompt=True) if chat["prompt"] else ""
        for side in sides:
            positions, owners = side.rendering.positions, side.marked.owners
            asked = max((at for marker, at in positions.items() if owners[marker][0] < len(chat["prompt"])), default=0)
            if chat["prompt"] and side.rendering.text[:asked] != question[:asked]:
                raise Unwritable(UNTRACEABLE)
        texts = [self._shown(text, gap) for text in (question, *(side.rendering.text for side in sides))]
        prompt, chosen, rejected = self._ids(texts)
        length = min(_shared_length(prompt, chosen), _shared_length(prompt, rejected))
        parts = [prompt[:length], chosen[length:], rejected[length:]]
        marks = np.repeat(np.arange(3, dtype=np.uint8), list(map(len, parts)))
        flaws = sides[0].omissions | sides[1].omissions | ({"equal_sides"} if texts[1] == texts[2] else set())
        return Encoded(self._real_ids[np.concatenate(parts)], marks, flaws)

    def _ids_and_positions(self, text: str, bounds: Sequence[int]) -> tuple[Array, list[int]]:
        """For each bound, how many tokens end before it. `tokenizers` 1.0 gives no offsets.

        No token crosses a special one, so only the text since the last of those is encoded again. It is encoded with a
        letter after it too, since spaces at the end of a text are cut otherwise than before a word.
        """
        restarts = [0, *(match.start() for match in self._stand_in.finditer(text))]
        nearest = [bisect_right(restarts, bound) - 1 for bound in bounds]
        stretches = [text[restarts[at] : bound] for at, bound in zip(nearest, bounds, strict=True)]
        ids, *others = self._ids([text, *stretches, *(f"{each}x" for each in stretches)])
        firsts = [0, *np.flatnonzero(ids >= self._encoder.vocab_size).tolist()]
        return ids, [
            firsts[at] + max(_shared_length(bare, ids[firsts[at] :]), _shared_length(longer[:-1], ids[firsts[at] :]))
            for at, bare, longer in zip(nearest, others, others[len(bounds) :], strict=False)
        ]

    def _hidden(self, value: Any, gap: str) -> Any:
        """`value` with the special strings in it broken up, until `_shown` mends them."""
        if isinstance(value, dict):
            return {self._hidden(key, gap): self._hidden(item, gap) for key, item in value.items()}
        if isinstance(value, list):
            return [self._hidden(item, gap) for item in value]
        return self._special.sub(lambda match: gap.join(match[0]), value) if isinstance(value, str) else value

    def _hidden_answer(self, content: str, gap: str) -> str:
        """A control token that opens an answer, and the tags of its thought, are meant as tokens."""
        control = match[0] if (match := self._control.match(content)) else ""
        pieces = THINK_TAGS.split(content.removeprefix(control))
        pieces[::2] = [self._hidden(piece, gap) for piece in pieces[::2]]
        return control + "".join(pieces)

    def _shown(self, text: str, gap: str) -> str:
        return self._special.sub(lambda match: self._stand_ins[match[0]], text).replace(gap, "")

    def _ids(self, texts: Sequence[str]) -> list[Array]:
        return encode_plain(self._tokenizer, texts, self._encoder.spellings)


def _shared_length(first: Array, second: Array) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length

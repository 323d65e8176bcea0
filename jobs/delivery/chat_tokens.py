"""Chats and preference pairs as token ids, through the tokenizer's chat template.

A template's special tokens must be tokens, while the same strings inside a message stay text. So the template's are
swapped for stand-ins that no message can hold, and the whole chat is then encoded at once, as plain text.
"""

import json
import re
import secrets
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from calve.jobs.delivery.samples import Array
from calve.jobs.delivery.tokens import Encoder, encode_plain, with_added
from calve.tables.chats import Chat
from calve.transforms.chat_templates import compile_template, template_of
from calve.transforms.tokenizer import MODEL_FILE, find_tokenizer

PLAIN_TEMPLATE = """\
{{- bos_token if add_bos_token }}
{%- if tools %}{{ 'tools: ' ~ tools | tojson ~ '\\n' }}{% endif %}
{%- for message in messages %}
    {{- message.role ~ ':' }}
    {%- for part in [message.content, message.tool_calls] if part %}
        {{- ' ' ~ (part if part is string else part | tojson) }}
    {%- endfor %}
    {{- (eos_token if message.role == 'assistant' else '') ~ '\\n' }}
{%- endfor %}
{{- 'assistant:' if add_generation_prompt }}
"""
"""For a tokenizer that has no template of its own."""


class ChatEncoder:
    def __init__(self, encoder: Encoder, scratch: Path) -> None:
        self._encoder = encoder
        self._template = compile_template(template_of(encoder.tokenizer) or PLAIN_TEMPLATE)
        added = json.loads(encoder.tokenizer.files[MODEL_FILE].read_bytes()).get("added_tokens") or []
        special = {token["content"]: token for token in added if token.get("special")}
        self._find_special = re.compile("|".join(map(re.escape, sorted(special, key=len, reverse=True))) or "(?!)")
        self._nonce = secrets.token_hex(16)
        self._stand_ins = {text: f"\ue000{self._nonce}{token['id']}\ue001" for text, token in special.items()}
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

    def encode(self, chat: Chat) -> tuple[Array, Array]:
        """The ids, and a mark for each: a chat's loss mask, or 0, 1 and 2 for a pair's prompt, chosen and rejected."""
        chat = self._hidden(chat)
        return self._conversation(chat) if "messages" in chat else self._pair(chat)

    def _conversation(self, chat: Chat) -> tuple[Array, Array]:
        text = self._render(chat, chat["messages"])
        bounds = [bound for span in self._answers(chat, text) for bound in span]
        (ids,) = self._ids([text])
        positions = [_shared_length(self._ids([text[:bound]])[0], ids) for bound in bounds]
        mask = np.zeros(len(ids), np.uint8)
        for start, stop in zip(positions[::2], positions[1::2], strict=True):
            mask[start:stop] = 1
        return ids, mask

    def _pair(self, chat: Chat) -> tuple[Array, Array]:
        answers = [self._render(chat, chat["prompt"] + chat[key]) for key in ("chosen", "rejected")]
        question = self._render(chat, chat["prompt"], is_prompt=True) if chat["prompt"] else ""
        prompt, chosen, rejected = self._ids([question, *answers])
        length = min(_shared_length(prompt, chosen), _shared_length(prompt, rejected))
        parts = [prompt[:length], chosen[length:], rejected[length:]]
        return np.concatenate(parts), np.repeat(np.arange(3, dtype=np.uint8), list(map(len, parts)))

    def _answers(self, chat: Chat, text: str) -> list[tuple[int, int]]:
        """Where each of the assistant's turns is in `text`: from after its heading, through the token that ends it."""
        messages, spans, searched = chat["messages"], [], 0
        for number, message in enumerate(messages):
            content = message["content"].strip() if isinstance(message["content"], str) else ""
            content = self._shown(content)
            if message["role"] != "assistant":
                found = text.find(content, searched)
                searched = searched if found < 0 else found + len(content)
                continue
            before = self._render(chat, messages[:number], is_prompt=True) if number else None
            through = self._render(chat, messages[: number + 1])
            if before is not None and text.startswith(before) and text.startswith(through):
                start, searched = len(before), len(through)
            else:
                # Some templates write a turn in one way while it is the last, and in another later.
                content = content if content in text[searched:] else content.rpartition("</think>")[2].strip()
                start = text.find(content, searched)
                if start < 0 or not content:
                    raise ValueError(f"message {number + 1} is not in what the template wrote")
                ending = re.compile(rf"\s*\ue000{self._nonce}\d+\ue001").match(text, start + len(content))
                searched = ending.end() if ending else start + len(content)
            spans.append((start, searched))
        return spans

    def _render(self, chat: Chat, messages: Sequence[Any], *, is_prompt: bool = False) -> str:
        tools = json.loads(chat["tools"]) if isinstance(chat.get("tools"), str) else chat.get("tools")
        text = self._template.render(
            messages=messages,
            tools=tools or None,
            add_generation_prompt=is_prompt,
            add_bos_token=self._encoder.bos is not None,
            **self._encoder.template_tokens,
        )
        return self._shown(self._find_special.sub(lambda match: self._stand_ins[match[0]], text))

    def _hidden(self, value: Any) -> Any:
        """`value` with the special strings in it broken up, until `_shown` mends them."""
        if isinstance(value, dict):
            return {self._hidden(key): self._hidden(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._hidden, value))
        if not isinstance(value, str):
            return value
        return self._find_special.sub(lambda match: f"\ue002{self._nonce}".join(match[0]), value)

    def _shown(self, text: str) -> str:
        return text.replace(f"\ue002{self._nonce}", "")

    def _ids(self, texts: Sequence[str]) -> list[Array]:
        return [self._real_ids[ids] for ids in encode_plain(self._tokenizer, texts, self._encoder.spellings)]


def _shared_length(first: Array, second: Array) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length

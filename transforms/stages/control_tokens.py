"""Starts assistant turns with the tokens that an earlier rule chose, such as [REFUSE] and [RESPOND]."""

from typing import Any

from calve.catalog.counting import amount
from calve.catalog.errors import CalveError
from calve.tables import chats
from calve.transforms.api.function import Prepared, stage

VERSION = 1


def prepare(column: str) -> Prepared:
    return Prepared(reads=[column])


@stage(reads=["structure"], writes={"structure": "string"}, per="document")
def control_tokens(
    document: dict[str, Any], *, column: str = "control_token", separator: str = " "
) -> dict[str, Any] | None:
    chosen = document[column]
    if document["structure"] is None or chosen is None:
        return None
    chat = chats.parse(document["structure"])
    turns = [message for message in chats.messages(chat) if message["role"] == "assistant"]
    tokens = chosen if isinstance(chosen, list) else [chosen] * len(turns)
    if len(tokens) != len(turns) or not all(isinstance(token, str | None) for token in tokens):
        raise CalveError(
            f"'{column}' should be a string, or a list of {amount(len(turns), 'strings')}: one for each assistant turn."
        )
    for turn, token in zip(turns, tokens, strict=True):
        if token:
            turn["content"] = _prefixed(turn["content"], token, separator)
    return {"structure": chats.stored_form(chat)[1]}


def _prefixed(content: Any, token: str, separator: str) -> Any:
    if not isinstance(content, list):
        return f"{token}{separator}{content}" if content else token
    if content and isinstance(content[0], dict) and isinstance(content[0].get("text"), str):
        return [content[0] | {"text": _prefixed(content[0]["text"], token, separator)}, *content[1:]]
    return [{"type": "text", "text": token}, *content]

"""Counts the chats that an export could not write whole, and says so in words."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from calve.catalog.quoting import quoted
from calve.tables import chats
from calve.tables.chats import Chat

LEFT_OUT, IN_PART = "chats_left_out", "chats_written_in_part"
"""The manifest's keys."""
Losses = dict[str, dict[str, dict[str, Any]]]
"""For each of those keys and each reason: how many `chats`, the `id` of one, and the template's `message` on it."""

_WORDING = {
    "refused_by_template": "the chat template refuses them",
    "template_omits_message": "the chat template leaves out a message, or some of one",
    "template_omits_system_prompt": "the chat template leaves out their system prompt",
    "template_omits_tool_call": "the chat template leaves out a tool call",
    "template_omits_tool_result": "the chat template leaves out a tool's result",
    "malformed_tool_call": "a tool call has no name, or its arguments are not a JSON object",
    "malformed_tools": "their tools are not a list of definitions with names",
    "not_text": "a message holds an image, or something else that is not text",
    "empty_answer": "an answer is empty",
    "no_answer": "no turn of the assistant's counts in the loss",
    "mask_unknown": "under this chat template, which tokens are the assistant's cannot be told",
    "reasoning": "the chat template leaves out the reasoning of the last answer",
    "earlier_reasoning": "the chat template leaves out the reasoning of earlier turns",
    "tools": "the chat template leaves out the definitions of their tools",
    "words_beside_tool_call": "the chat template leaves out the words that go with a tool call",
    "no_end_token": "the chat template ends the last answer with no special token, so a model may not learn to stop",
    "weights": "a mask is 1 for the assistant's turns whose weight is not 0, and cannot hold their other weights",
    "weights_in_text": "TRL ignores a turn's weight, and trains on those of weight 0. With --tokenizer they are masked",
    "equal_sides": "the two sides of the pair come out the same, so it teaches nothing",
    "no_prompt": "they have no prompt, or no answer to it, and TRL's trainers need both",
}


def note_loss(losses: Losses, key: str, reason: str, document: str, message: str = "", count: int = 1) -> None:
    entry = losses.setdefault(key, {}).setdefault(reason, {"chats": 0, "id": document, "message": message})
    entry["chats"] += count
    if document < entry["id"]:
        entry |= {"id": document, "message": message}


def merged(parts: Iterable[Losses]) -> Losses:
    losses: Losses = {}
    for part in parts:
        for key, reasons in part.items():
            for reason, entry in reasons.items():
                note_loss(losses, key, reason, entry["id"], entry["message"], entry["chats"])
    return losses


def flaws_as_text(chat: Chat) -> Iterator[str]:
    """What a trainer would get wrong in a chat that leaves as messages."""
    if "messages" not in chat:
        halves = [chat["prompt"], chat["chosen"], chat["rejected"]]
        if chat["chosen"] == chat["rejected"]:
            yield "equal_sides"
    elif "label" in chat:
        halves = list(chats.prompt_and_completion(chat["messages"]))
    else:
        halves = []
        if any("weight" in message for message in chat["messages"]):
            yield "weights_in_text"
    if not all(halves):
        yield "no_prompt"


def counts(losses: Losses) -> dict[str, dict[str, int]]:
    """For the manifest, which names no document that is not in the export."""
    return {key: {name: each["chats"] for name, each in sorted(losses[key].items())} for key in sorted(losses)}


def sentences(counted: Mapping[str, Any], losses: Losses | None = None) -> Iterator[str]:
    for key, verb in ((LEFT_OUT, "Left out"), (IN_PART, "Exported with a flaw")):
        for reason, count in counted.get(key, {}).items():
            sentence = f"{verb}: {count:,} of the chats, because {_WORDING.get(reason, reason)}."
            if losses:
                example = losses[key][reason]
                said = f": {quoted(example['message'])}" if example["message"] else "."
                sentence += f" One is document {example['id']}{said}"
            yield sentence

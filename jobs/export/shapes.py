"""Which columns a folder's samples have. That depends on the options, and on the kinds of document in it."""

import enum
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from calve.catalog.errors import UsageError
from calve.jobs.export.options import ExportOptions
from calve.jobs.export.samples import MASK, MESSAGES, OBJECT, RICH_MESSAGES
from calve.tables.chats import TEMPLATE_VARIABLES, Chat, prompt_and_completion
from calve.tables.columns import TEXT, Column
from calve.tables.json_text import to_json

PAIR_KEYS = ("prompt", "chosen", "rejected")
# `metadata`, `origin` and `source_id` can hold names that were never meant to leave, so they go only on request.
USUAL_COLUMNS = ("id", "source", "url", "license")


class Shape(enum.IntFlag):
    TEXT = enum.auto()
    CHAT = enum.auto()
    PAIR = enum.auto()
    TOOLS = enum.auto()
    LABEL = enum.auto()
    RICH = enum.auto()
    """Some message has more than a role and a text."""
    OTHER = enum.auto()
    """Some key has no column of its own."""
    VARIABLES = enum.auto()
    UNLABELLED = enum.auto()
    BAD = enum.auto()
    """Some chat is labelled false."""


@dataclass(frozen=True)
class Layout:
    columns: tuple[Column, ...]
    index_columns: tuple[Column, ...]


MIXED_KINDS = (
    "{} holds more than one of plain chats or texts, labelled chats and preference pairs, so no trainer can take it as "
    "it is. Give --by category."
)
_MESSAGES = {
    "messages": (Shape.CHAT, "The chat's messages."),
    "prompt": (Shape.PAIR | Shape.LABEL, "The messages before the answer that is judged."),
    "chosen": (Shape.PAIR, "The chosen messages of the pair."),
    "rejected": (Shape.PAIR, "The rejected messages of the pair."),
    "completion": (Shape.LABEL, "The answer that the label judges."),
}
_EXTRAS = {
    Shape.TOOLS: Column("tools", "string", "The tools that the chat may call, as JSON."),
    Shape.LABEL: Column("label", "boolean", "Whether the chat's answer is a good one."),
    Shape.VARIABLES: Column(TEMPLATE_VARIABLES, OBJECT, "Variables for the chat template."),
    Shape.OTHER: Column("structure", "string", "The whole chat as JSON, with the keys that have no column."),
}
_LENGTHS = "How many tokens each document has in the sample."
_SAMPLE = Column("sample", "long", "The sample's position in its folder, from 0.")
_SPAN = (
    Column("start", "long", "Where in the document's tokens this piece of it starts."),
    Column("length", "long", "How many of the document's tokens the sample holds."),
)


def shape_of(chat: Chat) -> Shape:
    keys = ("messages",) if "messages" in chat else PAIR_KEYS
    messages = [message for key in keys for message in chat[key]]
    known = {*keys, "tools", TEMPLATE_VARIABLES, *(["label"] if isinstance(chat.get("label"), bool) else [])}
    found = {
        Shape.CHAT if "messages" in chat else Shape.PAIR: True,
        Shape.TOOLS: chat.get("tools") is not None,
        Shape.LABEL: "label" in known,
        Shape.UNLABELLED: "messages" in chat and "label" not in known,
        Shape.BAD: chat.get("label") is False,
        Shape.VARIABLES: TEMPLATE_VARIABLES in chat,
        Shape.RICH: any(len(message) > 2 or not isinstance(message["content"], str) for message in messages),
        Shape.OTHER: not known.issuperset(chat),
    }
    return Shape(sum(shape for shape, applies in found.items() if applies))


def text_layout(shape: Shape, stored: Sequence[Column]) -> Layout:
    """`stored` are the usual columns and then the chosen ones."""
    return _checked(Layout((stored[0], TEXT, *_message_columns(shape), *stored[1:]), (_SAMPLE, stored[0])))


def is_mixed(shape: Shape) -> bool:
    """Whether the samples are for more than one trainer."""
    return sum(bool(shape & kind) for kind in (Shape.TEXT | Shape.UNLABELLED, Shape.LABEL, Shape.PAIR)) > 1


def _message_columns(shape: Shape) -> list[Column]:
    kind = RICH_MESSAGES if Shape.RICH in shape else MESSAGES
    columns = [Column(name, kind, holds) for name, (flags, holds) in _MESSAGES.items() if shape & flags]
    return columns + [column for flag, column in _EXTRAS.items() if flag in shape]


def chat_columns(structures: pa.ChunkedArray, names: Sequence[str]) -> dict[str, list[Any]]:
    """The values of those of a layout's columns that come from the chats."""

    def values(structure: str | None) -> dict[str, Any]:
        chat = json.loads(structure or "{}")
        label = chat["label"] if isinstance(chat.get("label"), bool) else None
        if label is not None and "messages" in chat:
            chat["prompt"], chat["completion"] = prompt_and_completion(chat["messages"])
        tools, lists = chat.get("tools"), (name for name in _MESSAGES if name in names and name in chat)
        return {
            "label": label,
            "structure": structure,
            "tools": tools if isinstance(tools, str | None) else to_json(tools),
            TEMPLATE_VARIABLES: to_json(chat.get(TEMPLATE_VARIABLES) or {}),  # TRL cannot take a null here.
            **{name: to_json([{"role": None, "content": None} | each for each in chat[name]]) for name in lists},
        }

    rows = list(map(values, structures.to_pylist())) if names else []
    return {name: [row.get(name) for row in rows] for name in names}


def token_layout(shape: Shape, stored: Sequence[Column], options: ExportOptions, dtype: str) -> Layout:
    kind, is_packed = f"list<{dtype}>", options.sequence_length is not None
    if Shape.PAIR in shape:
        if shape & (Shape.TEXT | Shape.CHAT):
            raise UsageError(
                "Preference pairs and other documents give different samples, which cannot share a folder. "
                "Give --by category, or choose one kind with --where."
            )
        if is_packed:
            raise UsageError("Preference pairs cannot be packed. Export them without --sequence-length.")
        arrays = [Column(f"{key}_ids", kind, f"Token ids of the {key} messages.") for key in PAIR_KEYS]
    else:
        arrays = [Column("input_ids", kind, "Token ids.")]
        if Shape.CHAT in shape or options.is_best_fit:  # It is the mask that trainers know, so padding uses it too.
            arrays.append(Column("assistant_masks", MASK, "1 for each token that counts in the loss."))
        if options.is_best_fit:
            arrays.append(Column("seq_lengths", "list<int32>", _LENGTHS))
    labels = [_EXTRAS[Shape.LABEL]] if Shape.LABEL in shape else []
    riders = [column for column in stored if column.name in options.columns] + labels
    if options.format == "megatron":
        riders = []
    elif not is_packed:
        # TRL's DPO and KTO trainers read only messages, and tokenise them anew.
        is_judged = shape & (Shape.PAIR | Shape.LABEL) and not is_mixed(shape)
        messages = _message_columns(shape & ~(Shape.CHAT | Shape.OTHER)) if is_judged else []
        riders = list(dict.fromkeys([stored[0], *riders, *messages]))
    elif riders:
        riders = [Column(each.name, f"list<{each.type}>", f"For each document: {each.description}") for each in riders]
        riders = riders if options.is_best_fit else [Column("seq_lengths", "list<long>", _LENGTHS), *riders]
    others = [column for column in (*stored[1:], *labels) if column not in riders]
    layout = Layout((*arrays, *riders), (_SAMPLE, stored[0], *_SPAN, *others))
    return _checked(layout, ("labels", "position_ids") if options.is_best_fit else ())


def check_bad_answers_stand_out(shape: Shape, layout: Layout) -> None:
    names = {column.name for column in layout.columns}
    if Shape.BAD in shape and "input_ids" in names and "completion" not in names:
        raise UsageError(
            "Some chats are labelled false, and among these samples a trainer would learn their answers as good ones. "
            "Give them a folder of their own with --by category, unpacked and in a format that has columns, or leave "
            "them out: --where \"(structure ->> 'label') IS DISTINCT FROM 'false'\""
        )


def _checked(layout: Layout, added: Sequence[str] = ()) -> Layout:
    """`added` are the names that a sample gains when it is read."""
    for names in ([column.name for column in columns] for columns in (layout.columns, layout.index_columns)):
        if twice := next((name for name in names if names.count(name) > 1 or name in added), None):
            raise UsageError(f"This export has a '{twice}' of its own. Give that column another name in the job.")
    return layout

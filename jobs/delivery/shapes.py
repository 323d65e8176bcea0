"""Which columns a folder's samples have. That depends on the options, and on the kinds of document in it."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from calve.catalog.errors import UsageError
from calve.jobs.delivery.samples import MASK, MESSAGES, RICH_MESSAGES
from calve.tables.chats import Chat
from calve.tables.columns import TEXT, Column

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


@dataclass(frozen=True)
class Layout:
    columns: tuple[Column, ...]
    index_columns: tuple[Column, ...]


_EXTRAS = {
    Shape.TOOLS: Column("tools", "string", "The tools that the chat may call, as JSON."),
    Shape.LABEL: Column("label", "boolean", "Whether the chat's answer is a good one."),
    Shape.OTHER: Column("structure", "string", "The whole chat as JSON, with the keys that have no column."),
}
_SAMPLE = Column("sample", "long", "The sample's position in its folder, from 0.")
_SPAN = (
    Column("start", "long", "Where in the document's tokens this piece of it starts."),
    Column("length", "long", "How many of the document's tokens the sample holds."),
)


def shape_of(chat: Chat) -> Shape:
    keys = ("messages",) if "messages" in chat else PAIR_KEYS
    messages = [message for key in keys for message in chat[key]]
    known = {*keys, "tools", *(["label"] if isinstance(chat.get("label"), bool) else [])}
    found = {
        Shape.CHAT if "messages" in chat else Shape.PAIR: True,
        Shape.TOOLS: chat.get("tools") is not None,
        Shape.LABEL: "label" in known,
        Shape.RICH: any(len(message) > 2 or not isinstance(message["content"], str) for message in messages),
        Shape.OTHER: not known.issuperset(chat),
    }
    return Shape(sum(shape for shape, applies in found.items() if applies))


def text_layout(shape: Shape, stored: Sequence[Column]) -> Layout:
    """`stored` are the usual columns and then the chosen ones."""
    kind = RICH_MESSAGES if Shape.RICH in shape else MESSAGES
    chats = [Column("messages", kind, "The chat's messages.")] if Shape.CHAT in shape else []
    chats += [Column(key, kind, f"The {key} messages of the pair.") for key in PAIR_KEYS if Shape.PAIR in shape]
    chats += [column for flag, column in _EXTRAS.items() if flag in shape]
    return _checked(Layout((stored[0], TEXT, *chats, *stored[1:]), (_SAMPLE, stored[0])))


def token_layout(
    shape: Shape, stored: Sequence[Column], chosen: Sequence[str], dtype: str, *, is_packed: bool, only_arrays: bool
) -> Layout:
    kind = f"list<{dtype}>"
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
        if Shape.CHAT in shape:
            arrays.append(Column("assistant_masks", MASK, "1 for each token that counts in the loss."))
    labels = [_EXTRAS[Shape.LABEL]] if Shape.LABEL in shape else []
    riders = [column for column in stored if column.name in chosen] + labels
    if only_arrays:
        riders = []
    elif not is_packed:
        riders = list(dict.fromkeys([stored[0], *riders]))
    elif riders:
        riders = [Column(each.name, f"list<{each.type}>", f"For each document: {each.description}") for each in riders]
        riders.insert(0, Column("seq_lengths", "list<long>", "How many tokens each document has in the sample."))
    others = [column for column in (*stored[1:], *labels) if column not in riders]
    return _checked(Layout((*arrays, *riders), (_SAMPLE, stored[0], *_SPAN, *others)))


def _checked(layout: Layout) -> Layout:
    for names in ([column.name for column in columns] for columns in (layout.columns, layout.index_columns)):
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise UsageError(f"This export has a '{twice}' of its own. Give that column another name in the job.")
    return layout

"""Stores the texts that a stage returned. A chat is rewritten message by message, so that it keeps its structure."""

import itertools
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from calve.tables import chats
from calve.tables.batching import as_array
from calve.tables.columns import CONTENT_NAMES
from calve.tables.content import TextWriter, content_ids, text_sizes
from calve.tables.files import ShardFile
from calve.transforms.api.operation import Operation
from calve.transforms.operations.answers import Locate, compute


def rewrites(operation: Operation) -> bool:
    return any(column.name in CONTENT_NAMES for column in operation.writes)


def is_per_message(operation: Operation) -> bool:
    names = {column.name for column in operation.writes}
    return "text" in operation.reads and "text" in names and "structure" not in names and not operation.adds_rows


def compute_per_message(operation: Operation, batch: pa.Table, locate: Locate) -> pa.Table:
    """A chat's columns and verdict come from its whole text, and its new text from each message on its own."""
    given = batch.select(operation.reads)
    result = compute(operation, given, locate)
    is_chat = batch["structure"].is_valid()
    if not pc.any(is_chat).as_py():
        return result
    is_returned_chat = pc.and_(is_chat, pc.is_in(batch["id"], result["id"].combine_chunks()))
    given = given.filter(is_returned_chat)
    ids = given["id"].to_pylist()
    before = list(map(chats.parse, batch["structure"].filter(is_returned_chat).to_pylist()))
    parts = dict(zip(ids, map(chats.parts, before), strict=True))
    # One round for each place in a chat, so that the stage sees every document once a call, under its real id.
    positions = list(range(len(ids)))
    for turn in itertools.count():
        positions = [at for at in positions if turn < len(parts[ids[at]])]
        if not positions:
            break
        texts = pa.array([parts[ids[at]][turn] for at in positions], pa.string())
        messages = given.take(positions).set_column(given.column_names.index("text"), "text", texts)
        for row in compute(operation, messages, locate).select(["id", "text"]).to_pylist():
            if row["text"] is not None:
                parts[row["id"]][turn] = row["text"]
    after = {
        key: chats.stored_form(chats.with_parts(chat, parts[key]))[1] for key, chat in zip(ids, before, strict=True)
    }
    return result.append_column("structure", pa.array(map(after.get, result["id"].to_pylist()), pa.string()))


def text_bytes(
    before: pa.Table, after: pa.Table, content: Sequence[ShardFile], new_sizes: Mapping[str, int]
) -> tuple[int, int]:
    """The size of the texts of the documents that are still valid, before a stage and after it."""
    keys = before.select(["id", "content_id"]).append_column("new", after["content_id"]).filter(after["is_valid"])
    sizes = text_sizes(keys, content).tolist()
    return sum(sizes), sum(map(new_sizes.get, keys["new"].to_pylist(), sizes))


def store(
    operation: Operation,
    result: pa.Table,
    writer: TextWriter,
    chat_ids: pa.Array,
    locate: Locate,
    sizes: dict[str, int],
) -> pa.Table:
    """`result` with its `text` and `structure` moved to a content file, and their `content_id` in their place.

    It notes each text's bytes in `sizes`.
    """
    nothing = pa.nulls(result.num_rows, pa.string())
    texts, structures = (as_array(result[name]) if name in result.column_names else nothing for name in CONTENT_NAMES)
    flattened = pc.and_(pc.is_in(result["id"], chat_ids), pc.and_(texts.is_valid(), structures.is_null()))
    if "text_format" in result.column_names:  # A stage that names another format means to end the chat.
        flattened = pc.and_(flattened, pc.equal(result["text_format"], "chat").fill_null(True))
    if pc.any(flattened).as_py():
        raise operation.error(
            f"would replace the messages of {locate(result['id'].filter(flattened)[0].as_py())} with plain text. Only "
            "a stage that reads `text` one document at a time can rewrite a chat. Add: where: text_format <> 'chat'"
        )
    if structures.null_count < len(structures):
        is_chat = structures.is_valid()
        forms = _stored_forms(
            operation, result["id"].filter(is_chat).to_pylist(), structures.drop_null().to_pylist(), locate
        )
        texts, structures = (
            pc.replace_with_mask(column, is_chat, pa.array(values, pa.string()))
            for column, values in zip((texts, structures), zip(*forms, strict=True), strict=True)
        )
    has_text = texts.is_valid()
    if texts.null_count:
        texts, structures = texts.filter(has_text), structures.filter(has_text)
    keys = content_ids(texts, structures)
    writer.add(keys, texts, structures)
    sizes.update(zip(keys, pc.binary_length(texts).to_pylist(), strict=True))
    spread = pc.replace_with_mask(nothing, has_text, pa.array(keys, pa.string()))
    return result.select([n for n in result.column_names if n not in CONTENT_NAMES]).append_column("content_id", spread)


def _stored_forms(
    operation: Operation, ids: Sequence[str], structures: Sequence[str], locate: Locate
) -> list[tuple[str, str]]:
    forms = []
    for document, structure in zip(ids, structures, strict=True):
        try:
            forms.append(chats.stored_form(chats.parse(structure)))
        except ValueError as error:
            raise operation.error(f"returned a wrong `structure` for {locate(document)}: {error}.") from None
    return forms

"""An export's first pass: each shard of the corpus is read once, tokenised, and set aside in scratch files.

One file holds the documents, to be fetched by row. The other holds only their sizes, for the driver to arrange.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from calve.catalog.errors import CalveError
from calve.catalog.storage import draft_in, finish, read_json, size_of, write_json
from calve.jobs.export.chat_losses import IN_PART, LEFT_OUT, Losses, flaws_as_text, note_loss
from calve.jobs.export.chat_tokens import ChatEncoder, Encoded
from calve.jobs.export.samples import Array, as_lists, flat, whole
from calve.jobs.export.shapes import Shape, shape_of
from calve.jobs.export.tokens import TEMPLATED, Encoder, encode_documents, encode_templated
from calve.sql import duck
from calve.tables.batching import Numbers, row_bytes
from calve.tables.chats import Chat
from calve.tables.columns import CONTENT_NAMES
from calve.tables.content import with_text
from calve.tables.files import ShardFile, read_file
from calve.transforms.text.chat_templates.rendering import Unwritable

# A user's columns start with a letter or '_', so these never meet one.
TOKENS, MARKS, CHAT, _GROUP = "#tokens", "#marks", "#chat", "#group"
_MOST_GROUPS_NAMED = 50
_NULL_FOLDER = "NULL"


@dataclass(frozen=True)
class Selection:
    sql: str
    """Gives the `id` and the `mix_group` of each document that is wanted."""
    reads: tuple[str, ...]
    groups: tuple[str, ...] | None


@dataclass(frozen=True)
class SpillTask:
    number: int
    file: ShardFile
    content: Sequence[ShardFile]
    selection: Selection
    stored: tuple[str, ...]
    carried: tuple[str, ...]
    """Those of the `stored` columns that take room in a shard."""
    by: tuple[str, ...]
    encoder: Encoder | None
    has_tokens: bool
    seed: int
    scratch: Path
    aliases: Mapping[str, str]


@dataclass(frozen=True)
class Spilled:
    documents: int
    empty: int
    """Documents left out because they gave no tokens."""
    other_groups: list[str]
    losses: Losses


def sizes_path(scratch: Path, number: int) -> Path:
    return scratch / f"sizes-{number}.parquet"


def spill(task: SpillTask) -> Spilled:
    note = task.scratch / f"spilled-{task.number}.json"
    files = task.scratch / f"documents-{task.number}.arrow", sizes_path(task.scratch, task.number)
    if (earlier := read_json(note)) and "losses" in earlier and earlier.pop("sizes") == list(map(size_of, files)):
        return Spilled(**earlier)
    other_groups: set[str] = set()
    losses: Losses = {}
    pieces = list(_encoded(task, _selected(task, other_groups), losses))
    documents = sum(rows.num_rows for rows, _ in pieces) - sum(
        each["chats"] for each in losses.get(LEFT_OUT, {}).values()
    )
    written = _save(task, *map(pa.concat_tables, zip(*pieces, strict=True))) if pieces else 0
    result = Spilled(written, documents - written, sorted(other_groups)[:_MOST_GROUPS_NAMED], losses)
    write_json(note, {**asdict(result), "sizes": list(map(size_of, files))})
    return result


def fetch(scratch: Path, spills: Numbers, rows: Numbers) -> pa.Table:
    """The documents at these rows of these spills, in this order."""
    order = np.lexsort((rows, spills))
    numbers, starts = np.unique(spills[order], return_index=True)
    pieces = []
    for number, wanted in zip(numbers, np.split(rows[order], starts[1:]), strict=True):
        with pa.memory_map(str(scratch / f"documents-{number}.arrow")) as file:
            pieces.append(pa.ipc.open_file(file).get_batch(0).take(wanted))
    found = pa.Table.from_batches(pieces).take(np.argsort(order))
    if TOKENS not in found.column_names:
        return found
    dtype, data = np.dtype(found.field(TOKENS).metadata[b"dtype"].decode()), whole(found[TOKENS])
    offsets = np.frombuffer(data.buffers()[1], np.int64)[data.offset : data.offset + len(data) + 1] // dtype.itemsize
    ids = np.frombuffer(data.buffers()[2], dtype, offsets[-1])
    return found.set_column(found.column_names.index(TOKENS), TOKENS, pa.LargeListArray.from_arrays(offsets, ids))


def _with_tokens(rows: pa.Table, tokens: pa.Array) -> pa.Table:
    """They are held as bytes, since Arrow moves a list value by value."""
    ids, offsets = flat(pa.chunked_array([tokens]))
    buffers = [None, pa.py_buffer(offsets * ids.itemsize), pa.py_buffer(ids)]
    field = pa.field(TOKENS, pa.large_binary(), metadata={"dtype": ids.dtype.name})
    return rows.append_column(field, pa.Array.from_buffers(field.type, len(tokens), buffers))


def _selected(task: SpillTask, other_groups: set[str]) -> Iterator[pa.Table]:
    selection = task.selection

    def select(rows: pa.Table) -> pa.Table:
        with duck.session({"documents": rows.select(list(selection.reads))}) as database:
            try:
                chosen = database.sql(selection.sql).to_arrow_table()
            except duckdb.Error as error:
                raise CalveError(f"The export's `where` or `mix_by` failed: {duck.explain_error(error)}") from None
        if selection.groups is not None:
            is_wanted = pc.is_in(chosen["mix_group"], pa.array(selection.groups, pa.string()))
            others = pc.unique(chosen["mix_group"].filter(pc.invert(is_wanted))).drop_null()
            other_groups.update(others[:_MOST_GROUPS_NAMED].to_pylist())
            chosen = chosen.filter(is_wanted)
        return rows.take(pc.index_in(chosen["id"], rows["id"])).append_column(_GROUP, chosen["mix_group"])

    names = dict.fromkeys(["is_valid", "content_id", "text_format", *task.stored, *task.by, *selection.reads])
    rows = read_file(task.file.path, [name for name in names if name not in CONTENT_NAMES])
    rows = rows.filter(rows["is_valid"])
    needs_text = not set(CONTENT_NAMES).isdisjoint(selection.reads)
    for batch in with_text(rows if needs_text else select(rows), task.content, CONTENT_NAMES):
        if (batch := select(batch) if needs_text else batch).num_rows:
            yield _with_aliases(batch, task.aliases)


def _with_aliases(rows: pa.Table, aliases: Mapping[str, str]) -> pa.Table:
    positions = pc.index_in(rows["source"], pa.array(aliases, pa.string()))
    names = pc.coalesce(pa.array(aliases.values(), pa.string()).take(positions), rows["source"])
    return rows.set_column(rows.column_names.index("source"), "source", names)


def _encoded(task: SpillTask, batches: Iterator[pa.Table], losses: Losses) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Each batch's documents and their sizes."""
    chat_encoder = None
    for batch in batches:
        chats = [each and json.loads(each) for each in batch["structure"].to_pylist()]
        shapes = np.array([shape_of(chat) if chat else Shape.TEXT for chat in chats], np.int64)
        rows = batch.select(list(task.stored))
        weights = row_bytes(batch.select(list(task.carried)))
        sizes = np.maximum(pc.binary_length(batch["text"]).to_numpy(), 1).astype(np.int64)
        if task.encoder is not None:
            if chat_encoder is None and any(chats):
                chat_encoder = ChatEncoder(task.encoder, task.scratch)
            tokens, marks = _tokens(task.encoder, chat_encoder, batch, chats, losses if task.has_tokens else {})
            sizes = pc.list_value_length(tokens).to_numpy().astype(np.int64)
            if not task.has_tokens and any(chats):  # They are only being counted, so no chat is lost to a template.
                sizes = np.where(sizes, sizes, encode_documents(task.encoder, batch["text"].to_pylist())[1])
        if task.has_tokens:
            judged = pa.array(shapes & int(Shape.PAIR | Shape.LABEL) != 0)
            structures = pc.if_else(judged, batch["structure"].cast(pa.large_string()), None)
            rows = _with_tokens(rows, tokens).append_column(MARKS, marks).append_column(CHAT, structures)
        else:
            for row in np.flatnonzero(shapes != Shape.TEXT).tolist():
                for flaw in flaws_as_text(chats[row]):
                    note_loss(losses, IN_PART, flaw, batch["id"][row].as_py())
            weights += row_bytes(batch.select(list(CONTENT_NAMES)))
            rows = rows.append_column("text", batch["text"].cast(pa.large_string()))
            rows = rows.append_column(CHAT, batch["structure"].cast(pa.large_string()))
        facts = {
            **{name: batch[name] for name in ("id", "source", "license")},
            "folder": _folders(batch, task.by),
            "mix_group": batch[_GROUP],
            "size": sizes,
            "bytes": weights,
            "shape": shapes,
        }
        yield rows, pa.table(facts)


def _tokens(
    encoder: Encoder, chat_encoder: ChatEncoder | None, batch: pa.Table, chats: Sequence[Chat | None], losses: Losses
) -> tuple[pa.Array, pa.Array]:
    marks_type = pa.large_list(pa.uint8())
    texts, formats = batch["text"].to_pylist(), batch["text_format"].to_pylist()
    if chat_encoder is None and TEMPLATED not in formats:
        return as_lists(*encode_documents(encoder, texts)), pa.nulls(len(chats), marks_type)
    ids: list[Array] = []
    marks: list[Array | None] = []
    for document, text, format, chat in zip(batch["id"].to_pylist(), texts, formats, chats, strict=True):
        if chat is None or chat_encoder is None:
            ids.append(encode_templated(encoder, text) if format == TEMPLATED else encode_documents(encoder, [text])[0])
            marks.append(None)
            continue
        try:
            encoded = chat_encoder.encode(chat)
        except Unwritable as error:
            note_loss(losses, LEFT_OUT, error.reason, document, str(error))
            encoded = Encoded(np.empty(0), np.empty(0, np.uint8), frozenset())
        for omission in encoded.omissions:
            note_loss(losses, IN_PART, omission, document)
        ids.append(encoded.ids.astype(encoder.dtype))
        marks.append(encoded.marks)
    return as_lists(np.concatenate(ids), list(map(len, ids))), pa.array(marks, marks_type)


def _folders(rows: pa.Table, by: Sequence[str]) -> pa.Array:
    if not by:
        return pa.repeat("", rows.num_rows)
    parts = []
    for name in by:
        values = rows[name].cast(pa.string()).combine_chunks().dictionary_encode()
        names = pa.array(map(_folder_name, values.dictionary.to_pylist()), pa.string())
        parts.append(names.take(values.indices).fill_null(_NULL_FOLDER))
    return pc.binary_join_element_wise(*parts, "/")


def _folder_name(value: str) -> str:
    """A name that is safe in a path, a URL and a glob. Where that changes the value, a hash keeps values apart."""
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "_", value).strip("_.-")[:60]
    is_plain = safe == value and value.upper() not in ("", _NULL_FOLDER)
    return value if is_plain else f"{safe or 'x'}-{hashlib.sha256(value.encode()).hexdigest()[:8]}"


def _save(task: SpillTask, rows: pa.Table, facts: pa.Table) -> int:
    # In the order of the shuffle, so that the second pass reads each file from start to end.
    numbered = facts.select(["id", "size"]).append_column("n", pa.array(np.arange(facts.num_rows)))
    with duck.session({"facts": numbered}) as database:
        query = f"SELECT n FROM facts WHERE size > 0 ORDER BY hash_fraction(id, {task.seed})"
        order = database.sql(query).to_arrow_table()["n"]
    if not len(order):
        return 0
    with draft_in(task.scratch) as draft:
        with pa.ipc.new_file(str(draft), rows.schema) as writer:
            writer.write_table(rows.take(order).combine_chunks())
        finish(draft, task.scratch / f"documents-{task.number}.arrow")
    facts = facts.take(order).append_column("spill", pa.repeat(task.number, len(order)))
    with draft_in(task.scratch) as draft:
        pq.write_table(facts.append_column("line", pa.array(np.arange(len(order)))), draft)
        finish(draft, sizes_path(task.scratch, task.number))
    return len(order)

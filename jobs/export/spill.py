"""An export's first pass: each shard of the corpus is read once, tokenised, and set aside in scratch files.

One file holds the documents, to be fetched by row. The other holds only their sizes, by which they are arranged.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.errors import CalveError
from calve.catalog.storage import StoredPath, draft_in, finish, json_path, read_json, write_json
from calve.jobs.export import unknown_tokens
from calve.jobs.export.chat_losses import IN_PART, LEFT_OUT, Losses, flaws_as_text, note_loss
from calve.jobs.export.chat_tokens import ChatEncoder, Encoded
from calve.jobs.export.options import MOST_REPEATS
from calve.jobs.export.samples import Array, as_lists, flat, whole
from calve.jobs.export.shapes import Shape, shape_of
from calve.jobs.export.store import Store, WorkStore
from calve.jobs.export.tokens import TEMPLATED, Encoder, encode_documents, encode_templated
from calve.sql import duck
from calve.tables.batching import Numbers, row_bytes
from calve.tables.chats import Chat
from calve.tables.columns import CONTENT_NAMES, Column, arrow_schema
from calve.tables.content import with_text
from calve.tables.export_manifest import TOKENIZER
from calve.tables.files import ShardFile, conformed, open_parquet, read_file, reading, write_shard_file
from calve.transforms.text.chat_templates.rendering import Unwritable

# A user's columns start with a letter or '_', so these never meet one.
TOKENS, MARKS, CHAT, _GROUP = "#tokens", "#marks", "#chat", "#group"
WEIGHTS = pa.schema([("#size", pa.int64()), ("#bytes", pa.int64())])
ADDRESSES = pa.schema([("#spill", pa.int64()), ("#line", pa.int64())])
SIZES = pa.schema(
    [
        *((name, pa.string()) for name in ("id", "source", "license", "folder", "mix_group")),
        *((name, pa.int64()) for name in ("shape", "epoch")),
        *WEIGHTS,
        *ADDRESSES,
        *unknown_tokens.FACTS,
    ]
)
_REPEAT = pa.field("#repeat", pa.float64())
_MAPPED = ".arrow"
_MOST_GROUPS_NAMED = 50
_NULL_FOLDER = "NULL"


@dataclass(frozen=True)
class Selection:
    sql: str
    """Gives the `id`, the `mix_group` and the `mix_repeat` of each document that is wanted."""
    reads: tuple[str, ...]
    groups: tuple[str, ...] | None
    screen: Callable[[pa.Table], pa.Table] | None = None
    """Takes the wanted documents with their texts, and gives those that stay."""


@dataclass(frozen=True)
class SpillTask:
    number: int
    file: ShardFile
    content: Sequence[ShardFile]
    selection: Selection
    stored: tuple[str, ...]
    carried: tuple[str, ...]
    """Those of the `stored` columns that take room in a shard."""
    schema: pa.Schema
    by: tuple[str, ...]
    encoder: Encoder | None
    tokenizer_store: Store | WorkStore
    """Has the files of the encoder's tokenizer, whose own paths are the driver's."""
    has_tokens: bool
    seed: int
    scratch: StoredPath
    is_mapped: bool
    """Whether the documents will be fetched from this spill by mapping it into memory."""
    aliases: Mapping[str, str]


@dataclass(frozen=True)
class Spill:
    documents: ShardFile
    sizes: ShardFile


@dataclass(frozen=True)
class Spilled:
    files: Spill | None
    groups: dict[str, list[int]]
    """The size of each group of the mix, and its number of documents."""
    empty: int
    """Documents left out because they gave no tokens."""
    other_groups: list[str]
    losses: Losses


def spill_schema(stored: Sequence[Column], dtype: str | None) -> pa.Schema:
    """With a `dtype`, of tokens. They are held as bytes, since Arrow moves a list value by value."""
    if dtype is None:
        own = [pa.field("text", pa.large_string())]
    else:
        tokens = pa.field(TOKENS, pa.large_binary(), metadata={"dtype": dtype})
        own = [tokens, pa.field(MARKS, pa.large_list(pa.uint8()))]
    return pa.schema([*arrow_schema(stored), *own, (CHAT, pa.large_string())])


def spill(task: SpillTask) -> Spilled:
    note = json_path(task.scratch / "notes", f"spill-{task.number}")
    if earlier := read_json(note):
        files = {name: ShardFile(**file) for name, file in (earlier.pop("files") or {}).items()}
        if all(file.is_present() for file in files.values()):
            return Spilled(Spill(**files) if files else None, **earlier)
    other_groups: set[str] = set()
    losses: Losses = {}
    with _with_own_tokenizer(task) as own, duck.scratch_folder(task.scratch) as local:
        pieces = list(_encoded(own, _selected(task, other_groups), losses, local))
    documents = sum(rows.num_rows for rows, _ in pieces) - sum(
        each["chats"] for each in losses.get(LEFT_OUT, {}).values()
    )
    saved, groups = _save(task, *map(pa.concat_tables, zip(*pieces, strict=True))) if pieces else (None, {})
    empty = documents - (saved.sizes.rows if saved else 0)
    result = Spilled(saved, groups, empty, sorted(other_groups)[:_MOST_GROUPS_NAMED], losses)
    write_json(note, asdict(result))
    return result


def fetch(paths: Mapping[int, str], schema: pa.Schema, files: Numbers, lines: Numbers) -> pa.Table:
    """The documents at these lines of the files with these numbers, in this order."""
    order = np.lexsort((lines, files))
    numbers, starts = np.unique(files[order], return_index=True)
    wanted = zip(numbers.tolist(), np.split(lines[order], starts[1:]), strict=True)
    found = pa.concat_tables(fetch_stored(paths[number], schema, own) for number, own in wanted)
    found = found.take(np.argsort(order))
    if TOKENS not in found.column_names:
        return found
    dtype, data = np.dtype(schema.field(TOKENS).metadata[b"dtype"].decode()), whole(found[TOKENS])
    offsets = np.frombuffer(data.buffers()[1], np.int64)[data.offset : data.offset + len(data) + 1] // dtype.itemsize
    ids = np.frombuffer(data.buffers()[2], dtype, offsets[-1])
    return found.set_column(found.column_names.index(TOKENS), TOKENS, pa.LargeListArray.from_arrays(offsets, ids))


def fetch_stored(path: str, schema: pa.Schema, lines: Numbers) -> pa.Table:
    """The documents at these lines of one file, as they are stored. The lines must not fall."""
    if path.endswith(_MAPPED):
        with pa.memory_map(path) as file:
            return pa.Table.from_batches([pa.ipc.open_file(file).get_batch(0).take(lines)])
    with reading(path), open_parquet(path) as file:
        starts = np.cumsum([0, *(file.metadata.row_group(at).num_rows for at in range(file.num_row_groups))])
        return pa.concat_tables(
            conformed(file.read_row_group(at, schema.names, use_threads=False), schema).take(own - starts[at])
            for at, own in enumerate(np.split(lines, np.searchsorted(lines, starts[1:-1])))
            if len(own)
        )


@contextmanager
def _with_own_tokenizer(task: SpillTask) -> Iterator[SpillTask]:
    if (encoder := task.encoder) is None:
        yield task
        return
    names = {name: f"{TOKENIZER}/{name}" for name in encoder.tokenizer.files}
    with task.tokenizer_store.local(names.values()) as root:
        tokenizer = replace(encoder.tokenizer, files={name: root / path for name, path in names.items()})
        yield replace(task, encoder=replace(encoder, tokenizer=tokenizer))


def _with_tokens(rows: pa.Table, tokens: pa.Array) -> pa.Table:
    ids, offsets = flat(pa.chunked_array([tokens]))
    buffers = [None, pa.py_buffer(offsets * ids.itemsize), pa.py_buffer(ids)]
    return rows.append_column(TOKENS, pa.Array.from_buffers(pa.large_binary(), len(tokens), buffers))


def _selected(task: SpillTask, other_groups: set[str]) -> Iterator[pa.Table]:
    selection = task.selection

    def select(rows: pa.Table) -> pa.Table:
        with duck.session({"documents": rows.select(list(selection.reads))}) as database:
            try:
                chosen = database.sql(selection.sql).to_arrow_table()
            except duckdb.Error as error:
                problem = duck.explain_error(error)
                raise CalveError(f"The export's `where`, `mix_by` or `repeat` failed: {problem}") from None
        if selection.groups is not None:
            is_wanted = pc.is_in(chosen["mix_group"], pa.array(selection.groups, pa.string()))
            others = pc.unique(chosen["mix_group"].filter(pc.invert(is_wanted))).drop_null()
            other_groups.update(others[:_MOST_GROUPS_NAMED].to_pylist())
            chosen = chosen.filter(is_wanted)
        _check_repeats(chosen)
        chosen = chosen.filter(pc.greater(chosen["mix_repeat"], 0))
        rows = rows.take(pc.index_in(chosen["id"], rows["id"]))
        return rows.append_column(_GROUP, chosen["mix_group"]).append_column(_REPEAT, chosen["mix_repeat"])

    names = dict.fromkeys(["is_valid", "content_id", "text_format", *task.stored, *task.by, *selection.reads])
    rows = read_file(task.file.path, [name for name in names if name not in CONTENT_NAMES])
    rows = rows.filter(rows["is_valid"])
    needs_text = not set(CONTENT_NAMES).isdisjoint(selection.reads)
    for batch in with_text(rows if needs_text else select(rows), task.content, CONTENT_NAMES):
        batch = select(batch) if needs_text else batch
        if (batch := selection.screen(batch) if selection.screen and batch.num_rows else batch).num_rows:
            yield _with_aliases(batch, task.aliases)


def _check_repeats(chosen: pa.Table) -> None:
    """The value itself is not quoted, since it may come from any column."""
    values = chosen["mix_repeat"]
    faults = {
        "NULL": (pc.is_null(values), "Say what such documents get, as in coalesce(..., 1)."),
        "NaN": (pc.is_nan(values), "Look for a score that is NaN, or a division of 0 by 0."),
        "negative": (pc.less(values, 0), "To leave such documents out, write greatest(..., 0)."),
        f"over {MOST_REPEATS:,}": (pc.greater(values, MOST_REPEATS), "Give it a limit, as in least(..., 8)."),
    }
    for fault, (applies, advice) in faults.items():
        if document := pc.min(chosen["id"].filter(applies)).as_py():
            raise CalveError(f"The export's `repeat` is {fault} for the document {document}. {advice}")


def _with_aliases(rows: pa.Table, aliases: Mapping[str, str]) -> pa.Table:
    positions = pc.index_in(rows["source"], pa.array(aliases, pa.string()))
    names = pc.coalesce(pa.array(aliases.values(), pa.string()).take(positions), rows["source"])
    return rows.set_column(rows.column_names.index("source"), "source", names)


def _encoded(
    task: SpillTask, batches: Iterator[pa.Table], losses: Losses, local: Path
) -> Iterator[tuple[pa.Table, pa.Table]]:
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
                chat_encoder = ChatEncoder(task.encoder, local)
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
            _REPEAT.name: batch[_REPEAT.name],
            "#size": sizes,
            "#bytes": weights,
            "shape": shapes,
            **unknown_tokens.unknown_in(task.encoder, tokens if task.has_tokens else None, batch["text"]),
        }
        yield conformed(rows, task.schema), pa.table(facts)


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


def _save(task: SpillTask, rows: pa.Table, facts: pa.Table) -> tuple[Spill | None, dict[str, list[int]]]:
    # In the order of the shuffle, so that the second pass reads each file from start to end.
    numbered = facts.select(["id", "#size"]).append_column("n", pa.array(np.arange(facts.num_rows)))
    query = f'SELECT n FROM facts WHERE "#size" > 0 ORDER BY hash_fraction(id, {task.seed})'
    if not (count := len(order := duck.queried(query, facts=numbered)["n"])):
        return None, {}
    rows, facts, folder = rows.take(order), facts.take(order), task.scratch / "spills"
    if task.is_mapped:
        with draft_in(folder) as draft:
            with pa.ipc.new_file(str(draft), task.schema) as writer:
                writer.write_table(rows.combine_chunks())
            path = folder / f"{task.number}{_MAPPED}"
            documents = ShardFile(str(path), task.number, count, draft.stat().st_size)
            finish(draft, path)
    else:
        documents = write_shard_file(folder, task.number, task.schema, rows)
    for name, values in {"epoch": 0, "#spill": task.number, "#line": np.arange(count)}.items():
        facts = facts.append_column(name, pa.array(np.full(count, values)))
    groups = facts.group_by("mix_group", use_threads=False).aggregate([("#size", "sum"), ([], "count_all")])
    totals = {row["mix_group"]: [row["#size_sum"], row["count_all"]] for row in groups.to_pylist()}
    return Spill(documents, write_shard_file(folder, task.number, SIZES.append(_REPEAT), facts)), totals

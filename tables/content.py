"""A shard's texts: reading them for documents, and adding new ones without ever doubling a key."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from calve.catalog.errors import CalveError
from calve.catalog.storage import StoredPath
from calve.tables.batching import Numbers, row_bytes, split_by_bytes
from calve.tables.columns import CONTENT_NAMES
from calve.tables.files import ShardFile, ShardWriter, open_parquet, read_file, read_row_groups, reading

BATCH_BYTES = 4 << 20
_HELD_BYTES = 96 << 20


@dataclass
class _Held:
    texts: dict[tuple[str, int], pa.ChunkedArray] = field(default_factory=dict)
    """By file and row group."""
    size: int = 0

    def make_room(self, texts: pa.ChunkedArray) -> bool:
        """Once it is false, it stays so."""
        if has_room := self.size < _HELD_BYTES:
            self.size += texts.nbytes
        return has_room


_held: ContextVar[_Held | None] = ContextVar("held", default=None)


@dataclass(frozen=True)
class NewTexts:
    """A content file that waits for its commit."""

    file: ShardFile | None
    checked_against: tuple[str, ...]
    """Digests of the shard's content files whose texts were left out of it."""


def content_ids(texts: pa.Array, structures: pa.Array | None = None) -> list[str]:
    if structures is not None and structures.null_count < len(structures):
        # No UTF-8 starts with 0xFF, so a chat never shares its key with a plain text.
        return [
            key if structure is None else hashlib.sha256(b"\xff" + structure.encode()).hexdigest()
            for key, structure in zip(content_ids(texts), structures.to_pylist(), strict=True)
        ]
    texts = texts.cast(pa.large_string())
    _, offset_buffer, data_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[texts.offset : texts.offset + len(texts) + 1].tolist()
    data = memoryview(data_buffer or b"")
    return [hashlib.sha256(data[offsets[i] : offsets[i + 1]]).hexdigest() for i in range(len(texts))]


class TextWriter(ShardWriter):
    """Writes the texts that neither `stored` nor this file holds yet."""

    def __init__(self, folder: StoredPath, shard: int, schema: pa.Schema, stored: Sequence[ShardFile]) -> None:
        self._stored = stored
        self._groups: list[pa.ChunkedArray] = []
        self._known = {key for file in stored for key in read_file(file.path, ["content_id"])[0].to_pylist()}
        super().__init__(folder, shard, schema)

    def add(self, keys: Sequence[str], texts: pa.Array, structures: pa.Array | None = None) -> None:
        fresh = []
        for position, key in enumerate(keys):
            if key not in self._known:
                self._known.add(key)
                fresh.append(position)
        if fresh:
            rows = {
                "shard": np.full(len(fresh), self._shard, np.int64),
                "content_id": [keys[position] for position in fresh],
                "text": texts if len(fresh) == len(keys) else texts.take(fresh),
                "structure": pa.nulls(len(fresh), pa.string()) if structures is None else structures.take(fresh),
            }
            self.write(pa.table(rows))

    def _write_group(self, rows: pa.Table) -> None:
        super()._write_group(rows)
        if (held := _held.get()) and held.make_room(rows["text"]):
            self._groups.append(rows["text"])

    def new_texts(self) -> NewTexts:
        if self.file and (held := _held.get()):
            held.texts.update({(self.file.path, group): texts for group, texts in enumerate(self._groups)})
        return NewTexts(self.file, tuple(file.digest for file in self._stored))


def without_stored(
    file: ShardFile, folder: StoredPath, schema: pa.Schema, stored: Sequence[ShardFile]
) -> ShardFile | None:
    """`file` less the texts that another run has stored since it was written."""
    with TextWriter(folder, file.shard, schema, stored) as writer:
        for rows in read_row_groups(file.path):
            writer.add(
                rows["content_id"].to_pylist(), rows["text"].combine_chunks(), rows["structure"].combine_chunks()
            )
    return writer.file


def chat_ids(rows: pa.Table, content: Sequence[ShardFile]) -> pa.Array:
    """The ids of those `rows` that have a structure."""
    keys = [
        group["content_id"].filter(group["structure"].is_valid()).combine_chunks()
        for file in content
        for group in [read_file(file.path, ["content_id", "structure"])]
    ]
    return rows["id"].filter(pc.is_in(rows["content_id"], pa.chunked_array(keys, pa.string()))).combine_chunks()


def with_text(rows: pa.Table, content: Sequence[ShardFile], names: Sequence[str] = ("text",)) -> Iterator[pa.Table]:
    """`rows`, which need `id` and `content_id`, plus content's `names`: in bounded batches, in no promised order."""
    for chosen, texts, within in _located(rows, content, names):
        # Many rows may share one large text, so the batches are cut before the text is copied for each.
        sizes = np.cumsum(row_bytes(texts)[within])
        cuts = np.flatnonzero(np.diff(sizes // BATCH_BYTES)) + 1
        for picked, taken in zip(np.split(chosen, cuts), np.split(within, cuts), strict=True):
            batch, is_unbroken = rows.take(picked), bool((np.diff(taken) == 1).all())
            own = texts.slice(taken[0], len(taken)) if is_unbroken else texts.take(taken)
            yield pa.table([*batch.columns, *own.columns], [*batch.column_names, *names])


def text_sizes(rows: pa.Table, content: Sequence[ShardFile]) -> Numbers:
    """The bytes of each row's text."""
    sizes = np.zeros(rows.num_rows, np.int64)
    for chosen, texts, within in _located(rows, content, ["text"]):
        sizes[chosen] = pc.binary_length(texts["text"]).fill_null(0).to_numpy()[within]
    return sizes


def _located(
    rows: pa.Table, content: Sequence[ShardFile], names: Sequence[str]
) -> Iterator[tuple[Numbers, pa.Table, Numbers]]:
    """For each row group that holds some of the rows' texts: which rows, the group, and their places in it."""
    if not rows.num_rows:
        return
    keys = [read_file(file.path, ["content_id"])[0] for file in content]
    stored = pa.chunked_array([chunk for column in keys for chunk in column.chunks], pa.string()).combine_chunks()
    if len(pc.unique(stored)) != len(stored):
        raise CalveError(f"The content table holds a text twice in shard {content[0].shard}. Was it edited by hand?")
    found = pc.index_in(rows["content_id"], stored)
    if found.null_count:
        orphan = rows["id"].filter(found.is_null())[0]
        raise CalveError(f"The content table has no text for document {orphan}. Was it edited by hand?")

    order = np.argsort(found.to_numpy(), kind="stable")
    positions, first = found.to_numpy()[order], 0
    for file in content:
        with reading(file.path), open_parquet(file.path) as parquet:
            for group in range(parquet.num_row_groups):
                after = first + parquet.metadata.row_group(group).num_rows
                start, stop = np.searchsorted(positions, [first, after])
                if start < stop:
                    yield (
                        order[start:stop],
                        _read_group(parquet, (file.path, group), names),
                        positions[start:stop] - first,
                    )
                first = after


@contextmanager
def holding_texts() -> Iterator[None]:
    """Within this, the texts that are read or written stay in memory for the next reader, as far as there is room."""
    token = _held.set(_Held())
    try:
        yield
    finally:
        _held.reset(token)


def _read_group(parquet: pq.ParquetFile, place: tuple[str, int], names: Sequence[str]) -> pa.Table:
    held = _held.get()
    known = {"text": held.texts[place]} if held and place in held.texts else {}
    read = parquet.read_row_group(place[1], [name for name in names if name not in known], use_threads=False)
    if held and "text" in read.column_names and held.make_room(read["text"]):
        held.texts[place] = read["text"]
    return pa.table({name: known[name] if name in known else read[name] for name in names})


def batches(rows: pa.Table, content: Sequence[ShardFile], names: Sequence[str]) -> Iterator[pa.Table]:
    """The named columns of `rows` in batches of bounded size. Text is read only if it is named."""
    stored = [name for name in names if name not in CONTENT_NAMES]
    if len(stored) == len(names):
        yield from split_by_bytes(rows.select(stored), BATCH_BYTES)
    else:
        keyed = rows.select(list(dict.fromkeys([*stored, "content_id"])))
        for batch in with_text(keyed, content, [name for name in CONTENT_NAMES if name in names]):
            yield batch.select(list(names))

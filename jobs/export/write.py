"""An export's second pass: one shard and its index, from the documents that were chosen for it."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from calve.catalog.storage import StoredPath, read_json, write_json
from calve.jobs.export.formats import find_format
from calve.jobs.export.samples import Array, Digest, as_lists, canonical, flat, held_type, shard_digest, whole
from calve.jobs.export.shapes import PAIR_KEYS, Layout, chat_columns
from calve.jobs.export.spill import CHAT, MARKS, TOKENS, fetch
from calve.jobs.export.store import Store, WorkStore, sha256_of
from calve.tables.batching import Numbers
from calve.tables.columns import Column
from calve.tables.export_manifest import describe_file
from calve.tables.files import parquet_writer, read_file

SLAB_BYTES = 48 << 20
_ROW_OVERHEAD = 300
_LINE_BITS = 36

Values = dict[str, Any]


@dataclass(frozen=True)
class WriteTask:
    recipe: str
    """The `spill`, `line`, `size` and `bytes` of the shard's documents, in order, or their pieces by best fit."""
    spills: Mapping[int, str]
    """The files that hold them."""
    schema: pa.Schema
    note: StoredPath
    format: str
    layout: Layout
    files: tuple[str, ...]
    index: str
    first_sample: int
    samples: int
    has_tokens: bool
    sequence_length: int | None
    skip: int
    pad: int
    store: Store | WorkStore | None
    """With none, only the digest is computed."""


@dataclass(frozen=True)
class Written:
    digest: str
    size: int
    files: list[dict[str, Any]]


def write_shard(task: WriteTask) -> Written:
    store, earlier = task.store, read_json(task.note)
    if store and earlier and all(sha256_of(store, file["path"]) == file["sha256"] for file in earlier["files"]):
        return Written(**earlier)
    layout, format = task.layout, find_format(task.format)
    digests = Digest(layout.columns), Digest(layout.index_columns)
    recipe = {name: column.to_numpy() for name, column in _columns(read_file(task.recipe)).items()}

    def batches(index_writer: pq.ParquetWriter | None) -> Iterator[pa.Table]:
        for values, index_values in (_sequences if task.sequence_length else _documents)(task, recipe):
            samples, index = _table(values, layout.columns), _table(index_values, layout.index_columns)
            samples = format.prepare(samples, layout.columns)
            digests[0].update(canonical(samples, layout.columns))
            digests[1].update(canonical(index, layout.index_columns))
            if index_writer is not None:
                index_writer.write_table(index)
            yield samples

    files = []
    if store is None:
        for _ in batches(None):
            pass
    else:
        with store.drafting() as drafts:  # Two attempts at one task may run at once.
            for name in (task.index, *task.files):
                (drafts / name).parent.mkdir(parents=True, exist_ok=True)
            with parquet_writer(drafts / task.index, _schema(layout.index_columns)) as writer:
                positions = range(task.first_sample, task.first_sample + task.samples)
                format.write([drafts / name for name in task.files], layout.columns, positions, batches(writer))
            files = [describe_file(drafts, name) for name in (*task.files, task.index)]
    size = int(recipe["size"].sum()) - task.skip
    size = min(size, task.samples * task.sequence_length) if task.sequence_length else size
    result = Written(shard_digest(*digests), size, files)
    write_json(task.note, asdict(result))
    return result


def _documents(task: WriteTask, recipe: dict[str, Numbers]) -> Iterator[tuple[Values, Values]]:
    """A sample for each document, a slab at a time."""
    sizes = recipe["size"]
    for slab in _slabs(recipe["bytes"] + _ROW_OVERHEAD + 4 * sizes * task.has_tokens):
        rows = fetch(task.spills, task.schema, recipe["spill"][slab], recipe["line"][slab])
        values = _columns(rows)
        values |= _token_values(task, rows) if task.has_tokens else {}
        values |= _chat_values(task, rows, values)
        where = {"sample": task.first_sample + np.arange(slab.start, slab.stop)}
        yield values, values | where | {"start": np.zeros_like(sizes[slab]), "length": sizes[slab]}


def _end_to_end(task: WriteTask, recipe: dict[str, Numbers], length: int) -> dict[str, Numbers]:
    """The pieces, as best-fit packing would list them."""
    ends = np.cumsum(recipe["size"]) - task.skip
    starts, stop = ends - recipe["size"], min(int(ends[-1]), task.samples * length)
    places = np.union1d(starts[1:], np.arange(0, stop, length))
    documents = np.searchsorted(ends, places, side="right")
    return {name: values[documents] for name, values in recipe.items()} | {
        "size": np.diff(places, append=stop),
        "start": places - starts[documents],
        "sample": task.first_sample + places // length,
    }


def _sequences(task: WriteTask, recipe: dict[str, Numbers]) -> Iterator[tuple[Values, Values]]:
    """Samples of one length. A *piece* is the part of one document that is in one sample."""
    length = task.sequence_length or 0
    all_pieces = recipe if "sample" in recipe else _end_to_end(task, recipe, length)
    first_pieces = np.searchsorted(all_pieces["sample"], task.first_sample + np.arange(task.samples + 1))
    for slab in _slabs(np.add.reduceat(all_pieces["bytes"] + _ROW_OVERHEAD, first_pieces[:-1]) + 4 * length):
        pieces = {name: each[first_pieces[slab.start] : first_pieces[slab.stop]] for name, each in all_pieces.items()}
        addresses, documents = np.unique(pieces["spill"] << _LINE_BITS | pieces["line"], return_inverse=True)
        rows = fetch(task.spills, task.schema, addresses >> _LINE_BITS, addresses % (1 << _LINE_BITS))
        counts = np.diff(first_pieces[slab.start : slab.stop + 1])
        # The padding counts as the last document's, so that the lengths add up to the sample's.
        padded, ends = pieces["size"].copy(), np.cumsum(counts)
        padded[ends - 1] += length - np.add.reduceat(padded, ends - counts)
        ids, offsets = flat(rows[TOKENS])
        arrays = {"input_ids": (ids, task.pad)}
        if "assistant_masks" in _names(task):
            arrays["assistant_masks"] = _marks(rows), 0
        starts = offsets[documents] + pieces["start"]
        values = {
            name: as_lists(_gathered(array, starts, pieces["size"], padded, pad), [length] * len(counts))
            for name, (array, pad) in arrays.items()
        }
        others = rows.drop_columns([TOKENS, MARKS, CHAT])
        every_name = [column.name for column in (*task.layout.columns, *task.layout.index_columns)]
        if "label" in every_name and "label" not in others.column_names:
            others = others.append_column("label", pa.array(chat_columns(rows[CHAT], ["label"])["label"], pa.bool_()))
        per_piece = _columns(others.take(documents))
        lists = {**per_piece, "seq_lengths": pa.chunked_array([padded])}
        values |= {name: as_lists(whole(lists[name]), counts) for name in _names(task) if name not in values}
        yield values, per_piece | {"sample": pieces["sample"], "start": pieces["start"], "length": pieces["size"]}


def _gathered(values: Array, starts: Numbers, sizes: Numbers, padded: Numbers, pad: int) -> Array:
    """The runs of `values` with these starts and sizes, each filled up to its `padded` size."""
    result = np.full(padded.sum(), pad, values.dtype)
    for start, size, place in zip(starts.tolist(), sizes.tolist(), (np.cumsum(padded) - padded).tolist(), strict=True):
        result[place : place + size] = values[start : start + size]
    return result


def _token_values(task: WriteTask, rows: pa.Table) -> Values:
    values = {}
    ids, offsets = flat(rows[TOKENS])
    if task.layout.columns[0].name == "input_ids":
        masks = (
            {"assistant_masks": as_lists(_marks(rows), np.diff(offsets))} if "assistant_masks" in _names(task) else {}
        )
        return {"input_ids": as_lists(ids, np.diff(offsets))} | masks
    marks = _marks(rows)
    for number, key in enumerate(PAIR_KEYS):
        values[f"{key}_ids"] = as_lists(ids[marks == number], np.add.reduceat(marks == number, offsets[:-1], dtype=int))
    return values


def _marks(rows: pa.Table) -> Array:
    """A mark for each token. All of a plain text counts in the loss."""
    lengths = pc.list_value_length(rows[TOKENS]).to_numpy()
    marks = np.ones(lengths.sum(), np.uint8)
    marks[np.repeat(rows[MARKS].is_valid().to_numpy(), lengths)] = pc.list_flatten(rows[MARKS]).to_numpy()
    return marks


def _chat_values(task: WriteTask, rows: pa.Table, known: Values) -> Values:
    wanted = [*_names(task), *(each.name for each in task.layout.index_columns if each.name == "label")]
    return chat_columns(rows[CHAT], [name for name in wanted if name not in known])


def _slabs(weights: Numbers) -> Iterator[slice]:
    """Runs of samples that fit in memory. They depend on the sizes alone, since they show in a Parquet file."""
    cuts = [0, *(np.flatnonzero(np.diff((np.cumsum(weights) - weights) // SLAB_BYTES)) + 1).tolist(), len(weights)]
    return map(slice, cuts, cuts[1:])


def _names(task: WriteTask) -> list[str]:
    return [column.name for column in task.layout.columns]


def _columns(rows: pa.Table) -> Values:
    return dict(zip(rows.column_names, rows.columns, strict=True))


def _schema(columns: tuple[Column, ...]) -> pa.Schema:
    return pa.schema([(column.name, held_type(column.type)) for column in columns])


def _table(values: Values, columns: tuple[Column, ...]) -> pa.Table:
    return pa.table({column.name: values[column.name] for column in columns}).cast(_schema(columns))

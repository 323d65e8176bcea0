"""Makes an export's shards: workers tokenise, the driver arranges the sizes, and workers write.

The order and the cuts come from the documents' ids and sizes, never from where or by whom they were read.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from calve.catalog.errors import CalveError, UsageError
from calve.jobs.delivery import mixing, sharding
from calve.jobs.delivery.formats import FORMATS
from calve.jobs.delivery.manifest import DATA, INDEX
from calve.jobs.delivery.request import Request
from calve.jobs.delivery.shapes import Layout, Shape, text_layout, token_layout
from calve.jobs.delivery.spill import Spilled, SpillTask, sizes_path, spill
from calve.jobs.delivery.tokens import Encoder
from calve.jobs.delivery.write import WriteTask, write_shard
from calve.jobs.engines.protocol import Engine
from calve.jobs.progress import Progress
from calve.sql import duck
from calve.tables.batching import by_label
from calve.tables.snapshots import files_of

MOST_FOLDERS = 1000
_SORT_MEMORY = "1GB"
_BATCH_ROWS = 1 << 16
_MOST_LISTED = 200

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Workplace:
    engine: Engine
    progress: Progress
    scratch: Path
    root: Path | None
    """Where the files go. With none, only the digests are computed."""


@dataclass(frozen=True)
class Built:
    """Parts of the manifest."""

    folders: list[dict[str, Any]]
    files: list[dict[str, Any]]
    contents: dict[str, Any]
    has_chats: bool


@dataclass(frozen=True)
class _Folder:
    name: str
    documents: int
    size: int
    bytes: int
    shape: int


def build(request: Request, encoder: Encoder | None, place: Workplace) -> Built:
    options = request.options
    spilled = _spill(request, encoder, place)
    paths = [str(sizes_path(place.scratch, number)) for number, each in enumerate(spilled) if each.documents]
    others = sorted({group for each in spilled for group in each.other_groups})
    empty = sum(each.empty for each in spilled)
    if not paths:
        raise _nothing_to_export(request, empty, others)

    place.progress.begin("shuffling", 0)
    shares: list[mixing.Share] = []
    if options.is_mixed:
        with _sizes(paths, place) as database:
            shares = mixing.draw(database, options, others, place.scratch / "drawn.parquet")
        paths = [str(place.scratch / "drawn.parquet")]
    with _sizes(paths, place) as database:
        query = "SELECT folder, count(*), sum(size), sum(bytes), bit_or(shape) FROM sizes GROUP BY ALL ORDER BY 1"
        folders = [_Folder(*row) for row in database.sql(f"{query} LIMIT {MOST_FOLDERS + 1}").fetchall()]
        if len(folders) > MOST_FOLDERS:
            raise UsageError(f"--by would make more than {MOST_FOLDERS:,} folders. Choose columns with fewer values.")
        tasks = _arrange(database, request, encoder, folders, place)
        contents = _contents(database, request) | {"documents_without_tokens": empty, "mix": list(map(asdict, shares))}

    written = iter(_map(place, "writing", write_shard, [task for own in tasks for task in own], lambda _: 1))
    unit, described, files = mixing.unit(options), [], []
    for folder, own in zip(folders, tasks, strict=True):
        results = list(itertools.islice(written, len(own)))
        files += [file for result in results for file in result.files]
        shards = [
            {"files": task.files, "index": task.index, "samples": task.samples, unit: each.size, "digest": each.digest}
            for task, each in zip(own, results, strict=True)
        ]
        layout = {key: list(columns) for key, columns in asdict(own[0].layout).items()}
        counts = {"samples": sum(task.samples for task in own), unit: folder.size}
        described.append({"path": str(PurePosixPath(DATA, folder.name)), **counts, **layout, "shards": shards})
    return Built(described, files, contents, any(folder.shape != Shape.TEXT for folder in folders))


def _map(
    place: Workplace,
    label: str,
    function: Callable[[_Task], _Result],
    tasks: Sequence[_Task],
    size: Callable[[_Task], int],
) -> list[_Result]:
    place.progress.begin(label, sum(map(size, tasks)))
    results = {}
    for position, result in place.engine.map(function, tasks):
        results[position] = result
        place.progress.advance(size(tasks[position]))
    return [results[position] for position in range(len(tasks))]


def _spill(request: Request, encoder: Encoder | None, place: Workplace) -> list[Spilled]:
    options, content = request.options, request.corpus.content_files()
    stored = tuple(column.name for column in request.stored)
    carried = tuple(name for name in stored if not options.has_tokens or name in ("id", *options.columns))
    shared = (request.selection, stored, carried, options.by, encoder, options.has_tokens, options.seed, place.scratch)
    tasks = [
        SpillTask(number, file, content.get(file.shard, ()), *shared)
        for number, file in enumerate(files_of(request.corpus.documents, request.snapshot))
    ]
    return _map(place, "tokenising" if encoder else "reading", spill, tasks, lambda task: task.file.rows)


def _nothing_to_export(request: Request, empty: int, other_groups: Sequence[str]) -> CalveError:
    if empty:
        return CalveError(f"The tokenizer gives no tokens for any of the {empty:,} documents. Is it the right one?")
    if other_groups:
        return CalveError(f"No document is in a group of the mix. The groups are: {', '.join(other_groups)}.")
    if request.options.where or request.selection.groups:
        return CalveError("No valid document matches the export's selection. Try its condition in `calve sql`.")
    return CalveError("This snapshot has no valid documents. `calve log` shows which stage dropped them.")


@contextmanager
def _sizes(paths: Sequence[str], place: Workplace) -> Iterator[duck.Database]:
    with duck.connect(
        paths, scratch=place.scratch, threads=place.engine.workers, memory_limit=_SORT_MEMORY
    ) as database:
        try:
            database.execute(f"CREATE VIEW sizes AS FROM {duck.parquet_scan(paths)}")
            yield database
        except duckdb.Error as error:
            raise CalveError(f"The export failed: {duck.explain_error(error)}") from error


def _arrange(
    database: duck.Database, request: Request, encoder: Encoder | None, folders: Sequence[_Folder], place: Workplace
) -> list[list[WriteTask]]:
    """Each folder's tasks."""
    options, length = request.options, request.options.sequence_length
    layouts = [_layout(request, encoder, Shape(folder.shape)) for folder in folders]
    samples = [-(-folder.size // length) if length else folder.documents for folder in folders]
    counts = [_shard_count(request, encoder, *pair) for pair in zip(folders, samples, strict=True)]
    largest = dict(database.sql(f"SELECT folder, max(size, {max(counts)}) FROM sizes GROUP BY ALL").fetchall())

    # A repeat is shuffled as if it were another document.
    key = "CASE WHEN epoch = 0 THEN id ELSE id || '#' || epoch END" if options.is_mixed else "id"
    names = ", ".join(duck.quote_text(folder.name) for folder in folders)
    query = f"""
        SELECT list_position([{names}], folder) - 1 AS number, spill, line, size, bytes FROM sizes
        ORDER BY number, hash_fraction({key}, {options.seed}), {key}
    """
    batches = (pa.Table.from_batches([batch]) for batch in database.sql(query).to_arrow_reader(_BATCH_ROWS))
    tasks: list[list[WriteTask]] = []
    for at, rows in by_label((each["number"].to_numpy(), each) for each in batches):
        folder, first = folders[at], 0
        cuts = (
            sharding.packed(rows, counts[at], samples[at], length)
            if length
            else sharding.whole_documents(rows, counts[at], folder.documents, folder.size, largest[folder.name])
        )
        tasks.append([])
        for number, cut in enumerate(cuts):
            recipe = place.scratch / f"recipe-{at}-{number}.parquet"
            pq.write_table(cut.rows.drop_columns("number"), recipe)
            files = FORMATS[options.format].names(number, layouts[at].columns)
            task = WriteTask(
                recipe=recipe,
                format=options.format,
                layout=layouts[at],
                files=tuple(str(PurePosixPath(DATA, folder.name, name)) for name in files),
                index=str(PurePosixPath(INDEX, folder.name, f"part-{number:05}.parquet")),
                first_sample=first,
                samples=cut.samples,
                has_tokens=options.has_tokens,
                sequence_length=length,
                skip=cut.skip,
                pad=encoder.pad if encoder else 0,
                root=place.root,
            )
            tasks[-1].append(task)
            first += cut.samples
        if first != samples[at]:
            raise RuntimeError(f"the shards of '{folder.name}' hold {first} samples, not {samples[at]}")
    return tasks


def _layout(request: Request, encoder: Encoder | None, shape: Shape) -> Layout:
    options = request.options
    if encoder is None or options.as_text:
        return text_layout(shape, request.stored)
    is_packed, only_arrays = options.sequence_length is not None, options.format == "megatron"
    return token_layout(
        shape, request.stored, options.columns, encoder.dtype, is_packed=is_packed, only_arrays=only_arrays
    )


def _shard_count(request: Request, encoder: Encoder | None, folder: _Folder, samples: int) -> int:
    options, format = request.options, FORMATS[request.options.format]
    if samples < options.readers:
        raise CalveError(
            f"{options.readers:,} readers need a shard each, but {PurePosixPath(DATA, folder.name)} would have only "
            f"{samples:,} sample{'s' * (samples != 1)}. Give fewer --readers."
        )
    width = 0 if encoder is None or options.as_text else 2 if encoder.dtype == "uint16" else 4
    carried = 0 if options.sequence_length and not options.columns else folder.bytes
    estimate = carried * format.text_ratio + folder.size * width * format.token_ratio + samples * format.sample_bytes
    return sharding.shard_count(estimate, options.shard_size, options.readers, samples)


def _contents(database: duck.Database, request: Request) -> dict[str, Any]:
    """How many documents there are, repeats aside, and how much of the whole each source and licence has."""
    unit, documents = mixing.unit(request.options), "count(DISTINCT id)" if request.options.is_mixed else "count(*)"

    def shares(column: str) -> list[dict[str, Any]]:
        query = f"SELECT {column}, {documents}, sum(size) FROM sizes GROUP BY 1 ORDER BY 3 DESC, 1 LIMIT {_MOST_LISTED}"
        return [dict(zip((column, "documents", unit), row, strict=True)) for row in database.sql(query).fetchall()]

    ((count, size),) = database.sql(f"SELECT {documents}, sum(size) FROM sizes").fetchall()
    return {"documents": count, unit: size, "sources": shares("source"), "licenses": shares("license")}

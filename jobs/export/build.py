"""Makes an export's shards: workers tokenise, one task arranges the sizes, and workers write.

The order and the cuts come from the documents' ids and sizes, never from where or by whom they were read.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import pyarrow.parquet as pq

from calve.catalog.counting import amount
from calve.catalog.errors import CalveError
from calve.jobs.engines.protocol import Engine
from calve.jobs.engines.spark_engine import SparkEngine
from calve.jobs.engines.spark_frames import frame_of, store_frame
from calve.jobs.export import chat_losses, mixing, sharding
from calve.jobs.export.arrange import CutTask, Folder, FolderPlan, Sizes, Survey, cut_shards, shuffle_query, survey
from calve.jobs.export.formats import find_format
from calve.jobs.export.options import ExportOptions
from calve.jobs.export.request import ExportRequest
from calve.jobs.export.shapes import (
    MIXED_KINDS,
    Layout,
    Shape,
    check_bad_answers_stand_out,
    is_mixed,
    text_layout,
    token_layout,
)
from calve.jobs.export.spill import Spilled, SpillTask, sizes_path, spill
from calve.jobs.export.tokens import Encoder, load_encoder
from calve.jobs.export.write import write_shard
from calve.jobs.progress import Progress
from calve.sql.dialects.portable_functions import SPARK
from calve.sql.dialects.translation import translate
from calve.tables.export_manifest import DATA, TOKENIZER
from calve.tables.files import read_row_groups
from calve.tables.snapshots import files_of

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class BuildContext:
    engine: Engine
    progress: Progress
    scratch: Path
    root: Path | None
    """Where the files go. With none, only the digests are computed."""


@dataclass(frozen=True)
class BuiltShards:
    """Parts of the manifest."""

    folders: list[dict[str, Any]]
    files: list[dict[str, Any]]
    contents: dict[str, Any]
    has_chats: bool
    warnings: list[str]


def encoder_for(root: Path, options: ExportOptions) -> Encoder | None:
    if options.tokenizer is None:
        return None
    return load_encoder(root / TOKENIZER, options.bos, options.eos, options.special_tokens, options.template_date)


def build(
    request: ExportRequest, encoder: Encoder | None, place: BuildContext, columns: Mapping[str, set[str]] = {}
) -> BuiltShards:
    """`columns` are each folder's in an export that is being reproduced, which may lack some that one has today."""
    options = request.options
    spilled = _spill(request, encoder, place)
    paths = [str(sizes_path(place.scratch, number)) for number, each in enumerate(spilled) if each.documents]
    others = sorted({group for each in spilled for group in each.other_groups})
    empty = sum(each.empty for each in spilled)
    losses = chat_losses.merged(each.losses for each in spilled)
    warnings = list(chat_losses.sentences(chat_losses.counts(losses), losses))
    if not paths and losses:
        raise CalveError(
            "\n".join(["No chat can be exported as tokens. --chat-template gives another template.", *warnings])
        )
    if not paths:
        raise _nothing_to_export(request, empty, others)

    place.progress.begin("shuffling", 0)
    engine = place.engine
    ((_, found),) = engine.map(survey, [(Sizes(paths, options, place.scratch, engine.workers), others)])
    folders, contents = found.folders, {**found.contents, "documents_without_tokens": empty}
    contents |= chat_losses.counts(losses)
    contents["mix"] = [share | {"group": request.wording.renamed(share["group"])} for share in contents["mix"]]
    targets = [_target(request, encoder, folder, columns.get(_path(folder))) for folder in folders]
    if not options.has_tokens:
        warnings += [MIXED_KINDS.format(_path(folder)) for folder in folders if is_mixed(Shape(folder.shape))]
    shuffled = _shuffled_on_spark(engine, found) if isinstance(engine, SparkEngine) else None
    ((_, tasks),) = engine.map(
        cut_shards, [CutTask(found.sizes, targets, shuffled, encoder.pad if encoder else 0, place.root)]
    )

    written = iter(_map(place, "writing", write_shard, [task for own in tasks for task in own], lambda _: 1))
    unit, described, files = mixing.unit(options), [], []
    for folder, own in zip(folders, tasks, strict=True):
        results = list(itertools.islice(written, len(own)))
        files += [file for result in results for file in result.files]
        shards = [
            {"files": task.files, "index": task.index, "samples": task.samples, unit: each.size, "digest": each.digest}
            for task, each in zip(own, results, strict=True)
        ]
        layout = {key: list(listed) for key, listed in asdict(own[0].layout).items()}
        counts = {"samples": sum(task.samples for task in own), unit: folder.size}
        described.append({"path": _path(folder), **counts, **layout, "shards": shards})
    return BuiltShards(described, files, contents, any(folder.shape != Shape.TEXT for folder in folders), warnings)


def _path(folder: Folder) -> str:
    return str(PurePosixPath(DATA, folder.name))


def _map(
    place: BuildContext,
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


def _spill(request: ExportRequest, encoder: Encoder | None, place: BuildContext) -> list[Spilled]:
    options, content = request.options, request.corpus.content_files()
    stored = tuple(column.name for column in request.stored)
    carried = tuple(name for name in stored if not options.has_tokens or name in ("id", *options.columns))
    shared = (request.selection, stored, carried, options.by, encoder, options.has_tokens, options.seed, place.scratch)
    tasks = [
        SpillTask(number, file, content.get(file.shard, ()), *shared, request.wording.aliases)
        for number, file in enumerate(files_of(request.corpus.documents, request.snapshot))
    ]
    return _map(place, "tokenising" if encoder else "reading", spill, tasks, lambda task: task.file.rows)


def _nothing_to_export(request: ExportRequest, empty: int, other_groups: Sequence[str]) -> CalveError:
    if empty:
        return CalveError(f"The tokenizer gives no tokens for the {amount(empty, 'documents')}. Is it the right one?")
    if other_groups:
        return CalveError(f"No document is in a group of the mix. The groups are: {', '.join(other_groups)}.")
    if request.options.where or request.selection.groups:
        return CalveError("No valid document matches the export's selection. Try its condition in `calve sql`.")
    return CalveError("This snapshot has no valid documents. `calve log` shows which stage dropped them.")


def _shuffled_on_spark(engine: SparkEngine, found: Survey) -> list[str]:
    schema = pq.read_schema(found.sizes.paths[0])
    query = translate(shuffle_query(found.sizes.options, found.folders), SPARK, {"sizes": schema})
    assert not query.doubts, query.doubts
    with engine.shuffling() as spark:
        frame_of(spark, read_row_groups, found.sizes.paths, schema).createOrReplaceTempView("sizes")
        return [file.path for file in store_frame(spark.sql(query.sql), found.sizes.scratch / "shuffled")]


def _target(request: ExportRequest, encoder: Encoder | None, folder: Folder, earlier: set[str] | None) -> FolderPlan:
    length = request.options.sequence_length
    samples = -(-folder.size // length) if length else folder.documents
    layout = _layout(request, encoder, Shape(folder.shape))
    if earlier is None:
        check_bad_answers_stand_out(Shape(folder.shape), layout)
    else:
        layout = replace(layout, columns=tuple(column for column in layout.columns if column.name in earlier))
    return FolderPlan(folder, layout, samples, _shard_count(request, encoder, folder, samples))


def _layout(request: ExportRequest, encoder: Encoder | None, shape: Shape) -> Layout:
    options = request.options
    if encoder is None or options.as_text:
        return text_layout(shape, request.stored)
    is_packed, only_arrays = options.sequence_length is not None, options.format == "megatron"
    return token_layout(
        shape, request.stored, options.columns, encoder.dtype, is_packed=is_packed, only_arrays=only_arrays
    )


def _shard_count(request: ExportRequest, encoder: Encoder | None, folder: Folder, samples: int) -> int:
    options, format = request.options, find_format(request.options.format)
    if samples < options.readers:
        raise CalveError(
            f"{options.readers:,} readers need a shard each, but {_path(folder)} would have only "
            f"{amount(samples, 'samples')}. Give fewer --readers."
        )
    width = 0 if encoder is None or options.as_text else 2 if encoder.dtype == "uint16" else 4
    carried = 0 if options.sequence_length and not options.columns else folder.bytes
    estimate = carried * format.text_ratio + folder.size * width * format.token_ratio + samples * format.sample_bytes
    return sharding.shard_count(estimate, options.shard_size, options.readers, samples)

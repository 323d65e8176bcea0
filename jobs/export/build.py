"""Makes an export's shards: workers tokenise, an exchange shuffles, a task cuts each folder, and workers write.

The order and the cuts come from the documents' ids and sizes, never from where or by whom they were read.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import pyarrow as pa

from calve.catalog.counting import amount
from calve.catalog.errors import CalveError
from calve.catalog.storage import StoredPath, remove_folder
from calve.jobs.engines.exchanging import Scratch, run_exchange
from calve.jobs.engines.protocol import Engine
from calve.jobs.export import chat_losses, mixing, repeats, sharding, shuffle, unknown_tokens
from calve.jobs.export.arrange import CutTask, Folder, FolderPlan, PackTask, Sizes, cut_shards, pack, survey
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
from calve.jobs.export.spill import ADDRESSES, WEIGHTS, Spill, Spilled, SpillTask, spill, spill_schema
from calve.jobs.export.store import Store, WorkStore
from calve.jobs.export.tokens import Encoder, load_encoder
from calve.jobs.export.write import write_shard
from calve.jobs.progress import Progress
from calve.tables.export_manifest import DATA, TOKENIZER
from calve.tables.files import ShardFile
from calve.tables.snapshots import files_of
from calve.transforms.api.exchange import Exchange, parts_for, rows_in

MOST_MAPPED = 1024
"""Up to so many spills on a disk, only addresses are shuffled, and writers pick the documents out of the spills.

That spares copying them. But every writer opens every spill, so it does not pay for more, or in an object store.
"""
_ARRANGED = "arranged"
_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class BuildContext:
    engine: Engine
    progress: Progress
    scratch: StoredPath
    tokenizer_store: Store | WorkStore
    store: Store | WorkStore | None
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
    request: ExportRequest,
    encoder: Encoder | None,
    place: BuildContext,
    columns: Mapping[str, set[str]] = {},
    *,
    may_garble: bool = True,
) -> BuiltShards:
    """`columns` are each folder's in an export that is being reproduced, which may lack some that one has today."""
    options = request.options
    inputs = list(files_of(request.corpus.documents, request.snapshot))
    is_mapped = isinstance(place.scratch, Path) and len(inputs) <= MOST_MAPPED
    schema = spill_schema(request.stored, encoder.dtype if encoder and options.has_tokens else None)
    spilled = _spill(request, encoder, place, inputs, schema, is_mapped)
    spills = [each.files for each in spilled if each.files]
    others = sorted({group for each in spilled for group in each.other_groups})
    empty = sum(each.empty for each in spilled)
    losses = chat_losses.merged(each.losses for each in spilled)
    warnings = list(chat_losses.sentences(chat_losses.counts(losses), losses))
    if not spills and losses:
        raise CalveError(
            "\n".join(["No chat can be exported as tokens. --chat-template gives another template.", *warnings])
        )
    if not spills:
        raise _nothing_to_export(request, empty, others)

    place.progress.begin("shuffling", 0)
    remove_folder(arranged := place.scratch / _ARRANGED)  # An earlier attempt's.
    groups, repeated = [each.groups for each in spilled], None
    if options.repeat is not None:
        repeated = _over_sizes(repeats.settle, options, spills, place)
        groups, spills = [repeated.groups], _returned(options, repeated.drawn, spilled, place)
    shares: list[mixing.MixShare] = []
    if options.is_mixed:
        shares, drawn = _draw(options, groups, spills, others, place)
        spills = _returned(options, drawn, spilled, place)
    found = _over_sizes(survey, options, spills, place)
    if found.garbled and not may_garble:
        raise unknown_tokens.refusal(found.contents, found.garbled)
    warnings += unknown_tokens.sentences(found.contents)
    mix = [asdict(share) | {"group": request.wording.renamed(share.group)} for share in shares]
    folders, contents = found.folders, {**found.contents, "mix": mix, "documents_without_tokens": empty}
    contents |= chat_losses.counts(losses)
    if repeated:
        contents["repeats"] = repeated.totals | contents["repeats"]
    layouts = [_checked_layout(request, encoder, folder, columns.get(_path(folder))) for folder in folders]
    if not options.has_tokens:
        warnings += [MIXED_KINDS.format(_path(folder)) for folder in folders if is_mixed(Shape(folder.shape))]
    ranges = _shuffle(options, encoder, folders, spills, None if is_mapped else schema, place)
    packs = _pack(options, [ranges[folder.name] for folder in folders], is_mapped, place)
    targets = [_target(request, encoder, *each) for each in zip(folders, layouts, packs, strict=True)]
    if options.is_best_fit:
        length = options.sequence_length or 0
        contents["padding"] = sum(target.samples * length - target.folder.size for target in targets)
    mapped = {each.documents.shard: each.documents.path for each in spills} if is_mapped else None
    shared = (mapped, schema, options, encoder.pad if encoder else 0, arranged, place.scratch / "notes", place.store)
    cuts = [CutTask(number, target, ranges[target.folder.name], *shared) for number, target in enumerate(targets)]
    tasks = _map(place, "cutting", cut_shards, cuts, lambda task: task.target.shards)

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


def group_sizes(request: ExportRequest, encoder: Encoder, place: BuildContext) -> Counter[str]:
    """The tokens of each group of the mix, repeats aside."""
    inputs = list(files_of(request.corpus.documents, request.snapshot))
    spilled = _spill(request, encoder, place, inputs, spill_schema(request.stored, encoder.dtype), is_mapped=False)
    return sum((Counter({group: size for group, (size, _) in each.groups.items()}) for each in spilled), Counter())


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


def _spill(
    request: ExportRequest,
    encoder: Encoder | None,
    place: BuildContext,
    inputs: Sequence[ShardFile],
    schema: pa.Schema,
    is_mapped: bool,
) -> list[Spilled]:
    options, content = request.options, request.corpus.content_files()
    stored = tuple(column.name for column in request.stored)
    carried = tuple(name for name in stored if not options.has_tokens or name in ("id", *options.columns))
    what = (request.selection, stored, carried, schema, options.by, encoder, place.tokenizer_store)
    how = (options.has_tokens, options.seed, place.scratch, is_mapped, request.wording.aliases)
    tasks = [SpillTask(number, file, content.get(file.shard, ()), *what, *how) for number, file in enumerate(inputs)]
    return _map(place, "tokenising" if encoder else "reading", spill, tasks, lambda task: task.file.rows)


def _nothing_to_export(request: ExportRequest, empty: int, other_groups: Sequence[str]) -> CalveError:
    if empty:
        return CalveError(f"The tokenizer gives no tokens for the {amount(empty, 'documents')}. Is it the right one?")
    if other_groups:
        return CalveError(f"No document is in a group of the mix. The groups are: {', '.join(other_groups)}.")
    if request.options.repeat is not None:
        return CalveError("No valid document is selected with a `repeat` above 0. Try it in `calve sql`.")
    if request.options.where or request.selection.groups:
        return CalveError("No valid document matches the export's selection. Try its condition in `calve sql`.")
    return CalveError("This snapshot has no valid documents. `calve log` shows which stage dropped them.")


def _over_sizes(
    function: Callable[[Sizes], _Result], options: ExportOptions, spills: Sequence[Spill], place: BuildContext
) -> _Result:
    sizes = Sizes([each.sizes.path for each in spills], options, place.scratch / _ARRANGED, place.engine.workers)
    ((_, result),) = place.engine.map(function, [sizes])
    return result


def _draw(
    options: ExportOptions,
    groups: Sequence[Mapping[str, Sequence[int]]],
    spills: Sequence[Spill],
    other_groups: Sequence[str],
    place: BuildContext,
) -> tuple[list[mixing.MixShare], list[ShardFile]]:
    available, weights = Counter[str](), Counter[str]()
    for group, (size, count) in (item for each in groups for item in each.items()):
        available[group] += size
        weights[group] += count * shuffle.FACT_BYTES
    asks = mixing.asks_of(options, dict(available), other_groups)
    rank = shuffle.FOR_THE_DRAW if options.repeat is None else shuffle.COPIES_FOR_THE_DRAW
    order = shuffle.Order("mix_group", _parts(weights), rank, options.seed, mixing.CANDIDATES)
    task = mixing.DrawTask(options, asks, _ordered(place, order, spills, weights.total()), place.scratch / _ARRANGED)
    ((_, result),) = place.engine.map(mixing.draw, [task])
    return result


def _returned(
    options: ExportOptions, drawn: Sequence[ShardFile], spilled: Sequence[Spilled], place: BuildContext
) -> list[Spill]:
    """The spills, with the sizes of what was drawn from them."""
    spills = {number: each.files for number, each in enumerate(spilled) if each.files}
    exchange = mixing.returning(drawn, [each.files for each in spilled], counts_copies=options.repeat is not None)
    return [replace(spills[file.shard], sizes=file) for file in _exchanged(place, exchange)]


def _shuffle(
    options: ExportOptions,
    encoder: Encoder | None,
    folders: Sequence[Folder],
    spills: Sequence[Spill],
    documents: pa.Schema | None,
    place: BuildContext,
) -> dict[str, list[ShardFile]]:
    """Each folder's files. Without the schema of `documents`, they hold only addresses."""
    width = _token_bytes(options, encoder)
    weights = {
        folder.name: folder.documents * shuffle.FACT_BYTES + (folder.bytes + folder.size * width if documents else 0)
        for folder in folders
    }
    facts = WEIGHTS if documents else pa.schema([*WEIGHTS, *ADDRESSES])
    rank = shuffle.FOR_THE_SHARDS if options.repeat is None else shuffle.COPIES_FOR_THE_SHARDS
    order = shuffle.Order("folder", _parts(weights), rank, options.seed, facts, documents)
    return _ordered(place, order, spills, sum(weights.values()))


def _pack(
    options: ExportOptions, folders: Sequence[Sequence[ShardFile]], is_mapped: bool, place: BuildContext
) -> Sequence[tuple[ShardFile, int] | None]:
    if not (options.is_best_fit and options.sequence_length):
        return [None] * len(folders)
    tasks = [PackTask(ranges, is_mapped, options.sequence_length, place.scratch / _ARRANGED) for ranges in folders]
    return _map(place, "packing", pack, tasks, lambda task: rows_in(task.ranges))


def _parts(weights: Mapping[str, int]) -> dict[str, int]:
    return {value: parts_for(weight) for value, weight in weights.items()}


def _ordered(
    place: BuildContext, order: shuffle.Order, spills: Sequence[Spill], size: int
) -> dict[str, list[ShardFile]]:
    owners, found = order.owners(), defaultdict(list)
    for file in _exchanged(place, shuffle.ordering(order, spills, size)):
        found[owners[file.shard]].append(file)
    return dict(found)


def _exchanged(place: BuildContext, exchange: Exchange) -> Sequence[ShardFile]:
    return run_exchange(place.engine, exchange, Scratch(place.scratch / _ARRANGED), shuffle.failure).receipts[0].files


def _token_bytes(options: ExportOptions, encoder: Encoder | None) -> int:
    return 0 if encoder is None or options.as_text else 2 if encoder.dtype == "uint16" else 4


def _target(
    request: ExportRequest,
    encoder: Encoder | None,
    folder: Folder,
    layout: Layout,
    packed: tuple[ShardFile, int] | None,
) -> FolderPlan:
    length = request.options.sequence_length
    pieces, samples = packed or (None, -(-folder.size // length) if length else folder.documents)
    return FolderPlan(folder, layout, samples, _shard_count(request, encoder, folder, samples), pieces)


def _checked_layout(
    request: ExportRequest, encoder: Encoder | None, folder: Folder, earlier: set[str] | None
) -> Layout:
    layout = _layout(request, encoder, Shape(folder.shape))
    if earlier is not None:
        return replace(layout, columns=tuple(column for column in layout.columns if column.name in earlier))
    check_bad_answers_stand_out(Shape(folder.shape), layout)
    return layout


def _layout(request: ExportRequest, encoder: Encoder | None, shape: Shape) -> Layout:
    options = request.options
    if encoder is None or options.as_text:
        return text_layout(shape, request.stored)
    return token_layout(shape, request.stored, options, encoder.dtype)


def _shard_count(request: ExportRequest, encoder: Encoder | None, folder: Folder, samples: int) -> int:
    options, format = request.options, find_format(request.options.format)
    if samples < options.readers:
        raise CalveError(
            f"{options.readers:,} readers need a shard each, but {_path(folder)} would have only "
            f"{amount(samples, 'samples')}. Give fewer --readers."
        )
    width = _token_bytes(options, encoder)
    carried = 0 if options.sequence_length and not options.columns else folder.bytes
    estimate = carried * format.text_ratio + folder.size * width * format.token_ratio + samples * format.sample_bytes
    return sharding.shard_count(estimate, options.shard_size, options.readers, samples)

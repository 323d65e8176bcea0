"""Gets a model's output for every document that a stage sees, and computes only those that it never has."""

import math
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from calve.catalog.counting import amount
from calve.catalog.quoting import quoted
from calve.catalog.storage import remove
from calve.jobs.engines.exchanging import Scratch
from calve.jobs.engines.pools import EnginePools
from calve.jobs.engines.protocol import Allocation, Engine, Resources, WorkerDied
from calve.jobs.planning.plan import PlannedStage
from calve.jobs.runner.dispatch import Dispatcher
from calve.jobs.runner.model_progress import following
from calve.jobs.tasks.infer import Inferred, InferTask, last_fault, run_model
from calve.jobs.tasks.model_inputs import list_inputs
from calve.jobs.tasks.model_matching import NO_OUTPUT, find_missing, gather_results
from calve.jobs.tasks.news import News
from calve.tables import model_tables
from calve.tables.columns import ERRORS, LASTING_ERRORS, OUTPUT_COLUMNS, arrow_schema
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile, read_row_groups
from calve.tables.model_outputs import OutputFolder
from calve.tables.receipts import Done
from calve.transforms.api.models import Hardware, Infer, uses_gpu
from calve.transforms.api.operation import Content, Map, Shard, performed
from calve.transforms.models.devices import CPU

_SMALLEST_PIECE = {"torch": 16, "cpu": 2048, "server": 256, "vllm": 4096}
_SMALLEST_PIECE_ON_A_GPU = 4096
_ERRORS_BEFORE_GIVING_UP = 100


def model_workers(pools: EnginePools, stage: PlannedStage) -> tuple[Engine, Allocation]:
    asked, infer = stage.resources or Resources(), stage.operation.infer
    if infer and infer.model.runs_on == "server":
        asked = replace(asked, workers=1)  # It only waits for answers, and so the limit on requests is exact.
    return pools.allocate(asked, stage.pool, uses_gpu=infer is not None and uses_gpu(infer.model))


def hardware_of(allocation: Allocation) -> Hardware:
    return Hardware(math.ceil(allocation.cpus), allocation.gpus)


def model_outputs(
    dispatcher: Dispatcher,
    corpus: CorpusTables | None,
    stage: PlannedStage,
    infer: Infer,
    shards: Sequence[Shard],
    content: Content,
    scratch: Scratch,
) -> Done:
    """Its receipt has a file for each shard, of its documents' outputs and errors, and notes on the errors.

    Without a corpus, as in a unit test, the outputs are kept among the work files.
    """
    operation, target = stage.operation, shards[0].target
    table, model_id = corpus.table("model_outputs") if corpus else None, infer.model_id
    folder = (
        model_tables.output_folder(table) if table else OutputFolder(target.work_folder, arrow_schema(OUTPUT_COLUMNS))
    )

    def stored() -> list[ShardFile]:
        if table is None:
            return folder.files(model_id)
        model_tables.commit_outputs(table, model_id)
        return model_tables.committed_outputs(table, model_id)

    listing = Map("inputs", "inputs", partial(list_inputs, infer.model), shards)
    inputs, numbered = dispatcher.map(stage, listing, content).files, {each.documents.shard: each for each in shards}
    seen = sum(file.rows for file in inputs)
    folder.join_abandoned()
    exchange = partial(dispatcher.exchange, stage, scratch=scratch)
    missing = performed(find_missing(infer, inputs, stored()), exchange)

    results: list[Inferred] = []
    if missing:
        engine, allocation = model_workers(dispatcher.pools, stage)
        profiles = model_tables.profiles(corpus, infer.profile_id) if corpus else {}
        execution, limit = uuid.uuid4().hex, max(infer.max_errors * seen, _ERRORS_BEFORE_GIVING_UP)
        shared = (
            folder,
            hardware_of(allocation),
            profiles,
            limit,
            dispatcher.began,
            target.work_folder / "news" / execution,
        )
        tasks = [
            InferTask(numbered[file.shard], infer, file, start, stop, f"{execution}-{number}", *shared)
            for number, (file, start, stop) in enumerate(_pieces(missing, infer, allocation))
        ]
        try:
            results = _infer(dispatcher, engine, allocation, tasks)
        except WorkerDied as error:
            if (fault := next(filter(None, map(last_fault, tasks)), None)) is None:
                raise
            raise operation.error(f"lost its model again and again: {quoted(fault)}\nFinished work is kept.") from error
        finally:
            for task in tasks:
                remove(task.journal)
        for fault in dict.fromkeys(each.fault for each in results if each.fault):
            dispatcher.progress.warn(f"Stage '{operation.name}' had to load its model again after: {quoted(fault)}")
        if corpus is not None:
            _record_speeds(corpus, infer, allocation, results)
    errors = [each.errors for each in results if each.errors]
    outputs = stored()
    _check_errors(stage, infer, sum(file.rows for file in errors), seen, errors)
    gathered = performed(gather_results(infer, inputs, outputs, errors, target.work_folder), exchange)
    if without := gathered.notes.get(NO_OUTPUT):
        raise operation.error(f"has no output for {amount(without, 'documents')}. Run the job again.")
    failed = gathered.notes.get(ERRORS, 0) + gathered.notes.get(LASTING_ERRORS, 0)
    _check_errors(stage, infer, failed, seen, gathered.files)

    notes = Counter[str]()
    for each in results:
        notes[f"computed on {each.device}{', with the tuned profile' * each.is_tuned}"] += each.documents
    return Done([gathered], notes.total(), dict(notes))


def _pieces(files: Sequence[ShardFile], infer: Infer, allocation: Allocation) -> Iterator[tuple[ShardFile, int, int]]:
    """Whole shards, and towards the end ever smaller parts of them, so that the workers finish together."""
    least = _SMALLEST_PIECE_ON_A_GPU if allocation.gpus else _SMALLEST_PIECE[infer.model.runs_on]
    left = sum(file.rows for file in files)
    for file in sorted(files, key=lambda file: -file.rows):
        start = 0
        while start < file.rows:
            size = max(least, left // (3 * allocation.workers)) if allocation.workers > 1 else file.rows
            stop = min(start + size, file.rows)
            yield file, start, stop
            left, start = left - (stop - start), stop


def _infer(
    dispatcher: Dispatcher, engine: Engine, allocation: Allocation, tasks: Sequence[InferTask]
) -> list[Inferred]:
    """Stops once there are too many errors for the stage to pass."""
    stage, results, errors = tasks[0].shard.operation.name, [], 0
    dispatcher.progress.begin(f"{stage}: model", sum(task.stop - task.start for task in tasks))
    with following(dispatcher.progress, stage, tasks[0].news, len(tasks)) as finished:
        for position, result in engine.map(run_model, tasks, allocation):
            results.append(result)
            finished(tasks[position].name, News(result.documents, list(result.notices)))
            if (errors := errors + (result.errors.rows if result.errors else 0)) > tasks[0].most_errors:
                break
    return results


def _check_errors(stage: PlannedStage, infer: Infer, errors: int, seen: int, files: Sequence[ShardFile]) -> None:
    """The `files` hold the errors."""
    allowed = infer.max_errors
    if errors > allowed * seen:
        groups = (rows["error"].drop_null() for file in files for rows in read_row_groups(file.path))
        example = next(found[0].as_py() for found in groups if len(found))
        retry = f" To ask again about a remembered error, add --set {stage.name}.retry_errors=true."
        raise stage.operation.error(
            f"has errors on {errors:,} of {amount(seen, 'documents')}, and `max_errors` allows {allowed * 100:g}%. "
            f"The first is: {quoted(example)}\nFinished work is kept, and the next run computes only the rest."
            + retry
            * (infer.model.runs_on in ("server", "vllm"))
        )


def _record_speeds(corpus: CorpusTables, infer: Infer, allocation: Allocation, results: Sequence[Inferred]) -> None:
    by_device = defaultdict(list)
    for each in results:
        by_device[each.device].append(each)
    for device, own in by_device.items():
        if documents := sum(each.timed_documents for each in own):
            rate, size = (
                documents / sum(each.seconds for each in own),
                sum(each.timed_bytes for each in own) / documents,
            )
            model = infer.model.name, infer.model_id, infer.profile_id
            gpus = 0 if device.startswith(CPU) else allocation.gpus
            model_tables.record_speed(
                corpus, model_tables.Speed(*model, device, gpus, own[0].settings, False, rate, size)
            )

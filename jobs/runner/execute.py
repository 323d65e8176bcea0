"""Computes one stage's data files, by turning it into keyed tasks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyiceberg.schema import Schema

from calve.catalog.storage import fingerprint
from calve.jobs.engines.pools import SHUFFLE
from calve.jobs.engines.spark_engine import SparkEngine
from calve.jobs.engines.spark_reduce import reduce_on_spark, runs_as_sql
from calve.jobs.planning.plan import PlannedStage
from calve.jobs.runner.dispatch import Content, Dispatcher, Done
from calve.jobs.runner.inference import model_outputs
from calve.jobs.runner.signatures import signing_work
from calve.jobs.runner.synthetic import in_two_passes
from calve.jobs.tasks.chain import Chain, Link, run_chain
from calve.jobs.tasks.reduce import ReduceTask, reduce
from calve.jobs.tasks.shard import shard_tasks
from calve.jobs.tasks.signatures import sign_shard
from calve.jobs.tasks.step import WriteTarget
from calve.jobs.tasks.weighing import SumTask, count_shard, sum_counts
from calve.sql.duck import Stored, stored_content
from calve.tables import receipts
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile
from calve.tables.receipts import Receipt, Work
from calve.tables.schemas import file_schema
from calve.tables.snapshots import data_folder
from calve.transforms.api.models import Inference
from calve.transforms.selection.importance import NO_TARGET, Importance


@dataclass(frozen=True)
class _Job:
    dispatcher: Dispatcher
    corpus: CorpusTables | None
    stage: PlannedStage
    documents: Stored
    content: Content
    target: WriteTarget
    links: tuple[Link, ...]


def target_of(corpus: CorpusTables, schema: Schema) -> WriteTarget:
    documents, content = data_folder(corpus.documents), data_folder(corpus.content)
    return WriteTarget(
        documents, file_schema(schema), content, file_schema(corpus.content.schema()), corpus.work_folder
    )


def execute_stage(
    dispatcher: Dispatcher,
    corpus: CorpusTables | None,
    stage: PlannedStage,
    documents: Stored,
    content: Content,
    target: WriteTarget,
    links: tuple[Link, ...] = (),
) -> Done:
    # A model's stage names a pool for the model. The rest of its work must not hold that pool's nodes.
    dispatcher = replace(dispatcher, pool=None if isinstance(stage.step.operation, Inference) else stage.pool)
    job = _Job(dispatcher, corpus, stage, documents, content, target, links)
    if (passes := in_two_passes(stage)) is None:
        return _execute(job)
    first = _execute(replace(job, stage=passes[0]))
    added = [texts.file for receipt in first.receipts for texts in receipt.texts if texts.file]
    content = {**content, **{file.shard: (*content.get(file.shard, ()), file) for file in added}}
    second = _execute(
        replace(job, stage=passes[1], documents=Stored(stage.columns, tuple(first.files)), content=content)
    )
    computed = first.documents_computed + second.documents_computed
    if not isinstance(stage.step.operation, Inference):
        computed = max(first.documents_computed, second.documents_computed)
    both = list(map(_as_one, first.receipts, second.receipts))
    return Done(both, computed, Counter(first.notes) + Counter(second.notes))


def _as_one(first: Receipt, second: Receipt) -> Receipt:
    dropped, notes = Counter(first.dropped) + Counter(second.dropped), Counter(first.notes) + Counter(second.notes)
    return replace(first, files=second.files, texts=[*first.texts, *second.texts], dropped=dropped, notes=notes)


def _execute(job: _Job) -> Done:
    stage, step = job.stage, job.stage.step
    is_model = isinstance(step.operation, Inference)
    reduced = _reduce(job) if step.is_global else Done([], 0)
    work = shard_work(stage, job.documents.files, reduced.files, job.content, job.target)
    chains = [replace(each, task=Chain(each.task, job.links)) for each in work]
    label = f"{step.name} to {job.links[-1].step.name}" if job.links else step.name
    done = job.dispatcher.run(label, run_chain, chains, job.content, resources=None if is_model else stage.resources)
    return replace(reduced, receipts=done.receipts) if is_model else done


def shard_work(
    stage: PlannedStage, files: Sequence[ShardFile], reduced: Sequence[ShardFile], content: Content, target: WriteTarget
) -> list[Work]:
    changes, is_shared = {file.shard: file for file in reduced}, isinstance(stage.step.operation, Importance)
    tasks = [
        replace(task, changes=reduced[0] if is_shared else changes.get(task.documents.shard))
        for task in shard_tasks(stage.step, files, content, target)
    ]
    return [Work(task.key(stage.definition_id), task, task.documents.rows) for task in tasks]


def reduce_key(stage: PlannedStage, files: Sequence[ShardFile]) -> str:
    return fingerprint("reduce", stage.definition_id, [file.digest for file in files])


def _reduce(job: _Job) -> Done:
    dispatcher, stage, step = job.dispatcher, job.stage, job.stage.step
    key = reduce_key(stage, job.documents.files)
    if receipt := receipts.find(dispatcher.work_folder, key, job.content):
        return Done([receipt], 0)
    if isinstance(step.operation, Importance):
        return _fit(job, key)
    if not isinstance(step.operation, Inference):
        signing = signing_work(stage.definition_id, step, job.documents, job.content, job.target)
        bands = dispatcher.run(f"{step.name}: signatures", sign_shard, signing, job.content).files if signing else []
        return _over_all(job, key, bands)
    outputs = model_outputs(dispatcher, job.corpus, stage, job.documents, job.content, job.target)
    # With errors, the result holds only until they are tried again.
    key = fingerprint(key, [file.digest for file in outputs.files]) if outputs.errors else key
    found: Sequence[Receipt] = [Receipt(outputs.files)]
    if step.operation.decision and outputs.files:
        found = _over_all(job, key, outputs.files).receipts
    else:
        receipts.save(dispatcher.work_folder, key, found[0])
    return Done(found, outputs.computed, outputs.notes)


def _over_all(job: _Job, key: str, mapped: Sequence[ShardFile]) -> Done:
    step, dispatcher = job.stage.step, job.dispatcher
    texts = stored_content(text for file in job.documents.files for text in job.content.get(file.shard, ()))
    engine = dispatcher.engine(SHUFFLE)
    task = ReduceTask(step, job.documents, texts, tuple(mapped), job.target, engine.workers)
    if isinstance(engine, SparkEngine) and runs_as_sql(step):
        dispatcher.progress.begin(f"{step.name}: whole corpus", 0)
        with engine.shuffling() as spark:
            receipt = reduce_on_spark(spark, task)
        receipts.save(dispatcher.work_folder, key, receipt)
        return Done([receipt], 0)
    return dispatcher.run(f"{step.name}: whole corpus", reduce, [Work(key, task, 1)], job.content, kind=SHUFFLE)


def _fit(job: _Job, key: str) -> Done:
    step = job.stage.step
    counting = [
        Work(fingerprint("count", job.stage.definition_id, task.documents.digest), task, task.documents.rows)
        for task in shard_tasks(step, job.documents.files, job.content, job.target)
    ]
    counted = job.dispatcher.run(f"{step.name}: counts", count_shard, counting, job.content)
    targets = sum(receipt.documents_seen for receipt in counted.receipts)
    total = sum(receipt.documents_in for receipt in counted.receipts)
    if total and targets in (0, total):
        raise step.error(f"cannot run: {NO_TARGET.format(targets=targets, total=total)}")
    work = [Work(key, SumTask(counted.files, job.target.work_folder / "counts"), 1)]
    return job.dispatcher.run(f"{step.name}: whole corpus", sum_counts, work, job.content)

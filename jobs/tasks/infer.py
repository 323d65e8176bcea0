"""Runs a model on some of a shard's documents, saving as it goes, so that a death costs about a second of work."""

import itertools
import json
import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.errors import CalveError, StorageError
from calve.catalog.quoting import hide_secrets, quoted
from calve.catalog.storage import StoredPath, json_path, read_json, remove, write_json
from calve.jobs.tasks.loading import Loaded, load_model
from calve.jobs.tasks.model_inputs import ERRORS_SCHEMA
from calve.jobs.tasks.news import News, reporting
from calve.tables.content import batches
from calve.tables.files import ShardFile, ShardWriter, read_file
from calve.tables.model_outputs import LASTING_ERROR, PART_SCHEMA, OutputFolder, input_of, row_id
from calve.transforms.api.models import RUN_BEGAN, Hardware, Infer, Item, ModelBroken, Output, Settings
from calve.transforms.api.operation import Shard

_SAVE_SECONDS = 1.0
_CAREFUL_DOCUMENTS = 8192
"""As many as a model can have in hand at once, so that the one that killed its worker is among them."""
_CRASHED = "The model's process died on this document, twice."
_BROKEN = 70


@dataclass(frozen=True)
class InferTask:
    shard: Shard
    infer: Infer
    wanted: ShardFile
    start: int
    stop: int
    name: str
    """Unlike that of any other task, of this run or another."""
    outputs: OutputFolder
    hardware: Hardware
    profiles: Mapping[str, Settings]
    most_errors: float
    run_began: float
    news: StoredPath
    """A folder, for the driver to watch."""

    @property
    def journal(self) -> StoredPath:
        return json_path(self.shard.target.work_folder / "journals", self.name)


@dataclass(frozen=True)
class Inferred:
    documents: int
    errors: ShardFile | None
    device: str
    settings: Settings
    is_tuned: bool
    seconds: float
    timed_documents: int
    timed_bytes: int
    fault: str | None
    """The last error that ended one of the task's workers."""
    notices: Sequence[str] = ()


@dataclass
class _Journal:
    """What earlier attempts at a task left for the next."""

    loads: int = 0
    starts: int = 0
    in_hand: str | None = None
    suspects: list[str] = field(default_factory=list)
    fault: str | None = None


def last_fault(task: InferTask) -> str | None:
    """What the task's last worker said as it ended, if it was able to."""
    fault: str | None = (read_json(task.journal) or {}).get("fault")
    return fault


def run_model(task: InferTask) -> Inferred:
    operation = task.shard.operation
    stored = read_json(task.journal) or {}
    if "documents" in stored:  # Ray lost the result with its node.
        return Inferred(**{**stored, "errors": stored["errors"] and ShardFile(**stored["errors"])})
    journal = _Journal(**stored)
    if journal.loads >= 3:
        why = quoted(journal.fault) if journal.fault else "If memory runs out, give its `resources` fewer workers."
        raise operation.error(f"dies while it loads its model. {why}")
    try:
        write_json(task.journal, {**asdict(journal), "loads": journal.loads + 1})
        with reporting(task.news, task.name) as news:
            loaded = load_model(_as_run(task), task.hardware, task.profiles)
            journal.suspects += filter(None, [journal.in_hand])
            journal.loads, journal.starts, journal.in_hand = 0, journal.starts + 1, None
            write_json(task.journal, asdict(journal))
            parts = task.outputs.parts_of(task.infer.model_id, task.name)
            result = _run(task, loaded, journal, parts, news)
    except StorageError:
        raise
    except ModelBroken as error:
        fault = hide_secrets(str(error), operation.secrets)
        write_json(task.journal, {**(read_json(task.journal) or {}), "fault": fault})
        os._exit(_BROKEN)  # The engine starts another worker, which looks for the document at fault.
    except CalveError as error:
        raise operation.error(f"failed: {quoted(error)}") from error
    write_json(task.journal, asdict(result))
    for number in range(len(parts)):
        remove(task.outputs.part(task.infer.model_id, task.name, number))
    return result


def _as_run(task: InferTask) -> Infer:
    if task.infer.model.runs_on != "server":
        return task.infer
    return replace(task.infer, settings={**task.infer.settings, RUN_BEGAN: task.run_began})


def _run(task: InferTask, loaded: Loaded, journal: _Journal, parts: list[pa.Table], news: News) -> Inferred:
    """Adds to `parts`."""
    model_id, shard, began = task.infer.model_id, task.shard, time.monotonic()
    wanted = read_file(task.wanted.path)[task.start : task.stop]
    earlier = pa.concat_tables([PART_SCHEMA.empty_table(), *parts])
    wanted = wanted.filter(pc.invert(pc.is_in(wanted["input_id"], earlier["input_id"])))
    pieces, news.saved = _pieces(wanted, earlier), task.stop - task.start - wanted.num_rows
    rows = read_file(shard.documents.path)
    rows = rows.take(pc.index_in(wanted["id"], rows["id"]))
    key_of = dict(zip(wanted["id"].to_pylist(), wanted["input_id"].to_pylist(), strict=True))
    content_of = dict(zip(wanted["input_id"].to_pylist(), rows["content_id"].to_pylist(), strict=True))
    is_paid = task.infer.model.runs_on == "server"
    sizes, errors = [], 0

    def items() -> Iterator[Item]:
        for batch in batches(rows, shard.content, list(dict.fromkeys(["id", *task.infer.model.reads]))):
            sizes.append(batch.nbytes)
            for fields in batch.to_pylist():
                if errors > task.most_errors:
                    return
                yield Item(key := key_of[fields["id"]], fields, pieces.pop(key, {}))

    held: list[Output] = []
    hide = partial(hide_secrets, secrets=shard.operation.secrets)

    def save() -> None:
        if held:
            shared = {"model_id": model_id, "computed_at": datetime.now(UTC)}
            part = [
                {**shared, "content_id": content_of[each.key], **row}
                for each in held
                for row in _rows(replace(each, error=hide(each.error)) if each.error else each)
            ]
            documents = sum(each.piece is None for each in held)
            parts.append(pa.Table.from_pylist(part, PART_SCHEMA))
            held.clear()
            task.outputs.save_part(model_id, task.name, len(parts) - 1, parts[-1])
            news.saved += documents

    saved = -math.inf
    try:
        for outputs in _outputs(task, loaded, items(), journal, is_careful=journal.starts > 2 and not is_paid):
            held += outputs
            if is_paid or time.monotonic() - saved >= _SAVE_SECONDS:
                save()
                saved = time.monotonic()
            errors += sum(each.error is not None for each in outputs)
            if errors > task.most_errors and not is_paid:  # A server's answers are on their way, and are waited for.
                break
    finally:
        save()
    seconds = time.monotonic() - began
    return Inferred(
        *_finish(task, model_id, parts),
        loaded.device,
        loaded.settings,
        loaded.is_tuned,
        seconds,
        len(key_of),
        sum(sizes),
        journal.fault,
        list(news.notices),
    )


def _rows(output: Output) -> Iterator[dict[str, Any]]:
    stored = {"output": json.dumps(output.value), "vector": output.vector, "error": output.error}
    yield {"input_id": row_id(output.key, output.piece), **stored}
    if output.is_lasting:
        yield {"input_id": row_id(output.key, LASTING_ERROR), "output": json.dumps(output.error)}


def _pieces(wanted: pa.Table, saved: pa.Table) -> dict[str, dict[str, Any]]:
    """By input, those that earlier runs stored, and those that this task's earlier workers `saved`."""
    begun = wanted.filter(wanted["pieces"].is_valid()).to_pylist()
    pieces = {row["input_id"]: json.loads(row["pieces"]) for row in begun}
    for row in saved.filter(pc.is_in(input_of(saved["input_id"]), wanted["input_id"])).to_pylist():
        key, _, name = row["input_id"].partition("#")
        pieces.setdefault(key, {})[name] = json.loads(row["output"])
    return pieces


def _outputs(
    task: InferTask, loaded: Loaded, items: Iterator[Item], journal: _Journal, *, is_careful: bool
) -> Iterator[Sequence[Output]]:
    """After two deaths, documents go one at a time, each named in the journal first. A lost node blames none."""
    if is_careful:
        for item in itertools.islice(items, _CAREFUL_DOCUMENTS):
            if journal.suspects.count(item.key) >= 2:
                yield [Output(item.key, error=f"{_CRASHED} {journal.fault or ''}".strip())]
            else:
                write_json(task.journal, {**asdict(journal), "in_hand": item.key})
                yield [output for outputs in loaded.runner([item]) for output in outputs]
        write_json(task.journal, asdict(journal))
    yield from loaded.runner(items)


def _finish(task: InferTask, model_id: str, parts: Sequence[pa.Table]) -> tuple[int, ShardFile | None]:
    rows = pa.concat_tables([PART_SCHEMA.empty_table(), *parts])
    task.outputs.join(model_id, [rows])
    failed = rows.filter(rows["error"].is_valid())
    with ShardWriter(task.shard.target.work_folder / "errors", task.wanted.shard, ERRORS_SCHEMA) as writer:
        writer.write(failed)
    documents = rows.filter(pc.equal(rows["input_id"], input_of(rows["input_id"]))).num_rows
    return documents, writer.file

"""One run of an ablation: a proxy model, trained on one arm's export with one seed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calve.catalog.storage import StoredPath
from calve.jobs.tasks.news import reporting
from calve.tables.files import read_row_groups
from calve.transforms.models.devices import on_gpu
from calve.transforms.models.proxy import Exam, Preset, Tokens, Trained, train_proxy
from calve.transforms.selection.benchmark_items import Items
from calve.transforms.stages.decontaminate import decontaminate


@dataclass(frozen=True)
class ProxyTask:
    name: str
    shards: Sequence[str]
    exams: Mapping[str, Exam]
    preset: Preset
    vocab_size: int
    seed: int
    has_gpu: bool
    news: StoredPath


def uncontaminated(held_out: Items, documents: pa.Table) -> pa.Table:
    reasons = decontaminate(documents, benchmarks=held_out)["filter_reason"]
    return documents.filter(pa.array([reason is None for reason in reasons], pa.bool_()))


def read_tokens(shards: Sequence[str]) -> Tokens:
    groups = (rows for path in shards for rows in read_row_groups(path, ["input_ids"]))
    return np.concatenate([pc.list_flatten(rows[0]).to_numpy() for rows in groups])


def run_proxy(task: ProxyTask) -> Trained:
    if task.has_gpu:
        with on_gpu():
            pass
    tokens = read_tokens(task.shards)
    with reporting(task.news, task.name) as news:

        def advance(count: int) -> None:
            news.saved += count

        sequences, device = tokens.reshape(-1, task.preset.context), "cuda" if task.has_gpu else "cpu"
        return train_proxy(sequences, task.exams, task.preset, task.vocab_size, task.seed, device, advance)

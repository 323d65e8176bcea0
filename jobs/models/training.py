"""Trains a classifier on the rows of queries, and records the snapshot that it learned from."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from calve.catalog.counting import amount
from calve.catalog.errors import CalveError, UsageError, suggestion
from calve.catalog.publish import add_tag
from calve.catalog.refs import Ref, version_of
from calve.catalog.storage import write_json
from calve.jobs.engines.spread import available_cores
from calve.jobs.progress import Progress
from calve.jobs.tasks.loading import load_model
from calve.sql.query import run_query
from calve.tables import history
from calve.tables.columns import is_column_name
from calve.tables.corpus import CorpusTables
from calve.tables.side_tables import append_rows
from calve.transforms.api.context import Context
from calve.transforms.api.models import Hardware, Infer, Item
from calve.transforms.hub import find_model
from calve.transforms.installed_stages import installed_stage
from calve.transforms.models.trained import RECORD, SIGNIFICANCE, Examples, Floats, figures, p_value

KINDS = ("fasttext", "transformer")
PIN = "model/"
DEFAULT_BASE = "sentence-transformers/all-MiniLM-L6-v2"
_FEWEST_EXAMPLES = 10


@dataclass(frozen=True)
class Recipe:
    positive: str | None
    negative: str | None
    score: str | None
    kind: str
    base: str | None
    epochs: int | None
    held_out: float
    seed: int

    def __post_init__(self) -> None:
        if (self.positive is None) != (self.negative is None) or (self.positive is None) == (self.score is None):
            raise UsageError("Say what to learn: --positive and --negative, or else --score.")
        if self.kind not in KINDS:
            raise UsageError(f"There is no kind of model '{self.kind}'. {suggestion(self.kind, KINDS)}")
        if self.kind == "fasttext" and (self.base or self.epochs):
            raise UsageError("--base and --epochs go with --kind transformer.")
        if not 0 < self.held_out < 1 or self.seed < 0 or (self.epochs is not None and self.epochs < 1):
            raise UsageError("--held-out is a share between 0 and 1, --epochs is 1 or more, and --seed is 0 or more.")


@dataclass(frozen=True)
class TrainedModel:
    """A model in the folder `path`. Its `figures` are of the `held_out` examples, which it never saw."""

    path: str
    kind: str
    revision: str
    snapshot_id: int
    version: str | None
    examples: int
    held_out: int
    left_out: int
    """Rows without a text or a score, repeats of a text, and texts that are both positive and negative."""
    figures: Mapping[str, float | None]
    p_value: float
    """The chance that guesses would rank the held-out examples as well as it does."""
    is_better_than_chance: bool


def is_held_out(text: str, share: float, seed: int) -> bool:
    """By the text alone, so that it stays on its side as the corpus grows."""
    return int(hashlib.sha256(f"{seed}:{text}".encode()).hexdigest()[:13], 16) / 2**52 < share


def train(corpus: CorpusTables, folder: Path, at: Ref | None, recipe: Recipe, progress: Progress) -> TrainedModel:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not empty, and calve never overwrites. Choose a new folder.")
    table = corpus.documents
    snapshot_id = history.published_snapshot(table, at).snapshot_id
    everything, left_out, overlap = _examples(corpus, snapshot_id, recipe)
    is_test = np.array([is_held_out(text, recipe.held_out, recipe.seed) for text in everything.texts], bool)
    learned, tested = everything.picked(~is_test), everything.picked(is_test)
    if len(learned.texts) < _FEWEST_EXAMPLES or not tested.texts or learned.targets.min() == learned.targets.max():
        both = f"Left out {amount(overlap, 'texts')} in which --positive and --negative overlap. " if overlap else ""
        raise UsageError(
            f"{both}The queries give {amount(len(everything.texts), 'distinct texts')} with "
            f"{amount(len(set(everything.targets)), 'distinct answers')}. "
            f"Training needs {_FEWEST_EXAMPLES} or more with different answers, and some to hold out."
        )
    folder.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.absolute().parent) as parent:
        (draft := Path(parent) / "model").mkdir()
        version = version_of(table.metadata, snapshot_id)
        record = {key: value for key, value in asdict(recipe).items() if value is not None}
        record |= {"corpus": corpus.name, "snapshot_id": str(snapshot_id), "version": version}
        record |= {"examples": len(learned.texts), **_fit(learned, draft, recipe, progress)}
        write_json(draft / RECORD, record)
        progress.begin("testing", 0)
        predicted = _predict(draft, recipe.kind, tested)
        measured, chance = figures(tested, predicted), p_value(tested, predicted)
        record |= {"held_out_examples": len(tested.texts), "figures": measured, "p_value": chance}
        write_json(draft / RECORD, record, indent=2)
        revision = find_model(str(draft), Path()).revision
        add_tag(table, PIN + revision[:16], snapshot_id)
        row = {"revision": revision, "trained_at": datetime.now(UTC), "kind": recipe.kind, "snapshot_id": snapshot_id}
        append_rows(corpus.table("models"), [{**row, "path": str(folder.absolute()), "training": json.dumps(record)}])
        os.replace(draft, folder)
    counts = len(learned.texts), len(tested.texts), left_out
    verdict = chance, chance < SIGNIFICANCE
    return TrainedModel(str(folder), recipe.kind, revision, snapshot_id, version, *counts, measured, *verdict)


def _examples(corpus: CorpusTables, snapshot_id: int, recipe: Recipe) -> tuple[Examples, int, int]:
    """A text that comes with several scores gets their mean. One that is both positive and negative is left out."""

    def rows(flag: str, query: str, *names: str) -> list[tuple[Any, ...]]:
        with run_query(corpus.connection, corpus, query, snapshot_id) as reader:
            found = reader.read_all()
        try:
            kinds = {"text": pa.string(), "score": pa.float64()}
            return list(zip(*(found[name].cast(kinds[name]).to_pylist() for name in names), strict=True))
        except (KeyError, pa.ArrowException):
            wanted = " and a number named ".join(f"`{name}`" for name in names)
            raise UsageError(f"{flag} must return {wanted}. It returns: {', '.join(found.column_names)}.") from None

    if recipe.score is not None:
        whole = f'SELECT text, "{recipe.score}" AS score FROM documents WHERE is_valid AND "{recipe.score}" IS NOT NULL'
        given = rows("--score", whole if is_column_name(recipe.score) else recipe.score, "text", "score")
    else:
        sides = ("--positive", recipe.positive, 1.0), ("--negative", recipe.negative, 0.0)
        given = [(text, target) for flag, query, target in sides for (text,) in rows(flag, str(query), "text")]
    answers: dict[str, list[float]] = {}
    for text, target in given:
        if text and target is not None and np.isfinite(target):
            answers.setdefault(text, []).append(target)
    texts = sorted(text for text, own in answers.items() if recipe.score or len(set(own)) == 1)
    targets = np.array([np.mean(sorted(answers[text])) for text in texts], np.float64)
    return Examples(texts, targets, recipe.score is not None), len(given) - len(texts), len(answers) - len(texts)


def _fit(examples: Examples, folder: Path, recipe: Recipe, progress: Progress) -> dict[str, Any]:
    if recipe.kind == "fasttext":
        from calve.transforms.models.train_fasttext import train_fasttext

        progress.begin("training", 0)
        return train_fasttext(examples, folder, recipe.seed)
    from calve.transforms.models.transformer import find_transformer

    base = find_transformer(recipe.base or DEFAULT_BASE, Context("train", Path()), "embed", None, 1)
    from calve.transforms.models.train_transformer import train_transformer

    epochs = recipe.epochs or 3
    progress.begin("training", epochs * len(examples.texts))
    return train_transformer(examples, folder, base, epochs, recipe.seed, progress.advance)


def _gpus(kind: str) -> int:
    """Nobody asks `train` for a GPU, so it tests where it trained: on one only if torch can use it."""
    if kind == "fasttext":
        return 0
    import torch

    return int(torch.cuda.is_available())


def _predict(folder: Path, kind: str, examples: Examples) -> Floats:
    """From the saved files and through the stage that will use them, so that the figures are those of a run."""
    stage: Callable[..., Any] = installed_stage("fasttext" if kind == "fasttext" else "classify").function
    inference = stage(Context("model", Path()), model=str(folder))
    runner = load_model(Infer(inference.model), Hardware(available_cores(), _gpus(kind)), {}).runner
    items = (Item(str(at), {"text": text}) for at, text in enumerate(examples.texts))
    predicted = np.zeros(len(examples.texts))
    for output in (output for outputs in runner(items) for output in outputs):
        if output.error:
            raise CalveError(f"The new model fails on a held-out text: {output.error}")
        predicted[int(output.key)] = inference.rows(output)[0]["model_score"] or 0
    return predicted

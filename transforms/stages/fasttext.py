"""Scores each text with a fastText classifier."""

import struct
from functools import partial
from pathlib import Path
from typing import Any

from calve.catalog.errors import UsageError, suggestion
from calve.tables.columns import Column
from calve.transforms.api.context import Context
from calve.transforms.api.models import MAX_ERRORS, Output
from calve.transforms.api.option_marks import MaxErrors
from calve.transforms.hub import find_model
from calve.transforms.models.fasttext_format import read_labels
from calve.transforms.models.fasttext_model import FastText
from calve.transforms.models.inference import Inference
from calve.transforms.models.trained import POSITIVE, RECORD

VERSION = 1


def settings(*, max_errors: MaxErrors = MAX_ERRORS) -> None: ...


def fasttext(context: Context, *, model: str, label: str | None = None, file: str | None = None) -> Inference:
    files = find_model(model, context.job_folder)
    chosen = "" if files.path.is_file() else _model_file(files.path, model, file)
    try:
        labels = read_labels(files.path / chosen)
    except (ValueError, struct.error):
        raise UsageError(f"'{model}' is not a fastText classifier.") from None
    record = (files.read_json(RECORD) if chosen else None) or {}
    label = POSITIVE if label is None and record else label
    if label is not None and label not in labels:
        raise UsageError(f"'{model}' has no label '{label}'. {suggestion(label, labels)}")
    if label is None and len(labels) == 2:
        raise UsageError(f"Say which of the model's labels is scored, as in: with: {{label: {' or '.join(labels)}}}")
    meaning = f"The probability of the label {label}" if label else "The probability of the likeliest label"
    writes = (
        Column(
            f"{context.column}_score", "double", f"{'The score' if record.get('range') else meaning}, by {files.name}."
        ),
        Column(f"{context.column}_label", "string", f"The likeliest label, by {files.name}."),
    )
    rows = partial(_rows, context.column, label, record.get("range") or (0, 1))
    return Inference(FastText(files, chosen, is_normalised=bool(record)), writes=writes, rows=rows)


def _model_file(folder: Path, model: str, file: str | None) -> str:
    found = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.suffix in (".bin", ".ftz"))
    if file in found or (file is None and len(found) == 1):
        return file or found[0]
    raise UsageError(f"Say with `file` which file of '{model}' is the model. {suggestion(file or '', found)}")


def _rows(prefix: str, label: str | None, scale: tuple[float, float], output: Output) -> list[dict[str, Any]]:
    best = max(output.value, key=output.value.get, default=None)
    # fastText's smoothing can pass 1.
    chance = None if best is None else min(output.value.get(label or best, 0.0), 1.0)
    score = None if chance is None else scale[0] + chance * (scale[1] - scale[0])
    return [{f"{prefix}_score": score, f"{prefix}_label": best}]

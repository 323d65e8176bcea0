"""FineWeb-Edu's grade of how useful a page is for teaching."""

from functools import partial
from typing import Any

from calve.catalog.errors import UsageError
from calve.tables.columns import Column
from calve.transforms.api.context import Context
from calve.transforms.api.models import Output
from calve.transforms.models import transformer
from calve.transforms.models.inference import Inference
from calve.transforms.models.scores import Scoring, scoring_of
from calve.transforms.models.transformer import Count, find_transformer

VERSION = 1
settings = transformer.settings
_WRITES = (
    Column("edu_score", "double", "The classifier's grade of educational value, about 0 to 5."),
    Column("edu_int_score", "long", "That grade, held to 0 to 5 and rounded. FineWeb-Edu keeps 3 and more."),
)


def fineweb_edu(
    context: Context, *, model: str = "HuggingFaceFW/fineweb-edu-classifier", windows: Count = 1
) -> Inference:
    found = find_transformer(model, context, "classify", None, windows)
    scoring = scoring_of(found, None, "mean")
    if len(scoring.labels) != 1:
        raise UsageError(f"'{model}' has {len(scoring.labels)} labels, and a grade is one number. Use `classify`.")
    return Inference(found, writes=_WRITES, rows=partial(_rows, scoring))


def _rows(scoring: Scoring, output: Output) -> list[dict[str, Any]]:
    score, _ = scoring(output)
    return [{"edu_score": score, "edu_int_score": None if score is None else round(min(max(score, 0), 5))}]

"""Drops documents that say what another says, by SemDeDup."""

from functools import partial
from typing import Annotated

from annotated_types import Interval

from calve.tables.columns import Column
from calve.transforms.dedup import DUPLICATE_OF, FILTER_REASON
from calve.transforms.models import transformer
from calve.transforms.models.contract import Context, Inference
from calve.transforms.models.semantic import find_duplicates
from calve.transforms.models.transformer import Count, Length
from calve.transforms.models.vectors import Seed, find_encoder
from calve.transforms.stages.embed import DEFAULT_MODEL

VERSION = 1
settings = transformer.settings
_SIMILARITY = Column("semantic_similarity", "double", "Its highest cosine with an earlier document of its cluster.")


def semantic_dedup(
    context: Context,
    *,
    threshold: Annotated[float, Interval(gt=0, lt=1)] = 0.9,
    prefer: str | None = None,
    clusters: Count | None = None,
    seed: Seed = 0,
    model: str = DEFAULT_MODEL,
    prefix: str = "",
    max_tokens: Length | None = None,
    windows: Count = 1,
) -> Inference:
    found = find_encoder(context, model, prefix, max_tokens, windows)
    decision = partial(find_duplicates, threshold=threshold, clusters=clusters, seed=seed)
    return Inference(found, (_SIMILARITY, DUPLICATE_OF, FILTER_REASON), decision=decision, prefer=prefer)

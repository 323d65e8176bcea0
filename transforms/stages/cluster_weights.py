"""Weighs each document by how much of a target falls into its cluster of embeddings."""

from functools import partial

from calve.tables.columns import Column
from calve.transforms.api.context import Context
from calve.transforms.models import transformer
from calve.transforms.models.inference import Inference
from calve.transforms.models.transformer import Count, Length
from calve.transforms.models.vectors import Seed, find_encoder, weigh_clusters
from calve.transforms.selection.importance import WEIGHT
from calve.transforms.stages.embed import DEFAULT_MODEL

VERSION = 1
settings = transformer.settings
_CLUSTER = Column("embedding_cluster", "long", "The number of its k-means cluster.")


def cluster_weights(
    context: Context,
    *,
    target: str,
    clusters: Count | None = None,
    seed: Seed = 0,
    model: str = DEFAULT_MODEL,
    prefix: str = "",
    max_tokens: Length | None = None,
    windows: Count = 1,
) -> Inference:
    found = find_encoder(context, model, prefix, max_tokens, windows)
    decision = partial(weigh_clusters, clusters=clusters, seed=seed)
    return Inference(found, writes=(_CLUSTER, WEIGHT), decision=decision, target=target)

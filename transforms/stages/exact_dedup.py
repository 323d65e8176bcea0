"""Keeps one document of each text."""

from calve.tables.columns import Column
from calve.transforms.dedup import DUPLICATE_OF, FILTER_REASON, Clusters, Dedup

VERSION = 1


def exact_dedup(*, prefer: str = "id", against: str | None = None) -> Dedup:
    size = Column("exact_cluster_size", "long", "Documents with this very text, this one included.")
    return Dedup("exact_duplicate", (size, DUPLICATE_OF, FILTER_REASON), prefer, None, Clusters(size.name), against)

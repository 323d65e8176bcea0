"""Keeps one document of each text."""

from calve.tables.columns import Column
from calve.transforms.dedup.methods import DUPLICATE_OF, FILTER_REASON, Clusters, Dedup, Wording

VERSION = Wording.version


def exact_dedup(*, prefer: str = "id", against: str | None = None, ignore_spacing: bool = False) -> Dedup:
    size = Column("exact_cluster_size", "long", "Documents with this very text, this one included.")
    signature = Wording() if ignore_spacing else None
    return Dedup(
        "exact_duplicate", (size, DUPLICATE_OF, FILTER_REASON), prefer, signature, Clusters(size.name), against
    )

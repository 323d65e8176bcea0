"""Keeps one document of each text."""

from calve.tables.columns import Column
from calve.transforms.dedup.methods import DUPLICATE_OF, FILTER_REASON, Wording
from calve.transforms.dedup.survivors import ClusterDedup

VERSION = Wording.version


def exact_dedup(*, prefer: str = "id", against: str | None = None, ignore_spacing: bool = False) -> ClusterDedup:
    size = Column("exact_cluster_size", "long", "Documents with this very text, this one included.")
    return ClusterDedup(
        reason="exact_duplicate",
        writes=(size, DUPLICATE_OF, FILTER_REASON),
        prefer=prefer,
        signature=Wording() if ignore_spacing else None,
        against=against,
        size_column=size.name,
    )

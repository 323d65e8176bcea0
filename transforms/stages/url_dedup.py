"""Keeps one document of each canonical URL."""

from calve.tables.columns import Column
from calve.transforms.dedup.methods import DUPLICATE_OF, FILTER_REASON, Url
from calve.transforms.dedup.survivors import ClusterDedup
from calve.transforms.stages.canonical_url import CANONICAL_URL, VERSION

__all__ = ["VERSION", "url_dedup"]


def url_dedup(*, prefer: str = "id", against: str | None = None) -> ClusterDedup:
    size = Column("url_cluster_size", "long", "Documents with this canonical URL, this one included.")
    writes = (CANONICAL_URL, size, DUPLICATE_OF, FILTER_REASON)
    return ClusterDedup(
        reason="url_duplicate", writes=writes, prefer=prefer, signature=Url(), against=against, size_column=size.name
    )

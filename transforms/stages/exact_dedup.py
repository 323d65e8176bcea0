"""Keeps one document of each text."""

from calve.tables.columns import Column
from calve.transforms.dedup import Dedup

VERSION = 1


def exact_dedup(*, prefer: str = "id") -> Dedup:
    size = Column("exact_cluster_size", "long", "Documents with this very text, this one included.")
    return Dedup("exact_duplicate", size, prefer)

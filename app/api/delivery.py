"""Exports, and checks of them."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from calve.api.base import CorpusBase, PathLike
from calve.progress import showing_progress

if TYPE_CHECKING:
    from calve.jobs.manifest import Export


class Delivery(CorpusBase):
    def export(
        self,
        folder: PathLike,
        *,
        at: str | int | datetime | None = None,
        format: str = "parquet",
        columns: Sequence[str] = (),
        seed: int = 0,
        progress: bool = False,
    ) -> Export:
        """Writes a snapshot's valid documents, shuffled by `seed`, with a manifest. `columns` join the usual ones."""
        from calve.jobs.export import export_snapshot

        corpus = self._open()[1]
        with showing_progress(progress) as watcher:
            return export_snapshot(
                corpus, Path(folder), at=at, format=format, columns=columns, seed=seed, progress=watcher
            )


def verify(folder: PathLike) -> Export:
    """Checks an export's files, counts and digest, offline. Raises VerificationError with each difference."""
    from calve.jobs.verify import verify_export

    return verify_export(Path(folder))

"""Removing things from a corpus. Each method only shows what it would do, until it is given `yes=True`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from calve.api.base import CorpusBase, Ref

if TYPE_CHECKING:
    from calve.jobs.maintenance.gc import Cleanup
    from calve.jobs.maintenance.purge import Purge


class Maintenance(CorpusBase):
    def gc(
        self,
        *,
        keep_versions: int | None = None,
        older_than: float | None = None,
        model_outputs: bool = False,
        yes: bool = False,
    ) -> Cleanup:
        """Deletes the snapshots, files and texts that no version, tag, export or unfinished run needs.

        Versions go too if they are not among the newest `keep_versions`, and are `older_than` so many days. What
        models have computed stays, unless `model_outputs` is set.
        """
        from calve.jobs.maintenance.gc import collect_garbage

        return collect_garbage(self._open()[1], keep_versions, older_than, model_outputs=model_outputs, yes=yes)

    def purge(
        self,
        *documents: str,
        where: str | None = None,
        at: Ref | None = None,
        unredacted: bool = False,
        reason: str | None = None,
        yes: bool = False,
    ) -> Purge:
        """Erases documents and their copies from every version, here and in derived corpora, and keeps them out.

        They are named by id, URL or source id, or by a condition `where`, which looks at every version or only `at`
        one. With `unredacted`, all that has not passed a `pii` stage is erased instead, and again after each run.
        """
        from calve.jobs.maintenance.purge import PurgeRequest, purge

        request = PurgeRequest(list(map(str, documents)), where, at, unredacted, reason)
        return purge(self._open()[1], request, yes=yes)

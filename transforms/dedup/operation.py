"""What the dedup stages share: each shard's documents are signed, and then the signatures are compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from calve.tables.files import ShardFile
from calve.transforms.api.context import Planner, Reference
from calve.transforms.api.operation import Chaining, Map, Operation, Phases, Shard, reference_shards
from calve.transforms.dedup.methods import DUPLICATE_IN, DUPLICATE_OF, REFERENCE_MARK, Lines, MinHash, Url, Wording
from calve.transforms.dedup.rosters import Roster
from calve.transforms.dedup.signature_files import sign_shard, signed_texts


@dataclass(frozen=True, kw_only=True)
class Dedup(Operation):
    reason: str
    signature: MinHash | Lines | Wording | Url | None
    """Without one, documents are compared by `content_id`."""
    against: str | None = None
    reference: Reference | None = None
    """The corpus that `against` names, whose valid documents count as seen already."""

    def compare(self, rosters: Sequence[Roster]) -> Phases:
        """The rosters' files hold the signatures. The stage's own shards come first."""
        raise NotImplementedError

    def bind(self, planner: Planner) -> Self:
        prefer, writes = planner.ordering("prefer", str(self.prefer)), self.writes
        reference = None if self.against is None else planner.reference(self.against)
        writes += (DUPLICATE_IN,) if reference and DUPLICATE_OF in writes else ()
        reads = (*self.reads, "content_id")
        return replace(self, prefer=prefer, reference=reference, reads=reads, writes=writes, is_global=True)

    def phases(self, shards: Sequence[Shard]) -> Phases:
        reference, target = self.reference, shards[0].target
        if reference and reference.follows_main and reference.folder == target.documents_folder:
            raise self.error(
                "would run against its own corpus's main, which every run moves. "
                f"Name a version, such as: against: {reference.corpus}@v1"
            )
        rosters: list[Roster] = []
        for mark, own in (("", shards), (REFERENCE_MARK, reference_shards(reference, target) if reference else [])):
            files: list[ShardFile | None] = [None] * len(own)
            if self.signature is not None:
                signed = yield Map("signatures", "sign", partial(sign_shard, self.signature, mark), own, (mark,))
                files = [next(iter(receipt.files), None) for receipt in signed.receipts]
            rosters += [Roster(len(rosters) + at, own[at], file, mark) for at, file in enumerate(files)]
        return (yield from self.compare(rosters))

    @property
    def chaining(self) -> Chaining:
        if self.signature is None:
            return "waits"
        return "warms" if isinstance(self.signature, MinHash) and self.where is None else "ends"

    def warm(self, shard: Shard, rows: pa.Table) -> None:
        assert isinstance(self.signature, MinHash)
        signed_texts(shard, "", pc.unique(rows["content_id"].filter(rows["is_valid"])), self.signature)
